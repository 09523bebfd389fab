#pragma once

#include <optional>

#include "runtime.hpp"

namespace python {

/// An array with its declaration. Slices count the array's own elements.
struct Use {
  nb::object array;
  clsel_access access = CLSEL_UNDECLARED;
  std::uint64_t slice = 0;
  std::uint64_t group_slice = 0;
  std::uint64_t halo = 0;
  bool wrap = false;
  nb::object rows;
};

struct LocalMemory {
  std::size_t size = 0;
};

class Kernel {
 public:
  Kernel(nb::object runtime, const std::string& source, std::string name, const std::string& options);
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel();

  void launch(nb::handle global_size, nb::handle local_size, const nb::args& arguments, nb::handle global_offset,
              std::optional<unsigned> split);

 private:
  struct Call;

  clsel_arg argument(const clsel_parameter_info& parameter, nb::handle given, Call& call) const;

  nb::object owner_;
  Runtime& runtime_;
  std::string name_;
  clsel_kernel* kernel_ = nullptr;
  std::vector<clsel_parameter_info> parameters_;
};

}  // namespace python
