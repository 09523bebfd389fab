#include "engine/engine.hpp"

#include <algorithm>

#include "model/tuning.hpp"

namespace clsel {

Engine::Engine(const std::vector<Device>& devices, const EngineOptions& options, BatchId first_batch)
    : options_(options),
      devices_(devices, options.isolate),
      check_credits_(devices.size(), 1),
      first_in_flight_(first_batch),
      executors_(devices_.executors()),
      streamed_(devices.size()) {}

void Engine::add_buffer(BufferRef buffer, BufferTraits traits) {
  if (buffer.distributed()) {
    if (const std::optional<Error> error = homes_.misfit({&buffer, 1})) throw Error(*error);
    homes_.add(buffer);
    homes_.arrange();
    journal_.expect_distributed();
    placer_.end_repeats();
  }
  buffers_[buffer.id] = buffer;
  table_.add(buffer, traits.blank);
  allocations_.add(buffer.id, traits.alignment, traits.pinned);
  if (!idle() || failure_ || !allocations_.pin_due(device_at(0), buffer)) return;
  allocations_.pin(device_at(0), buffer);
  BatchBuilder batch = builder();
  batch.add(head_executor, Pin{device_at(0), buffer});
  issue(nullptr, batch);
  must_drain_ = true;
}

KernelState& Engine::add_kernel(KernelId id, KernelSources sources, KernelHistory history, bool everywhere) {
  everywhere = everywhere || options_.scheduler != Scheduler::adaptive || options_.spot_share > 0;
  KernelState state(id, std::move(sources), std::move(history), devices_, allocations_, builds_, everywhere,
                    watchdog_.clock());
  return kernels_.emplace(id, Kernel{std::move(state)}).first->second.state;
}

void Engine::remove_kernel(KernelId id) {
  released_kernels_.push_back(id);
  drop_released_kernels();
}

void Engine::drop_released_kernels() {
  std::erase_if(released_kernels_, [&](KernelId id) {
    if (kernels_.at(id).last_launch != 0 && (journal_.size() > 0 || !idle(id) || phase_ != Phase::running))
      return false;
    for (std::size_t i = 0; i < executors_.size(); ++i) {
      if (executors_[i].opened) send(executor_at(i), DropKernel{id});
    }
    placer_.forget(id);
    kernels_.erase(id);
    return true;
  });
}

void Engine::submit(Task task, Submission submission, double now) {
  // Behind earlier work, an analysis delays nothing.
  if (!idle()) submission.analysis_seconds = 0;
  TaskState& added = tasks_.emplace_back(TaskState{++last_ticket_, std::move(task), submission});
  if (std::holds_alternative<LaunchPtr>(added.task)) {
    added.kernel = &kernels_.at(added.launch().kernel);
    added.kernel->last_launch = added.ticket;
    ++added.kernel->unplanned;
  }
  if (!busy_since_) busy_since_ = now;
  // While the executors have plenty to do, launches gather until the next report, and then share their messages.
  const bool gathers = added.kernel != nullptr && last_was_remote_ && open_batches_ >= tuning::ample_batches &&
                       tasks_.size() < 2 * planned_;
  if (!gathers) step(now, [] {});
}

void Engine::handle(ExecutorId executor, Event event, double now) {
  if (devices_[executor].lost) return;
  const auto on_built = [&](const Built& built) {
    if (built.device_failed) handle_failure({built.device, 0, built.error});
    if (built.error.empty()) devices_[built.device].in_place_alignment = built.in_place_alignment;
    if (kernels_.contains(built.kernel)) kernel(built.kernel).built(built);
  };
  const auto on_crash = [&](const Crashed& crashed) {
    for (const DeviceId device : devices_[executor].devices) devices_[device].crashed = true;
    lose(executor, crashed.reason);
  };
  step(now, [&] {
    std::visit(Overloaded{on_built, on_crash, [&](Report& report) { read(executor, std::move(report)); }}, event);
  });
}

void Engine::advance() {
  if (phase_ == Phase::halting && halting_.empty()) recover();
  if (phase_ == Phase::rewinding && open_batches_ == 0) {
    phase_ = Phase::running;
    if (std::exchange(halt_again_, false)) halt();
    return advance();
  }
  if (phase_ != Phase::running) return;
  retire();
  if (!suspects_.empty()) judge_suspects();
  while (phase_ == Phase::running && blocked()) {
    TaskState& task = tasks_[planned_];
    if (!task.finished && !plan(task)) break;
    // One that runs nothing keeps the journal in step.
    if (!std::exchange(task.logged, true)) journal_.log(task.ticket, std::make_shared<const HostTask>());
    ++planned_;
    task.planned = true;
    if (task.kernel != nullptr) --task.kernel->unplanned;
    if (task.open_batches == 0 && !task.finished) finish(task);
    if (task.finished) retire();
  }
  if (!suspects_.empty()) judge_suspects();
  drop_useless_pieces();
  if (!idle()) return;
  if (busy_since_) summary_.seconds += now_ - *std::exchange(busy_since_, std::nullopt);
  if (!released_kernels_.empty()) drop_released_kernels();
}

void Engine::retire() {
  const auto pop_batches_of = [&](const TaskState* task) {
    for (; !in_flight_.empty() && in_flight_.front().parts_left == 0 &&
           (in_flight_.front().task == nullptr || in_flight_.front().task == task);
         ++first_in_flight_)
      in_flight_.pop_front();
  };
  bool any_retired = false;
  bool any_read = false;
  for (; planned_ > 0 && tasks_.front().finished; --planned_, tasks_.pop_front()) {
    pop_batches_of(&tasks_.front());
    // Its batches point to it, and may lie behind one of the engine's own that has not ended.
    const auto next = std::ranges::find_if(in_flight_, [](const InFlight& flight) { return flight.task != nullptr; });
    if (next != in_flight_.end() && next->task == &tasks_.front()) break;
    any_retired = true;
    any_read = any_read || std::holds_alternative<HostTaskPtr>(tasks_.front().task);
    if (const auto* release = std::get_if<Release>(&tasks_.front().task)) {
      const BufferId buffer = release->buffer.id;
      table_.remove(buffer);
      allocations_.remove(buffer);
      homes_.remove(buffer);
      placer_.forget(buffer);
      failed_regions_.forget(buffer);
      buffers_.erase(buffer);
      shielded_.erase(buffer);
      relocated_.erase(buffer);
    }
  }
  pop_batches_of(nullptr);
  // What the program has seen cannot be taken back, so even a strict journal commits then.
  if (any_retired && planned_ == 0 && in_flight_.empty() && (tasks_.empty() || !tasks_.front().logged))
    journal_.commit(any_read);
}

void Engine::finish(TaskState& task, ErrorPtr error) {
  task.finished = true;
  if (error) {
    task.failed = true;
    failed_regions_.fail(task.ticket, task.task, error);
    if (!task_failure_) task_failure_ = error;
    if (!options_.keep_going && !failure_) failure_ = error;
  } else if (task.kernel != nullptr && task.placement && task.launch().only.count == 0) {
    count_launch(task);
  }
  last_end_ = now_;
  ++tasks_ended_;
  if (Completion* completion = std::exchange(task.submission.completion, nullptr)) {
    completion->error = std::move(error);
    completion->time = now_;
    completion->done.store(true, std::memory_order_release);
  }
}

void Engine::count_launch(TaskState& task) {
  const Placement& placement = *task.placement;
  KernelState& state = task.kernel->state;
  double predicted = placement.predicted_seconds;
  bool split = placement.chunks.size() > 1;
  double seconds = now_ - std::max(task.planned_at, last_end_);
  if (task.timed) {
    const auto& [times, run, start] = *task.timed;
    const std::vector<Contribution> contributions = times.contributions();
    const auto [stood_still, compiling] = times.compile_seconds();
    state.ran(task.launch(), times.efforts(run ? run->schedule().relative_speeds() : std::vector<double>{}));
    // Launches that run side by side may compile side by side too.
    summary_.seconds -= std::min(stood_still, seconds);
    seconds -= std::min(stood_still, seconds);
    placer_.ran(task.launch(), state, placement, contributions, seconds, compiling);
    if (Completion* completion = task.submission.completion; completion != nullptr && !contributions.empty()) {
      const double busy = std::ranges::max(contributions, {}, &Contribution::busy_seconds).busy_seconds;
      completion->compile_seconds = std::clamp(seconds + stood_still - busy, 0.0, compiling);
    }
    split = contributions.size() > 1;
    if (run && predicted == 0) predicted = run->schedule().predicted_end() - start - stood_still;
    if (state.may_be_refused(task.launch())) state.accepted(task.launch());
  } else {
    state.spend(predicted);
  }
  placer_.ended(task.launch(), placement, seconds + task.submission.analysis_seconds);
  if (task.replay) return;
  KernelSummary*& tally = task.kernel->tally;
  if (tally == nullptr) tally = &summary_.kernels[state.source().name];
  ++summary_.launches;
  ++tally->launches;
  summary_.launches_split += split ? 1 : 0;
  tally->launches_split += split ? 1 : 0;
  summary_.predicted_seconds += predicted;
  all_predicted_ = all_predicted_ && predicted > 0;
  if (split) return void(tally->launches_merged += has_merges(task.launch()) ? 1 : 0);
  if (task.launch().speculative) state.count_unspeculated();
  static const std::vector<Reason> unpromising{{unpromising_reason}};
  const std::vector<Reason>& reasons = placement.reasons.empty() ? unpromising : placement.reasons;
  if (tally->reason != reasons.front().cause) tally->reason = reasons.front().cause;
  for (const Reason& reason : reasons) {
    const auto known = std::ranges::find_if(tally->reasons, [&](const Reason& other) { return other == reason; });
    ++(known != tally->reasons.end() ? *known : tally->reasons.emplace_back(CountedReason{reason})).count;
  }
}

void Engine::close() {
  for (std::size_t i = 0; i < executors_.size(); ++i) {
    if (executors_[i].opened) send(executor_at(i), Close{});
  }
}

Candidate Engine::describe(const Launch& launch, DeviceId device) const {
  const KernelState& state = kernels_.at(launch.kernel).state;
  const bool cut = reasons_whole(launch).empty();
  const AllocationPlan plan = allocations_.plan(device, launch, state.signature(device), launch.range.whole(), cut);
  if (!plan.refusal.empty()) reject("{} cannot run the job: {}", clsel::describe(devices_.facts(device)), plan.refusal);
  return costs_.describe(launch, state, {device, launch.range.whole(), &plan}, cut);
}

std::optional<Error> Engine::misfit(const Launch& launch) const {
  const KernelState& state = kernels_.at(launch.kernel).state;
  if (std::optional<Error> error = state.misfit(launch); error || !homes_.any() || !uses_distributed(launch))
    return error;
  const std::vector<Reason> reasons = state.reasons_whole(launch);
  const std::optional<Error> error = homes_.misfit(launch, reasons.empty());
  if (!error) return std::nullopt;
  return Error(error->fault(),
               fmt::format("cannot launch {}: {}{}", state.source().name, error->what(),
                           reasons.empty() ? "" : "; it cannot be split, since " + clsel::describe(reasons.front())));
}

double Engine::worth_of_footprints(const Launch& launch) {
  if (homes_.any() && uses_distributed(launch)) return HUGE_VAL;
  const KernelState& state = kernels_.at(launch.kernel).state;
  const std::optional<DeviceId> device = placer_.usual_device(launch.kernel, state);
  if (!device || !state.has_run_on(*device) || options_.scheduler != Scheduler::adaptive || options_.chunks > 0 ||
      options_.inferring == Inferring::always)
    return HUGE_VAL;
  if (state.fastest() &&
      placer_.holds(costs_.kernel_seconds(launch, state, *state.fastest()), tasks_.size() - planned_))
    return 0;
  const std::uint64_t stay = placer_.launches_in_a_row(*device);
  double gathering_bytes =
      stay < tuning::launches_before_gathering
          ? 0
          : static_cast<double>(stay) * tuning::footprint_seconds * tuning::usual_copy_bytes_per_second;
  bool in_one_place = true;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const bool in_place = allocations_.in_place(*device, argument.buffer.id, state.signature(*device));
    const MemoryId memory = in_place ? devices_.ram(*device) : card_of(*device);
    const Extent extent{argument.buffer, intersect(argument.bounds, argument.buffer.whole())};
    if (!in_one_place || table_.holds(extent, memory)) return;
    gathering_bytes -= static_cast<double>(extent.region.size());
    in_one_place = gathering_bytes >= 0;
  });
  if (!in_one_place) return HUGE_VAL;
  const double seconds = costs_.kernel_seconds(launch, state, *device);
  return seconds < tuning::least_shared_seconds || !placer_.wants_footprints(launch.kernel) ? 0 : seconds;
}

bool Engine::awaits_others() const {
  return std::any_of(executors_.begin() + 1, executors_.end(),
                     [](const ExecutorState& executor) { return executor.open_batches > 0; });
}

std::size_t Engine::most_unfinished() const { return tuning::window_tasks * (devices_.size() > 1 ? 2 : 1); }

double Engine::progress() const {
  const Timed* front = tasks_.empty() || tasks_.front().replay ? nullptr : tasks_.front().timed.get();
  return static_cast<double>(summary_.launches) + (front != nullptr && front->run ? front->run->fraction_done() : 0);
}

Summary Engine::summary() const {
  Summary summary = summary_;
  for (const DeviceId device : devices_.ids()) summary.devices.push_back(devices_[device].tally);
  if (!all_predicted_) summary.predicted_seconds = 0;
  return summary;
}

}  // namespace clsel
