#include "files/io.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>

namespace files {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_text_bytes = 64 << 20;

// For the signal handler, which may not allocate. Drafts beyond these stay until their targets are written again.
std::array<std::atomic<const char*>, 64> draft_names{};

void remove_drafts_and_die(int signal) {
  for (const char* name : draft_names) {
    if (name != nullptr) unlink(name);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// A file beside its target, which disappears unless it is published. Its name follows from the target's, so one that
// a killed run has left is used again.
class Draft {
 public:
  explicit Draft(const fs::path& path) {
    std::error_code error;
    if (fs::is_directory(path, error)) refuse("cannot write {}: it is a folder", path.string());
    if (error == std::errc::filename_too_long) refuse("cannot write {}: {}", path.string(), error.message());
    target_ = fs::weakly_canonical(path, error);
    if (error) target_ = path;
    name_ = target_.parent_path() / fmt::format(".clsel-{}-{:x}.part", geteuid(), fs::hash_value(target_.filename()));
    while (!file) claim(path);
    if (struct stat old{}; stat(target_.c_str(), &old) == 0) fchmod(fileno(file.get()), (old.st_mode & 0777) | S_IWUSR);
    slot_ = std::ranges::find_if(draft_names, [&](std::atomic<const char*>& slot) {
      const char* none = nullptr;
      return slot.compare_exchange_strong(none, name_.c_str());
    });
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (!published_) unlink(name_.c_str());
    if (slot_ != draft_names.end()) *slot_ = nullptr;
  }

  // Without the sync, a crash of the host could leave the new name on an empty file.
  bool publish() {
    const int descriptor = fileno(file.get());
    if (fsync(descriptor) != 0 && errno != EINVAL) return false;
    if (struct stat old{}; stat(target_.c_str(), &old) == 0) fchmod(descriptor, old.st_mode & 0777);
    return published_ = std::rename(name_.c_str(), target_.c_str()) == 0;
  }

  File file;

 private:
  // Writers of one target take turns. If the one before has published or removed the file, there is still no `file`.
  void claim(const fs::path& path) {
    const int descriptor = open(name_.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0666);
    File own(descriptor >= 0 ? fdopen(descriptor, "wb") : nullptr);
    if (!own) refuse("cannot write {}: {}", path.string(), std::strerror(errno));
    flock(descriptor, LOCK_EX);
    struct stat opened {};
    struct stat named {};
    if (fstat(descriptor, &opened) != 0 || lstat(name_.c_str(), &named) != 0 || named.st_ino != opened.st_ino) return;
    if (opened.st_nlink > 1 || ftruncate(descriptor, 0) != 0)
      refuse("cannot write {}: {} is in the way", path.string(), name_.string());
    file = std::move(own);
  }

  fs::path target_;
  fs::path name_;
  decltype(draft_names)::iterator slot_ = draft_names.end();
  bool published_ = false;
};

}  // namespace

bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(fs::status(path, ignored));
}

bool same_file(const fs::path& a, const fs::path& b) {
  if (a.empty() || b.empty() || is_stream(a)) return false;
  std::error_code ignored;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(a), ignored);
  return !resolved.empty() && resolved == fs::weakly_canonical(fs::absolute(b), ignored);
}

void clean_up_on_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // A shell's background job, or one under nohup, is meant to ignore some.
    if (std::signal(signal, remove_drafts_and_die) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  // Beyond a limit on file sizes, a write should fail as on a full disk.
  std::signal(SIGXFSZ, SIG_IGN);
}

std::string read_text(const fs::path& path) {
  const File file(std::fopen(path.c_str(), "rb"));
  std::string text;
  std::array<char, 1 << 16> block{};
  while (const std::size_t got = file ? std::fread(block.data(), 1, block.size(), file.get()) : 0) {
    text.append(block.data(), got);
    if (text.size() > most_text_bytes) refuse("cannot read {}: it is over 64 MiB", path.string());
  }
  if (!file || std::ferror(file.get()) != 0) refuse("cannot read {}: {}", path.string(), std::strerror(errno));
  return text;
}

void check_writable(const fs::path& path, std::uint64_t bytes) {
  if (is_stream(path)) return;
  const Draft draft(path);
  std::error_code error;
  const fs::space_info space = fs::space(fs::absolute(path).parent_path(), error);
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes) {
    refuse("cannot write {}: it needs {} bytes, and files are limited to {}", path.string(), bytes, limit.rlim_cur);
  }
  if (!error && space.capacity > 0 && space.free < bytes) {
    refuse("cannot write {}: it needs {} bytes, and the disk has {} free", path.string(), bytes, space.free);
  }
}

void write_whole(const fs::path& path, const std::function<void(std::FILE*)>& write) {
  const auto written = [&](std::FILE* file) {
    write(file);
    return std::fflush(file) == 0 && std::ferror(file) == 0;
  };
  if (is_stream(path)) {
    if (const File file(std::fopen(path.c_str(), "wb")); file && written(file.get())) return;
  } else if (Draft draft(path); written(draft.file.get()) && draft.publish()) {
    return;
  }
  throw clsel::Failure(CLSEL_FAILED, fmt::format("cannot write {}: {}", path.string(), std::strerror(errno)));
}

void write_text(const fs::path& path, std::string_view text) {
  write_whole(path, [&](std::FILE* file) { std::fwrite(text.data(), 1, text.size(), file); });
}

}  // namespace files
