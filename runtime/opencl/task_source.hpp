#pragma once

#include "model/kernel.hpp"

namespace clsel {

/// The head of `void name(ulong index, Record record, ...)`.
struct TaskFunction {
  std::string name;
  std::string record_type;
  std::vector<std::string> declarations;  ///< Of the further parameters, like `names`.
  std::vector<std::string> names;
};

inline std::string task_kernel_name(const std::string& function) { return function + "_queue"; }

/// The loop of task_loop.cl around the function, to follow its source. The kernel takes the function's further
/// parameters, the records, and those of a TaskQueue. Its own names start with the prefix.
std::string task_loop(const TaskFunction& function, std::uint64_t record_bytes, std::string_view prefix = "clsel_");

/// The name that a compiler's message holds when the host's records have another size than the function's.
constexpr std::string_view record_size_symptom = "record_size_differs";

}  // namespace clsel
