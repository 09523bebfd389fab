#include "executor/worker.hpp"

#include <atomic>
#include <optional>
#include <utility>

#include "executor/device_driver.hpp"
#include "executor/stage.hpp"
#include "opencl/clock.hpp"

namespace clsel {
namespace {

using namespace std::chrono_literals;

// A stream is waited for in parts, so that the device has work while their ends are reported.
constexpr std::size_t jobs_between_markers = 128;
// Jobs that are taken under one lock.
constexpr std::size_t most_jobs_at_once = 32;
// Once a stream is this long, the worker's thread enqueues while the caller's plans.
constexpr std::size_t most_jobs_of_caller = 16;
// A driver's queue grows without bound. This is well below the head's window, so that jobs wait here when their ends
// are reported.
constexpr std::size_t most_streamed_jobs = 3 * jobs_between_markers;
constexpr std::uint64_t most_short_download_bytes = 2 << 20;
// Halos and next steps tend to come within this time, and waking a thread for them would take longer than a short step.
// The head's worker stops sooner unless bytes are due, since the program may want its core.
constexpr double polling_seconds = 20e-3;
constexpr double head_polling_seconds = 3e-3;
// For so long it does not even offer its core to others, which is a system call.
constexpr double spinning_seconds = 50e-6;

std::atomic<bool> stuck = false;

// A job on its way through the stages.
struct Item {
  Worker::Job job;
  std::uint64_t serial = 0;  // Among the instructions.
  double received = 0;
  bool skipped = false;
  cl::Event marker;  // Follows it in the stream.

  template <class Kind>
  const Kind* as() const {
    const auto* instruction = std::get_if<const Instruction*>(&job.work);
    return instruction != nullptr ? std::get_if<Kind>(*instruction) : nullptr;
  }
  BoundRun run() const { return {*as<Run>(), job.batch}; }
  bool repeats(const Item& other) const {
    return std::get<const Instruction*>(job.work) == std::get<const Instruction*>(other.job.work) &&
           job.batch.launch == other.job.batch.launch;
  }
  // Other threads would only add their waking. Nothing can follow a whole batch of tasks before it ends.
  bool gains_no_overlap() const {
    if (const auto* download = as<Download>()) return download->extent.region.size() <= most_short_download_bytes;
    return as<Run>() != nullptr && run().launch.stream != 0 && run().chunk == run().launch.range.whole();
  }
  bool works_in_place() const {
    return as<Run>() != nullptr && std::ranges::count(as<Run>()->places, Residence::in_place, &Place::residence) > 0;
  }
};

struct Staged : Item {
  InFlightChunk flight;
  Worker::Outcome outcome;
  Built built;
};

// Streamed jobs that have ended.
struct StreamPart {
  std::vector<Item> items;
  std::optional<Error> error;
  double seconds = 0;
};

// Turns what a step throws into the outcome's error.
template <class Step>
void attempt(std::optional<Error>& error, Step&& step) {
  try {
    step();
  } catch (const Error& thrown) {
    error = thrown;
  } catch (const std::exception& thrown) {
    error = Error(Fault::failed, thrown.what());
  }
}

}  // namespace

class Worker::Pipeline {
 public:
  Pipeline(DeviceId id, DeviceFacts facts, HostMemory host, Listener listener)
      : id_(id), facts_(std::move(facts)), host_(std::move(host)), listener_(std::move(listener)) {
    // On a CPU, copies and kernels want the same cores, so overlap would gain nothing. Only its long chunks are queued
    // ahead, and so end on another thread.
    if (overlaps()) {
      reporter_.emplace([this](StreamPart part) {
        report(part);
        count_down(parts_to_report_);
      });
      landing_.emplace([this](Staged item) {
        land(std::move(item));
        --landing_items_;
      });
      last_.emplace([this](Staged item) { pass_to_landing(download(std::move(item))); });
      middle_.emplace([this](Staged item) { last_->push(compute(std::move(item))); });
    } else {
      last_.emplace([this](Staged item) { land(download(std::move(item))); });
    }
    thread_ = std::jthread([this] { serve(); });
  }

