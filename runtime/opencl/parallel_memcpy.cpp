#include "opencl/parallel_memcpy.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace clsel {
namespace {

// What a thread takes at a time: small enough to share a slab evenly, and large beside the cost of the lock.
constexpr std::size_t piece_bytes = 512 << 10;
constexpr std::size_t huge_page_bytes = 2 << 20;

// Neither the bus nor the program will look for these bytes in this core's cache, and stores that bypass it spare
// the memory a read of every line that is about to be overwritten.
void stream_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::size_t done = 0;
#ifdef __SSE2__

  done = std::min(bytes, -reinterpret_cast<std::uintptr_t>(to) % 64);
  std::memcpy(to, from, done);
  const auto copy_line = [&](std::size_t start) {
    for (std::size_t i = start; i < start + 64; i += 16) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + i), _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i)));
    }
  };
  // The hardware prefetches within a page only, so four pages side by side keep more reads in flight.
  constexpr std::size_t page = 4096;
  for (; done + 4 * page <= bytes; done += 4 * page) {
    for (std::size_t line = done; line < done + page; line += 64) {
      for (std::size_t start = line; start < line + 4 * page; start += page) copy_line(start);
    }
  }
  _mm_sfence();
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

}  // namespace

ParallelMemcpy::ParallelMemcpy(std::size_t helpers) {
  for (std::size_t i = 0; i < helpers; ++i) {
    threads_.emplace_back([this] {
      std::unique_lock lock(mutex_);
      while (!closing_) pieces_.empty() ? work_.wait(lock) : copy_next(lock);
    });
  }
}

ParallelMemcpy::~ParallelMemcpy() {
  const std::lock_guard lock(mutex_);
  closing_ = true;
  work_.notify_all();
}

void ParallelMemcpy::copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::size_t left = 0;
  std::unique_lock lock(mutex_);
  for (std::size_t done = 0; done < bytes; done += piece_bytes, ++left) {
    pieces_.push_back({to + done, from + done, std::min(piece_bytes, bytes - done), &left});
  }
  finish(lock, left);
}

void ParallelMemcpy::prefault(std::byte* to, std::size_t bytes) {
  // One thread copies all of these.
  if (bytes <= piece_bytes) return;
  std::size_t left = 0;
  std::unique_lock lock(mutex_);
  for (std::size_t done = 0; done < bytes; ++left) {
    pieces_.push_back({to + done, nullptr, 0, &left});
    done += huge_page_bytes - reinterpret_cast<std::uintptr_t>(to + done) % huge_page_bytes;
  }
  finish(lock, left);
}

void ParallelMemcpy::finish(std::unique_lock<std::mutex>& lock, const std::size_t& left) {
  work_.notify_all();
  while (left > 0)
    pieces_.empty() || (!threads_.empty() && pieces_.front().pieces_left != &left) ? done_.wait(lock) : copy_next(lock);
}

void ParallelMemcpy::copy_next(std::unique_lock<std::mutex>& lock) {
  const Piece piece = pieces_.front();
  pieces_.pop_front();
  lock.unlock();
  if (piece.from != nullptr) {
    stream_copy(piece.to, piece.from, piece.bytes);
  } else {
    // One write fault, where a read and a write would be two.
    __atomic_fetch_or(reinterpret_cast<volatile unsigned char*>(piece.to), 0, __ATOMIC_RELAXED);
  }
  lock.lock();
  if (--*piece.pieces_left == 0) done_.notify_all();
}

}  // namespace clsel
