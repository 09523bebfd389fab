#include "executor/spool.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace clsel {
namespace {

template <class Call, class Byte>
bool transfer(Call&& call, int file, std::span<Byte> bytes, std::uint64_t offset) {
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t count = call(file, &bytes[done], bytes.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) errno = EIO;
    if (count <= 0 && errno != EINTR) return false;
    done += static_cast<std::size_t>(std::max<ssize_t>(count, 0));
  }
  return true;
}

}  // namespace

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

bool write_at(int file, std::span<const std::byte> bytes, std::uint64_t offset) {
  return transfer(pwrite, file, bytes, offset);
}
bool read_at(int file, std::span<std::byte> bytes, std::uint64_t offset) {
  return transfer(pread, file, bytes, offset);
}

}  // namespace clsel
