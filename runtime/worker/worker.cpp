#include "worker/worker.hpp"

#include <atomic>
#include <optional>
#include <utility>

#include "opencl/clock.hpp"
#include "worker/executor.hpp"
#include "worker/stage.hpp"

namespace clsel {
namespace {

using namespace std::chrono_literals;

std::atomic<bool> stuck = false;

// A command on its way through the stages.
struct Task {
  Command command;
  double received = 0;
  Flight flight;
  ChunkTiming timing;
  KernelSignature signature;
  std::optional<Error> error;
  bool wrote_host = false;
};

// Runs a step unless the task has failed, and turns what the step throws into the task's error. Once a stage has
// seen an error in anything but a build, it fails all later tasks.
template <class Step>
Interval timed(Task& task, std::optional<Error>& stage_error, Step&& step) {
  Interval interval{now() - task.received, 0};
  if (stage_error) task.error = stage_error;
  try {
    if (!task.error) std::visit(step, task.command);
  } catch (const Error& error) {
    task.error = error;
  } catch (const std::exception& error) {
    task.error = Error(Fault::failed, error.what());
  }
  if (!std::holds_alternative<Build>(task.command)) stage_error = task.error;
  interval.end = now() - task.received;
  return interval;
}

constexpr auto nothing = [](const auto&) {};

bool works_in_place(const Run& run) { return std::ranges::count(run.places, Lodging::in_place, &Place::lodging) > 0; }

}  // namespace

class ThreadWorker::Pipeline {
 public:
  Pipeline(DeviceFacts facts, HostMemory host, bool mirror, std::function<void(Event)> report)
      : facts_(std::move(facts)), host_(std::move(host)), mirror_(mirror), report_(std::move(report)) {
    // On a CPU, copies and kernels want the same cores, so overlap would gain nothing.
    if (overlaps()) {
      landing_.emplace([this](Task task) {
        land(std::move(task));
        --landing_tasks_;
      });
      last_.emplace([this](Task task) { pass_to_landing(download(std::move(task))); });
      middle_.emplace([this](Task task) { last_->push(compute(std::move(task))); });
      first_.emplace([this](Task task) { middle_->push(upload(std::move(task))); });
    } else {
      first_.emplace([this](Task task) { land(download(compute(upload(std::move(task))))); });
    }
  }

  void push(Command command) {
    if (std::holds_alternative<Abandon>(command)) abandoned_ = true;
    const std::lock_guard lock(mutex_);
    ++unfinished_;
    first_->push({.command = std::move(command), .received = now()});
  }

  // Returns whether all commands are done. Nothing is reported afterwards.
  bool wind_down() {
    std::unique_lock lock(mutex_);
    const bool done = changed_.wait_for(lock, abandoned_ ? 100ms : 20s, [&] { return unfinished_ == 0; });
    lock.unlock();
    const std::lock_guard reporting(report_mutex_);
    abandoned_ = true;
    return done;
  }
  Executor& executor() { return *executor_; }

 private:
  bool overlaps() const { return facts_.type != DeviceType::cpu; }

