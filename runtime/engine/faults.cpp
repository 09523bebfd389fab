// Devices that fail, die or fall silent.

#include <algorithm>
#include <cmath>

#include "engine/engine.hpp"
#include "model/tuning.hpp"

namespace clsel {

void Engine::mark_failed(DeviceId device, const std::string& error) {
  DeviceSummary& tally = devices_[device].tally;
  if (std::exchange(tally.failed, true)) return;
  tally.note = error;
  notices_.push_back({device, "has failed: " + error});
  for (auto& [id, kernel] : kernels_) kernel.state.lose(device);
}

void Engine::abort(const Error& error) {
  if (!failure_) failure_ = std::make_shared<const Error>(error);
  halt();
}

void Engine::handle_failure(const Failed& failed) {
  if (const InFlight* flight = find(failed.batch); failed.refused && flight != nullptr && !flight->plan->runs.empty()) {
    flight->task->kernel->state.refused(flight->task->launch(), failed.device, failed.error);
  } else if (!devices_.failed(failed.device) && (flight != nullptr || failed.batch == 0)) {
    mark_failed(failed.device, failed.error);
    lost_memories_.insert(card_of(failed.device));
  }
  halt();
}

void Engine::lose(ExecutorId executor, const std::string& reason) {
  if (std::exchange(devices_[executor].lost, true)) return;
  lost_memories_.insert(ram_of(executor));
  for (const DeviceId device : devices_[executor].devices) {
    mark_failed(device, reason);
    lost_memories_.insert(card_of(device));
  }
  halting_.erase(executor);
  if (executors_[index(executor)].opened) halt();
}

void Engine::lose(std::int32_t rank, const std::string& reason, double now) {
  step(now, [&] {
    for (std::size_t i = 1; i < devices_.executors(); ++i) {
      if (devices_[executor_at(i)].rank == rank) lose(executor_at(i), reason);
    }
  });
}

void Engine::tick(double now, double period_seconds) {
  step(now, [&] {
    watchdog_.tick(now, period_seconds);
    for (auto& [id, kernel] : kernels_) kernel.state.hurry(options_.patience_seconds);
    for (std::size_t i = 0; i < executors_.size(); ++i) {
      const ExecutorId executor = executor_at(i);
      if (executors_[i].open_batches == 0 && !halting_.contains(executor)) continue;
      for (const DeviceId device : devices_[executor].devices) watch(device);
      if (reachable(executor) && watchdog_.ping(executor)) send(executor, Ping{});
    }
    if (phase_ != Phase::running || open_batches_ == 0 || through_head_ || devices_.linked() < 2) return;
    if (watchdog_.standstill_seconds() < 2 * options_.patience_seconds) return;
    double seconds = 0;
    for (const InFlight& flight : in_flight_) {
      for (const Plan::Transfer& transfer : flight.plan->transfers)
        seconds += flight.parts_left > 0
                       ? static_cast<double>(transfer.bytes) / costs_.bytes_per_second(card_of(transfer.device))
                       : 0;
    }
    // Every rank answers and none works, so a link between two of them must be cut.
    through_head_ =
        watchdog_.standstill_seconds() > 2 * options_.patience_seconds + tuning::transfer_slack_ratio * seconds;
    if (through_head_) halt();
  });
}

// The fastest device that is free to do what `device` is at.
std::optional<DeviceId> Engine::substitute_for(DeviceId device, const InFlight* flight) const {
  const bool runs = flight != nullptr && !flight->plan->runs.empty();
  std::optional<DeviceId> best;
  for (const DeviceId other : devices_.ids()) {
    const auto silence = watchdog_.silence(other, false);
    if (other == device || !devices_.usable(other) || (silence && silence->seconds > options_.patience_seconds / 2))
      continue;
    if (runs && flight->task->kernel->state.why_unfit(flight->task->launch(), other)) continue;
    if (!best || (runs && costs_.ratio(flight->task->kernel->state, other, *best) < 1)) best = other;
  }
  return best;
}

// The longest that the device's part of a batch should take, on it or on the substitute. Endless if nothing tells.
double Engine::expected_seconds(DeviceId device, const InFlight& flight, DeviceId substitute) const {
  const TaskState& task = *flight.task;
  const KernelState& state = task.kernel->state;
  const double further = std::max(1.0, costs_.ratio(state, substitute, device));
  if (!flight.timed) return state.fastest() ? further * placer_.timeline.backlog_seconds(device) : HUGE_VAL;
  const auto layers = static_cast<double>(task.launch().range.layers());
  double layer_seconds = costs_.kernel_seconds(task.launch(), state, device) / layers;
  for (std::size_t slot = 0; slot < task.placement->allocations.size(); ++slot) {
    layer_seconds = std::max(layer_seconds, task.timed->times.slowest_layer_seconds(slot) *
                                                costs_.ratio(state, device, task.placement->device(slot)));
  }
  std::uint64_t own_layers = 0;
  for (const Run* run : flight.plan->runs) own_layers += run->device == device ? run->chunk.count : 0;
  if (layer_seconds == 0 && static_cast<double>(own_layers) == layers) return HUGE_VAL;
  return further * layer_seconds * static_cast<double>(own_layers);
}

void Engine::watch(DeviceId device) {
  const auto silence = watchdog_.silence(device, options_.isolate);
  if (!silence || devices_[device].suspended) return;
  const double timeout = options_.launch_timeout_seconds > 0 ? options_.launch_timeout_seconds : HUGE_VAL;
  if (silence->seconds < std::min(options_.patience_seconds, timeout)) return;
  const InFlight* flight = find(silence->batch);
  for (auto next = in_flight_.begin(); flight == nullptr && next != in_flight_.end(); ++next) {
    if (next->parts_left > 0 && std::ranges::count(next->plan->runs, device, &Run::device) > 0) flight = &*next;
  }
  double slack = flight != nullptr ? tuning::transfer_slack_ratio * static_cast<double>(flight->plan->bytes_touched) /
                                         costs_.bytes_per_second(card_of(device))
                                   : 0;
  for (const auto& [id, kernel] : kernels_) slack += tuning::compile_slack_ratio * kernel.state.build_seconds(device);
  if (silence->seconds > timeout || devices_.failed(device) || (failure_ && silence->seconds > slack))
    return suspend(device, flight, silence->seconds);

  const std::optional<DeviceId> substitute = substitute_for(device, flight);
  const bool runs = flight != nullptr && !flight->plan->runs.empty();
  const double expected = runs ? expected_seconds(device, *flight, substitute.value_or(device)) : 0;
  if (runs) slack += tuning::hung_ratio * flight->task->kernel->longest_seconds;
  const double patience = options_.patience_seconds * std::pow(tuning::overdue_growth_ratio, suspects_.size());
  if (silence->seconds < patience + slack + (expected < HUGE_VAL ? tuning::kernel_slack_ratio * expected : 0)) return;
  // The work can start again only from preserved inputs.
  const bool preserved = journal_.can_replay() && std::ranges::none_of(in_flight_, [&](const InFlight& other) {
                           return other.parts_left > 0 && other.guard.missing && other.plan->kernel_writes_head &&
                                  other.plan->runs.front()->device == device;
                         });
  // A late copy would land in memory that the program has got back.
  const auto* host =
      flight != nullptr && flight->task != nullptr ? std::get_if<HostTaskPtr>(&flight->task->task) : nullptr;
  const bool delivers = host != nullptr && (*host)->destination != nullptr;
  if (substitute && preserved && !delivers && expected < HUGE_VAL) return suspend(device, flight, silence->seconds);
  if (!warned_.emplace(device, silence->batch).second) return;
  notices_.push_back(
      {device, fmt::format("has been at {} for {:.0f} s. No other device can take over, so the run waits; "
                           "--launch-timeout SECONDS would bound the wait",
                           runs ? flight->task->kernel->state.source().name : "a copy", silence->seconds)});
}

void Engine::suspend(DeviceId device, const InFlight* flight, double silent_seconds) {
  const TaskState* task = flight != nullptr ? flight->task : nullptr;
  suspects_.push_back({.device = device,
                       .kernel = task != nullptr && task->kernel != nullptr ? task->launch().kernel : KernelId{},
                       .first = task != nullptr ? task->ticket : 0,
                       .last = tasks_.empty() ? 0 : tasks_[std::min(planned_, tasks_.size() - 1)].ticket,
                       .silent_since = watchdog_.clock() - silent_seconds,
                       .busy_before = all_busy_seconds_});
  devices_[device].suspended = true;
  if (!devices_.failed(device))
    devices_[device].tally.note =
        fmt::format("it was overdue after {:.0f} s, so its work went to others", silent_seconds);
  lost_memories_.insert(card_of(device));
  if (!reachable(devices_[device].executor)) lost_memories_.insert(devices_.ram(device));
  judge_suspects();
  halt();
}

// A device is slow, not hung, for as long as it has not been silent for much longer than its work took elsewhere.
void Engine::judge_suspects() {
  for (Suspect& suspect : suspects_) {
    if (devices_.failed(suspect.device)) continue;
    const double silence = watchdog_.clock() - suspect.silent_since;
    const bool redone = phase_ == Phase::running && (tasks_.empty() || tasks_.front().ticket > suspect.last ||
                                                     (planned_ == 0 && held_back(tasks_.front())));
    if (redone && !suspect.redo_seconds) {
      double ratio = 1;
      for (const DeviceId other : devices_.ids()) {
        if (devices_.usable(other) && kernels_.contains(suspect.kernel))
          ratio = std::max(ratio, costs_.ratio(kernel(suspect.kernel), suspect.device, other));
      }
      suspect.redo_seconds = ratio * (all_busy_seconds_ - suspect.busy_before);
    }
    if (options_.launch_timeout_seconds > 0 && silence > options_.launch_timeout_seconds) {
      mark_failed(suspect.device, fmt::format("it was still at work after the launch timeout of {:g} s",
                                              options_.launch_timeout_seconds));
    } else if (failure_ || silence > tuning::hung_ratio * suspect.redo_seconds.value_or(HUGE_VAL)) {
      mark_failed(suspect.device, fmt::format("it hung: there was no answer for {:.0f} s", silence));
      suspect.hung = true;
    }
  }
}

// While a slow device may still write to the program's memory, the program gets nothing there.
bool Engine::held_back(const TaskState& task) const {
  const bool reaches_program =
      std::holds_alternative<HostTaskPtr>(task.task) || std::holds_alternative<Release>(task.task);
  return reaches_program && std::ranges::any_of(suspects_, [&](const Suspect& suspect) {
           return suspect.writes_head && !devices_.failed(suspect.device) && task.ticket > suspect.first;
         });
}

void Engine::wake(DeviceId device) {
  const auto suspect = std::ranges::find(suspects_, device, &Suspect::device);
  if (suspect == suspects_.end()) return;
  const double seconds = watchdog_.clock() - suspect->silent_since;
  if (const auto kernel = kernels_.find(suspect->kernel); kernel != kernels_.end())
    kernel->second.longest_seconds = std::max(kernel->second.longest_seconds, seconds);
  DeviceTable::Member& member = devices_[device];
  member.suspended = false;
  if (suspect->hung) notices_.push_back({device, "has answered after all, and is used again"});
  if (suspect->hung || !member.tally.failed) {
    member.tally.failed = false;
    member.tally.note = fmt::format("it took {:.0f} s for a chunk, which others did meanwhile", seconds);
  }
  suspects_.erase(suspect);
  placer_.retime();
  if (blocked() && tasks_[planned_].timed && tasks_[planned_].timed->run) tasks_[planned_].timed->run->stop();
}

}  // namespace clsel