  void push(Job job, bool quietly) {
    std::unique_lock lock(mutex_);
    const bool is_instruction = std::holds_alternative<const Instruction*>(job.work);
    const double received = job.streams ? 0 : now();
    items_.push_back({std::move(job), is_instruction ? ++pushed_ : 0, received});
    ++unfinished_;
    if (!quietly) wake(lock);
  }

  void start_here() {
    std::unique_lock lock(mutex_);
    if (!driving_ && under_way_ == 0 && items_.size() == 1 && open_.size() < most_jobs_of_caller) {
      if (!hurried_ && items_.front().job.streams && !items_.front().job.awaited)
        drive(lock, [&, item = take()]() mutable { stream(std::move(item), false); });
    }
    called_ = true;
    if (has_work()) wake(lock);
  }

  void finish_here(std::optional<double> most_seconds) {
    std::unique_lock lock(mutex_);
    if (driving_ || !items_.empty() || (most_seconds && !overlaps())) return hurry(lock);
    if (open_.empty()) return;
    drive(lock, [&] {
      if (!most_seconds || stream_ends_within(*most_seconds)) end_stream(true);
    });
    if (!open_.empty()) return hurry(lock);
    if (has_work()) wake(lock);
  }

  void hurry() {
    std::unique_lock lock(mutex_);
    hurry(lock);
  }

  // The thread waits for the stream by itself once it has no more to enqueue.
  void keep_moving() {
    std::unique_lock lock(mutex_);
    if (items_.empty()) hurry(lock);
  }

  std::size_t cancel(bool abandon) {
    std::unique_lock lock(mutex_);
    skip_until_ = pushed_;
    failed_ = UINT64_MAX;
    if (abandon) abandoned_until_ = pushed_;
    const std::size_t downloading = downloading_;
    hurry(lock);
    return downloading;
  }

