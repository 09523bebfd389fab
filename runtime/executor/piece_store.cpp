#include "executor/piece_store.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <cstring>
#include <utility>

#include "executor/spool.hpp"
#include "model/error.hpp"

namespace clsel {

PieceStore::~PieceStore() {
  if (file_ >= 0) close(file_);
}

std::string PieceStore::path_of(PieceId piece) const {
  return fmt::format("{}/{}", shared_folder_, static_cast<std::uint64_t>(piece));
}

void PieceStore::store(PieceId piece, std::span<const std::byte> bytes) {
  if (!shared_folder_.empty()) {
    const int file = open(path_of(piece).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int error = file >= 0 && write_at(file, bytes, 0) ? 0 : errno;
    if (file >= 0 && close(file) != 0) error = errno;
    if (error != 0) {
      fail(Fault::failed, "cannot write a checkpoint to {}: {}; all ranks must see that folder, and it needs room",
           shared_folder_, std::strerror(error));
    }
    return;
  }
  std::unique_lock lock(mutex_);
  Slot slot{.bytes = std::bit_ceil(bytes.size())};
  const auto reused = free_offsets_.extract(slot.bytes);
  slot.offset = reused ? reused.mapped() : std::exchange(file_end_, file_end_ + slot.bytes);
  if (file_ < 0) file_ = open_spool();
  lock.unlock();
  if (file_ < 0 || !write_at(file_, bytes, slot.offset)) {
    fail(Fault::failed, "cannot write a checkpoint to {}: {}; set TMPDIR to a folder with room", spool_folder(),
         std::strerror(errno));
  }
  lock.lock();
  slots_[piece] = slot;
}

void PieceStore::load(PieceId piece, std::uint64_t first, std::span<std::byte> bytes) {
  int error = 0;
  if (shared_folder_.empty()) {
    std::unique_lock lock(mutex_);
    const Slot slot = slots_.at(piece);
    lock.unlock();
    error = read_at(file_, bytes, slot.offset + first) ? 0 : errno;
  } else {
    const int file = open(path_of(piece).c_str(), O_RDONLY | O_CLOEXEC);
    error = file >= 0 && read_at(file, bytes, first) ? 0 : errno;
    if (file >= 0) close(file);
  }
  if (error == 0) return;
  fail(Fault::failed, "a device has failed, and the checkpoint in {} cannot be read: {}",
       shared_folder_.empty() ? spool_folder() : shared_folder_, std::strerror(error));
}

void PieceStore::drop(PieceId piece) {
  if (!shared_folder_.empty()) return void(unlink(path_of(piece).c_str()));
  const std::lock_guard lock(mutex_);
  if (const auto slot = slots_.extract(piece)) free_offsets_.emplace(slot.mapped().bytes, slot.mapped().offset);
}

}  // namespace clsel
