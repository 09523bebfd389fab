#include "api/head_chores.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

#include "model/error.hpp"
#include "opencl/clock.hpp"

namespace clsel {
namespace {

constexpr std::uint64_t most_bytes_in_memory = 192 << 20;

// /tmp is often memory.
std::string spool_folder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && *folder != '\0' ? folder : "/var/tmp";
}

int open_spool() {
  std::string name = spool_folder() + "/clsel-XXXXXX";
  const int file = mkostemp(name.data(), O_CLOEXEC);
  if (file >= 0) unlink(name.c_str());
  return file;
}

template <class Call>
bool transfer(Call&& call, int file, std::span<std::byte> bytes, std::uint64_t offset) {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = call(file, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count == 0 || (count < 0 && errno != EINTR)) return false;
    done += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }
  return true;
}

}  // namespace

HeadChores::~HeadChores() {
  if (file_ >= 0) close(file_);
}

void HeadChores::save(const Save& chore) {
  const std::span<std::byte> bytes = bytes_of(chore.extent);
  Saved& saved = saves_[chore.id];
  if (bytes_in_memory_ + bytes.size() <= most_bytes_in_memory) {
    // Fresh pages cost more than the copy.
    if (spare_.capacity() >= bytes.size() && spare_.capacity() <= 2 * bytes.size())
      saved.bytes = std::exchange(spare_, {});
    saved.bytes.assign(bytes.begin(), bytes.end());
    bytes_in_memory_ += saved.bytes.capacity();
    return;
  }
  if (file_ < 0) file_ = open_spool();
  if (file_ < 0 || !transfer(pwrite, file_, bytes, file_end_)) {
    saved.error = std::strerror(errno);
    return;
  }
  saved = {{}, std::exchange(file_end_, file_end_ + bytes.size()), true};
  ++saves_in_file_;
}

void HeadChores::restore(const Save& chore) {
  Saved& saved = saves_.at(chore.id);
  const std::span<std::byte> bytes = bytes_of(chore.extent);
  if (saved.in_file && !transfer(pread, file_, bytes, saved.file_offset)) saved.error = std::strerror(errno);
  if (!saved.error.empty()) {
    fail(Fault::failed,
         "a device has failed, and the checkpoint could not be kept in {}: {}; set TMPDIR to a folder with room",
         spool_folder(), saved.error);
  }
  std::copy_n(saved.bytes.data(), saved.bytes.size(), bytes.data());
}

void HeadChores::discard(SaveId id) {
  Saved saved = std::move(saves_.extract(id).mapped());
  bytes_in_memory_ -= saved.bytes.capacity();
  if (saved.bytes.capacity() > 0 && saved.bytes.capacity() <= most_bytes_in_memory / 2) spare_ = std::move(saved.bytes);
  if (saved.in_file && --saves_in_file_ == 0) file_end_ = 0;
}

void HeadChores::carry_out(const Chore& chore) {
  const auto timed = [&](void (HeadChores::*step)(const Save&), const Save& saved) {
    const double start = now();
    (this->*step)(saved);
    seconds_ += now() - start;
  };
  const auto put = [&](const Deposit& result) {
    deposit(result, bytes_of({result.argument.buffer, result.argument.buffer.whole()}));
  };
  std::visit(Overloaded{put, [&](const Save& wish) { timed(&HeadChores::save, wish); },
                        [&](const Restore& wish) { timed(&HeadChores::restore, wish.saved); },
                        [&](const Discard& wish) { discard(wish.id); },
                        [&](const Relocate& wish) { memory_.relocate(wish.buffer); },
                        [&](const Mirror& wish) { memory_.mirror(wish.extent, wish.to_program); }},
             chore);
}

}  // namespace clsel
