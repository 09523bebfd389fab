#include "api/session.hpp"

#include <atomic>

#include "model/reduce.hpp"
#include "model/text.hpp"
#include "opencl/clock.hpp"
#include "store/store.hpp"

namespace clsel {
namespace {

// A program that launches faster than the devices work is held back here.
constexpr std::uint64_t most_queued = 512;
constexpr std::uint64_t most_short_launches = 1024;

// Other ranks' workers outlive a session, so ids are unique within the process.
std::uint64_t new_id() {
  static std::atomic<std::uint64_t> last = 0;
  return ++last;
}

}  // namespace

Session::Session(Cluster& cluster, std::vector<Device> devices, EngineOptions options)
    : cluster_(cluster),
      devices_(std::move(devices)),
      learns_(options.learns),
      engine_(devices_, options),
      workers_(devices_.size()) {
  std::map<std::string, DeviceId> ids;
  for (std::size_t i = 0; i < devices_.size(); ++i) ids[devices_[i].facts.id] = device_at(i);
  cluster_.on_event([this, ids](const std::string& device, Event event) {
    if (const auto found = ids.find(device); found != ids.end()) handle(found->second, std::move(event));
  });
}

Session::~Session() {
  Lock lock(mutex_);
  on_progress = {};
  leave_short_path();
  settle(lock, engine_.submitted());
  for (const auto& [kernel, key] : kernel_keys_) {
    store_history(kernel);
    submit(Forget{kernel});
  }
  for (const auto& [id, buffer] : buffers_) submit(Forget{id});
  settle(lock, engine_.submitted());
  closing_ = true;
  lock.unlock();
  cluster_.on_event({});
  workers_.clear();
  for (const auto& [id, buffer] : buffers_) cluster_.memory().forget(id);
}

BufferRef Session::add_buffer(std::byte* data, std::uint64_t bytes, bool allocated) {
  const BufferRef buffer{BufferId{new_id()}, bytes};
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  cluster_.memory().adopt(buffer.id, data);
  Lock lock(mutex_);
  const bool was_quiet = engine_.quiet();
  engine_.add_buffer(buffer, address & -address, allocated);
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
  const std::string key = fingerprint(source.name + "\n" + source.options + "\n" + source.source);
  KernelHistory history = store::load_history(key);
  Lock lock(mutex_);
  throw_failure();
  const KernelState& kernel = engine_.add_kernel(id, std::move(source), std::move(history));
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
}

void Session::store_history(KernelId kernel) {
  const KernelHistory& history = engine_.kernel(kernel).history();
  if (learns_ && !history.empty()) store::save_history(kernel_keys_.at(kernel), history);
}

void Session::forget(Lock& lock, const Forget& what) {
  leave_short_path();
  submit(what);
  settle(lock, engine_.submitted());
}

Launch Session::prepare(Launch launch) {
  const Lock lock(mutex_);
  engine_.kernel(launch.kernel).prepare(launch);
  return launch;
}

void Session::launch(Launch launch) {
  Lock lock(mutex_);
  if (!engine_.failure()) {
    engine_.kernel(launch.kernel).prepare(launch);
    if (try_short_path(launch)) return;
    leave_short_path();
    submit(std::move(launch));
  }
  const bool backed_up = engine_.submitted() - engine_.completed() > most_queued;
  if (backed_up || engine_.failure()) settle(lock, backed_up ? engine_.submitted() - most_queued / 2 : 0);
  throw_failure();
}

bool Session::try_short_path(const Launch& launch) {
  const auto found = engine_.short_path(launch);
  if (!found || short_device_.value_or(found->first) != found->first) return false;
  const double start = now();
  short_device_ = found->first;
  try {
    workers_[index(found->first)]->enqueue(found->second);
  } catch (const Error& error) {
    // Nothing has run unless the launch came in several boxes, so the long path can find out who is at fault.
    if (launch.range.divides_evenly()) return false;
    engine_.abort(error);
    return false;
  }
  engine_.took_short_path(found->first, found->second, start);
  // A driver's queue grows without bound.
  if (++short_launches_ == most_short_launches) leave_short_path();
  return true;
}

void Session::leave_short_path() {
  if (!short_device_) return;
  const DeviceId device = *std::exchange(short_device_, std::nullopt);
  short_launches_ = 0;
  try {
    workers_[index(device)]->finish();
  } catch (const Error& error) {
    engine_.abort({Fault::failed, fmt::format("{} failed: {}", describe(devices_[index(device)].facts), error.what())});
  }
  engine_.left_short_path(now());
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

void Session::settle(Lock& lock, std::uint64_t ticket) {
  await(lock, [this, ticket] { return engine_.failure() ? engine_.quiet() : engine_.completed() >= ticket; });
}

void Session::await(Lock& lock, std::function<bool()> condition) {
  if (condition()) return;
  awaited_ = std::move(condition);
  while (!changed_.wait_for(lock, std::chrono::milliseconds(100), awaited_)) {
    if (on_progress) on_progress(engine_.progress());
  }
  awaited_ = {};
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
  send_orders();
  // Waking the program for every chunk would take a core from a CPU device.
  if (awaited_ && awaited_()) changed_.notify_all();
}

void Session::send_orders() {
  for (const Chore& chore : engine_.take_chores()) {
    const auto& [argument, partial] = std::get<Combine>(chore);
    combine({cluster_.memory().find(argument.buffer), partial.size()}, std::as_bytes(std::span(partial)), argument.type,
            argument.access);
  }
  for (Order& order : engine_.take_orders()) {
    const DeviceFacts& facts = devices_[index(order.device)].facts;
    if (facts.rank != 0) {
      cluster_.send(facts, std::move(order.command));
      continue;
    }
    std::unique_ptr<Worker>& worker = workers_[index(order.device)];
    if (!worker) {
      worker = std::make_unique<Worker>(facts, cluster_.memory(), false, [this, device = order.device](Event event) {
        handle(device, std::move(event));
      });
    }
    worker->send(std::move(order.command));
  }
}

Summary Session::summary() {
  const Lock lock(mutex_);
  return engine_.summary();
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
