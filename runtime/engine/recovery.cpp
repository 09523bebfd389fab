// After a fault the executors halt. The head then returns to the checkpoint if it can, and else goes on from what has
// really been done.

#include <algorithm>

#include "engine/engine.hpp"

namespace clsel {
namespace {

bool same_task(const Task& a, const Task& b) {
  const Overloaded same{[](const Release& x, const Release& y) { return x.buffer == y.buffer; },
                        []<class T>(const std::shared_ptr<T>& x, const std::shared_ptr<T>& y) { return x == y; },
                        [](const auto&, const auto&) { return false; }};
  return std::visit(same, a, b);
}

const Deposit* deposit_in(const Plan& plan) {
  const auto* host = plan.parts.empty() ? nullptr : std::get_if<HostWork>(&plan.parts.front().instructions->back());
  const auto* result = host != nullptr ? std::get_if<std::shared_ptr<const Deposit>>(&host->work) : nullptr;
  return result != nullptr ? result->get() : nullptr;
}

}  // namespace

void Engine::halt() {
  // Snapshots are being taken, which must not be cut short.
  if (phase_ == Phase::rewinding) return void(halt_again_ = true);
  phase_ = Phase::halting;
  halt_ = first_in_flight_ + in_flight_.size();
  in_flight_.emplace_back().plan = std::make_shared<const Plan>();
  halting_.clear();
  for (std::size_t i = 0; i < executors_.size(); ++i) {
    const ExecutorId executor = executor_at(i);
    if (!executors_[i].opened && executor != head_executor) continue;
    Halt command{halt_};
    std::ranges::copy_if(devices_[executor].devices, std::back_inserter(command.overdue),
                         [&](DeviceId device) { return devices_[device].suspended; });
    send(executor, std::move(command));
    if (reachable(executor)) halting_.insert(executor);
  }
}

void Engine::reset(TaskState& task) {
  if (task.planned && task.kernel != nullptr) ++task.kernel->unplanned;
  task.timed.reset();
  task.placement.reset();
  task.open_batches = 0;
  task.logged = task.planned = false;
}

void Engine::recover() {
  for (InFlight& flight : in_flight_) {
    TaskState* task = flight.task;
    // The program's own work never runs twice, whatever became of the rest of its batch.
    if (task != nullptr && !task->finished && task->kernel == nullptr && !flight.saves && flight.host_work_done &&
        !std::holds_alternative<Release>(task->task))
      finish(*task);
  }
  std::set<BufferId> to_relocate;
  for (const auto& [executor, spoiled] : spoiled_) {
    if (executor != head_executor) continue;
    const InFlight* flight = find(spoiled.batch);
    if (flight != nullptr && flight->guard.missing) journal_.expose();
    if (!spoiled.ongoing) continue;
    to_relocate.insert(spoiled.extent.buffer.id);
    for (Suspect& suspect : suspects_) suspect.writes_head = suspect.writes_head || suspect.device == spoiled.device;
  }
  // So has a chunk whose results had begun to come in from another executor.
  for (const InFlight& flight : in_flight_) {
    if (flight.guard.missing && flight.parts_left > 0 && flight.runs_finished.front()) journal_.expose();
  }
  if (failure_ || (journal_.can_replay() && journal_.would_mix_runs(logged_tasks_finished()))) journal_.expose();

  for (auto last = in_flight_.rbegin(); last != in_flight_.rend(); ++last) table_.undo(last->undo);
  journal_.pieces.abandon();
  for (const auto& [executor, extent] : std::exchange(leaving_, {})) {
    if (buffers_.contains(extent.buffer.id)) homes_.note(executor, extent);
  }
  std::vector<SnapshotPtr> to_take;
  if (journal_.can_replay()) {
    for (const BufferRef buffer : roll_back(to_take)) {
      if (shielded_.contains(buffer.id)) to_relocate.insert(buffer.id);
    }
  } else {
    roll_forward();
  }
  if (const std::optional<Error> error = homes_.any() ? homes_.arrange() : std::nullopt; error && !failure_)
    failure_ = std::make_shared<const Error>(*error);
  for (const auto& [id, buffer] : buffers_) {
    for (const MemoryId memory : lost_memories_) table_.drop({buffer, buffer.whole()}, memory);
    if (const Extent lost{buffer, table_.lost(buffer)}; !lost.region.empty()) {
      failed_regions_.lose(lost, std::make_shared<const Error>(devices_.loss()));
      table_.wrote(lost, head_memory);
    }
  }
  first_in_flight_ += in_flight_.size();
  in_flight_.clear();
  for (ExecutorState& executor : executors_) executor.open_batches = 0;
  open_batches_ = planned_ = 0;
  spoiled_.clear();
  lost_memories_.clear();
  checkpoint_start_.reset();
  placer_.reconsider();
  placer_.timeline.clear();

  phase_ = Phase::rewinding;
  BatchBuilder batch = builder();
  for (const BufferId buffer : to_relocate) {
    if (buffers_.contains(buffer) && relocated_.insert(buffer).second)
      batch.add(head_executor, HostWork{Relocate{buffers_.at(buffer)}});
  }
  issue(nullptr, batch);
  save(nullptr, to_take);
}

std::vector<bool> Engine::logged_tasks_finished() const {
  std::vector<bool> finished;
  for (const TaskState& task : tasks_) {
    if (task.logged) finished.push_back(task.finished);
  }
  return finished;
}

std::vector<BufferRef> Engine::roll_back(std::vector<SnapshotPtr>& to_take) {
  const std::vector<bool> finished = logged_tasks_finished();
  Journal::Replay replay = journal_.roll_back(finished, devices_);
  to_take = std::move(replay.to_take);

  std::deque<TaskState> earlier = std::exchange(tasks_, {});
  const auto first_unlogged = earlier.begin() + static_cast<std::ptrdiff_t>(finished.size());
  auto unfinished = earlier.begin();
  for (auto& [ticket, task] : replay.entries) {
    while (unfinished != first_unlogged && unfinished->finished) ++unfinished;
    if (unfinished != first_unlogged && unfinished->ticket == ticket && same_task(unfinished->task, task)) {
      tasks_.push_back(std::move(*unfinished++));
    } else {
      TaskState& again = tasks_.emplace_back(TaskState{.ticket = ticket, .task = std::move(task), .replay = true});
      if (std::holds_alternative<LaunchPtr>(again.task)) {
        again.kernel = &kernels_.at(again.launch().kernel);
        ++again.kernel->unplanned;
        ++summary_.launches_replayed;
      }
    }
    TaskState& added = tasks_.back();
    reset(added);
    added.deposits.clear();
    added.done = added.kernel != nullptr ? std::exchange(replay.done, {}) : std::vector<Chunk>{};
    std::erase_if(trace_, [&](const TraceEntry& entry) {
      return added.kernel != nullptr && entry.task == added.ticket && std::ranges::count(added.done, entry.chunk) == 0;
    });
    // A buffer that is gone comes back for the replay, in memory of its own.
    if (const auto* release = std::get_if<Release>(&added.task);
        release != nullptr && !buffers_.contains(release->buffer.id)) {
      buffers_[release->buffer.id] = release->buffer;
      table_.add(release->buffer);
      allocations_.add(release->buffer.id, BufferTraits{}.alignment, false);
      if (release->buffer.distributed()) homes_.add(release->buffer);
    }
  }
  for (auto next = first_unlogged; next != earlier.end(); ++next) reset(tasks_.emplace_back(std::move(*next)));
  for (const BufferRef buffer : replay.written) table_.wrote({buffer, buffer.whole()}, head_memory);
  for (const auto& [id, buffer] : buffers_) {
    if (buffer.distributed()) table_.wrote({buffer, buffer.whole()}, head_memory);
  }
  must_clear_ = homes_.any();
  if (!tasks_.empty() && !busy_since_) busy_since_ = now_;
  return replay.written;
}

// Adds what the other finished Runs wrote to `redone`.
void Engine::keep_finished_runs(InFlight& flight, std::vector<Extent>& redone) {
  TaskState& task = *flight.task;
  const Launch& launch = task.launch();
  for (const Run* run : flight.plan->runs) {
    if (!flight.runs_finished[run->number] || (flight.request && flight.request->tentative)) continue;
    std::vector<Extent> lost;
    bool reduces = false;
    for_each_buffer(launch, [&](const BufferArgument& argument) {
      const Place& place = run->places[position_of(run->places, argument.buffer.id)];
      reduces = reduces || place.residence == Residence::partial;
      Extent left{argument.buffer, footprint(argument, launch.range, run->chunk).writes};
      for (const Extent& download : run->downloads) {
        if (download.buffer == left.buffer && !lost_memories_.contains(devices_.ram(run->device)))
          left.region = subtract(left.region, download.region);
      }
      if (!left.region.empty() && lost_memories_.contains(memory_at(devices_, run->device, place)))
        lost.push_back(left);
    });
    if (task.finished || lost.empty()) {
      record_writes(launch, *run, devices_, table_, nullptr);
      task.done.push_back(run->chunk);
      if (flight.parts_left > 0) count_chunk(task, {}, run->device, run->chunk);
      continue;
    }
    // The chunk runs again, but not on inputs that its results may have replaced.
    if (reduces) finish(task, std::make_shared<const Error>(devices_.loss()));
    if (flight.parts_left == 0) {
      --devices_[run->device].tally.chunks;
      devices_[run->device].tally.work_groups -= work_groups_in(launch.range, run->chunk);
    }
    for_each_buffer(launch, [&](const BufferArgument& argument) {
      redone.push_back({argument.buffer, footprint(argument, launch.range, run->chunk).writes});
    });
  }
}

void Engine::roll_forward() {
  // Where the results of a chunk that runs again were to be copied, the earlier version may be gone.
  std::vector<Extent> redone;
  std::vector<std::pair<Extent, MemoryId>> stale;
  for (InFlight& flight : in_flight_) {
    TaskState* task = flight.task;
    if (task == nullptr || flight.saves) continue;
    if (!flight.plan->runs.empty()) {
      keep_finished_runs(flight, redone);
    } else if (const Deposit* deposit = deposit_in(*flight.plan); deposit != nullptr && flight.host_work_done) {
      table_.wrote({deposit->argument.buffer, deposit->region}, head_memory);
    } else if (deposit != nullptr) {
      task->deposits.push_back(*deposit);
    } else if (task->kernel == nullptr && task->finished && !task->failed) {
      for_each_access(task->task, [&](const HostAccess& access) {
        if (access.writes) table_.wrote(access.extent, head_memory);
      });
    }
    for (const Extent& extent : redone) {
      for_each_copy(*flight.plan, [&](const Extent& copied, MemoryId to) {
        if (copied.buffer == extent.buffer)
          stale.push_back({{extent.buffer, intersect(extent.region, copied.region)}, to});
      });
    }
  }
  for (const auto& [executor, spoiled] : spoiled_) stale.emplace_back(spoiled.extent, ram_of(executor));
  for (const auto& [extent, memory] : stale) {
    if (buffers_.contains(extent.buffer.id)) table_.drop(extent, memory);
  }

  // A task cannot run again once a later one has overwritten its bytes.
  std::unordered_map<BufferId, Region> overwritten;
  for (auto last = tasks_.rbegin(); last != tasks_.rend(); ++last) {
    const bool has_run = last->finished ? !last->failed : !last->done.empty();
    bool spoilt = false;
    for_each_access(last->task, [&](const HostAccess& access) {
      const auto later = overwritten.find(access.extent.buffer.id);
      spoilt = spoilt || (later != overwritten.end() && overlap(later->second, access.extent.region));
    });
    if (spoilt && !last->finished) finish(*last, std::make_shared<const Error>(devices_.loss()));
    for_each_access(last->task, [&](const HostAccess& access) {
      Region& region = overwritten[access.extent.buffer.id];
      if (has_run && access.writes) region = unite(region, access.extent.region);
    });
    reset(*last);
  }
}

}  // namespace clsel
