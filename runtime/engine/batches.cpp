// Batches of instructions go to the executors, and reports come back.

#include <algorithm>

#include "engine/engine.hpp"
#include "model/tuning.hpp"

namespace clsel {

bool Engine::reachable(ExecutorId executor) const {
  const DeviceTable::Process& process = devices_[executor];
  // An isolated device that is overdue may have stopped together with its process.
  return !process.lost &&
         !(options_.isolate && executor != head_executor && devices_[process.devices.front()].suspended);
}

void Engine::send(ExecutorId executor, Command command) {
  ExecutorState& state = executors_[index(executor)];
  if (devices_[executor].lost) return;
  if (!std::exchange(state.opened, true)) {
    Open open{devices_[executor].devices,
              {},
              options_.isolate && executor != head_executor,
              first_in_flight_,
              static_cast<std::uint32_t>(executors_.size()),
              options_.shared_folder};
    for (const DeviceId device : open.ids) open.devices.push_back(devices_.facts(device));
    orders_.push_back({executor, std::move(open)});
  }
  state.open_order = std::holds_alternative<Batches>(command) ? orders_.size() : SIZE_MAX;
  orders_.push_back({executor, std::move(command)});
}

void Engine::send(ExecutorId executor, Batch batch) {
  ExecutorState& state = executors_[index(executor)];
  if (state.open_order == SIZE_MAX) send(executor, Batches{});
  std::get<Batches>(orders_[state.open_order].command).batches.push_back(std::move(batch));
  ++state.open_batches;
}

void Engine::take_orders(std::vector<Order>& orders) {
  for (Build& build : builds_) {
    const ExecutorId executor = devices_[build.device].executor;
    send(executor, std::move(build));
  }
  builds_.clear();
  for (const Order& order : orders_) executors_[index(order.executor)].open_order = SIZE_MAX;
  orders.swap(orders_);
}

// `terms` has a launch unless the batch repeats a plan.
Engine::InFlight& Engine::issue(TaskState* task, std::shared_ptr<const Plan> plan, MemoryTable::UndoLog undo,
                                const Batch& terms, bool complete) {
  Journal::Guard guard = journal_.guard(*plan, complete);
  save(task, guard.saves);
  if (homes_.any()) note_guests(task, *plan);
  const BatchId id = first_in_flight_ + in_flight_.size();
  for (const Plan::Part& part : plan->parts) {
    Batch batch = terms;
    batch.id = id;
    batch.task = task != nullptr ? task->ticket : 0;
    if (part.executor == head_executor) {
      batch.plan = 0;
      if (terms.plan != 0) batch.launch = std::get<LaunchPtr>(task->task);
    }
    if (batch.plan == 0 || batch.launch) batch.instructions = part.instructions;
    send(part.executor, std::move(batch));
  }
  for (const Run* run : plan->runs) placer_.timeline.add_run(run->device, predicted_seconds(*task, *run), now_);
  if (!plan->parts.empty()) {
    if (open_batches_++ == 0) watchdog_.work_started();
    if (task != nullptr) ++task->open_batches;
  }
  last_was_remote_ = plan->remote && !terms.urgent;
  InFlight& flight = in_flight_.emplace_back();
  flight.id = id;
  flight.task = task;
  flight.undo = std::move(undo);
  flight.guard = std::move(guard);
  flight.parts_left = plan->parts.size();
  flight.timed = terms.timed;
  flight.sent = now_;
  flight.runs_finished.resize(plan->runs.size());
  flight.plan = std::move(plan);
  return flight;
}

Engine::InFlight& Engine::issue(TaskState* task, BatchBuilder& built) {
  std::shared_ptr<const Plan> plan = built.finish();
  note_copies(*plan);
  return issue(task, std::move(plan), std::move(built.undo), {.urgent = true});
}

double Engine::predicted_seconds(const TaskState& task, const Run& run) const {
  if (task.placement->at_once()) return task.placement->chunk_seconds[run.number];
  return task.placement->predicted_seconds * static_cast<double>(run.chunk.count) /
         static_cast<double>(task.placement->work.layers);
}

// Returns whether the plan stages bytes that should be pinned if it keeps doing so.
bool Engine::note_copies(const Plan& plan) {
  bool staged = false;
  const auto note = [&](DeviceId device, const Extent& extent, bool to_device) {
    staged = allocations_.note_copy(device, extent, to_device) || staged;
  };
  if (plan.parts.empty() || plan.parts.front().executor != head_executor) return false;
  for (const Instruction& instruction : *plan.parts.front().instructions) {
    if (const auto* download = std::get_if<Download>(&instruction); download != nullptr && !download->destination)
      note(download->device, download->extent, false);
    if (const auto* run = std::get_if<Run>(&instruction)) {
      for (const Extent& extent : run->uploads) note(run->device, extent, true);
      for (const Extent& extent : run->downloads) note(run->device, extent, false);
    }
  }
  return staged;
}

void Engine::save(TaskState* task, const std::vector<SnapshotPtr>& snapshots) {
  if (std::ranges::all_of(snapshots, &Snapshot::taken)) return;
  BatchBuilder batch = builder();
  for (const SnapshotPtr& snapshot : snapshots) {
    if (!snapshot->taken) batch.add(head_executor, HostWork{Save{snapshot}});
  }
  issue(task, batch).saves = true;
}

Engine::InFlight* Engine::find(BatchId batch) {
  const bool known = batch >= first_in_flight_ && batch - first_in_flight_ < in_flight_.size();
  return known ? &in_flight_[batch - first_in_flight_] : nullptr;
}

void Engine::read(ExecutorId executor, Report report) {
  watchdog_.heard(executor, report);
  for (Finished& result : report.runs) {
    if (InFlight* flight = find(result.batch)) end_run(*flight, std::move(result));
  }
  for (const BatchId batch : report.batches) {
    InFlight* flight = find(batch);
    if (flight == nullptr) continue;
    --executors_[index(executor)].open_batches;
    flight->host_work_done = flight->host_work_done || executor == head_executor;
    if (!flight->timed) end_streamed_runs(*flight, executor);
    if (--flight->parts_left == 0) end_batch(*flight);
  }
  for (const auto& [device, seconds] : report.streams) {
    const auto [predicted, since] = std::exchange(streamed_[index(device)], {0, now_});
    // The caller's thread may have waited for only the end of a stream that it started.
    devices_[device].tally.busy_seconds +=
        devices_.remote(device) ? seconds : std::max(seconds, std::min(predicted, now_ - since));
    all_busy_seconds_ += seconds;
    if (devices_.size() > 1 && seconds > tuning::surprise_ratio * predicted + tuning::polling_seconds) placer_.retime();
  }
  for (const Failed& failed : report.failures) handle_failure(failed);
  if (!report.error.empty() && executor != head_executor) lose(executor, report.error);
  if (!report.error.empty() && executor == head_executor) abort(Error(Fault::failed, report.error));
  for (const DeviceId device : report.awake) wake(device);

  if (phase_ != Phase::halting) return;
  for (const BatchId batch : report.host_work_done) {
    if (InFlight* flight = find(batch); flight != nullptr && executor == head_executor) flight->host_work_done = true;
  }
  for (Spoiled& spoiled : report.spoiled) spoiled_.emplace_back(executor, std::move(spoiled));
  if (report.halted == halt_) halting_.erase(executor);
}

void Engine::end_streamed_runs(InFlight& flight, ExecutorId executor) {
  for (const Run* run : flight.plan->part_of(executor).runs) {
    flight.runs_finished[run->number] = true;
    const double predicted = predicted_seconds(*flight.task, *run);
    placer_.timeline.end_run(run->device, predicted, now_);
    Streamed& streamed = streamed_[index(run->device)];
    if (streamed.predicted_seconds == 0) streamed.since = std::max(streamed.since, flight.sent);
    streamed.predicted_seconds += predicted;
  }
}

void Engine::end_run(InFlight& flight, Finished result) {
  flight.runs_finished[result.number] = true;
  if (!flight.timed) return;
  TaskState& task = *flight.task;
  const Run& run = *flight.plan->runs[result.number];
  placer_.timeline.end_run(run.device, predicted_seconds(task, run), now_);
  costs_.record_copies(run, result.timing);
  all_busy_seconds_ += result.timing.busy_seconds;
  devices_[run.device].tally.refills += result.refilled ? 1 : 0;
  for (const std::string& partial : result.partials) summary_.bytes_moved += partial.size();

  if (!result.printed.empty() && !task.replay && on_printed) on_printed(result.printed);

  std::optional<LaunchRun::Accepted> accepted;
  if (!flight.request) {
    accepted = {task.placement->chunks[run.number].slot, run.chunk, result.timing};
  } else {
    LaunchRun& handed = *task.timed->run;
    try {
      accepted = handed.finished(*flight.request, std::move(result), task.deposits, now_);
    } catch (const Error& error) {
      handed.stop();
      return abort(error);
    }
    summary_.spot_checks += handed.take_checks_passed();
    for (const LaunchRun::Accepted& settled : handed.take_settled()) {
      task.done.push_back(settled.chunk);
      count_chunk(task, {}, task.placement->device(settled.slot), settled.chunk);
    }
    if (const auto doubted = handed.take_doubted()) {
      notices_.push_back(
          {doubted->first, fmt::format("differs from another device in {}: {}. The kernel's stores may race, "
                                       "so the device stays, and all its work is checked",
                                       task.kernel->state.source().name, doubted->second)});
      // Its unchecked chunks are done again.
      halt();
    }
    if (const auto& outvoted = handed.outvoted(); outvoted && !devices_.failed(outvoted->first))
      handle_failure({outvoted->first, 0, outvoted->second});
  }
  if (!accepted) return;
  const auto& [slot, chunk, timing] = *accepted;
  const DeviceId device = task.placement->device(slot);
  task.timed->times.add(slot, chunk, timing);
  devices_[device].tally.busy_seconds += timing.busy_seconds;
  if (!options_.trace) return;
  TraceEntry entry{device,   task.kernel->state.source().name, chunk, flight.sent, now_, 0, 0, timing, task.ticket,
                   flight.id};
  if (!devices_.remote(device)) {
    entry.bytes_up = total_bytes(run.uploads);
    entry.bytes_down = total_bytes(run.downloads);
  }
  trace_.push_back(std::move(entry));
}

void Engine::count_chunk(const TaskState& task, const Journal::Guard& guard, DeviceId device, Chunk chunk) {
  if (task.launch().only.count > 0) return;
  const std::uint64_t work_groups = work_groups_in(task.launch().range, chunk);
  ++devices_[device].tally.chunks;
  devices_[device].tally.work_groups += work_groups;
  journal_.accept(guard, device, chunk, work_groups);
}

void Engine::end_batch(InFlight& flight) {
  --open_batches_;
  const Plan& plan = *flight.plan;
  (flight.for_checkpoint ? summary_.checkpoint_bytes : summary_.bytes_moved) += plan.bytes_moved;
  if (flight.for_checkpoint) summary_.checkpoint_seconds += now_ - std::max(flight.sent, last_end_);
  summary_.bytes_between_ranks += plan.bytes_between_ranks;
  for (std::size_t i = 0; i < plan.transfers.size() && options_.trace; ++i) {
    const auto& [device, bytes, inward, after_runs] = plan.transfers[i];
    trace_.push_back({.device = device,
                      .sent = flight.sent,
                      .received = now_,
                      .bytes_up = inward ? 0 : bytes,
                      .bytes_down = inward ? bytes : 0,
                      .batch = flight.id,
                      .after_runs = after_runs});
  }
  TaskState* task = flight.task;
  if (task == nullptr) return;
  for (const Run* run : plan.runs) {
    if (!flight.request || !flight.request->tentative) count_chunk(*task, flight.guard, run->device, run->chunk);
  }
  // The batch is kept until its task ends, and the journal may have let go of these by then.
  flight.guard.saves.clear();
  if (flight.saves) flight.plan = std::make_shared<const Plan>();
  if (--task->open_batches == 0 && task->planned) finish(*task);
}

}  // namespace clsel
