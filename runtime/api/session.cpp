#include "api/session.hpp"

#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "model/text.hpp"
#include "model/tuning.hpp"
#include "opencl/clock.hpp"
#include "store/store.hpp"

namespace clsel {
namespace {

constexpr std::chrono::duration<double> watching_period(0.1);
// After this long, a nap of the fabric's thread adds next to nothing to a wait.
constexpr double longest_listening_seconds = 0.1;
// After this long, waking adds little to a wait.
constexpr double longest_spinning_seconds = 2e-3;
// The same for a poll beside a CPU device, whose kernels need the core: a few times what waking a thread costs.
constexpr double cpu_spinning_seconds = 100e-6;
// A device's thread polls for longer than this once it has run out of work.
constexpr std::chrono::milliseconds listening_pause(2);
// The name under which the devices' copy rates are stored among the kernels' rates.
constexpr const char* copies_key = "copies";

std::vector<DeviceFacts> facts_of(const std::vector<Device>& devices) {
  std::vector<DeviceFacts> facts(devices.size());
  std::ranges::transform(devices, facts.begin(), &Device::facts);
  return facts;
}

}  // namespace

std::uint64_t Session::new_id() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

Session::Session(Cluster& cluster, std::vector<Device> devices, const EngineOptions& options, Warn warn)
    : cluster_(cluster),
      devices_(std::move(devices)),
      options_(options),
      warn_(std::move(warn)),
      id_(new_id()),
      memory_(paging_for(facts_of(devices_))),
      translator_(devices_, [this](KernelSource program) { return kernel_names_everywhere(std::move(program)); }),
      inferences_({[this](BufferId buffer) {
                     return aliases_.any() || buffers_.at(buffer).ref.distributed() ? std::nullopt
                                                                                    : versions_.worth_a_look(buffer);
                   },
                   [this](BufferRef buffer) { return contents_of(buffer); }}),
      engine_(devices_, options) {
  engine_.on_printed = [](std::string_view text) {
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
  };
  std::vector<std::string> shared;
  for (const Device& device : devices_) {
    if (device.facts.shared) shared.push_back(device.facts.id);
  }
  if (!shared.empty()) turnstile_.emplace(shared);
  const DeviceTable& table = engine_.devices();
  if (std::ranges::any_of(table.ids(), [&](DeviceId device) { return table.stages(device); }))
    engine_.costs().copy_history = store::load_history(copies_key);

  Open open{.ids = table[head_executor].devices, .shared_folder = options.shared_folder};
  for (const DeviceId device : open.ids) open.devices.push_back(table.facts(device));
  executor_ = cluster_.router().open_head(id_, open, memory_, [this] {
    const Lock lock(mutex_);
    // The device's thread should go on enqueueing, and the program's has nothing to do.
    if (held_back_) return has_room_.notify_one();
    if (!closing_) pump();
  });
  const auto on_event = [this](FromExecutor news) {
    const Lock lock(mutex_);
    if (closing_ || news.session != id_) return;
    engine_.handle(news.executor, std::move(news.event), now());
    pump();
  };
  const auto on_loss = [this](int rank, const std::string& reason) {
    const Lock lock(mutex_);
    if (closing_) return;
    engine_.lose(rank, reason, now());
    pump();
  };
  cluster_.listen({on_event, on_loss});
  watcher_ = std::thread([this] { watch(); });
}

void Session::wind_down() {
  Lock lock(mutex_);
  wind_down(lock);
}

void Session::wind_down(Lock& lock) {
  on_progress_ = {};
  rest(lock);
  for (const auto& [kernel, key] : kernel_keys_) store_history(kernel);
  if (!options_.workload.empty() && !stored_keys_.empty())
    store::save_workload(options_.workload, {stored_keys_.begin(), stored_keys_.end()});
  if (const KernelHistory& copies = engine_.costs().copy_history; options_.learns && engine_.costs().has_timed_copies())
    store::save_history(copies_key, copies);
}

// Without an end for its executors, the process could not go on.
// NOLINTNEXTLINE(bugprone-exception-escape)
Session::~Session() {
  Lock lock(mutex_);
  try {
    wind_down(lock);
  } catch (...) {
    // The executors must end all the same.
  }
  end_promoter(lock);
  closing_ = true;
  engine_.close();
  engine_.take_orders(orders_);
  lock.unlock();
  closed_.notify_one();
  watcher_.join();
  cluster_.listen({});
  for (auto& [executor, command] : orders_) {
    if (executor != head_executor)
      cluster_.router().send({id_, executor, engine_.devices()[executor].rank, std::move(command)});
  }
  cluster_.router().send({id_, head_executor, 0, Close{}});
}

void Session::watch() {
  Lock lock(mutex_);
  while (!closed_.wait_for(lock, watching_period, [this] { return closing_; })) {
    engine_.tick(now(), watching_period.count());
    pump();
    if (on_progress_ && !engine_.idle()) on_progress_(engine_.progress());
  }
}

void Session::on_progress(std::function<void(double)> listener) {
  const Lock lock(mutex_);
  on_progress_ = std::move(listener);
}

// Passes commands to the executors and the own executor's events to the engine, until there are none.
void Session::pump(bool caller_starts) {
  do {
    for (Event& event : events_) engine_.handle(head_executor, std::move(event), now());
    events_.clear();
    engine_.take_orders(orders_);
    // Others should expect their bytes before the head's executor sends them.
    for (auto& [executor, command] : orders_) {
      if (executor != head_executor)
        cluster_.router().send({id_, executor, engine_.devices()[executor].rank, std::move(command)});
    }
    for (auto& [executor, command] : orders_) {
      if (executor == head_executor) executor_->submit(std::move(command), caller_starts);
    }
    orders_.clear();
    executor_->take_events(events_);
  } while (!events_.empty());
  if (engine_.blocked()) executor_->hurry();

  for (const auto& [device, text] : engine_.take_notices()) {
    if (warn_) warn_(describe(devices_[index(device)].facts) + " " + text);
  }
  if (ErrorPtr error = engine_.take_task_failure()) {
    if (first_failure_.empty()) first_failure_ = error->what();
    if (!unreported_) unreported_ = std::move(error);
  }
  if (held_back_ && has_room()) has_room_.notify_one();
  // Waking the program for every chunk would take a core from a CPU device.
  for (Waiter& waiter : waiters_) {
    if (!waiter.condition()) continue;
    waiter.called = true;
    waiter.met.notify_one();
  }
}

void Session::await(Lock& lock, std::function<bool()> condition) {
  if (condition()) return;
  lock.unlock();
  // A thread that waits in a driver cannot give up.
  options_.launch_timeout_seconds == 0 ? executor_->finish_here() : executor_->hurry();
  lock.lock();
  if (!condition()) await_quietly(lock, std::move(condition), true);
}

// Hurries no device.
void Session::await_quietly(Lock& lock, std::function<bool()> condition, bool polls,
                            std::optional<double> most_seconds) {
  const auto waiter = waiters_.emplace(waiters_.end());
  waiter->condition = std::move(condition);
  const double start = now();
  if (polls && !engine_.awaits_others()) {
    if (executor_->only_cards_work()) {
      spin(lock, *waiter, longest_spinning_seconds);
    } else if (most_seconds) {
      spin(lock, *waiter, cpu_spinning_seconds);
    }
  }
  if (polls && cluster_.ranks() > 1 && most_seconds.value_or(HUGE_VAL) >= longest_listening_seconds)
    listen_to_ranks(lock, *waiter);
  most_seconds ? void(waiter->met.wait_for(lock, std::chrono::duration<double>(start + *most_seconds - now()),
                                           waiter->condition))
               : waiter->met.wait(lock, waiter->condition);
  waiters_.erase(waiter);
}

// A device ends a short command sooner than a thread wakes. A card's driver would spin too.
void Session::spin(Lock& lock, const Waiter& waiter, double seconds) {
  lock.unlock();
  const double end = now() + seconds;
  while (now() < end && !(waiter.called && lock.try_lock())) std::this_thread::yield();
  if (!lock) lock.lock();
}

// The fabric's thread naps, so a waiting thread polls in its place while the head's devices leave it a core.
void Session::listen_to_ranks(Lock& lock, Waiter& waiter) {
  for (const double start = now(); !waiter.condition() && now() - start < longest_listening_seconds;) {
    if (!engine_.awaits_others() || !executor_->resting()) {
      waiter.met.wait_for(lock, listening_pause);
      continue;
    }
    lock.unlock();
    cluster_.router().poll();
    std::this_thread::yield();
    lock.lock();
  }
}

void Session::submit(Task task, Submission submission) {
  if (notes_versions_) versions_.note(task);
  engine_.submit(std::move(task), submission, now());
}

void Session::submit(std::vector<HostTask> tasks) {
  for (HostTask& task : tasks) submit(std::make_shared<const HostTask>(with_addresses(std::move(task))));
}

// For a program that submits faster than the devices work.
void Session::hold_back(Lock& lock) {
  if (engine_.unfinished() < engine_.most_unfinished()) return;
  held_back_ = true;
  for (pump(); !has_room(); pump()) {
    executor_->keep_moving();
    has_room_.wait(lock);
  }
  held_back_ = false;
}

bool Session::has_room() const { return engine_.unfinished() <= engine_.most_unfinished() * 3 / 4; }

BufferRef Session::add_buffer(std::byte* data, std::uint64_t bytes, const std::shared_ptr<std::byte>& owner,
                              BufferTraits traits) {
  Lock lock(mutex_);
  if (const std::optional<BufferId> twin = aliases_.find(data, bytes)) {
    ++buffers_.at(*twin).handles;
    const BufferRef buffer = buffers_.at(*twin).ref;
    lock.unlock();
    // The program need not announce what it wrote before it made a buffer, so the devices' copies are dropped.
    run({.accesses = {{{buffer, buffer.whole()}, true, true}}, .acquires = true}, nullptr);
    return buffer;
  }
  const BufferRef buffer{BufferId{new_id()}, bytes};
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  memory_.adopt(buffer.id, data, owner);
  buffers_[buffer.id] = {buffer, data, owner != nullptr};
  const bool was_idle = engine_.idle();
  traits.alignment = address & -address;
  engine_.add_buffer(buffer, traits);
  for (const BufferId other : aliases_.add(buffer, data)) {
    engine_.shield(other);
    engine_.shield(buffer.id);
  }
  pump();
  if (was_idle) await(lock, [this] { return engine_.idle(); });
  return buffer;
}

BufferRef Session::add_distributed(std::uint64_t bytes, Home home) {
  const BufferRef buffer{BufferId{new_id()}, bytes, home};
  const Lock lock(mutex_);
  if (const std::optional<Error> error = engine_.homes().misfit({&buffer, 1})) throw Error(*error);
  const std::shared_ptr<std::byte> pages = allocate(bytes);
  const auto address = reinterpret_cast<std::uintptr_t>(pages.get());
  engine_.add_buffer(buffer, {.alignment = address & -address, .blank = true});
  memory_.adopt(buffer.id, pages.get(), pages);
  buffers_[buffer.id] = {buffer, pages.get(), true};
  return buffer;
}

void Session::require_room(const std::vector<std::uint64_t>& sizes) {
  std::vector<BufferRef> buffers;
  buffers.reserve(sizes.size());
  for (const std::uint64_t bytes : sizes) buffers.push_back({BufferId{new_id()}, bytes, Home::spread});
  const Lock lock(mutex_);
  if (const std::optional<Error> error = engine_.homes().misfit(buffers)) throw Error(*error);
}

std::byte* Session::memory_of(BufferId buffer) {
  const Lock lock(mutex_);
  return buffers_.at(buffer).data;
}

void Session::remove_buffer(BufferId id) {
  Lock lock(mutex_);
  if (--buffers_.at(id).handles > 0) return;
  const Buffer buffer = buffers_.at(id);
  if (!buffer.ref.distributed()) {
    if (aliases_.any()) hand_back({buffer.ref, buffer.ref.whole()});
    submit(aliases_.before_removal(id));
    aliases_.remove(id);
  }
  open_writes_.erase(id);
  buffers_.erase(id);
  Completion released;
  submit(Release{buffer.ref}, {buffer.owned ? nullptr : &released});
  pump();
  buffer.owned ? hold_back(lock) : await(lock, [&] { return released.done.load(); });
}

void Session::refuse_after_failure(Lock& lock) {
  if (!engine_.failure()) return;
  await(lock, [this] { return engine_.idle(); });
  throw_failure(false);
}

void Session::launch(Launch launch, Submission submission) {
  if (turnstile_) turnstile_->pass();
  Lock lock(mutex_);
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (!buffers_.contains(argument.buffer.id) ||
        (argument.rows.given() && !buffers_.contains(argument.rows.buffer.id)))
      reject("an argument's buffer has been released");
  });
  refuse_after_failure(lock);
  for (const auto& [id, open] : open_writes_) hand_back({buffers_.at(id).ref, buffers_.at(id).ref.whole()});
  submission.analysis_seconds = complete(lock, launch, true);
  const bool writes_known = !aliases_.any() || !needs_inference(launch) || !launch.pieces.empty();
  const Task task = std::make_shared<const Launch>(std::move(launch));
  std::vector<HostAccess> accesses;
  if (aliases_.any()) for_each_access(task, [&](const HostAccess& access) { accesses.push_back(access); });
  // A launch whose writes are not known may only read.
  if (writes_known) aliases_.refuse_overlap(accesses);
  open_writes_.clear();
  submit(aliases_.before(accesses));
  submit(task, submission);
  pump(true);
  const bool backed_up = engine_.unfinished() >= engine_.most_unfinished();
  lock.unlock();
  executor_->start_here();
  if (!backed_up) return;
  lock.lock();
  hold_back(lock);
}

