#include "executor/snapshot_store.hpp"

#include <unistd.h>

#include <cstring>
#include <mutex>
#include <span>
#include <utility>

#include "executor/spool.hpp"
#include "model/error.hpp"
#include "opencl/clock.hpp"
#include "opencl/ram.hpp"
#include "protocol/instructions.hpp"

namespace clsel {
namespace {

// The rest goes to a file.
constexpr std::uint64_t usual_bytes_in_memory = 192 << 20;
constexpr std::uint64_t parts_of_ram = 32;

}  // namespace

struct SnapshotStore::Shared {
  ~Shared() {
    if (file >= 0) close(file);
  }

  const std::uint64_t most_bytes_in_memory = std::min(usual_bytes_in_memory, ram_limits().group_bytes / parts_of_ram);
  std::mutex mutex;
  std::uint64_t bytes_in_memory = 0;
  std::vector<std::byte> spare;  // Fresh pages cost more than the copy.
  int file = -1;
  std::uint64_t file_end = 0;
  std::size_t saves_in_file = 0;
  double seconds = 0;
};

struct SnapshotStore::Saved {
  ~Saved() {
    const std::lock_guard lock(store->mutex);
    if (in_file && --store->saves_in_file == 0) store->file_end = 0;
    if (in_file) return;
    store->bytes_in_memory -= bytes.size();
    if (bytes.capacity() <= store->most_bytes_in_memory / 2) store->spare = std::move(bytes);
  }

  std::shared_ptr<Shared> store;
  std::vector<std::byte> bytes;
  bool in_file = false;
  std::uint64_t file_offset = 0;
  std::string error;
};

SnapshotStore::SnapshotStore() : shared_(std::make_shared<Shared>()) {}

void SnapshotStore::save(Snapshot& snapshot, const std::byte* buffer) {
  const double start = now();
  const std::uint64_t size = snapshot.extent.region.size();
  const auto saved = std::make_shared<Saved>();
  saved->store = shared_;
  std::unique_lock lock(shared_->mutex);
  saved->in_file = shared_->bytes_in_memory + size > shared_->most_bytes_in_memory;
  if (saved->in_file) {
    if (shared_->file < 0) shared_->file = open_spool();
    if (shared_->file < 0) saved->error = std::strerror(errno);
    saved->file_offset = std::exchange(shared_->file_end, shared_->file_end + size);
    ++shared_->saves_in_file;
  } else {
    shared_->bytes_in_memory += size;
    if (shared_->spare.capacity() >= size && shared_->spare.capacity() <= 2 * size) saved->bytes.swap(shared_->spare);
  }
  lock.unlock();

  saved->bytes.clear();
  saved->bytes.reserve(saved->in_file ? 0 : size);
  std::uint64_t offset = saved->file_offset;
  snapshot.extent.region.for_each_range([&](ByteRange range) {
    const std::span bytes(buffer + range.begin, range.size());
    if (!saved->in_file) return void(saved->bytes.insert(saved->bytes.end(), bytes.begin(), bytes.end()));
    if (saved->error.empty() && !write_at(shared_->file, bytes, offset)) saved->error = std::strerror(errno);
    offset += range.size();
  });
  snapshot.storage = saved;
  snapshot.taken = true;
  lock.lock();
  shared_->seconds += now() - start;
}

void SnapshotStore::restore(const Snapshot& snapshot, std::byte* buffer) {
  if (!snapshot.storage)
    return snapshot.extent.region.for_each_range(
        [&](ByteRange range) { std::memset(buffer + range.begin, 0, range.size()); });
  Saved& saved = *static_cast<Saved*>(snapshot.storage.get());
  if (!saved.in_file) return unpack(saved.bytes.data(), buffer, snapshot.extent.region);
  std::uint64_t offset = saved.file_offset;
  snapshot.extent.region.for_each_range([&](ByteRange range) {
    if (saved.error.empty() && !read_at(shared_->file, std::span(buffer + range.begin, range.size()), offset))
      saved.error = std::strerror(errno);
    offset += range.size();
  });
  if (!saved.error.empty()) {
    fail(Fault::failed,
         "a device has failed, and the checkpoint could not be kept in {}: {}; set TMPDIR to a folder with room",
         spool_folder(), saved.error);
  }
}

double SnapshotStore::seconds() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->seconds;
}

}  // namespace clsel
