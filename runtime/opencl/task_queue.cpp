#include "opencl/task_queue.hpp"

#include <algorithm>
#include <thread>

#include "opencl/clock.hpp"
#include "opencl/events.hpp"

namespace clsel {
namespace {

// clsel_queue of task_loop.cl.
struct Queue {
  cl_uint taken = 0;
  cl_uint done = 0;
  TaskBatch batch;
  cl_uint ready = 0;
  cl_uint closed = 0;
};
static_assert(sizeof(Queue) == 32);

// The last two are never ready, so they end the kernel.
constexpr cl_uint queue_count = 1024;
// Each is a few milliseconds.
constexpr unsigned most_gpu_polls = 1U << 12U;
constexpr unsigned most_cpu_polls = 1U << 23U;
constexpr std::size_t gpu_items_per_unit = 2048;
constexpr std::size_t gpu_groups_per_unit = 32;
constexpr cl_uint yes = 1;

}  // namespace

TaskQueue::TaskQueue(const cl::Context& context, const DeviceFacts& facts)
    : is_cpu_(facts.type == DeviceType::cpu),
      compute_units_(std::max(facts.compute_units, 1U)),
      kernels_(context.queue()),
      copies_(context.queue()),
      queues_(context.buffer(queue_count * sizeof(Queue))),
      current_(queue_count) {}

TaskQueue::~TaskQueue() {
  try {
    stop();
  } catch (const Error&) {
    // The kernel ends by itself.
  }
}

KernelSource TaskQueue::with_form(KernelSource source, QueueForm form) const {
  source.tasks.form = form;
  source.options += fmt::format(" -DCLSEL_FORM={} -DCLSEL_MOST_POLLS={}u", static_cast<int>(form),
                                is_cpu_ ? most_cpu_polls : most_gpu_polls);
  return source;
}

// `from` must last until the next blocking copy.
void TaskQueue::write(std::size_t offset, std::size_t bytes, const void* from) const {
  cl::check(cl::api(copies_.get())
                .clEnqueueWriteBuffer(copies_.get(), queues_.get(), CL_FALSE, current_ * sizeof(Queue) + offset, bytes,
                                      from, 0, nullptr, nullptr),
            "clEnqueueWriteBuffer");
}

void TaskQueue::start(cl_kernel kernel, cl_uint position, const TaskShape& shape, TaskBatch batch) {
  const std::size_t local = shape.group_size;
  std::size_t groups =
      compute_units_ * (is_cpu_ ? 1 : std::clamp<std::size_t>(gpu_items_per_unit / local, 1, gpu_groups_per_unit));
  if (shape.form == QueueForm::refilled) {
    const Queue opened{.batch = batch, .ready = yes};
    write(offsetof(Queue, batch), sizeof opened - offsetof(Queue, batch), &opened.batch);
    copies_.finish();
    // A CPU driver needs a thread for the copies.
    if (is_cpu_ && groups > 1) --groups;
  } else {
    groups = shape.form == QueueForm::one_each ? batch.count : std::min<std::size_t>(groups, batch.count);
  }
  cl::set_argument(kernel, position++, queues_.get());
  for (const cl_uint number : {current_, batch.first, batch.count}) cl::set_argument(kernel, position++, number);
  cl::set_argument(kernel, position, batch.index);
  const std::size_t global = groups * local;
  cl_event event = nullptr;
  kernels_.launch(kernel, 1, nullptr, &global, &local, &event);
  running_.reset(event);
  kernels_.flush();
}

// Returns false, with the kernel ended, if it has given up waiting before the batch came.
bool TaskQueue::await(TaskBatch batch) {
  for (const double begin = now();;) {
    const bool ended = cl::status_of(running_.get()) <= CL_COMPLETE;
    Queue seen;
    copies_.read(queues_.get(), current_ * sizeof seen, sizeof seen, &seen);
    if (ended || seen.closed != 0) {
      stop();
      copies_.read(queues_.get(), current_ * sizeof seen, sizeof seen, &seen);
      return seen.done == batch.count;
    }
    if (seen.done == batch.count) return true;
    if (const double waited = now() - begin; waited > 1e-3)
      std::this_thread::sleep_for(std::chrono::duration<double>(std::min(waited / 32, 1e-3)));
  }
}

bool TaskQueue::run(cl_kernel kernel, cl_uint position, const TaskShape& shape, TaskBatch batch) {
  if (running_ && cl::status_of(running_.get()) <= CL_COMPLETE) stop();
  if (++current_ >= queue_count - 2) {
    --current_;
    stop();
    const std::vector<Queue> empty(queue_count);
    kernels_.write(queues_.get(), 0, queue_count * sizeof(Queue), empty.data());
    current_ = 0;
  }
  if (running_) {
    write(offsetof(Queue, batch), sizeof batch, &batch);
    write(offsetof(Queue, ready), sizeof yes, &yes);
    if (await(batch)) return true;
  }
  start(kernel, position, shape, batch);
  if (shape.form != QueueForm::refilled) {
    cl::wait_for(std::exchange(running_, nullptr).get(), "the kernel");
  } else if (!await(batch)) {
    fail(Fault::failed, "the kernel ended before its tasks were done");
  }
  return false;
}

void TaskQueue::stop() {
  if (!running_) return;
  const cl::Owned<cl_event> kernel = std::move(running_);
  if (cl::status_of(kernel.get()) > CL_COMPLETE) {
    write(sizeof(Queue) + offsetof(Queue, closed), sizeof yes, &yes);
    copies_.finish();
  }
  cl::wait_for(kernel.get(), "the kernel");
}

}  // namespace clsel
