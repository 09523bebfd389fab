#include <algorithm>
#include <numeric>

#include "embedded/task_probe_cl.hpp"
#include "opencl/clock.hpp"
#include "opencl/task_queue.hpp"
#include "opencl/task_source.hpp"

namespace clsel {
namespace {

constexpr cl_uint batch_tasks = 256;
constexpr cl_uint batches = 24;

struct Outcome {
  double seconds = 0;  // The median batch.
  cl_uint refills = 0;
  bool right = true;
};

// Every batch has new records in the same place, and its results are read at once.
Outcome try_form(const cl::Context& context, const DeviceFacts& facts, QueueForm form) {
  const auto records = context.buffer(batch_tasks * sizeof(cl_uint));
  const auto out = context.buffer(batches * batch_tasks * sizeof(cl_uint));
  TaskQueue queue(context, facts);
  const TaskShape shape{sizeof(cl_uint), std::min<std::uint64_t>(32, facts.max_group_size)};
  const std::string loop = task_loop({"echo", "uint", {"__global uint* out"}, {"out"}}, shape.record_bytes);
  const KernelSource source = queue.with_form(
      {.name = task_kernel_name("echo"), .source = embedded::task_probe_cl + loop, .tasks = shape}, form);
  const auto kernel = cl::create_kernel(context.build(source.source, source.options).get(), source.name);
  cl::set_argument(kernel.get(), 0, out.get());
  cl::set_argument(kernel.get(), 1, records.get());

  const cl::Queue copies = context.queue();
  Outcome outcome;
  std::vector<double> times;
  std::vector<cl_uint> values(batch_tasks);
  const std::size_t bytes = batch_tasks * sizeof(cl_uint);
  for (cl_uint batch = 0; batch < batches; ++batch) {
    const double start = now();
    std::iota(values.begin(), values.end(), 1000 * batch);
    copies.write(records.get(), 0, bytes, values.data());
    outcome.refills += queue.run(kernel.get(), 2, source.tasks, {0, batch_tasks, batch * batch_tasks}) ? 1 : 0;
    copies.read(out.get(), batch * bytes, bytes, values.data());
    times.push_back(now() - start);
    for (cl_uint i = 0; i < batch_tasks; ++i) outcome.right = outcome.right && values[i] == 1000 * batch + i + 1;
  }
  std::ranges::sort(times);
  outcome.seconds = times[batches / 2];
  return outcome;
}

}  // namespace

RefillProbe probe_refilling(const cl::Context& context, const DeviceFacts& facts) {
  try {
    const Outcome refilled = try_form(context, facts, QueueForm::refilled);
    if (!refilled.right || refilled.refills == 0) return {};
    return {true, try_form(context, facts, QueueForm::batches).seconds, refilled.seconds};
  } catch (const Error&) {
    return {};
  }
}

}  // namespace clsel