HostTask Session::with_addresses(HostTask task) const {
  for (const HostAccess& access : task.accesses) {
    const Region addresses =
        shifted(access.extent.region, reinterpret_cast<std::uintptr_t>(buffers_.at(access.extent.buffer.id).data));
    // What an acquire brings, the program may pass on as the source of a later task.
    Region& own = access.writes || task.acquires ? task.writes_addresses : task.reads_addresses;
    own = unite(own, addresses);
  }
  return task;
}

// Tells the engine what the program has written of the extent since it requested that.
void Session::hand_back(const Extent& extent) {
  const auto open = open_writes_.find(extent.buffer.id);
  if (open == open_writes_.end()) return;
  Region written = open->second.where(extent.region, std::identity{});
  if (!written.empty())
    submit(std::make_shared<const HostTask>(
        with_addresses({.accesses = {{{extent.buffer, std::move(written)}, false, true}}})));
}

// Bytes that pass through the head's memory also serve other devices, and make a checkpoint for nothing. And a copy
// into the program's memory cannot be given up.
bool Session::may_bypass_head(const HostTask& task) const {
  const Extent& extent = task.accesses.front().extent;
  const auto own = reinterpret_cast<std::uintptr_t>(buffers_.at(extent.buffer.id).data);
  return options_.launch_timeout_seconds == 0 && !aliases_.any() &&
         !overlap(task.writes_addresses, Region(own, own + extent.buffer.bytes)) &&
         (devices_.size() == 1 || (!has_peers() && extent.region.size() >= tuning::least_streamed_bytes));
}

