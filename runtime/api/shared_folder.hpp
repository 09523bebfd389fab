#pragma once

#include <string>

namespace clsel {

/// A run's own folder for checkpoints, within one that all ranks see. It is removed with its files.
class SharedFolder {
 public:
  /// An empty `parent` means CLSEL_SHARED_DIR. If that is not set either, there is no folder.
  explicit SharedFolder(const std::string& parent);
  SharedFolder(const SharedFolder&) = delete;
  SharedFolder& operator=(const SharedFolder&) = delete;
  ~SharedFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace clsel
