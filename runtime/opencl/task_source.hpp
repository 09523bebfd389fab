#pragma once

#include "model/kernel.hpp"

namespace clsel {

struct TaskKernel {
  KernelSource source;
  std::size_t parameters = 0;  ///< Of the function, after the index and the record.
};

/// Puts the loop of task_loop.cl around the function that `function.name` names. The kernel takes the function's
/// further parameters, the records, and those of a TaskQueue. Rejects a function of another form.
TaskKernel with_task_loop(KernelSource function);

/// The name that a compiler's message holds when the host's records have another size than the function's.
constexpr std::string_view record_size_symptom = "clsel_record_size_differs";

}  // namespace clsel