  void drain() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return under_way_ == 0; });
  }

  void count_down(std::size_t& count) {
    const std::lock_guard lock(mutex_);
    if (--count == 0) changed_.notify_all();
  }

  void check_abandoned(Task& task) const {
    if (abandoned_) task.error = Error(Fault::failed, "it was given up");
  }

  // Memory is given back even after a failure, since the program may free its own next.
  void release(const Command& command) {
    const auto evict = [&](BufferId buffer) {
      drain();
      if (executor_) executor_->evict(buffer);
    };
    const auto forget_buffer = [&](BufferId buffer) {
      evict(buffer);
      if (mirror_) host_.forget(buffer);
    };
    const auto forget_kernel = [&](KernelId kernel) {
      drain();
      if (executor_) executor_->forget(kernel);
    };
    std::visit(Overloaded{[&](const Evict& order) { evict(order.buffer); },
                          [&](const Pin& order) { order.on ? drain() : evict(order.buffer.id); },
                          [&](const Forget& order) {
                            std::visit(Overloaded{forget_buffer, forget_kernel}, order.what);
                          },
                          nothing},
               command);
  }

  Task upload(Task task) {
    release(task.command);
    check_abandoned(task);
    const auto pin = [&](const Pin& command) {
      if (command.on) executor_->pin(command.buffer);
    };
    const Overloaded step{[&](const Run& run) { executor_->upload(run, task.flight); },
                          [&](const Load& load) { executor_->load(load); }, pin, nothing};
    task.timing.upload = timed(task, upload_error_, [&](const auto& command) {
      if (!executor_) executor_.emplace(facts_, host_, mirror_);
      step(command);
    });
    const std::lock_guard lock(mutex_);
    ++under_way_;
    return task;
  }

  Task compute(Task task) {
    check_abandoned(task);
    const Overloaded step{[&](const Build& build) { task.signature = executor_->build(build); },
                          [&](const Run& run) { executor_->run(run, task.flight); },
                          [&](const Batch& batch) { run_batch(batch, task); },
                          [&](const Fetch&) { executor_->settle(); }, nothing};
    task.timing.kernel = timed(task, compute_error_, step);
    task.timing.compile_seconds = task.flight.compile_seconds;
    task.timing.kernel.begin += task.flight.compile_seconds + task.flight.waiting_seconds;
    if (const auto* run = std::get_if<Run>(&task.command))
      task.wrote_host = task.flight.started && works_in_place(*run);
    return task;
  }

  void run_batch(const Batch& batch, Task& task) {
    executor_->settle();
    task.wrote_host = std::ranges::any_of(batch.runs, works_in_place);
    try {
      for (const Run& run : batch.runs) executor_->enqueue(run);
    } catch (const Error&) {
      executor_->finish();
      throw;
    }
    executor_->finish();
  }

  // A kernel that has failed, or has hung until its device was given up, must change nothing on the host. So the
  // download is not simply queued behind it.
  Task download(Task task) {
    timed(task, download_error_, [&](const auto&) {
      cl::wait_for(task.flight.uploads, "a transfer");
      cl::wait_for(task.flight.kernels, "the kernel");
    });
    check_abandoned(task);
    const auto bring_back = [&](const Run& run) {
      task.wrote_host = task.wrote_host || !run.downloads.empty();
      executor_->download(run, task.flight);
    };
    task.timing.download =
        timed(task, download_error_,
              Overloaded{bring_back, [&](const Fetch& fetch) { executor_->fetch(fetch.extent); }, nothing});
    return task;
  }

  void pass_to_landing(Task task) {
    if (task.flight.downloads.empty() && landing_tasks_ == 0) return land(std::move(task));
    ++landing_tasks_;
    landing_->push(std::move(task));
  }

  void land(Task task) {
    Flight& flight = task.flight;
    timed(task, landing_error_, [&](const auto&) { cl::wait_for(flight.downloads, "a transfer"); });
    ChunkTiming& timing = task.timing;
    if (task.error) {
      for (const cl::Events* events : {&flight.uploads, &flight.kernels, &flight.downloads}) cl::outwait(*events);
    } else if (overlaps()) {
      timer_.amend(flight, now() - task.received, timing);
    } else {
      timing.busy_seconds = timing.upload.seconds() + timing.kernel.seconds() + timing.download.seconds();
    }
    flight = {.refilled = flight.refilled, .partials = std::move(flight.partials)};
    count_down(under_way_);
    if (std::optional<Event> event = answer_to(task)) {
      const std::lock_guard lock(report_mutex_);
      if (!abandoned_) report_(std::move(*event));
    }
    count_down(unfinished_);
  }

  std::optional<Event> answer_to(Task& task) const {
    if (const auto* build = std::get_if<Build>(&task.command)) return built(*build, task);
    const AttemptId attempt = attempt_of(task.command);
    if (attempt == AttemptId{} || std::holds_alternative<Load>(task.command)) return std::nullopt;
    if (task.error) {
      return Failed{attempt, task.error->what(), task.error->fault() == Fault::bad_input, task.wrote_host && !mirror_};
    }
    if (const auto* fetch = std::get_if<Fetch>(&task.command)) return Moved{attempt, {fetch->extent}};
    if (std::holds_alternative<Pin>(task.command)) return Moved{attempt};
    auto* run = std::get_if<Run>(&task.command);
    return Finished{attempt, task.timing, run != nullptr ? std::move(run->downloads) : std::vector<Extent>{},
                    std::move(task.flight.partials), task.flight.refilled};
  }

  Built built(const Build& build, Task& task) const {
    Built event{.kernel = build.kernel, .signature = std::move(task.signature)};
    if (task.error) {
      event.device_failed = task.error->fault() != Fault::bad_input;
      event.error = fmt::format("cannot build {} for {}: {}", build.source.label, describe(facts_), task.error->what());
    } else {
      event.in_place_alignment = executor_->in_place_alignment();
    }
    return event;
  }

  DeviceFacts facts_;
  HostMemory host_;
  bool mirror_;
  std::function<void(Event)> report_;
  std::optional<Executor> executor_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t unfinished_ = 0;
  std::size_t under_way_ = 0;  // Tasks behind the first stage.
  std::mutex report_mutex_;
  std::atomic<bool> abandoned_ = false;
  std::optional<Error> upload_error_;
  std::optional<Error> compute_error_;
  std::optional<Error> download_error_;
  std::optional<Error> landing_error_;
  std::atomic<std::size_t> landing_tasks_ = 0;
  FlightTimer timer_;
  // Destroyed first to last, each after it has passed on all its tasks.
  std::optional<Stage<Task>> landing_;
  std::optional<Stage<Task>> last_;
  std::optional<Stage<Task>> middle_;
  std::optional<Stage<Task>> first_;
};

ThreadWorker::ThreadWorker(DeviceFacts facts, HostMemory host, bool mirror, std::function<void(Event)> report)
    : pipeline_(std::make_unique<Pipeline>(std::move(facts), std::move(host), mirror, std::move(report))) {}

ThreadWorker::~ThreadWorker() {
  if (pipeline_->wind_down()) return;
  [[maybe_unused]] const Pipeline* left_behind = pipeline_.release();
  stuck = true;
}

void ThreadWorker::send(Command command) { pipeline_->push(std::move(command)); }
void ThreadWorker::enqueue(const Run& run) { pipeline_->executor().enqueue(run); }
void ThreadWorker::finish() { pipeline_->executor().finish(); }

bool any_worker_stuck() { return stuck; }

}  // namespace clsel
