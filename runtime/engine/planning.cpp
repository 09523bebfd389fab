// From a task to its instructions.

#include <algorithm>

#include "engine/engine.hpp"
#include "model/tuning.hpp"

namespace clsel {
namespace {

// How far the head looks for reads that may ride with a launch's chunks.
constexpr std::size_t look_ahead_tasks = 64;

bool only_reads(const Task& task) {
  const auto* host = std::get_if<HostTaskPtr>(&task);
  return host != nullptr && std::ranges::any_of((*host)->accesses, &HostAccess::reads);
}

}  // namespace

bool Engine::drained() {
  if (open_batches_ > 0) return false;
  retire();
  must_drain_ = false;
  return true;
}

bool Engine::plan(TaskState& task) {
  if (task.timed) return hand_out(task);
  // Once the window is full it half empties, so that the next tasks travel together.
  window_full_ = planned_ >= tuning::window_tasks / (window_full_ ? 2 : 1);
  if (window_full_ || held_back(task)) return false;
  // A launch that has its placement may have evicted buffers into the RAM, where they must stay.
  if (homes_.any() && !failure_ && !task.placement && !(load_pieces() && send_guests_home())) return false;
  if (must_drain_ && !drained()) return false;
  if (checkpoint_start_ && !failure_ && !checkpoint()) return false;
  if (const auto* release = std::get_if<Release>(&task.task)) {
    plan_release(task, release->buffer);
    return true;
  }
  if (failure_) return refuse(task, failure_);
  if (ErrorPtr error = failed_regions_.blocking(task.ticket, task.task)) return refuse(task, std::move(error));
  if (!task.logged && !task.placement && (journal_.checkpoint_due() || replay_lacks_room()) && !checkpoint())
    return false;
  if (task.kernel != nullptr) return plan_launch(task);
  plan_host_work(task);
  return true;
}

bool Engine::refuse(TaskState& task, ErrorPtr error) {
  if (task.open_batches > 0) return false;
  finish(task, std::move(error));
  return true;
}

// Returns false until the head has everything.
bool Engine::checkpoint() {
  if (!checkpoint_start_) {
    checkpoint_start_ = now_;
    BatchBuilder batch = builder();
    for (const auto& [id, buffer] : journal_.away()) batch.bring({buffer, buffer.whole()}, head_executor);
    issue(nullptr, batch).for_checkpoint = true;
  }
  if (!store_pieces() || !drained()) return false;
  journal_.commit(true);
  checkpoint_start_.reset();
  ++summary_.checkpoints;
  drop_released_kernels();
  return true;
}

// Enters the task in the journal. Other executors work only while a replay is possible.
bool Engine::begin(TaskState& task, bool remote) {
  if (!task.logged) {
    const bool resumes = !task.done.empty() && journal_.can_replay() && (journal_.size() > 0 || open_batches_ > 0);
    if ((resumes || (remote && journal_.exposed())) && !checkpoint()) return false;
    task.logged = true;
    Journal::Guard guard = journal_.log(task.ticket, task.task);
    save(&task, guard.saves);
    task.saves_after = std::move(guard.saves_after);
    if (!task.done.empty()) journal_.resume(task.done);
    failed_regions_.overwrite(task.ticket, task.task);
  }
  task.planned_at = now_;
  return true;
}

void Engine::plan_host_work(TaskState& task) {
  begin(task, false);
  BatchBuilder batch = builder();
  const auto* host = std::get_if<HostTaskPtr>(&task.task);
  if (host != nullptr && (*host)->destination != nullptr &&
      batch.deliver((*host)->accesses.front().extent, (*host)->destination)) {
    placer_.planned((*host)->accesses.front());
    return void(issue(&task, batch));
  }
  for_each_access(task.task, [&](const HostAccess& access) {
    if (access.reads) batch.bring(access.extent, head_executor);
  });
  for_each_access(task.task, [&](const HostAccess& access) {
    if (access.writes) table_.wrote(access.extent, head_memory, &batch.undo);
    if (access.writes) homes_.note(head_executor, access.extent);
    placer_.planned(access);
  });
  if (host != nullptr) {
    for (const HostAccess& access : (*host)->accesses) {
      if ((*host)->acquires) shield(access.extent.buffer.id);
    }
    batch.add(head_executor, HostWork{*host});
  } else {
    batch.add(head_executor, HostWork{Restore{std::get<SnapshotPtr>(task.task)}});
  }
  issue(&task, batch);
  save(&task, std::exchange(task.saves_after, {}));
}

void Engine::plan_release(TaskState& task, BufferRef buffer) {
  begin(task, false);
  BatchBuilder batch = builder();
  std::set<ExecutorId> executors{head_executor};
  for (const DeviceId device : allocations_.users(buffer.id)) {
    const ExecutorId executor = devices_[device].executor;
    if (!executors_[index(executor)].opened || !reachable(executor)) continue;
    batch.add(executor, Free{device, buffer});
    executors.insert(executor);
  }
  // Its bytes may lie where no launch has used them.
  for (std::size_t i = 0; i < executors_.size() && buffer.distributed(); ++i) {
    if (executors_[i].opened && reachable(executor_at(i))) executors.insert(executor_at(i));
  }
  for (const ExecutorId executor : executors) batch.add(executor, Forget{buffer});
  issue(&task, batch);
}

void Engine::plan_deposits(TaskState& task) {
  for (Deposit& result : std::exchange(task.deposits, {})) {
    const Extent extent{result.argument.buffer, result.region};
    BatchBuilder batch = builder();
    if (result.argument.shares_result()) batch.bring(extent, head_executor);
    batch.write_on_head(extent, HostWork{std::make_shared<const Deposit>(std::move(result))});
    issue(&task, batch);
  }
}

std::vector<Chunk> Engine::finished_chunks(const TaskState& task) const {
  std::vector<Chunk> chunks = task.done;
  for (std::size_t i = 0; i < in_flight_.size() && task.logged; ++i) {
    const InFlight& flight = in_flight_[i];
    if (flight.task == &task && flight.request && !flight.request->tentative) chunks.push_back(flight.request->chunk);
  }
  return chunks;
}

bool Engine::plan_launch(TaskState& task) {
  const Launch& launch = task.launch();
  KernelState& state = task.kernel->state;
  if (state.prints() && tasks_.front().ticket <= last_printing_ && planned_ > 0) return false;
  if (!task.placement) {
    plan_deposits(task);
    const std::vector<Chunk> done = finished_chunks(task);
    std::uint64_t layers_done = 0;
    for (const Chunk chunk : done) layers_done += chunk.count;
    if (layers_done == launch.range.layers()) {
      if (!begin(task, false)) return false;
      task.placement = std::make_shared<const Placement>();
      return true;
    }
    PlanCache::Entry* known = done.empty() ? plans_.find(launch, placer_.epoch()) : nullptr;
    if (known != nullptr) return repeat(task, *known);
    if (const std::optional<Error> error = state.misfit(launch))
      return refuse(task, std::make_shared<const Error>(*error));
    std::optional<Placement> placement = placer_.place(launch, state, task.kernel->unplanned - 1, done, now_);
    if (!placement) return false;
    task.placement = std::make_shared<const Placement>(std::move(*placement));
  }
  const Placement& placement = *task.placement;
  const auto remote = [&](const Candidate& candidate) { return devices_.remote(candidate.device); };
  if (!make_room(task) || !begin(task, std::ranges::any_of(placement.work.candidates, remote))) return false;
  placer_.planned(launch, placement, now_);
  if (state.prints()) last_printing_ = task.ticket;
  // Without a replay, a refusal would take along the launches that are queued behind it.
  const bool doubtful = state.may_be_refused(launch);
  must_drain_ = doubtful && !journal_.can_replay();
  if (placement.timed || doubtful) task.timed = std::make_unique<Timed>(launch, placement, costs_, now_);
  if (placement.at_once()) {
    plan_at_once(task);
    return true;
  }
  LaunchRun& run = task.timed->run.emplace(launch, placement, state, options_, devices_, check_credits_);
  run.hesitate();
  return hand_out(task);
}

// Allocations change only while nothing is under way, so no plan ever has to take that back.
bool Engine::make_room(const TaskState& task) {
  const Placement& placement = *task.placement;
  for (std::size_t slot = 0; slot < placement.allocations.size(); ++slot) {
    const DeviceId device = placement.device(slot);
    const ExecutorId executor = devices_[device].executor;
    // Releases that are under way may make the room.
    if (!allocations_.victims(device, placement.allocations[slot]).empty() && !drained()) return false;
    if (const std::vector<BufferRef> victims = allocations_.victims(device, placement.allocations[slot]);
        !victims.empty()) {
      BatchBuilder rescue = builder();
      for (const BufferRef buffer : victims) rescue.bring({buffer, table_.only_in(buffer, card_of(device))}, executor);
      issue(nullptr, rescue);
      if (!drained()) return false;
      BatchBuilder batch = builder();
      for (const BufferRef buffer : victims) {
        table_.drop({buffer, buffer.whole()}, card_of(device));
        allocations_.evict(device, buffer.id);
        if (executors_[index(executor)].opened) batch.add(executor, Free{device, buffer});
      }
      issue(nullptr, batch);
      placer_.end_repeats();
    }
    allocations_.take(device, placement.allocations[slot]);
    if (task.kernel->state.stage(device) != KernelState::Stage::built) continue;
    for (const Place& place : placement.allocations[slot].places) {
      if (!allocations_.pin_due(device, place.buffer)) continue;
      if (!drained()) return false;
      allocations_.pin(device, place.buffer);
      BatchBuilder batch = builder();
      batch.add(executor, Pin{device, place.buffer});
      issue(nullptr, batch);
      return false;
    }
  }
  return true;
}

bool Engine::repeat(TaskState& task, PlanCache::Entry& entry) {
  if (!placer_.admits(*entry.placement)) return false;
  // A checkpoint changes where the buffers lie.
  if (!task.logged && entry.plan->remote && journal_.exposed()) return checkpoint() && plan_launch(task);
  // Equal launches become one object, by which a worker knows that the kernel's arguments are set.
  std::string scalars = scalars_of(task.launch());
  if (scalars == entry.scalars) task.task = entry.launch;
  begin(task, false);
  --entry.repeats_left;
  task.placement = entry.placement;
  placer_.planned(task.launch(), *task.placement, now_);
  if (task.kernel->state.prints()) last_printing_ = task.ticket;
  if (task.placement->all_timed ||
      (task.placement->steers && entry.repeats_left % tuning::repeats_between_timings == 1))
    task.timed = std::make_unique<Timed>(task.launch(), *task.placement, costs_, now_);
  MemoryTable::UndoLog undo;
  for (const auto& [buffer, state] : entry.after) table_.set_state(buffer, state, undo);
  issue(&task, entry.plan, std::move(undo),
        {.plan = entry.number,
         .scalars = entry.plan->remote ? std::move(scalars) : std::string(),
         .timed = task.timed != nullptr,
         .urgent = task.submission.prompt || (task.timed && task.placement->chunks.size() == 1)});
  return true;
}

void Engine::plan_at_once(TaskState& task) {
  const Launch& launch = task.launch();
  const Placement& placement = *task.placement;
  bool keeps = placement.repeats > 0 && task.done.empty() && plans_.worth_adding(launch);
  PlanCache::States before = keeps ? plans_.states_of(launch) : PlanCache::States{};
  BatchBuilder batch = builder();
  std::vector<std::vector<Place>> places;
  for (const auto& [slot, chunk] : placement.chunks) {
    places.push_back(places_of(placement.allocations[slot], launch, chunk));
    batch.bring_inputs(launch, placement.device(slot), chunk, places.back());
  }
  for (std::size_t i = 0; i < places.size(); ++i)
    batch.run(launch, placement.device(placement.chunks[i].slot), placement.chunks[i].chunk, std::move(places[i]));
  const std::shared_ptr<const Plan> plan = batch.finish();
  keeps = !note_copies(*plan) && keeps && !plan->uses_blanks;
  const std::uint32_t number = keeps ? plans_
                                           .add({std::get<LaunchPtr>(task.task), task.placement, plan,
                                                 std::move(before), plans_.states_of(launch), 0, placement.repeats})
                                           .number
                                     : 0;
  const bool urgent =
      task.submission.prompt || (task.timed && (placement.chunks.size() == 1 || placement.repeats == 0));
  issue(&task, plan, std::move(batch.undo),
        {.launch = std::get<LaunchPtr>(task.task), .plan = number, .timed = task.timed != nullptr, .urgent = urgent});
}

// The reads that come before anything else changes their buffers.
std::vector<Extent> Engine::wanted_after(const Launch& launch) const {
  std::vector<Extent> wanted;
  std::set<BufferId> open;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (argument.writes()) open.insert(argument.buffer.id);
  });
  const std::size_t end = std::min(tasks_.size(), planned_ + look_ahead_tasks);
  for (std::size_t i = planned_ + 1; i < end && !open.empty(); ++i) {
    for_each_access(tasks_[i].task, [&](const HostAccess& access) {
      if (tasks_[i].kernel == nullptr && access.reads && open.contains(access.extent.buffer.id))
        wanted.push_back(access.extent);
      if (access.writes) open.erase(access.extent.buffer.id);
    });
  }
  return wanted;
}

