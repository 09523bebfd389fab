#include "worker/executor.hpp"

#include <algorithm>

#include "model/reduce.hpp"
#include "opencl/clock.hpp"
#include "opencl/drivers.hpp"
#include "worker/gemm.hpp"

namespace clsel {
namespace {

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
      queues_{context_.queue(CL_QUEUE_PROFILING_ENABLE), context_.queue(CL_QUEUE_PROFILING_ENABLE)},
      short_queue_(context_.queue()),
      in_place_alignment_(facts.type == DeviceType::cpu ? find_in_place_alignment(context_) : 0),
      always_in_place_(mirror && in_place_alignment_ != 0),
      programs_(context_),
      buffers_(context_, host),
      copier_(context_, facts),
      tasks_(context_, facts),
      is_cpu_(facts.type == DeviceType::cpu) {}

KernelSignature Executor::build(const Build& command) {
  tasks_.stop();
  if (command.source.is_gemm) return build_gemm(command.source, context_, queues_[0]);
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

bool Executor::may_leave(const Run& command) const {
  return has_clock_ && !is_cpu_ && command.launch.stream == 0 && !command.launch.is_gemm;
}

void Executor::upload(const Run& command, Flight& flight) {
  flight.views = buffers_.open(command.places);
  flight.uploads = copier_.copy(copies_of(command.uploads, command, flight.views), true, may_leave(command));
  for_each_buffer(command.launch, [&](const BufferArgument& argument) {
    const std::size_t position = position_of(command.places, argument.buffer.id);
    if (command.places[position].lodging != Lodging::partial || !argument.shares_result()) return;
    const std::uint64_t bytes = command.places[position].window.size();
    std::string filled = identities(argument, bytes);
    copier_.copy({{flight.views[position]->memory.get(), 0, bytes, bytes_of(filled)}}, true);
  });
}

void Executor::download(const Run& command, Flight& flight) {
  flight.downloads = copier_.copy(copies_of(command.downloads, command, flight.views), false, may_leave(command));
  for (std::size_t i = 0; i < flight.views.size(); ++i) {
    if (command.places[i].lodging != Lodging::partial) continue;
    std::string& partial = flight.partials.emplace_back(command.places[i].window.size(), '\0');
    copier_.copy({{flight.views[i]->memory.get(), 0, partial.size(), bytes_of(partial)}}, false);
  }
}

void Executor::settle() {
  if (const cl::Event upload = std::move(last_upload_)) cl::wait_for(upload.get(), "a transfer");
  for (const cl::Event& kernel : std::exchange(last_kernels_, {})) {
    if (kernel) cl::wait_for(kernel.get(), "the kernel");
  }
}

void Executor::run(const Run& command, Flight& flight) {
  // A chunk may need what came with an earlier one, and uploads end in their order.
  if (!flight.uploads.empty()) last_upload_ = flight.uploads.back();
  if (command.launch.stream == 0) tasks_.stop();
  if (command.launch.stream == 0 && !command.launch.is_gemm) return run_chunk(command, flight);
  settle();
  flight.started = true;
  if (command.launch.is_gemm) {
    enqueue_gemm_chunk(command, flight.views, queues_[0]);
    queues_[0].finish();
  } else {
    flight.refilled = tasks_.run(find(command.launch.kernel).code, command, flight.views);
  }
}

cl::Events Executor::enqueue(const ChunkLaunch& launch, const cl::Queue& queue, Flight& flight) const {
  cl::Events events;
  for (const Box& box : launch.boxes()) {
    cl_event event = nullptr;
    launch.enqueue(queue, box, &event, last_upload_.get());
    events.emplace_back(event, cl::Release{});
    flight.started = true;
  }
  return events;
}

void Executor::run_chunk(const Run& command, Flight& flight) {
  const double begin = now();
  Kernel& kernel = find(command.launch.kernel);
  const ChunkLaunch launch(kernel.code, command, flight.views);
  const double built = now();
  flight.compile_seconds = built - begin;

  // PoCL compiles again for each local size, for the first offset and for the first large grid.
  bool new_shape = false;
  for (const Box& box : launch.boxes()) {
    const bool large = std::ranges::max(box.global) >= 65535;
    new_shape = kernel.shapes_run.emplace(launch.code(), box.local, box.offset == Sizes{}, large).second || new_shape;
  }
  const bool leaves = may_leave(command) && !new_shape;
  if (!leaves) settle();
  const double start = now();
  flight.waiting_seconds = start - built;
  turn_ = leaves ? 1 - turn_ : 0;
  const cl::Queue& queue = queues_[turn_];
  cl::Events events;
  try {
    events = enqueue(launch, queue, flight);
    leaves ? queue.flush() : cl::wait_for(events, "the kernel");
  } catch (const Error&) {
    // Nothing may still be writing when the chunk goes to another device.
    cl::api(queue.get()).clFinish(queue.get());
    throw;
  }
  if (leaves) {
    last_kernels_[turn_] = events.back();
    flight.kernels = std::move(events);
  } else if (new_shape) {
    double profiled = 0;
    for (const cl::Event& event : events) profiled += cl::stamps_of({event}).seconds();
    if (profiled > 0) has_clock_ = true;
    if (const double stall = now() - start - profiled; profiled > 0 && stall > 200e-6) flight.compile_seconds += stall;
  }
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
