#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

namespace clsel {

/// A thread that does one thing to each task, in order. Destroying it waits for the tasks that it has.
template <class Task>
class Stage {
 public:
  explicit Stage(std::function<void(Task)> work) : thread_([this, work = std::move(work)] { serve(work); }) {}
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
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

}  // namespace clsel