void Session::run(HostTask task, Completion* completion) {
  Lock lock(mutex_);
  if (task.destination != nullptr && !may_bypass_head(task)) task.destination = nullptr;
  for (const HostAccess& access : task.accesses) {
    if (access.reads) hand_back(access.extent);
  }
  submit(aliases_.before({task.accesses.data(), task.accesses.size()}));
  submit(std::make_shared<const HostTask>(with_addresses(std::move(task))), {completion});
  pump();
  hold_back(lock);
}

void Session::run_function(HostTask task) {
  Lock lock(mutex_);
  refuse_after_failure(lock);
  lock.unlock();
  task.lengthy = true;
  run(std::move(task));
}

// `move` gets each piece's place in the buffer's memory, and its bytes counted from the first.
void Session::copy(BufferRef buffer, ByteRange bytes, bool writes,
                   const std::function<void(std::byte*, ByteRange)>& move) {
  std::byte* data = memory_of(buffer.id) + bytes.begin;
  std::deque<Completion> copied;
  for (std::uint64_t done = 0; done < bytes.size(); done += options_.piece_bytes) {
    const ByteRange piece{done, std::min(done + options_.piece_bytes, bytes.size())};
    run({.accesses = {{{buffer, shifted(piece, bytes.begin)}, !writes, writes}},
         .function = [&move, data, piece] { move(data + piece.begin, piece); }},
        &copied.emplace_back());
  }
  for (const Completion& completion : copied) wait(completion);
  Lock lock(mutex_);
  refuse_after_failure(lock);
  for (const Completion& completion : copied) {
    if (completion.error) throw Error(*completion.error);
  }
}

