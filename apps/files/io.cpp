#include "files/io.hpp"

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstring>
#include <random>

namespace files {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_text_bytes = 64 << 20;

// For the signal handler, which may not allocate.
std::array<char, PATH_MAX> draft_name{};
std::atomic<bool> drafting = false;

void remove_draft_and_die(int signal) {
  if (drafting) unlink(draft_name.data());
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

// A file beside its target, which disappears unless it is published.
class Draft {
 public:
  explicit Draft(const fs::path& path) {
    std::error_code error;
    if (fs::is_directory(path, error)) refuse("cannot write {}: it is a folder", path.string());
    target_ = fs::weakly_canonical(path, error);
    if (error) target_ = path;
    name_ = target_.parent_path() / fmt::format(".clsel-{:08x}.part", std::random_device()());
    draft_name[name_.string().copy(draft_name.data(), draft_name.size() - 1)] = 0;
    drafting = true;
    file.reset(std::fopen(name_.c_str(), "wbx"));
    if (!file) refuse("cannot write {}: {}", path.string(), std::strerror(errno));
    if (struct stat old{}; stat(target_.c_str(), &old) == 0) fchmod(fileno(file.get()), old.st_mode & 0777);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    unlink(name_.c_str());
    drafting = false;
  }

  // Without the sync, a crash of the host could leave the new name on an empty file.
  bool publish() {
    return (fsync(fileno(file.get())) == 0 || errno == EINVAL) && std::fclose(file.release()) == 0 &&
           std::rename(name_.c_str(), target_.c_str()) == 0;
  }

  File file;

 private:
  fs::path target_;
  fs::path name_;
};

}  // namespace

bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(fs::status(path, ignored));
}

void clean_up_on_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // A shell's background job, or one under nohup, is meant to ignore some.
    if (std::signal(signal, remove_draft_and_die) == SIG_IGN) std::signal(signal, SIG_IGN);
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
