#include "runtime.hpp"

#include <pthread.h>

#include <future>
#include <thread>

namespace python {
namespace {

// How soon Ctrl-C is noticed.
constexpr double signal_seconds = 0.1;
// The library holds a launch back when about twice as many have not ended.
constexpr std::uint64_t most_unfinished = 512;
constexpr std::uint64_t launches_between_looks = 128;
constexpr double room_seconds = 1e-3;
// So many lent arrays are never looked through for some that nobody can reach.
constexpr std::size_t few_arrays = 8;

bool forked_after_start = false;

template <class T>
void leak(T value) {
  static auto& left = *new std::vector<T>;
  left.push_back(std::move(value));
}

}  // namespace

bool is_forked() { return forked_after_start; }

void start_opencl() {
  [[maybe_unused]] static const int noted = pthread_atfork(nullptr, nullptr, [] { forked_after_start = true; });
  if (forked_after_start) {
    throw clsel::Failure(CLSEL_BAD_INPUT,
                         "this process was forked after OpenCL had started, and drivers do not survive that; use "
                         "multiprocessing.get_context(\"spawn\"), or fork earlier");
  }
}

Runtime::Runtime(const clsel::Options& options) {
  start_opencl();
  {
    const nb::gil_scoped_release unlocked;
    runtime_ = std::make_shared<clsel::Runtime>(options);
  }
  if (!runtime_->served()) return;
  PyErr_SetNone(PyExc_SystemExit);
  throw nb::python_error();
}

Runtime::~Runtime() { close(); }

std::shared_ptr<clsel::Runtime> Runtime::get() const {
  start_opencl();
  if (!runtime_) throw clsel::Failure(CLSEL_BAD_INPUT, "the runtime is closed");
  return runtime_;
}

// Nobody can see the results in an array that owns its memory and has no other reference.
void Runtime::drop_unreachable_arrays() {
  std::vector<std::shared_ptr<Array>> dropped;
  std::erase_if(arrays_, [&](const auto& entry) {
    const nb::handle object = entry.second->object();
    const bool unreachable = Py_REFCNT(object.ptr()) == 1 && nb::getattr(object, "base", object).is_none();
    if (unreachable) dropped.push_back(entry.second);
    return unreachable;
  });
  most_arrays_ = std::max(2 * arrays_.size(), few_arrays);
  if (!dropped.empty()) by_object_.clear();
}

std::shared_ptr<Array> Runtime::lend(nb::handle object) {
  if (const auto known = by_object_.find(object.ptr()); known != by_object_.end()) {
    if (std::shared_ptr<Array> array = known->second.lock()) return array;
  }
  auto array = std::make_shared<Array>(object);
  const Key key{array->data(), array->bytes(), array->type(), array->units(), array->is_read_only()};
  if (!arrays_.contains(key)) {
    if (arrays_.size() >= most_arrays_) drop_unreachable_arrays();
    const std::shared_ptr<clsel::Runtime> runtime = get();
    const nb::gil_scoped_release unlocked;
    check(clsel_buffer_create(runtime->get(), array->type(), array->count(), array->data(), &array->buffer));
  }
  const std::shared_ptr<Array>& lent = arrays_.try_emplace(key, array).first->second;
  if (lent->object().is(object)) by_object_[object.ptr()] = lent;
  return lent;
}

void Runtime::retire(clsel_kernel* kernel) {
  retired_.push_back(kernel);
  if (!runtime_ && !abandoned_ && !is_forked()) release_kernels();
}

void Runtime::release_kernels() {
  const std::vector<clsel_kernel*> kernels = std::exchange(retired_, {});
  if (kernels.empty()) return;
  const nb::gil_scoped_release unlocked;
  for (clsel_kernel* kernel : kernels) clsel_kernel_release(kernel);
}

void Runtime::raise_signals() {
  interrupted_ = PyErr_CheckSignals() != 0;
  if (interrupted_) throw nb::python_error();
}

void Runtime::wait_until_at_most(std::uint64_t unfinished, double step_seconds) {
  const std::shared_ptr<clsel::Runtime> runtime = get();
  for (double seconds = unfinished > 0 ? 0 : step_seconds;; seconds = step_seconds) {
    std::uint64_t left = 0;
    {
      const nb::gil_scoped_release unlocked;
      check(clsel_poll(runtime->get(), seconds, &left));
    }
    if (left == 0) {
      interrupted_ = false;
      release_kernels();
    }
    if (left <= unfinished) return;
    raise_signals();
  }
}

void Runtime::make_room() {
  if (++launches_ % launches_between_looks == 0) wait_until_at_most(most_unfinished, room_seconds);
}

void Runtime::run_apart(std::function<void(clsel::Runtime&)> work) {
  // The task is destroyed here, where the interpreter's lock is held, or never.
  auto task =
      std::make_shared<std::packaged_task<void()>>([runtime = get(), work = std::move(work)] { work(*runtime); });
  std::future<void> done = task->get_future();
  std::thread thread(std::ref(*task));
  const auto has_ended = [&] {
    const nb::gil_scoped_release unlocked;
    return done.wait_for(std::chrono::duration<double>(signal_seconds)) == std::future_status::ready;
  };
  while (!has_ended()) {
    if (PyErr_CheckSignals() == 0) continue;
    thread.detach();
    leak(task);
    abandoned_ = true;
    close();
    throw nb::python_error();
  }
  thread.join();
  done.get();
}

void Runtime::wait() {
  wait_until_at_most(0, signal_seconds);
  const std::shared_ptr<clsel::Runtime> runtime = get();
  const nb::gil_scoped_release unlocked;
  runtime->wait();
}

void Runtime::access(nb::handle object, clsel_access how) {
  const std::shared_ptr<Array> array = lend(object);
  wait_until_at_most(0, signal_seconds);
  const nb::gil_scoped_release unlocked;
  check(clsel_buffer_access(array->buffer, how, 0, array->count()));
}

void Runtime::finish() {
  const std::shared_ptr<clsel::Runtime> runtime = get();
  {
    const nb::gil_scoped_release unlocked;
    check(clsel_prefetch(runtime->get()));
  }
  wait_until_at_most(0, signal_seconds);
  const Arrays returned = std::exchange(arrays_, {});
  by_object_.clear();
  const nb::gil_scoped_release unlocked;
  runtime->finish();
}

void Runtime::close() {
  std::shared_ptr<clsel::Runtime> runtime = std::move(runtime_);
  Arrays returned = std::exchange(arrays_, {});
  by_object_.clear();
  std::uint64_t left = 0;
  if (runtime && interrupted_ && !abandoned_ && !is_forked()) clsel_poll(runtime->get(), 0, &left);
  abandoned_ = abandoned_ || left > 0;
  interrupted_ = false;
  if (abandoned_ || is_forked()) return leak(std::pair(std::move(runtime), std::move(returned)));
  release_kernels();
  const nb::gil_scoped_release unlocked;
  runtime.reset();
}

}  // namespace python