void Session::read(BufferRef buffer, std::uint64_t first, std::span<std::byte> into) {
  copy(buffer, {first, first + into.size()}, false,
       [&](std::byte* data, ByteRange piece) { std::memmove(&into[piece.begin], data, piece.size()); });
}

void Session::write(BufferRef buffer, std::uint64_t first, std::span<const std::byte> from) {
  copy(buffer, {first, first + from.size()}, true,
       [&](std::byte* data, ByteRange piece) { std::memmove(data, &from[piece.begin], piece.size()); });
}

void Session::request(const HostAccess& access) {
  run({.accesses = {access}, .acquires = true}, &requests_.emplace_back());
  if (access.writes) open_writes_[access.extent.buffer.id].set(access.extent.region, true);
}

void Session::request_all() {
  for (const auto& [id, buffer] : buffers_) {
    if (!buffer.ref.distributed()) request({{buffer.ref, buffer.ref.whole()}, true, false});
  }
}

void Session::wait() {
  Lock lock(mutex_);
  await(lock, [this] { return engine_.idle(); });
  throw_failure(true);
}

std::size_t Session::poll(double seconds) {
  const bool spins = seconds >= longest_spinning_seconds;
  if (seconds > 0) spins ? executor_->finish_here(longest_spinning_seconds) : executor_->hurry();
  Lock lock(mutex_);
  if (seconds > 0 && !engine_.idle())
    await_quietly(
        lock, [this] { return engine_.idle(); }, spins, seconds);
  return engine_.idle() ? 0 : std::max<std::size_t>(engine_.unfinished(), 1);
}