  // Returns whether all jobs are done. Nothing is reported afterwards.
  bool wind_down() {
    std::unique_lock lock(mutex_);
    closing_ = true;
    hurry(lock);
    lock.lock();
    const bool done =
        changed_.wait_for(lock, abandoned_until_ > ended_ ? 100ms : 20s, [&] { return unfinished_ == 0; });
    lock.unlock();
    const std::lock_guard reporting(report_mutex_);
    silent_ = true;
    return done;
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  bool overlaps() const { return facts_.type != DeviceType::cpu; }
  bool has_work() const { return !driving_ && (!items_.empty() || (hurried_ && !open_.empty())); }

  bool overtaken() const { return awaited_markers_ > (open_.back().job.awaited ? 1 : 0); }

  bool in_long_stream() const {
    return items_.size() > most_jobs_at_once && !items_.front().job.awaited && !open_.empty() && !hurried_ &&
           awaited_markers_ == 0;
  }

  void wake(Lock& lock) {
    lock.unlock();
    called_ = true;
    work_wanted_.notify_one();
  }

  void hurry(Lock& lock) {
    if (!items_.empty()) items_.back().job.awaited = true;
    hurried_ = driving_ || !open_.empty();
    if (has_work() || closing_) wake(lock);
  }

  Item take() {
    Item item = std::move(items_.front());
    items_.pop_front();
    item.skipped = skips(item);
    return item;
  }

  // Memory is pinned and given back whatever has happened, since the head counts on that.
  bool skips(const Item& item) const {
    // In this order, which is the reverse of `cancel`'s, it needs no lock.
    return (item.serial > failed_ || item.serial <= skip_until_) &&
           (item.as<Run>() != nullptr || item.as<Download>() != nullptr);
  }

  // One thread at a time starts jobs. It alone uses `open_`.
  template <class Work>
  void drive(Lock& lock, Work&& work) {
    driving_ = true;
    lock.unlock();
    work();
    lock.lock();
    driving_ = false;
  }

  void serve() {
    Lock lock(mutex_);
    for (bool polls = false;;) {
      if (!has_work() && std::exchange(polls, false)) poll(lock);
      work_wanted_.wait(lock, [&] { return has_work() || (closing_ && !driving_); });
      if (!has_work()) return;
      const bool next_streams = !items_.empty() && items_.front().job.streams;
      // The device gets one more job before an awaited one is waited for, so that it has work meanwhile.
      if (!open_.empty() && (!next_streams || overtaken())) {
        drive(lock, [&, all = !items_.empty() && !next_streams] { end_stream(all); });
      } else if (next_streams && in_long_stream()) {
        stream_many(lock);
      } else if (Item item = take(); next_streams) {
        // Other ranks must not wait for a later launch here. And a CPU that had begun it would leave this thread no
        // core.
        const bool more_stream = !items_.empty() && items_.front().job.streams;
        const bool goes_first =
            more_stream && item.job.holds_up_a_send && items_.front().job.batch.id != item.job.batch.id;
        const bool waits = goes_first && !overlaps();
        const bool marks =
            (hurried_ || item.job.awaited) && more_stream && !waits && (goes_first || !items_.front().job.awaited);
        polls = polls || item.job.awaited || facts_.rank != 0;
        hurried_ = false;
        drive(lock, [&, busy = under_way_ > 0] {
          if (busy) drain();
          stream(std::move(item), marks);
          if (waits) end_stream(true);
        });
      } else {
        drive(lock, [&] { begin({std::move(item)}); });
        polls = overlaps() || under_way_ == 0;
      }
      if (overlaps() && items_.empty() && open_.size() > most_jobs_of_caller && !hurried_ && !open_.back().job.awaited)
        spin(lock);
      // What this thread has started, it also waits for.
      if (items_.empty() || open_.empty()) hurried_ = !open_.empty();
    }
  }

  // Takes the next jobs that nobody waits for. The thread that pushes wants the lock just as often.
  void stream_many(Lock& lock) {
    while (taken_.size() < most_jobs_at_once && items_.front().job.streams && !items_.front().job.awaited)
      taken_.push_back(take());
    drive(lock, [&] {
      for (Item& item : taken_) stream(std::move(item), false);
    });
    taken_.clear();
  }

  // The next job of a long stream tends to come sooner than a wait for the device would end.
  void spin(Lock& lock) {
    called_ = false;
    drive(lock, [&] {
      for (const double start = now(); !called_ && now() - start < spinning_seconds;) continue;
    });
  }

  void poll(Lock& lock) {
    if (closing_ || (!listener_.poll && (!overlaps() || under_way_ > 0))) return;
    called_ = false;
    lock.unlock();
    const double start = now();
    const double limit =
        facts_.rank != 0 || (listener_.poll && listener_.expects_bytes()) ? polling_seconds : head_polling_seconds;
    for (double waited = 0; !called_ && waited < limit; waited = now() - start) {
      if (listener_.poll) listener_.poll();
      if (waited > spinning_seconds) std::this_thread::yield();
    }
    lock.lock();
  }

  void note_failure(const Item& item) {
    const std::lock_guard lock(mutex_);
    if (item.serial > skip_until_) failed_ = std::min(failed_.load(), item.serial);
  }

  void report(std::span<Outcome> outcomes, double stream_seconds) {
    {
      const std::lock_guard lock(report_mutex_);
      {
        const std::lock_guard counting(mutex_);
        ended_ += outcomes.size();
      }
      if (!silent_) listener_.ended(outcomes, stream_seconds);
    }
    count_down(unfinished_, outcomes.size());
  }

  void count_down(std::size_t& count, std::size_t by = 1) {
    const std::lock_guard lock(mutex_);
    if ((count -= by) == 0) changed_.notify_all();
  }

  void stream(Item item, bool marks) {
    Outcome outcome;
    // The device may have been given up while this thread waited for it.
    item.skipped = item.skipped || skips(item);
    if (!item.skipped) {
      const double start = now();
      attempt(outcome.error, [&] {
        !open_.empty() && item.repeats(open_.back()) && driver_->can_enqueue_again() ? driver_->enqueue_again()
                                                                                     : driver_->enqueue(item.run());
        if (marks || ++streamed_ % jobs_between_markers == 0) item.marker = driver_->mark();
      });
      stream_seconds_ += now() - start;
    }
    if (!item.skipped && !outcome.error) {
      awaited_markers_ += marks ? 1 : 0;
      item.job.awaited = marks;
      open_.push_back(std::move(item));
      if (open_.size() >= most_streamed_jobs) end_stream(false, reporter_.has_value());
      return;
    }
    if (outcome.error) note_failure(item);
    end_stream(true);
    outcome.wrote_ram = outcome.error && outcome.error->fault() != Fault::bad_input && item.works_in_place();
    report({&outcome, 1}, 0);
  }

  // A wait in the driver has no time limit. Failures are left for `end_stream` to find.
  bool stream_ends_within(double seconds) {
    const double start = now();
    bool ended = false;
    std::optional<Error> ignored;
    attempt(ignored, [&] {
      const cl::Event marker = driver_->mark();
      while (!ended && now() - start < seconds) ended = cl::status_of(marker.get()) <= CL_COMPLETE;
    });
    stream_seconds_ += now() - start;
    return ended;
  }

  // Waits for `all` of the stream, or for its oldest part. With `goes_on`, another thread reports it.
  void end_stream(bool all, bool goes_on = false) {
    if (open_.empty()) return;
    const auto marked =
        all ? open_.end() : std::ranges::find_if(open_, [](const Item& item) { return item.marker != nullptr; });
    const double start = now();
    std::optional<Error> error;
    attempt(error, [&] { marked == open_.end() ? driver_->finish() : cl::wait_for(marked->marker.get(), "a kernel"); });
    if (error) {
      note_failure(open_.front());
      std::optional<Error> again;
      attempt(again, [&] { driver_->finish(); });
    }
    const auto end = error || marked == open_.end() ? open_.end() : std::next(marked);
    part_.items.assign(std::make_move_iterator(open_.begin()), std::make_move_iterator(end));
    open_.erase(open_.begin(), end);
    for (const Item& item : part_.items) awaited_markers_ -= item.job.awaited ? 1 : 0;
    if (open_.empty()) streamed_ = 0;
    part_.error = std::move(error);
    part_.seconds = std::exchange(stream_seconds_, 0) + now() - start;
    Lock lock(mutex_);
    // Reports keep their order, so the last part of a stream is never left to the other thread.
    if (goes_on && !open_.empty()) {
      ++parts_to_report_;
      lock.unlock();
      return reporter_->push(std::exchange(part_, {}));
    }
    changed_.wait(lock, [&] { return parts_to_report_ == 0; });
    lock.unlock();
    report(part_);
  }

  void report(StreamPart& part) {
    outcomes_.clear();
    for (const Item& item : part.items)
      outcomes_.push_back({!part.error, part.error, part.error && item.works_in_place()});
    part.items.clear();
    report(outcomes_, part.seconds);
  }

  void drain() {
    Lock lock(mutex_);
    changed_.wait(lock, [&] { return under_way_ == 0; });
  }

  // Runs a step unless the item has stopped.
  template <class Step>
  Interval timed(Staged& item, Step&& step) {
    Interval interval{now() - item.received, 0};
    if (!item.skipped && !item.outcome.error) attempt(item.outcome.error, step);
    if (item.outcome.error && item.serial != 0) note_failure(item);
    interval.end = now() - item.received;
    return interval;
  }

  void build_in_background(Staged item) {
    timed(item, [&] {
      if (!driver_) driver_.emplace(facts_, host_);
    });
    if (!builder_) {
      builder_.emplace([this](Staged next) {
        const Build& build = *std::get<std::unique_ptr<Build>>(next.job.work);
        timed(next, [&] { next.built.signature = driver_->build(build); });
        answer(build, next);
        count_down(unfinished_);
      });
    }
    builder_->push(std::move(item));
  }

  void begin(Staged item) {
    if (const auto* build = std::get_if<std::unique_ptr<Build>>(&item.job.work); build && (*build)->in_background)
      return build_in_background(std::move(item));
    // A CPU's copies are filled and compared by the cores that run its kernels, so one thread does all.
    if (!overlaps() && item.as<Run>() != nullptr && item.run().has_private_copies()) drain();
    item.outcome.result.timing.upload = timed(item, [&] {
      if (!driver_ && std::holds_alternative<std::unique_ptr<Build>>(item.job.work)) driver_.emplace(facts_, host_);
      if (item.as<Run>() != nullptr) driver_->upload(item.run(), item.flight);
      if (const auto* pin = item.as<Pin>()) {
        drain();
        if (!driver_) driver_.emplace(facts_, host_);
        driver_->pin(pin->buffer);
      }
      // A buffer's own instructions have ended, but any copy looks at the pins.
      if (const auto* free = item.as<Free>(); free != nullptr && driver_) {
        if (driver_->eviction_needs_idle(free->buffer.id)) drain();
        driver_->evict(free->buffer.id);
      }
    });
    Lock lock(mutex_);
    const bool first = under_way_++ == 0;
    lock.unlock();
    if (overlaps() && !(first && item.gains_no_overlap())) return middle_->push(std::move(item));
    Staged computed = compute(std::move(item));
    first&& computed.flight.kernels.empty() ? land(download(std::move(computed))) : last_->push(std::move(computed));
  }

  Staged compute(Staged item) {
    item.skipped = item.skipped || skips(item);
    ChunkTiming& timing = item.outcome.result.timing;
    timing.kernel = timed(item, [&] {
      if (item.as<Run>() != nullptr) driver_->run(item.run(), item.flight);
      if (const auto* build = std::get_if<std::unique_ptr<Build>>(&item.job.work))
        item.built.signature = driver_->build(**build);
      if (const auto* drop = std::get_if<DropKernel>(&item.job.work); drop != nullptr && driver_)
        driver_->forget(drop->kernel);
    });
    timing.compile_seconds = item.flight.compile_seconds;
    timing.kernel.begin += item.flight.compile_seconds + item.flight.waiting_seconds;
    item.outcome.wrote_ram = item.flight.started && item.works_in_place();
    return item;
  }

  // A kernel that has failed, or has hung until its device was given up, must change nothing in the RAM. So the
  // download is not simply queued behind it.
  Staged download(Staged item) {
    timed(item, [&] {
      cl::wait_for(item.flight.uploads, "a transfer");
      cl::wait_for(item.flight.kernels, "the kernel");
    });
    const bool downloads =
        item.as<Download>() != nullptr || (item.as<Run>() != nullptr && !item.as<Run>()->downloads.empty());
    if (item.as<Run>() != nullptr || downloads) {
      const std::lock_guard lock(mutex_);
      item.skipped = item.skipped || item.serial <= abandoned_until_ || item.serial > failed_;
      if (downloads) downloading_ = item.serial;
    }
    item.outcome.result.timing.download = timed(item, [&] {
      item.outcome.wrote_ram = item.outcome.wrote_ram || downloads;
      if (item.as<Run>() != nullptr) driver_->download(item.run(), item.flight);
      if (const auto* alone = item.as<Download>()) driver_->download(*alone);
    });
    return item;
  }

  void pass_to_landing(Staged item) {
    if (item.flight.downloads.empty() && landing_items_ == 0) return land(std::move(item));
    ++landing_items_;
    landing_->push(std::move(item));
  }

  void land(Staged item) {
    InFlightChunk& flight = item.flight;
    timed(item, [&] { cl::wait_for(flight.downloads, "a transfer"); });
    Outcome& outcome = item.outcome;
    ChunkTiming& timing = outcome.result.timing;
    outcome.done = !item.skipped && !outcome.error;
    if (!outcome.done) {
      for (const cl::Events* events : {&flight.uploads, &flight.kernels, &flight.downloads}) cl::outwait(*events);
    } else if (overlaps() || !flight.kernels.empty()) {
      timer_.amend(flight, now() - item.received, timing);
    } else {
      timing.busy_seconds = timing.upload.seconds() + timing.kernel.seconds() + timing.download.seconds();
    }
    outcome.result.partials = std::move(flight.partials);
    outcome.result.marks = std::move(flight.marks);
    outcome.result.refilled = flight.refilled;
    flight = {};
    if (item.serial != 0) {
      report({&outcome, 1}, 0);
    } else {
      if (const auto* build = std::get_if<std::unique_ptr<Build>>(&item.job.work)) answer(**build, item);
      count_down(unfinished_);
    }
    count_down(under_way_);
  }

  void answer(const Build& build, Staged& item) {
    Built& event = item.built;
    event.device = id_;
    event.kernel = build.kernel;
    if (const std::optional<Error>& error = item.outcome.error) {
      event.device_failed = error->fault() != Fault::bad_input;
      event.error = fmt::format("cannot build {} for {}: {}", build.source.label, describe(facts_), error->what());
    } else {
      event.in_place_alignment = driver_->in_place_alignment();
    }
    const std::lock_guard lock(report_mutex_);
    if (!silent_) listener_.built(std::move(event));
  }

  DeviceId id_;
  DeviceFacts facts_;
  HostMemory host_;
  Listener listener_;
  std::optional<DeviceDriver> driver_;

  std::mutex mutex_;
  std::condition_variable work_wanted_;
  std::condition_variable changed_;
  std::deque<Item> items_;
  std::size_t unfinished_ = 0;
  std::size_t under_way_ = 0;  // Items behind the first stage.
  std::size_t parts_to_report_ = 0;
  std::uint64_t pushed_ = 0;  // These six are serial numbers.
  std::uint64_t ended_ = 0;
  std::uint64_t downloading_ = 0;
  std::atomic<std::uint64_t> skip_until_ = 0;
  std::uint64_t abandoned_until_ = 0;
  std::atomic<std::uint64_t> failed_ = UINT64_MAX;
  bool driving_ = false;
  bool hurried_ = false;
  bool closing_ = false;
  std::atomic<bool> called_ = false;

  std::deque<Item> open_;  // Streamed, and not yet waited for.
  std::vector<Item> taken_;
  StreamPart part_;
  std::size_t streamed_ = 0;
  std::size_t awaited_markers_ = 0;
  std::vector<Outcome> outcomes_;
  double stream_seconds_ = 0;

  std::mutex report_mutex_;
  bool silent_ = false;
  std::atomic<std::size_t> landing_items_ = 0;
  ChunkTimer timer_;
  // Destroyed first to last, each after it has passed on all its items.
  std::optional<Stage<Staged>> builder_;
  std::optional<Stage<StreamPart>> reporter_;
  std::optional<Stage<Staged>> landing_;
  std::optional<Stage<Staged>> last_;
  std::optional<Stage<Staged>> middle_;
  std::jthread thread_;
};

Worker::Worker(DeviceId id, DeviceFacts facts, HostMemory host, Listener listener)
    : pipeline_(std::make_unique<Pipeline>(id, std::move(facts), std::move(host), std::move(listener))) {}

Worker::~Worker() {
  if (pipeline_->wind_down()) return;
  [[maybe_unused]] const Pipeline* left_behind = pipeline_.release();
  stuck = true;
}

void Worker::push(Job job, bool quietly) { pipeline_->push(std::move(job), quietly); }
void Worker::start_here() { pipeline_->start_here(); }
void Worker::finish_here(std::optional<double> most_seconds) { pipeline_->finish_here(most_seconds); }
void Worker::hurry() { pipeline_->hurry(); }
void Worker::keep_moving() { pipeline_->keep_moving(); }
void Worker::cancel() { pipeline_->cancel(false); }
std::size_t Worker::abandon() { return pipeline_->cancel(true); }

bool any_worker_stuck() { return stuck; }

}  // namespace clsel
