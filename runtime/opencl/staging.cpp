#include "opencl/staging.hpp"

#include <algorithm>
#include <cstring>
#include <cstdlib>
#include <utility>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace clsel {
namespace {

std::size_t tune(const char* n, std::size_t d) { const char* v = std::getenv(n); return v ? std::atol(v) : d; }
#define piece_bytes (tune("T_PIECE", 4096) << 10)

// Neither the bus nor the program will look for these bytes in this core's cache, and stores that bypass it spare
// the memory a read of every line that is about to be overwritten.
void stream_copy(std::byte* to, const std::byte* from, std::size_t bytes, bool nt) {
  std::size_t done = 0;
#ifdef __SSE2__
  if (nt) {
  done = std::min(bytes, -reinterpret_cast<std::uintptr_t>(to) % 64);
  std::memcpy(to, from, done);
  for (; done + 64 <= bytes; done += 64) {
    __builtin_prefetch(from + done + 1024);
    for (std::size_t i = done; i < done + 64; i += 16) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + i), _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i)));
    }
  }
  _mm_sfence();
  }
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

}  // namespace

void copy_plainly(const cl::Queue& queue, const Copy& copy) {
  if (copy.to_device) {
    queue.write(copy.buffer, copy.offset, copy.bytes, copy.host);
  } else {
    queue.read(copy.buffer, copy.offset, copy.bytes, copy.host);
  }
}

struct Stager::Lane {
  explicit Lane(const cl::Context& context) : queue(context.queue()), pinned(context, queue, piece_bytes) {}

  void copy(Copy piece) const {
    std::byte* host = std::exchange(piece.host, pinned.data());
    if (piece.to_device) stream_copy(pinned.data(), host, piece.bytes, tune("T_NT", 3) & 1);
    copy_plainly(queue, piece);
    if (!piece.to_device) stream_copy(host, pinned.data(), piece.bytes, tune("T_NT", 3) & 2);
  }

  cl::Queue queue;
  cl::PinnedMemory pinned;
};

Stager::Stager(const cl::Context& context, std::size_t threads) {
  threads = tune("T_THREADS", threads);
  for (std::size_t i = 0; i < threads; ++i) lanes_.push_back(std::make_unique<Lane>(context));
  for (const auto& lane : lanes_) threads_.emplace_back([this, &lane] { serve(*lane); });
}

Stager::~Stager() {
  const std::lock_guard lock(mutex_);
  closing_ = true;
  work_.notify_all();
}

void Stager::copy(std::span<const Copy> copies) {
  Batch batch;
  std::unique_lock lock(mutex_);
  for (const Copy& copy : copies) {
    const std::size_t step = std::clamp<std::size_t>(copy.bytes / lanes_.size() & ~std::size_t{4095}, tune("T_LEAST", 1024) << 10, piece_bytes);
    for (std::size_t done = 0; done < copy.bytes; done += step, ++batch.left) {
      const std::size_t bytes = std::min(step, copy.bytes - done);
      pieces_.emplace_back(Copy{copy.buffer, copy.offset + done, bytes, copy.host + done, copy.to_device}, &batch);
    }
  }
  work_.notify_all();
  done_.wait(lock, [&] { return batch.left == 0; });
  if (batch.error) std::rethrow_exception(batch.error);
}

void Stager::serve(const Lane& lane) {
  std::unique_lock lock(mutex_);
  while (true) {
    work_.wait(lock, [&] { return closing_ || !pieces_.empty(); });
    if (pieces_.empty()) return;
    const auto [piece, batch] = pieces_.front();
    pieces_.pop_front();
    lock.unlock();
    std::exception_ptr error;
    try {
      lane.copy(piece);
    } catch (const Error&) {
      error = std::current_exception();
    }
    lock.lock();
    if (error) batch->error = error;
    if (--batch->left == 0) done_.notify_all();
  }
}

}  // namespace clsel
