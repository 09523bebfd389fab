// Launches that stay whole on a device that holds their inputs. The program's thread enqueues them itself if it can,
// and those that have queued up go to the worker in batches.

#include <algorithm>

#include "engine/costs.hpp"
#include "engine/engine.hpp"

namespace clsel {
namespace {

// The device idles between batches, for about as long as a message takes there and back.
constexpr double batch_seconds = 0.1;
constexpr std::size_t most_batch_launches = 256;

}  // namespace

std::optional<std::pair<DeviceId, Run>> Engine::direct_run(const Launch& launch) {
  const KernelState& state = kernel(launch.kernel);
  const std::optional<DeviceId> device =
      options_.trace || launch.stream != 0 ? std::nullopt : placer_.settled_device(launch, state);
  if (!device) return std::nullopt;
  const Chunk whole = launch.range.whole();
  Lodgings lodgings = memories_.lodge(*device, launch, state.signature(*device), whole, false);
  bool ready = lodgings.refusal.empty() && memories_.settled(*device, lodgings);
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (!ready) return;
    const Footprint bytes = footprint(argument, launch.range, whole);
    const MemoryId memory =
        memories_.memory_at(*device, lodgings.places[position_of(lodgings.places, argument.buffer.id)]);
    // The head will want again what it holds now, and chunks would overlap that with the kernel.
    const bool streams_back = memory != head_memory &&
                              static_cast<double>(bytes.writes.size()) > least_streamed_bytes &&
                              memories_.coherence.holds({argument.buffer, bytes.writes}, head_memory);
    ready = !streams_back && memories_.coherence.holds({argument.buffer, bytes.needs}, memory);
  });
  if (!ready) return std::nullopt;
  return std::pair{*device, Run{{}, launch, whole, std::move(lodgings.places)}};
}

void Engine::count_direct_run(DeviceId device, const Run& run) {
  const Launch& launch = run.launch;
  KernelState& state = kernel(launch.kernel);
  log(launch);
  std::vector<Extent> overwritten;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const Extent writes{argument.buffer, footprint(argument, launch.range, run.chunk).writes};
    const MemoryId memory = memories_.memory_at(device, run.places[position_of(run.places, argument.buffer.id)]);
    memories_.coherence.wrote(writes, memory);
    if (memory == head_memory && roster_.size() > 1) overwritten.push_back(writes);
  });
  const std::uint64_t work_groups = run.chunk.count * launch.range.groups_per_layer();
  memories_.journal.accepted(device, memories_.journal.guard(device, overwritten, true, false), run.chunk, work_groups);
  direct_device_ = device;
  count_launch(state, false, state.habit.seconds());
  state.habit.follow();
  state.spend(state.habit.seconds());
  ++roster_.tally(device).chunks;
  roster_.tally(device).work_groups += work_groups;
}

std::optional<std::pair<DeviceId, Run>> Engine::short_path(const Launch& launch, double now) {
  roster_.worked_seconds = roster_.summary.seconds + now - busy_since_.value_or(now);
  if (failure_ || recovering_ || !queue_.empty() || !quiet() || memories_.journal.checkpoint_due()) return std::nullopt;
  auto found = direct_run(launch);
  if (!found || roster_.remote(found->first) || (on_short_path_ && found->first != direct_device_)) return std::nullopt;
  set_busy(true, now);
  on_short_path_ = true;
  count_direct_run(found->first, found->second);
  return found;
}

void Engine::left_short_path(double now) {
  on_short_path_ = false;
  if (busy_since_) roster_.tally(direct_device_).busy_seconds += now - *busy_since_;
  set_busy(false, now);
  if (!recovering_ && !failure_) memories_.journal.commit(false);
}

bool Engine::start_batch() {
  Batch batch;
  DeviceId device{};
  double seconds = 0;
  bool all_known = true;
  // The last launch before a read is better off bringing its results along.
  for (std::size_t i = 0; i + 1 < queue_.size() &&
                          i < (replay_left_ > 0 ? std::min(replay_left_, most_batch_launches) : most_batch_launches) &&
                          seconds < batch_seconds;
       ++i) {
    const auto* launch = std::get_if<Launch>(&queue_[i]);
    auto found =
        launch != nullptr && std::holds_alternative<Launch>(queue_[i + 1]) ? direct_run(*launch) : std::nullopt;
    if (!found || (i > 0 && found->first != device)) break;
    device = found->first;
    const double rate = kernel(launch->kernel).learned_rate(device);
    seconds += rate > 0 ? launch->range.work_items() / rate : batch_seconds / 8;
    all_known = all_known && kernel(launch->kernel).habit.seconds_if_same(*launch) > 0;
    count_direct_run(device, found->second);
    batch.runs.push_back(std::move(found->second));
  }
  batch_launches_ = batch.runs.size();
  batch_seconds_ = all_known ? seconds : 0;
  if (batch.runs.empty()) return false;
  batch.attempt = roster_.new_attempt();
  roster_.send(device, std::move(batch));
  return true;
}

void Engine::end_batch(DeviceId device, const Finished& event) {
  roster_.tally(device).busy_seconds += event.timing.busy_seconds;
  if (recovering_) return;
  for (; batch_launches_ > 0; --batch_launches_) pop();
  memories_.journal.commit(false);
}

}  // namespace clsel
