#include "transport/helpers.hpp"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include "model/error.hpp"

namespace clsel {
namespace {

namespace fs = std::filesystem;

fs::path find_own_folder() {
  Dl_info info{};
  link_map* map = nullptr;
  dladdr1(reinterpret_cast<void*>(&helper_path), &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
  const bool in_library = map != nullptr && map->l_name[0] != '\0';
  std::error_code ignored;
  return fs::canonical(in_library ? map->l_name : "/proc/self/exe", ignored).parent_path();
}

// A library's path may be relative, so it is resolved before the program can change its folder.
const fs::path own_folder = find_own_folder();

}  // namespace

std::string helper_path(const std::string& name) {
  const fs::path path = own_folder / CLSEL_HELPERS_FROM_BIN / name;
  std::error_code ignored;
  if (fs::exists(own_folder / "clsel" / name, ignored)) return own_folder / "clsel" / name;
  if (!fs::exists(path, ignored)) {
    fail(Fault::failed, "{} is missing; keep clsel's bin and lib folders together", path.lexically_normal().string());
  }
  return path;
}

}  // namespace clsel