bool Engine::hand_out(TaskState& task) {
  const Launch& launch = task.launch();
  LaunchRun& run = *task.timed->run;
  const std::vector<Extent> wanted = wanted_after(launch);
  if (planned_ + 1 < tasks_.size() && (!wanted.empty() || !only_reads(tasks_.back().task))) run.go_ahead();
  if (planned_ + 1 < tasks_.size() && (task.kernel->unplanned > 1 || tasks_[planned_ + 1].kernel != nullptr))
    run.keep_together();

  std::vector<LaunchRun::Request> requests = run.take_requests(now_);
  // A card's halos must not wait behind its own first chunk.
  if (requests.size() > 1 && edge_layers(launch) > 0) {
    BatchBuilder batch = builder();
    for (const LaunchRun::Request& request : requests)
      batch.bring_inputs(launch, task.placement->device(request.slot), request.chunk, request.places);
    issue(&task, batch);
  }
  for (LaunchRun::Request& request : requests) {
    const DeviceId device = task.placement->device(request.slot);
    BatchBuilder batch = builder();
    batch.bring_inputs(launch, device, request.chunk, request.places);
    batch.run(launch, device, request.chunk, request.places, wanted);
    const std::shared_ptr<const Plan> plan = batch.finish();
    note_copies(*plan);
    bool complete = options_.sample == 1 && !uses_distributed(launch) &&
                    std::ranges::count(request.places, Residence::partial, &Place::residence) == 0;
    for_each_buffer(launch, [&](const BufferArgument& argument) {
      complete = complete &&
                 table_.holds({argument.buffer, footprint(argument, launch.range, request.chunk).writes}, head_memory);
    });
    const Batch terms{.launch = std::get<LaunchPtr>(task.task), .timed = true, .urgent = true};
    issue(&task, plan, std::move(batch.undo), terms, complete).request =
        std::make_unique<LaunchRun::Request>(std::move(request));
  }
  // All chunks of a merge start from the same bytes.
  if ((options_.spot_share > 0 && !has_merges(launch)) || run.done()) plan_deposits(task);
  if (!run.stuck() || task.open_batches > 0) return run.handed_out();
  if (run.misspeculated()) {
    task.kernel->state.misspeculated();
    std::erase_if(trace_, [&](const TraceEntry& entry) { return entry.task == task.ticket; });
  }
  // Devices that were not among its candidates may finish it.
  task.timed.reset();
  task.placement.reset();
  placer_.reconsider();
  return plan_launch(task);
}

}  // namespace clsel
