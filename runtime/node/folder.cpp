#include "node/folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <pwd.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <filesystem>
#include <random>
#include <thread>

#include "model/error.hpp"

namespace clsel::node {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr off_t most_record_bytes = 1 << 16;
constexpr auto turn_patience = 30s;

// Both defaults belong to root, so no user can remove another's records by having made the folder.
fs::path folder_path() {
  const char* given = std::getenv("CLSEL_LEASE_DIR");
  if (given != nullptr && *given != '\0') return given;
  return access("/var/lib/clsel", F_OK) == 0 ? "/var/lib/clsel" : "/run/lock";
}

[[noreturn]] void fail_to_use(std::string_view cause) {
  reject("cannot use the lease folder {}: {}; it needs mode 1777, or set CLSEL_LEASE_DIR", folder_path().string(),
         cause);
}

// Step by step, so that another user's link cannot lead elsewhere.
Descriptor open_folder(bool create) {
  Descriptor at(open("/", O_PATH | O_CLOEXEC));
  for (const fs::path& part : fs::absolute(folder_path()).relative_path()) {
    if (part.empty()) continue;
    const bool made = create && mkdirat(at.get(), part.c_str(), 0700) == 0;
    Descriptor next(openat(at.get(), part.c_str(), (made ? O_RDONLY | O_DIRECTORY : O_PATH) | O_NOFOLLOW | O_CLOEXEC));
    struct stat found {};
    if (!next || fstat(next.get(), &found) != 0) fail_to_use(std::strerror(errno));
    if (made && found.st_uid == geteuid()) fchmod(next.get(), 01777);
    if (S_ISLNK(found.st_mode)) {
      if (found.st_uid != 0 && found.st_uid != geteuid())
        fail_to_use(fmt::format("{} is a link that belongs to {}", part.string(), user_name(found.st_uid)));
      std::array<char, PATH_MAX> target{};
      if (readlinkat(next.get(), "", target.data(), target.size() - 1) < 0) fail_to_use(std::strerror(errno));
      next = Descriptor(openat(at.get(), target.data(), O_PATH | O_CLOEXEC));
    }
    at = std::move(next);
  }
  Descriptor folder(openat(at.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder) fail_to_use(std::strerror(errno));
  return folder;
}

std::string file_name(std::string_view kind, std::string_view id) { return fmt::format("clsel-{}.{}", kind, id); }

}  // namespace

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

Folder Folder::as_found() {
  try {
    return {open_folder(false), false};
  } catch (const std::exception&) {
    return {Descriptor(), false};
  }
}

Folder Folder::for_changes() {
  Descriptor folder = open_folder(true);
  const auto deadline = std::chrono::steady_clock::now() + turn_patience;
  while (flock(folder.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) fail_to_use(std::strerror(errno));
    if (std::chrono::steady_clock::now() > deadline)
      fail(Fault::busy, "a process has kept the lease folder {} locked for 30 s", folder_path().string());
    std::this_thread::sleep_for(2ms);
  }
  return {std::move(folder), true};
}

// A child that another thread has forked meanwhile would keep the lock beyond the close.
Folder::~Folder() {
  if (fd_ && has_turn_) flock(fd_.get(), LOCK_UN);
}

std::vector<Folder::Record> Folder::read(std::string_view kind) const {
  std::vector<Record> records;
  const std::string prefix = file_name(kind, "");
  const std::unique_ptr<DIR, int (*)(DIR*)> list(fdopendir(openat(fd_.get(), ".", O_RDONLY | O_CLOEXEC)), closedir);
  while (const dirent* entry = list ? readdir(list.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (!name.starts_with(prefix) || name.find_first_not_of("0123456789abcdef", prefix.size()) != name.npos) continue;
    const Descriptor file(openat(fd_.get(), entry->d_name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    struct stat found {};
    if (!file || fstat(file.get(), &found) != 0 || !S_ISREG(found.st_mode) || found.st_nlink != 1) continue;
    std::string text(static_cast<std::size_t>(std::min(found.st_size, most_record_bytes)), '\0');
    if (::read(file.get(), text.data(), text.size()) != found.st_size) continue;
    struct flock probe {};
    probe.l_type = F_RDLCK;
    const bool locked = fcntl(file.get(), F_OFD_GETLK, &probe) == 0 && probe.l_type != F_UNLCK;
    records.push_back({std::string(name.substr(prefix.size())), found.st_uid, std::move(text), locked});
  }
  std::ranges::sort(records, {}, &Record::id);
  return records;
}

std::pair<std::string, Descriptor> Folder::add(std::string_view kind, std::string_view text) const {
  std::random_device random;
  std::string id = fmt::format("{:08x}{:08x}", random(), random());
  Descriptor file(openat(fd_.get(), file_name(kind, id).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) fail_to_use(std::strerror(errno));
  // Only the owner can take a lock for writing, and others can open the file only once it is locked.
  struct flock lock {};
  lock.l_type = F_WRLCK;
  fcntl(file.get(), F_OFD_SETLK, &lock);
  errno = ENOSPC;
  if (write(file.get(), text.data(), text.size()) != std::ssize(text) || fchmod(file.get(), 0644) != 0) {
    const std::string cause = std::strerror(errno);
    remove(kind, id);
    fail(Fault::failed, "cannot write to the lease folder {}: {}", folder_path().string(), cause);
  }
  return {std::move(id), std::move(file)};
}

bool Folder::remove(std::string_view kind, const std::string& id) const {
  const std::string name = file_name(kind, id);
  struct stat found {};
  if (fstatat(fd_.get(), name.c_str(), &found, AT_SYMLINK_NOFOLLOW) != 0) return errno == ENOENT;
  return (geteuid() == 0 || geteuid() == found.st_uid) && unlinkat(fd_.get(), name.c_str(), 0) == 0;
}

double wall_time() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string user_name(uid_t user) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> room{};
  getpwuid_r(user, &entry, room.data(), room.size(), &found);
  return found != nullptr ? entry.pw_name : std::to_string(user);
}

}  // namespace clsel::node
