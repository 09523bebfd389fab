#include "worker/executor.hpp"

#include <algorithm>

#include "opencl/clock.hpp"
#include "opencl/drivers.hpp"
#include "worker/gemm.hpp"

namespace clsel {
namespace {

static_assert(std::is_same_v<std::size_t, std::uint64_t>, "sizes go to OpenCL as they are");

struct Box {
  Sizes offset;
  Sizes global;
  Sizes local;
};

// The chunk as NDRanges. Where the local size does not divide the global one, which the kernel then cannot tell,
// the rest forms boxes with smaller work-groups.
std::vector<Box> boxes_of(const NdRange& range, Chunk chunk) {
  Box whole{range.offset, range.global, range.local};
  const std::uint32_t split = range.split;
  whole.offset[split] += chunk.first * range.local[split];
  whole.global[split] =
      std::min(chunk.count * range.local[split], range.global[split] - chunk.first * range.local[split]);
  std::vector<Box> boxes{whole};
  for (std::size_t d = 0; d < 3; ++d) {
    const std::uint64_t rest = whole.global[d] % range.local[d];
    for (std::size_t i = 0, count = boxes.size(); i < count && rest != 0; ++i) {
      Box tail = boxes[i];
      boxes[i].global[d] -= rest;
      tail.offset[d] += boxes[i].global[d];
      tail.global[d] = tail.local[d] = rest;
      boxes.push_back(tail);
    }
    std::erase_if(boxes, [d](const Box& box) { return box.global[d] == 0; });
  }
  return boxes;
}

// A driver that picks the local size must pick a divisor, and an awkward global size has only bad ones.
bool leave_local_to_driver(const Run& run) {
  const NdRange& range = run.launch.range;
  return run.launch.driver_picks_local && run.chunk == range.whole() && boxes_of(range, run.chunk).size() == 1;
}

// 0 where the driver's profiling is fake.
double profiled_seconds(cl_event event) {
  const auto stamp = [&](cl_profiling_info what) {
    return cl::number_from<cl_ulong>([&](std::size_t size, void* value, std::size_t* out) {
      return cl::api(event).clGetEventProfilingInfo(event, what, size, value, out);
    });
  };
  const cl_ulong start = stamp(CL_PROFILING_COMMAND_START);
  const cl_ulong end = stamp(CL_PROFILING_COMMAND_END);
  return end > start + 10 ? static_cast<double>(end - start) * 1e-9 : 0;
}

}  // namespace

Executor::Executor(const DeviceFacts& facts, HostMemory& host, bool mirror)
    : context_(open_device(facts)),
      queue_(context_.queue(CL_QUEUE_PROFILING_ENABLE)),
      short_queue_(context_.queue()),
      programs_(context_),
      buffers_(context_, facts, host, mirror) {}

KernelSignature Executor::build(const Build& command) {
  if (command.source.is_gemm) return build_gemm(command.source, context_, queue_);
  auto kernel = std::make_unique<Kernel>(programs_, command.source);
  KernelSignature signature = kernel->code.signature();
  const std::lock_guard lock(mutex_);
  kernels_[command.kernel] = std::move(kernel);
  return signature;
}

void Executor::forget(KernelId kernel) {
  const std::lock_guard lock(mutex_);
  kernels_.erase(kernel);
}

Executor::Kernel& Executor::find(KernelId kernel) {
  const std::lock_guard lock(mutex_);
  return *kernels_.at(kernel);
}

void Executor::set_arguments(cl_kernel kernel, const Run& command, const std::string& name) {
  cl_uint position = 0;
  const auto set = [&](std::size_t size, const void* value) {
    const cl_int status = cl::api(kernel).clSetKernelArg(kernel, position, size, value);
    if (status == CL_INVALID_ARG_SIZE || status == CL_INVALID_ARG_VALUE || status == CL_INVALID_MEM_OBJECT) {
      reject("cannot launch {}: argument {} does not fit its parameter: {}", name, position, cl::status_name(status));
    }
    cl::check(status, "clSetKernelArg");
  };
  const auto set_buffer = [&](const BufferArgument& argument) {
    cl_mem memory = buffers_.get(argument.buffer, std::ranges::count(command.in_place, argument.buffer.id) > 0);
    set(sizeof(cl_mem), &memory);
  };
  for (const Argument& argument : command.launch.arguments) {
    std::visit(
        Overloaded{set_buffer, [&](const ScalarArgument& scalar) { set(scalar.bytes.size(), scalar.bytes.data()); },
                   [&](const LocalArgument& local) { set(local.bytes, nullptr); }},
        argument);
    ++position;
  }
}

Executor::KernelTime Executor::run(const Run& command, bool& started) {
  const double begin = now();
  if (command.launch.is_gemm) {
    started = true;
    enqueue_gemm_chunk(command, buffers_, queue_);
    queue_.finish();
    return {0, now() - begin};
  }
  Kernel& kernel = find(command.launch.kernel);
  const NdRange& range = command.launch.range;
  const std::vector<Box> boxes = boxes_of(range, command.chunk);
  const bool one_piece = command.chunk == range.whole() && boxes.size() == 1;
  cl_kernel code = one_piece ? kernel.code.untouched() : kernel.code.for_chunks_of(range);
  const double built = now();
  set_arguments(code, command, kernel.code.source().name);

  // PoCL compiles again for each local size, for the first offset and for the first large grid.
  bool new_shape = false;
  std::vector<cl::Owned<cl_event>> events;
  try {
    for (const Box& box : boxes) {
      cl_event event = nullptr;
      queue_.launch(code, range.dimensions, box.offset.data(), box.global.data(),
                    leave_local_to_driver(command) ? nullptr : box.local.data(), &event);
      events.emplace_back(event);
      started = true;
      const bool large = std::ranges::max(box.global) >= 65535;
      new_shape = kernel.shapes_run.emplace(code, box.local, box.offset == Sizes{}, large).second || new_shape;
    }
    for (const auto& event : events) cl::wait_for(event.get(), "the kernel");
  } catch (const Error&) {
    // Nothing may still be writing when the chunk goes to another device.
    cl::api(code).clFinish(queue_.get());
    throw;
  }

  KernelTime time{built - begin, now() - built};
  if (!new_shape) return time;
  double profiled = 0;
  for (const auto& event : events) profiled += profiled_seconds(event.get());
  if (const double stall = time.run_seconds - profiled; profiled > 0 && stall > 200e-6) {
    time = {time.compile_seconds + stall, profiled};
  }
  return time;
}

void Executor::enqueue(const Run& command) {
  if (command.launch.is_gemm) return enqueue_gemm_chunk(command, buffers_, short_queue_);
  DeviceKernel& kernel = find(command.launch.kernel).code;
  const NdRange& range = command.launch.range;
  const std::vector<Box> boxes = boxes_of(range, command.chunk);
  cl_kernel code = boxes.size() == 1 ? kernel.untouched() : kernel.for_chunks_of(range);
  set_arguments(code, command, kernel.source().name);
  for (const Box& box : boxes) {
    short_queue_.launch(code, range.dimensions, box.offset.data(), box.global.data(),
                        leave_local_to_driver(command) ? nullptr : box.local.data());
  }
  short_queue_.flush();
}

}  // namespace clsel