void Session::wait_for_requests() {
  Lock lock(mutex_);
  await(lock, [this] { return engine_.idle(); });
  throw_failure(false);
}

void Session::drain() {
  Lock lock(mutex_);
  rest(lock);
}

void Session::rest(Lock& lock) {
  promoter_.may_build = false;
  await(lock,
        [this] { return engine_.idle() && !promoter_.building && !(opening_ && engine_.kernel(*opening_).pending()); });
}

void Session::throw_failure(bool of_any_task) {
  ErrorPtr error = engine_.failure();
  for (; !requests_.empty() && requests_.front().done; requests_.pop_front()) {
    if (!error) error = requests_.front().error;
  }
  if (!error && of_any_task) error = unreported_;
  if (error == unreported_) unreported_.reset();
  if (error) throw Error(*error);
}

void Session::wait(const Completion& completion) {
  if (completion.done) return;
  Lock lock(mutex_);
  await(lock, [&] { return completion.done.load(); });
}

std::uint64_t Session::tasks_ended() {
  const Lock lock(mutex_);
  return engine_.tasks_ended() + wakes_;
}

void Session::wait_for_more(std::uint64_t seen) {
  executor_->hurry();
  Lock lock(mutex_);
  await_quietly(lock, [&] { return engine_.tasks_ended() + wakes_ != seen; });
}

void Session::wake() {
  const Lock lock(mutex_);
  ++wakes_;
  pump();
}

bool Session::idle() {
  const Lock lock(mutex_);
  return engine_.idle();
}

Summary Session::summary() {
  const Lock lock(mutex_);
  Summary summary = engine_.summary();
  summary.checkpoint_seconds += executor_->saving_seconds();
  summary.check = checker_.summary();
  return summary;
}

std::string Session::failure() {
  const Lock lock(mutex_);
  return engine_.failure() ? engine_.failure()->what() : first_failure_;
}

std::vector<TraceEntry> Session::trace() {
  const Lock lock(mutex_);
  return engine_.trace();
}

}  // namespace clsel
