#include "opencl/staging.hpp"

#include <algorithm>
#include <vector>

namespace clsel {

namespace {

std::vector<Copy> in_slabs(std::span<const Copy> copies, std::size_t slab_bytes) {
  std::vector<Copy> pieces;
  for (const Copy& copy : copies) {
    for (std::size_t done = 0; done < copy.bytes; done += slab_bytes) {
      pieces.push_back({copy.buffer, copy.offset + done, std::min(slab_bytes, copy.bytes - done), copy.host + done});
    }
  }
  return pieces;
}

}  // namespace

void enqueue_copy(const cl::Queue& queue, const Copy& copy, bool to_device, cl_event* event) {
  const auto enqueue = [&](auto call) {
    return call(queue.get(), copy.buffer, CL_FALSE, copy.offset, copy.bytes, copy.host, 0, nullptr, event);
  };
  const auto enqueue_rows = [&](auto call) {
    const std::array<std::size_t, 3> origin{copy.offset % copy.pitch, copy.offset / copy.pitch, 0};
    const std::array<std::size_t, 3> host_origin{};
    const std::array<std::size_t, 3> region{copy.bytes, copy.rows, 1};
    return call(queue.get(), copy.buffer, CL_FALSE, origin.data(), host_origin.data(), region.data(), copy.pitch, 0,
                copy.pitch, 0, copy.host, 0, nullptr, event);
  };
  const cl_icd_dispatch& driver = cl::api(queue.get());
  if (copy.rows > 1) {
    cl::check(to_device ? enqueue_rows(driver.clEnqueueWriteBufferRect) : enqueue_rows(driver.clEnqueueReadBufferRect),
              to_device ? "clEnqueueWriteBufferRect" : "clEnqueueReadBufferRect");
  } else {
    cl::check(to_device ? enqueue(driver.clEnqueueWriteBuffer) : enqueue(driver.clEnqueueReadBuffer),
              to_device ? "clEnqueueWriteBuffer" : "clEnqueueReadBuffer");
  }
}

cl::Owned<cl_event> start_copy(const cl::Queue& queue, const Copy& copy, bool to_device) {
  cl_event event = nullptr;
  enqueue_copy(queue, copy, to_device, &event);
  cl::Owned<cl_event> started(event);
  queue.flush();
  return started;
}

Stager::Stager(const cl::Context& context, ParallelMemcpy& crew, std::size_t slab_bytes)
    : crew_(crew),
      slab_bytes_(slab_bytes),
      queue_(context.queue()),
      pinned_(context, queue_, slab_count * slab_bytes) {}

std::byte* Stager::slab(std::size_t piece) const { return pinned_.data() + piece % slab_count * slab_bytes_; }

void Stager::start(const Copy& piece, std::size_t position, bool to_device) {
  transfers_[position % slab_count] =
      start_copy(queue_, {piece.buffer, piece.offset, piece.bytes, slab(position)}, to_device);
}

void Stager::wait_for_slab(std::size_t piece) {
  if (const auto transfer = std::move(transfers_[piece % slab_count])) cl::wait_for(transfer.get(), "a transfer");
}

void Stager::upload(std::span<const Copy> copies) {
  const std::vector<Copy> pieces = in_slabs(copies, slab_bytes_);
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    wait_for_slab(i);
    crew_.copy(slab(i), pieces[i].host, pieces[i].bytes);
    start(pieces[i], i, true);
  }
  for (std::size_t i = 0; i < slab_count; ++i) wait_for_slab(i);
}

void Stager::download(std::span<const Copy> copies) {
  const std::vector<Copy> pieces = in_slabs(copies, slab_bytes_);
  for (std::size_t i = 0, started = 0; i < pieces.size(); ++i) {
    for (; started < std::min(i + slab_count, pieces.size()); ++started) start(pieces[started], started, false);
    if (i == 0) {
      for (const Copy& copy : copies) crew_.prefault(copy.host, copy.bytes);
    }
    wait_for_slab(i);
    crew_.copy(pieces[i].host, slab(i), pieces[i].bytes);
  }
}

}  // namespace clsel
