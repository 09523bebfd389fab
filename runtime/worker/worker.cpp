#include "worker/worker.hpp"

#include <condition_variable>
#include <cstring>
#include <deque>
#include <optional>
#include <thread>
#include <utility>

#include "opencl/clock.hpp"
#include "worker/executor.hpp"

namespace clsel {
namespace {

// A command on its way through the stages.
struct Task {
  Command command;
  double received = 0;
  ChunkTiming timing;
  KernelSignature signature;
  std::optional<Error> error;
  bool wrote_host = false;
};

// A thread that does one thing to each task, in order.
class Stage {
 public:
  explicit Stage(std::function<void(Task)> work) : thread_([this, work = std::move(work)] { serve(work); }) {}
  ~Stage() {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    changed_.notify_one();
  }

  void push(Task task) {
    std::unique_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    lock.unlock();
    changed_.notify_one();
  }

 private:
  void serve(const std::function<void(Task)>& work) {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return closing_ || !tasks_.empty(); });
      if (tasks_.empty()) return;
      Task task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      work(std::move(task));
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  bool closing_ = false;
  std::jthread thread_;
};

// Runs a step unless the task has failed, and turns what the step throws into the task's error.
template <class Step>
Interval timed(Task& task, Step&& step) {
  Interval interval{now() - task.received, 0};
  try {
    if (!task.error) step();
  } catch (const Error& error) {
    task.error = error;
  } catch (const std::exception& error) {
    task.error = Error(Fault::failed, error.what());
  }
  interval.end = now() - task.received;
  return interval;
}

}  // namespace

class Worker::Pipeline {
 public:
  Pipeline(DeviceFacts facts, HostMemory& host, bool mirror, std::function<void(Event)> report)
      : facts_(std::move(facts)), host_(host), mirror_(mirror), report_(std::move(report)) {
    // On a CPU, copies and kernels want the same cores, so overlap would gain nothing.
    if (overlaps()) {
      last_.emplace([this](Task task) { download(std::move(task)); });
      middle_.emplace([this](Task task) { last_->push(compute(std::move(task))); });
      first_.emplace([this](Task task) { middle_->push(upload(std::move(task))); });
    } else {
      first_.emplace([this](Task task) { download(compute(upload(std::move(task)))); });
    }
  }

  void push(Command command) { first_->push({.command = std::move(command), .received = now()}); }
  Executor& executor() { return *executor_; }

 private:
  bool overlaps() const { return facts_.type != DeviceType::cpu; }

  Task upload(Task task) {
    task.timing.upload = timed(task, [&] {
      if (!executor_) executor_.emplace(facts_, host_, mirror_);
      if (const auto* run = std::get_if<Run>(&task.command)) executor_->buffers().copy(run->uploads, true);
    });
    return task;
  }

  Task compute(Task task) {
    if (const auto* build = std::get_if<Build>(&task.command)) {
      timed(task, [&] { task.signature = executor_->build(*build); });
    } else if (const auto* run = std::get_if<Run>(&task.command)) {
      if (compute_error_) task.error = compute_error_;
      task.timing.kernel = timed(task, [&] { run_guarded(*run, task); });
      task.timing.kernel.begin += task.timing.compile_seconds;
      compute_error_ = task.error;
    }
    return task;
  }

  void run_guarded(const Run& run, Task& task) {
    const auto guarded = host_.spans(run.guarded);
    saved_.clear();
    for (const auto bytes : guarded) saved_.insert(saved_.end(), bytes.begin(), bytes.end());
    bool started = false;
    try {
      task.timing.compile_seconds = executor_->run(run, started).compile_seconds;
    } catch (const Error&) {
      task.wrote_host = started && !run.in_place.empty();
      const std::byte* from = saved_.data();
      for (const auto bytes : guarded)
        std::memcpy(bytes.data(), std::exchange(from, from + bytes.size()), bytes.size());
      throw;
    }
  }

  void download(Task task) {
    std::visit([&](auto& command) { conclude(command, task); }, task.command);
  }

  void conclude(const Build& build, Task& task) {
    Built built{.kernel = build.kernel, .signature = std::move(task.signature)};
    if (task.error) {
      built.device_failed = task.error->fault() != Fault::bad_input;
      built.error = fmt::format("cannot build {} for {}: {}", build.source.label, describe(facts_), task.error->what());
    } else {
      built.in_place_alignment = executor_->buffers().in_place_alignment();
    }
    report_(std::move(built));
  }

  void conclude(Run& run, Task& task) {
    if (!bring_back(run.downloads, run.attempt, task)) return;
    ChunkTiming& timing = task.timing;
    const std::array parts{timing.upload.seconds(), timing.kernel.seconds(), timing.download.seconds()};
    timing.busy_seconds = overlaps() ? std::ranges::max(parts) : parts[0] + parts[1] + parts[2];
    report_(Finished{run.attempt, timing, std::move(run.downloads)});
  }

  void conclude(Fetch& fetch, Task& task) {
    if (bring_back(fetch.downloads, AttemptId{}, task)) report_(Fetched{std::move(fetch.downloads)});
  }

  void conclude(const Forget& forget, Task& task) {
    const auto* buffer = std::get_if<BufferId>(&forget.what);
    timed(task,
          [&] { buffer ? executor_->buffers().forget(*buffer) : executor_->forget(std::get<KernelId>(forget.what)); });
    if (buffer != nullptr && mirror_) host_.forget(*buffer);
  }

  // Reports the failure, if there is one.
  bool bring_back(const std::vector<Extent>& downloads, AttemptId attempt, Task& task) {
    if (download_error_) task.error = download_error_;
    task.timing.download = timed(task, [&] {
      task.wrote_host = !downloads.empty();
      executor_->buffers().copy(downloads, false);
    });
    download_error_ = task.error;
    if (task.error)
      report_(
          Failed{attempt, task.error->what(), task.error->fault() == Fault::bad_input, task.wrote_host && !mirror_});
    return !task.error;
  }

  DeviceFacts facts_;
  HostMemory& host_;
  bool mirror_;
  std::function<void(Event)> report_;
  std::optional<Executor> executor_;
  std::vector<std::byte> saved_;
  std::optional<Error> compute_error_;
  std::optional<Error> download_error_;
  // Destroyed first to last, each after it has passed on all its tasks.
  std::optional<Stage> last_;
  std::optional<Stage> middle_;
  std::optional<Stage> first_;
};

Worker::Worker(DeviceFacts facts, HostMemory& host, bool mirror, std::function<void(Event)> report)
    : pipeline_(std::make_unique<Pipeline>(std::move(facts), host, mirror, std::move(report))) {}

Worker::~Worker() = default;

void Worker::send(Command command) { pipeline_->push(std::move(command)); }
void Worker::enqueue(const Run& run) { pipeline_->executor().enqueue(run); }
void Worker::finish() { pipeline_->executor().finish(); }

}  // namespace clsel
