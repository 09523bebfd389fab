#pragma once

#include <map>

#include "model/ids.hpp"
#include "platform/binary.hpp"
#include "platform/context.hpp"

namespace clsel::icd {

struct Program : Object<Program, cl_program, CL_INVALID_PROGRAM> {
  struct Function {
    KernelId id{};
    KernelSignature signature;
    bool verbatim = false;
  };

  ~Program();

  bool executable() const { return status == CL_BUILD_SUCCESS && code.type == CL_PROGRAM_BINARY_TYPE_EXECUTABLE; }
  /// Of a built program. An empty name means the program itself, and any other is built when it is first asked for.
  const Function& function(const std::string& name);
  void forget_functions();

  std::shared_ptr<Context> context;
  std::optional<std::string> source;  ///< Nothing for one from a binary or from linking.

  std::recursive_mutex mutex;  ///< For the rest.
  Code code;
  cl_build_status status = CL_BUILD_NONE;
  std::string options;
  std::string log;
  std::map<std::string, Function> functions;
  std::atomic<int> kernels = 0;  ///< The kernel objects that the program holds.
};

}  // namespace clsel::icd
