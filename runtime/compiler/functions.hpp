#pragma once

// What rewriting needs of a unit's syntax tree. Places are offsets in its text.

#include <optional>
#include <set>

#include "model/kernel.hpp"
#include "opencl/task_source.hpp"

namespace clsel::compiler {

/// A list of parameters or arguments.
struct List {
  std::size_t start = 0;  ///< The opening parenthesis of parameters, or the name in a call.
  std::size_t close = 0;  ///< The closing parenthesis.
  bool empty = false;
};

struct Call {
  std::string name;
  bool declared = false;   ///< The source declares the function, so it may be the program's own.
  bool on_global = false;  ///< Its first argument may point into a buffer.
  std::size_t begin = 0;
  List arguments;
  unsigned line = 0;
};

struct BufferParameter {
  std::string name;
  bool constant = false;    ///< In the `__constant` address space.
  bool assignable = false;  ///< The pointer itself is not const.
  std::vector<std::size_t> uses;
};

/// One declaration of a function.
struct Function {
  std::string name;
  bool is_kernel = false;
  List parameters;
  std::vector<BufferParameter> buffers;
  std::optional<std::size_t> body;  ///< Its brace.
  std::vector<Call> calls;
  bool sees_groups = false;  ///< It has local memory or assembly.
  std::uint64_t alignment = 0;
  std::optional<TaskFunction> task;  ///< If it has the form of one.
};

struct UnitSyntax {
  std::vector<Function> functions;
  bool editable = true;  ///< All places lie in the text.
  std::string variable;  ///< As in Translation.
  /// Clang's own macros that stand for a number. A device's compiler may have other values.
  std::set<std::string> predefined;
};

/// Rejects a unit that has errors.
UnitSyntax read_functions(const SourceUnit& preprocessed);

}  // namespace clsel::compiler
