#include "api/session.hpp"

#include <atomic>

#include "api/isolated_worker.hpp"
#include "model/text.hpp"
#include "opencl/clock.hpp"
#include "store/store.hpp"

namespace clsel {
namespace {

// A program that launches faster than the devices work is held back here.
constexpr std::uint64_t most_queued = 512;
constexpr std::uint64_t most_short_launches = 1024;
// From here on, overlapping transfers and streaming repay an analysis even on one device.
constexpr std::uint64_t least_inferred_bytes = 64 << 20;

// Other ranks' workers outlive a session, so ids are unique within the process.
std::uint64_t new_id() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

EngineOptions with_own_attempts(EngineOptions options) {
  static std::atomic<std::uint64_t> sessions = 0;
  options.first_attempt = sessions++ << 44U;
  return options;
}

}  // namespace

Session::Session(Cluster& cluster, std::vector<Device> devices, EngineOptions options)
    : cluster_(cluster),
      devices_(std::move(devices)),
      options_(options),
      engine_(devices_, with_own_attempts(options)),
      chores_(cluster.memory()),
      workers_(devices_.size()) {
  std::map<std::string, DeviceId> ids;
  for (std::size_t i = 0; i < devices_.size(); ++i) ids[devices_[i].facts.id] = device_at(i);
  std::vector<std::string> shared;
  for (const Device& device : devices_) {
    if (device.facts.shared) shared.push_back(device.facts.id);
  }
  if (!shared.empty()) turnstile_.emplace(shared);
  const auto on_event = [this, ids](const std::string& device, Event event) {
    if (const auto found = ids.find(device); found != ids.end()) handle(found->second, std::move(event));
  };
  cluster_.listen({on_event, [this] { notice_losses(); }});
  notice_losses();
}

void Session::wind_down(Lock& lock) {
  on_progress = {};
  on_failure = {};
  leave_short_path();
  engine_.close();
  settle(lock, engine_.submitted());
  for (const auto& [kernel, key] : kernel_keys_) {
    store_history(kernel);
    submit(Forget{kernel});
  }
  for (const auto& [id, buffer] : buffers_) submit(Forget{id});
  settle(lock, engine_.submitted());
}

Session::~Session() {
  Lock lock(mutex_);
  try {
    wind_down(lock);
  } catch (...) {
    // The workers must end all the same.
  }
  closing_ = true;
  lock.unlock();
  cluster_.listen({});
  workers_.clear();
  for (const auto& [id, buffer] : buffers_) cluster_.memory().forget(id);
}

BufferRef Session::add_buffer(std::byte* data, std::uint64_t bytes, bool allocated) {
  const BufferRef buffer{BufferId{new_id()}, bytes};
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  cluster_.memory().adopt(buffer.id, data);
  Lock lock(mutex_);
  const bool was_quiet = engine_.quiet();
  engine_.add_buffer(buffer, address & -address, allocated, now());
  send_orders();
  if (was_quiet) await(lock, [this] { return engine_.quiet(); });
  return buffers_[buffer.id] = buffer;
}

void Session::remove_buffer(BufferId buffer) {
  Lock lock(mutex_);
  forget(lock, {buffer});
  buffers_.erase(buffer);
  cluster_.memory().forget(buffer);
}

KernelId Session::add_kernel(KernelSource source) {
  const KernelId id{new_id()};
  const std::string key = fingerprint(source.name + "\n" + program_text(source));
  KernelHistory history = store::load_history(key);
  Lock lock(mutex_);
  throw_failure();
  const KernelState& kernel = engine_.add_kernel(id, std::move(source), std::move(history), now());
  send_orders();
  await(lock, [&] { return !kernel.pending(); });
  try {
    kernel.require_built();
  } catch (const Error&) {
    forget(lock, {id});
    throw;
  }
  kernel_keys_[id] = key;
  return id;
}

void Session::remove_kernel(KernelId kernel) {
  Lock lock(mutex_);
  settle(lock, engine_.submitted());
  store_history(kernel);
  forget(lock, {kernel});
  kernel_keys_.erase(kernel);
  inferences_.forget(kernel);
}

void Session::store_history(KernelId kernel) {
  const KernelHistory& history = engine_.kernel(kernel).history();
  if (options_.learns && !history.empty()) store::save_history(kernel_keys_.at(kernel), history);
}

void Session::forget(Lock& lock, const Forget& what) {
  leave_short_path();
  submit(what);
  settle(lock, engine_.submitted());
}

KernelSignature Session::signature(KernelId kernel) {
  const Lock lock(mutex_);
  return engine_.kernel(kernel).signature();
}

bool Session::worth_inferring(const Launch& launch) const {
  if (options_.inferring == Inferring::always || devices_.size() > 1 || options_.chunks > 0) return true;
  std::uint64_t bytes = 0;
  for_each_buffer(launch, [&](const BufferArgument& argument) { bytes += argument.buffer.bytes; });
  return bytes >= least_inferred_bytes;
}

void Session::complete(Lock& lock, Launch& launch) {
  const KernelState& kernel = engine_.kernel(launch.kernel);
  kernel.settle(launch);
  if (options_.inferring != Inferring::never && launch.stream == 0 && needs_inference(launch)) {
    if (worth_inferring(launch)) {
      // Earlier launches go on meanwhile.
      lock.unlock();
      inferences_.complete(launch, kernel.source());
      lock.lock();
    } else {
      launch.obstacle = lone_device_reason;
    }
  }
  kernel.require_fit(launch);
}

Launch Session::prepare(Launch launch) {
  Lock lock(mutex_);
  complete(lock, launch);
  return launch;
}

void Session::launch(Launch launch) {
  if (turnstile_) turnstile_->pass();
  Lock lock(mutex_);
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (!buffers_.contains(argument.buffer.id)) reject("an argument's buffer has been released");
  });
  if (!engine_.failure()) complete(lock, launch);
  if (!engine_.failure() && !try_short_path(launch)) {
    leave_short_path();
    submit(std::move(launch));
  }
  const bool backed_up = engine_.submitted() - engine_.completed() > most_queued;
  if (backed_up || engine_.failure()) settle(lock, backed_up ? engine_.submitted() - most_queued / 2 : 0);
  throw_failure();
}

