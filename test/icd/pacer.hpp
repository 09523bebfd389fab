#pragma once

#include <CL/cl_icd.h>
#include <sys/prctl.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <thread>

/// Holds the ends of commands back until a stated time, without keeping a core or the caller busy. It must never be
/// destroyed.
class Pacer {
 public:
  using Clock = std::chrono::steady_clock;
  using Time = Clock::time_point;

  explicit Pacer(const cl_icd_dispatch& driver) : driver_(driver) {
    std::thread([this] { serve(); }).detach();
  }

  /// The queue's last command takes `seconds` on an engine that is free at `free_at`, once its queue and `waits` allow.
  /// Its event, if there is one, is replaced.
  cl_int hold(cl_command_queue queue, Time& free_at, double seconds, std::span<const cl_event> waits, cl_event* event) {
    cl_context context = nullptr;
    driver_.clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &context, nullptr);
    cl_event gate = driver_.clCreateUserEvent(context, nullptr);
    if (event != nullptr) driver_.clReleaseEvent(*event);
    const cl_int status = driver_.clEnqueueMarkerWithWaitList(queue, 1, &gate, event);

    const std::lock_guard lock(mutex_);
    const Time now = Clock::now();
    std::erase_if(ends_, [&](const auto& entry) { return entry.second < now; });
    Time start = std::max({now, free_at, ends_[queue]});
    for (cl_event earlier : waits) start = std::max(start, ends_[earlier]);
    ends_[queue] = free_at =
        start + std::chrono::duration_cast<Clock::duration>(std::chrono::duration<double>(seconds));
    if (event != nullptr) ends_[*event] = free_at;
    if (event != nullptr) times_[*event] = {start, free_at};
    gates_.emplace(free_at, gate);
    changed_.notify_one();
    return status;
  }

  /// When the command behind an event from `hold` starts and ends. Nothing for any other event.
  std::optional<std::pair<Time, Time>> times_of(cl_event event) {
    const std::lock_guard lock(mutex_);
    const auto found = times_.find(event);
    return found != times_.end() ? std::optional(found->second) : std::nullopt;
  }

 private:
  [[noreturn]] void serve() {
    prctl(PR_SET_TIMERSLACK, 1);
    for (std::unique_lock lock(mutex_);;) {
      changed_.wait(lock, [&] { return !gates_.empty(); });
      if (const Time next = gates_.begin()->first; next > Clock::now()) {
        changed_.wait_until(lock, next);
        continue;
      }
      cl_event gate = gates_.extract(gates_.begin()).mapped();
      lock.unlock();
      driver_.clSetUserEventStatus(gate, CL_COMPLETE);
      driver_.clReleaseEvent(gate);
      lock.lock();
    }
  }

  const cl_icd_dispatch& driver_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<const void*, Time> ends_;  // Of queues and events.
  std::map<cl_event, std::pair<Time, Time>> times_;
  std::multimap<Time, cl_event> gates_;
};
