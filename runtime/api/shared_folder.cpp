#include "api/shared_folder.hpp"

#include <cstring>
#include <filesystem>

#include "api/survey.hpp"

namespace clsel {

SharedFolder::SharedFolder(const std::string& parent) {
  const std::string wanted = setting(parent, "CLSEL_SHARED_DIR");
  if (wanted.empty()) return;
  path_ = std::filesystem::absolute(wanted) / "clsel-XXXXXX";
  if (mkdtemp(path_.data()) == nullptr) reject("cannot keep checkpoints in {}: {}", wanted, std::strerror(errno));
}

SharedFolder::~SharedFolder() {
  std::error_code ignored;
  if (!path_.empty()) std::filesystem::remove_all(path_, ignored);
}

}  // namespace clsel