ThreadWorker& Session::local_worker(DeviceId device) { return static_cast<ThreadWorker&>(*workers_[index(device)]); }

bool Session::try_short_path(const Launch& launch) {
  const auto found = engine_.short_path(launch, now());
  if (!found) return false;
  short_device_ = found->first;
  send_orders();
  try {
    local_worker(found->first).enqueue(found->second);
  } catch (const Error& error) {
    engine_.short_path_failed(error, now());
    short_launches_ = most_short_launches;
  }
  // A driver's queue grows without bound.
  if (++short_launches_ >= most_short_launches) leave_short_path();
  return true;
}

void Session::leave_short_path() {
  if (!short_device_) return;
  short_launches_ = 0;
  try {
    local_worker(*std::exchange(short_device_, std::nullopt)).finish();
  } catch (const Error& error) {
    engine_.short_path_failed(error, now());
  }
  engine_.left_short_path(now());
  send_orders();
}

void Session::request(const HostAccess& access) {
  Lock lock(mutex_);
  leave_short_path();
  submit(access);
}

void Session::request_all() {
  for (const auto& [id, buffer] : buffers_) request({{buffer, buffer.whole()}, true, false});
}

void Session::wait() {
  Lock lock(mutex_);
  leave_short_path();
  settle(lock, engine_.submitted());
  throw_failure();
}

bool Session::idle() {
  const Lock lock(mutex_);
  return engine_.completed() == engine_.submitted();
}

void Session::settle(Lock& lock, std::uint64_t ticket) {
  await(lock, [this, ticket] { return engine_.failure() ? engine_.quiet() : engine_.completed() >= ticket; });
}

void Session::await(Lock& lock, std::function<bool()> condition) {
  if (condition()) return;
  awaited_ = std::move(condition);
  while (!changed_.wait_for(lock, std::chrono::milliseconds(100), awaited_)) {
    engine_.tick(now());
    send_orders();
    report_failures();
    if (on_progress) on_progress(engine_.progress());
  }
  awaited_ = {};
  report_failures();
}

void Session::report_failures() {
  while (on_failure && failures_reported_ < engine_.failed_devices().size())
    on_failure(engine_.summary().devices[index(engine_.failed_devices()[failures_reported_++])]);
}

void Session::throw_failure() const {
  if (engine_.failure()) throw Error(*engine_.failure());
}

void Session::submit(Operation operation) {
  engine_.submit(std::move(operation), now());
  send_orders();
}

void Session::handle(DeviceId device, Event event) {
  const Lock lock(mutex_);
  if (closing_) return;
  engine_.handle(device, std::move(event), now());
  pass_on_news();
}

void Session::notice_losses() {
  const Lock lock(mutex_);
  for (std::size_t i = 0; i < devices_.size() && !closing_; ++i) {
    if (const std::string reason = cluster_.why_lost(devices_[i].facts); !reason.empty())
      engine_.lose(device_at(i), reason, now());
  }
  pass_on_news();
}

void Session::pass_on_news() {
  send_orders();
  // Waking the program for every chunk would take a core from a CPU device.
  if (awaited_ && awaited_()) changed_.notify_all();
}

void Session::send_orders() {
  for (const Chore& chore : engine_.take_chores()) {
    try {
      chores_.carry_out(chore);
    } catch (const Error& error) {
      engine_.abort(error);
    }
  }
  for (Order& order : engine_.take_orders()) {
    const DeviceFacts& facts = devices_[index(order.device)].facts;
    if (facts.rank != 0) {
      cluster_.send(facts, std::move(order.command), options_.isolate);
      continue;
    }
    std::unique_ptr<Worker>& worker = workers_[index(order.device)];
    if (!worker) {
      worker = make_worker(facts, cluster_.memory(), false, options_.isolate,
                           [this, device = order.device](Event event) { handle(device, std::move(event)); });
    }
    worker->send(std::move(order.command));
  }
}

Summary Session::summary() {
  const Lock lock(mutex_);
  Summary summary = engine_.summary();
  summary.checkpoint_seconds += chores_.seconds();
  return summary;
}

std::string Session::failure() {
  const Lock lock(mutex_);
  return engine_.failure() ? engine_.failure()->what() : "";
}

std::vector<TraceEntry> Session::trace() {
  const Lock lock(mutex_);
  return engine_.trace();
}

}  // namespace clsel
