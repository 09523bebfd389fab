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

std::string find_helper(const std::string& name) {
  // This code may be in a program, in the library, or in a helper itself.
  std::error_code ignored;
  for (const fs::path& folder : {own_folder / "clsel", own_folder / "../lib/clsel", own_folder / "../clsel"}) {
    if (fs::is_regular_file(folder / name, ignored)) return (folder / name).lexically_normal();
  }
  return {};
}

std::string helper_path(const std::string& name) {
  if (std::string path = find_helper(name); !path.empty()) return path;
  fail(Fault::failed, "{} is missing from lib/clsel; keep clsel's bin and lib folders together", name);
}

}  // namespace clsel
