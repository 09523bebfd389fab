#include "executor/device_driver.hpp"

#include <algorithm>

#include "executor/crash_notice.hpp"
#include "executor/words.hpp"
#include "opencl/clock.hpp"
#include "opencl/drivers.hpp"

namespace clsel {
namespace {

// A CPU driver's threads fall asleep between two chunks, and take a few milliseconds to spread over the cores again. So
// after a chunk of this length, those of the same launch are queued ahead. Shorter ones would lose more by the thread
// that then waits for them.
constexpr double long_cpu_chunk_seconds = 1e-3;
// A shorter gap between the host's time and the profiled time is the cost of launching, not of a compiler.
constexpr double least_compile_seconds = 200e-6;

}  // namespace

DeviceDriver::DeviceDriver(const DeviceFacts& facts, HostMemory& host)
    : host_(host),
      context_(open_device(facts)),
      queues_{context_.queue(CL_QUEUE_PROFILING_ENABLE), context_.queue(CL_QUEUE_PROFILING_ENABLE)},
      short_queue_(context_.queue()),
      in_place_alignment_(facts.type == DeviceType::cpu ? find_in_place_alignment(context_) : 0),
      programs_(context_),
      buffers_(context_, host),
      copier_(context_, facts),
      private_copies_(context_, host, copier_, facts.type == DeviceType::cpu),
      tasks_(context_, facts),
      blas_(context_, facts),
      is_cpu_(facts.type == DeviceType::cpu),
      starts_unflushed_(facts.platform == nvidia_platform) {}

KernelSignature DeviceDriver::build(const Build& command) {
  if (command.source.verbatim && command.source.source.empty()) return {};
  if (!command.in_background) tasks_.stop();
  if (command.source.builtin == Builtin::words) return words_signature();
  if (!command.source.verbatim) copier_.expect_large_copies();
  if (command.source.builtin != Builtin::none) return blas_.build(command.source, queues_[0]);
  const bool for_tasks = command.source.tasks.record_bytes > 0;
  if (for_tasks) has_tasks_ = true;
  auto kernel = std::make_unique<Kernel>(programs_, for_tasks ? tasks_.with_form(command.source) : command.source);
  if (is_cpu_) kernel->watched_name = watch_for_crashes_of(command.source.name);
  KernelSignature signature = kernel->code.signature();
  if (for_tasks) signature.parameters.resize(signature.parameters.size() - TaskQueue::own_parameters);
  const std::lock_guard lock(mutex_);
  kernels_[command.kernel] = std::move(kernel);
  return signature;
}

void DeviceDriver::forget(KernelId kernel) {
  tasks_.stop();
  const std::lock_guard lock(mutex_);
  kernels_.erase(kernel);
}

DeviceDriver::Kernel& DeviceDriver::begin_with(KernelId id) {
  const std::lock_guard lock(mutex_);
  Kernel& kernel = *kernels_.at(id);
  if (is_cpu_) note_start_of(kernel.watched_name);
  return kernel;
}

void DeviceDriver::pin(BufferRef buffer) { copier_.pin(pinned_[buffer.id] = {host_.find(buffer), buffer.bytes}); }

void DeviceDriver::evict(BufferId buffer) {
  if (has_tasks_) tasks_.stop();
  buffers_.forget(buffer);
  if (const auto pin = pinned_.extract(buffer)) copier_.unpin(pin.mapped());
}

void DeviceDriver::add_copies(const Extent& extent, const Allocation& allocation, std::vector<Copy>& copies) {
  std::byte* host = host_.find(extent.buffer);
  const auto add = [&](std::uint64_t begin, std::uint64_t width, std::uint64_t rows, std::uint64_t pitch) {
    copies.push_back({allocation.memory.get(), begin - allocation.window.begin, width, host + begin, rows, pitch});
  };
  for (StridedBox box : extent.region.boxes()) {
    // NVIDIA's driver refuses a rectangle unless the whole pitch of its last row lies inside the allocation.
    if (box.rows > 1 && box.end() + box.pitch > allocation.window.end) {
      add(box.row(box.rows - 1).begin, box.width, 1, 0);
      --box.rows;
    }
    // A rectangle must not reach from one row of the allocation into the next.
    const std::uint64_t offset = box.begin - allocation.window.begin;
    const std::uint64_t width = box.rows > 1 ? std::min(box.width, box.pitch - offset % box.pitch) : box.width;
    add(box.begin, width, box.rows, box.pitch);
    if (width < box.width) add(box.begin + width, box.width - width, box.rows, box.pitch);
  }
}

std::vector<Copy> DeviceDriver::copies_of(const std::vector<Extent>& extents, const BoundRun& command,
                                          const Views& views) {
  std::vector<Copy> copies;
  for (const Extent& extent : extents) {
    const Allocation& allocation = *views[position_of(command.places, extent.buffer.id)];
    if (allocation.host == nullptr) add_copies(extent, allocation, copies);
  }
  return copies;
}

void DeviceDriver::download(const Download& command) {
  std::vector<Copy> copies;
  add_copies(command.extent, *buffers_.resident(command.extent.buffer.id), copies);
  if (command.destination != nullptr) copies.front().host = command.destination;
  copier_.copy(copies, false);
}

bool DeviceDriver::may_leave(const BoundRun& command) const {
  return has_clock_ && !is_cpu_ && command.launch.stream == 0 &&
         (command.launch.builtin == Builtin::none || command.launch.builtin == Builtin::gemm);
}

void DeviceDriver::upload(const BoundRun& command, InFlightChunk& flight) {
  flight.views = buffers_.open(command.places);
  const bool copies = command.has_private_copies();
  flight.uploads = copier_.copy(copies_of(command.uploads, command, flight.views), true, may_leave(command) && !copies);
  if (copies) private_copies_.begin(command, flight);
}

void DeviceDriver::download(const BoundRun& command, InFlightChunk& flight) {
  flight.downloads = copier_.copy(copies_of(command.downloads, command, flight.views), false, may_leave(command));
  if (command.has_private_copies()) private_copies_.end(command, flight);
}

// Waits for the uploads and kernels of all earlier Runs.
void DeviceDriver::settle() {
  fences_ = {};
  if (const cl::Event upload = std::move(last_upload_)) cl::wait_for(upload.get(), "a transfer");
  for (const cl::Event& kernel : std::exchange(last_kernels_, {})) {
    if (kernel) cl::wait_for(kernel.get(), "the kernel");
  }
}

void DeviceDriver::run(const BoundRun& command, InFlightChunk& flight) {
  // A chunk may need what came with an earlier one, and uploads end in their order.
  if (!flight.uploads.empty()) last_upload_ = flight.uploads.back();
  if (command.launch.stream == 0) {
    tasks_.stop();
    return command.launch.builtin == Builtin::none ? run_chunk(command, flight) : run_builtin(command, flight);
  }
  settle();
  flight.started = true;
  flight.refilled = tasks_.run(begin_with(command.launch.kernel).code, command, flight.views);
}

cl::Event DeviceDriver::enqueue_builtin(const BoundRun& command, const Views& views, const cl::Queue& queue) const {
  if (command.launch.builtin != Builtin::words) return blas_.enqueue(command, views, queue);
  enqueue_words_chunk(command, views, queue);
  return nullptr;
}

// CLBlast takes no events to wait for. So this thread waits for all but the kernels of its own queue.
void DeviceDriver::run_builtin(const BoundRun& command, InFlightChunk& flight) {
  const bool leaves = may_leave(command);
  if (leaves) last_kernels_[turn_].reset();
  settle();
  last_task_ = command.task;
  flight.started = true;
  const cl::Queue& queue = queues_[turn_];
  try {
    const cl::Event last = enqueue_builtin(command, flight.views, queue);
    if (!leaves) return queue.finish();
    flight.kernels = {last_kernels_[turn_] = last};
  } catch (const Error&) {
    cl::api(queue.get()).clFinish(queue.get());
    throw;
  }
}

cl::Events DeviceDriver::enqueue(const ChunkLaunch& launch, InFlightChunk& flight) {
  const cl::Event fence = std::move(fences_[turn_]);
  if (fence == last_kernels_[1 - turn_]) last_kernels_[1 - turn_].reset();
  boost::container::small_vector<cl_event, 2> after;
  for (cl_event earlier : {last_upload_.get(), fence.get()}) {
    if (earlier != nullptr) after.push_back(earlier);
  }
  launch.images().load(queues_[turn_], {after.data(), after.size()});
  cl::Events events;
  for (const NdBox& box : launch.boxes()) {
    cl_event event = nullptr;
    launch.enqueue(queues_[turn_], box, &event, {after.data(), after.size()});
    events.emplace_back(event, cl::Release{});
    flight.started = true;
  }
  if (cl::Event stored = launch.images().store(queues_[turn_])) events.push_back(std::move(stored));
  return events;
}

void DeviceDriver::run_chunk(const BoundRun& command, InFlightChunk& flight) {
  const double begin = now();
  Kernel& kernel = begin_with(command.launch.kernel);
  const ChunkLaunch launch(kernel.code, command, flight.views, flight.marks_buffer.get());
  // Only the rewritten kernel tells which atomics it has reached.
  if (flight.marks_buffer && kernel.code.rewritten() == nullptr) {
    flight.marks_buffer.reset();
    flight.marks.assign(atomic_marks, 1);
  }
  const double built = now();
  flight.compile_seconds = built - begin;

  // PoCL compiles again for each local size, for the first offset and for the first large grid.
  bool new_shape = false;
  for (const NdBox& box : launch.boxes()) {
    const bool large = std::ranges::max(box.global) >= 65535;
    new_shape = kernel.shapes_run.emplace(launch.code(), box.local, box.offset == Sizes{}, large).second || new_shape;
  }
  const bool same_task = std::exchange(last_task_, command.task) == command.task;
  in_long_launch_ = in_long_launch_ && same_task && !command.has_private_copies();
  const bool leaves = (may_leave(command) || (in_long_launch_ && has_clock_)) && !new_shape;
  if (!leaves) settle();
  const double start = now();
  flight.waiting_seconds = start - built;
  // Only the chunks of one launch may overlap, and only on a GPU. They would share their images.
  if (!same_task) fences_ = {last_kernels_[1], last_kernels_[0]};
  if (same_task && leaves && !is_cpu_ && launch.images().empty()) turn_ = 1 - turn_;
  const cl::Queue& queue = queues_[turn_];
  cl::Events events;
  try {
    events = enqueue(launch, flight);
    leaves ? queue.flush() : cl::wait_for(events, "the kernel");
  } catch (const Error&) {
    // Nothing may still be writing when the chunk goes to another device.
    cl::api(queue.get()).clFinish(queue.get());
    throw;
  }
  if (!leaves && !new_shape && now() - start > long_cpu_chunk_seconds) in_long_launch_ = is_cpu_;
  if (leaves) {
    last_kernels_[turn_] = events.back();
    flight.kernels = std::move(events);
  } else if (new_shape) {
    double profiled = 0;
    for (const cl::Event& event : events) profiled += cl::stamps_of({event}).seconds();
    if (profiled > 0) has_clock_ = true;
    if (const double stall = now() - start - profiled; profiled > 0 && stall > least_compile_seconds)
      flight.compile_seconds += stall;
  }
}

cl::Event DeviceDriver::mark() {
  cl_event event = nullptr;
  cl::check(cl::api(short_queue_.get()).clEnqueueMarkerWithWaitList(short_queue_.get(), 0, nullptr, &event),
            "clEnqueueMarkerWithWaitList");
  short_queue_.flush();
  return {event, cl::Release{}};
}

void DeviceDriver::enqueue(const BoundRun& command) {
  tasks_.stop();
  const Views views = buffers_.open(command.places);
  last_streamed_.reset();
  for (const Copy& copy : copies_of(command.uploads, command, views)) enqueue_copy(short_queue_, copy, true, nullptr);
  if (command.launch.builtin != Builtin::none) {
    enqueue_builtin(command, views, short_queue_);
    return starts_unflushed_ ? void() : short_queue_.flush();
  }
  last_streamed_.emplace(begin_with(command.launch.kernel).code, command, views);
  enqueue_again();
  if (!command.uploads.empty()) last_streamed_.reset();
}

void DeviceDriver::enqueue_again() {
  last_streamed_->images().load(short_queue_);
  for (const NdBox& box : last_streamed_->boxes()) last_streamed_->enqueue(short_queue_, box);
  last_streamed_->images().store(short_queue_);
  if (!starts_unflushed_) short_queue_.flush();
}

}  // namespace clsel
