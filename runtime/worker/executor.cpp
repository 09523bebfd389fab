#include "worker/executor.hpp"

#include <algorithm>

#include "model/reduce.hpp"
#include "opencl/clock.hpp"
#include "opencl/drivers.hpp"
#include "worker/chunk_launch.hpp"
#include "worker/gemm.hpp"

namespace clsel {
namespace {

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

std::string identities(const BufferArgument& argument, std::uint64_t bytes) {
  std::string filled = identity(argument.type, argument.access);
  while (filled.size() < bytes) filled += filled.substr(0, bytes - filled.size());
  return filled;
}

std::byte* bytes_of(std::string& text) { return reinterpret_cast<std::byte*>(text.data()); }

}  // namespace

Executor::Executor(const DeviceFacts& facts, HostMemory& host, bool mirror)
    : host_(host),
      context_(open_device(facts)),
      queue_(context_.queue(CL_QUEUE_PROFILING_ENABLE)),
      short_queue_(context_.queue()),
      in_place_alignment_(facts.type == DeviceType::cpu ? find_in_place_alignment(context_) : 0),
      always_in_place_(mirror && in_place_alignment_ != 0),
      programs_(context_),
      buffers_(context_, host),
      copier_(context_, facts),
      tasks_(context_, facts) {}

KernelSignature Executor::build(const Build& command) {
  tasks_.stop();
  if (command.source.is_gemm) return build_gemm(command.source, context_, queue_);
  const bool for_tasks = command.source.tasks.record_bytes > 0;
  auto kernel = std::make_unique<Kernel>(programs_, for_tasks ? tasks_.with_form(command.source) : command.source);
  KernelSignature signature = kernel->code.signature();
  if (for_tasks) signature.parameters.resize(signature.parameters.size() - TaskQueue::own_parameters);
  const std::lock_guard lock(mutex_);
  kernels_[command.kernel] = std::move(kernel);
  return signature;
}

void Executor::forget(KernelId kernel) {
  tasks_.stop();
  const std::lock_guard lock(mutex_);
  kernels_.erase(kernel);
}

Executor::Kernel& Executor::find(KernelId kernel) {
  const std::lock_guard lock(mutex_);
  return *kernels_.at(kernel);
}

void Executor::pin(BufferRef buffer) { copier_.pin(pinned_[buffer.id] = {host_.find(buffer), buffer.bytes}); }

void Executor::evict(BufferId buffer) {
  tasks_.stop();
  buffers_.forget(buffer);
  if (const auto pin = pinned_.extract(buffer)) copier_.unpin(pin.mapped());
}

Copy Executor::copy_of(const Extent& extent, const Allocation& allocation) {
  return {allocation.memory.get(), extent.range.begin - allocation.window.begin, extent.range.size(),
          host_.find(extent.buffer) + extent.range.begin};
}

std::vector<Copy> Executor::copies_of(const std::vector<Extent>& extents, const Run& command, const Views& views) {
  std::vector<Copy> copies;
  for (const Extent& extent : extents) {
    const Allocation& allocation = *views[position_of(command.places, extent.buffer.id)];
    if (allocation.host == nullptr) copies.push_back(copy_of(extent, allocation));
  }
  return copies;
}

void Executor::load(const Load& command) {
  tasks_.inputs_changed();
  if (always_in_place_) return;
  const auto allocation = buffers_.open({command.extent.buffer, Lodging::resident, command.window});
  copier_.copy({copy_of(command.extent, *allocation)}, true);
}

void Executor::fetch(const Extent& extent) {
  if (!always_in_place_) copier_.copy({copy_of(extent, *buffers_.resident(extent.buffer.id))}, false);
}

Views Executor::upload(const Run& command) {
  Views views = buffers_.open(command.places);
  copier_.copy(copies_of(command.uploads, command, views), true);
  for_each_buffer(command.launch, [&](const BufferArgument& argument) {
    const std::size_t position = position_of(command.places, argument.buffer.id);
    if (command.places[position].lodging != Lodging::partial || !argument.shares_result()) return;
    const std::uint64_t bytes = command.places[position].window.size();
    std::string filled = identities(argument, bytes);
    copier_.copy({{views[position]->memory.get(), 0, bytes, bytes_of(filled)}}, true);
  });
  return views;
}

std::vector<std::string> Executor::download(const Run& command, const Views& views) {
  copier_.copy(copies_of(command.downloads, command, views), false);
  std::vector<std::string> partials;
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (command.places[i].lodging != Lodging::partial) continue;
    std::string& partial = partials.emplace_back(command.places[i].window.size(), '\0');
    copier_.copy({{views[i]->memory.get(), 0, partial.size(), bytes_of(partial)}}, false);
  }
  return partials;
}

Executor::KernelTime Executor::run(const Run& command, const Views& views, bool& started) {
  const double begin = now();
  if (command.launch.stream != 0) {
    started = true;
    const bool refilled = tasks_.run(find(command.launch.kernel).code, command, views);
    return {0, now() - begin, refilled};
  }
  tasks_.stop();
  if (command.launch.is_gemm) {
    started = true;
    enqueue_gemm_chunk(command, views, queue_);
    queue_.finish();
    return {0, now() - begin};
  }
  Kernel& kernel = find(command.launch.kernel);
  const ChunkLaunch launch(kernel.code, command, views);
  const double built = now();

  // PoCL compiles again for each local size, for the first offset and for the first large grid.
  bool new_shape = false;
  std::vector<cl::Owned<cl_event>> events;
  try {
    for (const Box& box : launch.boxes()) {
      cl_event event = nullptr;
      launch.enqueue(queue_, box, &event);
      events.emplace_back(event);
      started = true;
      const bool large = std::ranges::max(box.global) >= 65535;
      new_shape = kernel.shapes_run.emplace(launch.code(), box.local, box.offset == Sizes{}, large).second || new_shape;
    }
    for (const auto& event : events) cl::wait_for(event.get(), "the kernel");
  } catch (const Error&) {
    // Nothing may still be writing when the chunk goes to another device.
    cl::api(queue_.get()).clFinish(queue_.get());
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
  tasks_.stop();
  const Views views = buffers_.open(command.places);
  if (command.launch.is_gemm) return enqueue_gemm_chunk(command, views, short_queue_);
  const ChunkLaunch launch(find(command.launch.kernel).code, command, views);
  for (const Box& box : launch.boxes()) launch.enqueue(short_queue_, box);
  short_queue_.flush();
}

}  // namespace clsel
