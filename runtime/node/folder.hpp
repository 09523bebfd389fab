#pragma once

#include <sys/types.h>

#include <string>
#include <utility>
#include <vector>

namespace clsel::node {

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(other.release()) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  int release() { return std::exchange(fd_, -1); }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

/// The folder in which all users of a node keep small records. Anyone may have put anything there, so a record is
/// written only once, into a new file with a random name, and no link is followed.
class Folder {
 public:
  /// For reading. It has no records where it is missing or cannot be opened.
  static Folder as_found();
  /// For changes, which take turns: nobody else gets one until this is destroyed. Makes the folder if need be.
  static Folder for_changes();
  Folder(Folder&&) = default;
  ~Folder();

  struct Record {
    std::string id;
    uid_t owner = 0;
    std::string text;
    bool locked = false;  ///< The descriptor from `add` is still open somewhere.
  };
  std::vector<Record> read(std::string_view kind) const;
  /// Returns the record's id and its lock.
  std::pair<std::string, Descriptor> add(std::string_view kind, std::string_view text) const;
  /// Only a record's owner and root may. Returns whether it is gone.
  bool remove(std::string_view kind, const std::string& id) const;

  int descriptor() const { return fd_.get(); }

 private:
  Folder(Descriptor fd, bool has_turn) : fd_(std::move(fd)), has_turn_(has_turn) {}
  Descriptor fd_;
  bool has_turn_;
};

/// Seconds since 1970.
double wall_time();

/// The name, or else the number.
std::string user_name(uid_t user);

}  // namespace clsel::node
