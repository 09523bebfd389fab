#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "model/fields.hpp"

namespace clsel {

/// How the work-groups of a device get their tasks. The values are those of CLSEL_FORM in task_loop.cl.
enum class QueueForm : std::uint8_t {
  faster,    ///< The better of the next two.
  batches,   ///< Resident work-groups drain one batch, and end.
  refilled,  ///< They stay, and the host gives them the next. Where that does not work, the same as `batches`.
  one_each,  ///< A work-group for each task, for devices on which long loops go wrong.
};

/// What makes a kernel the loop around a task function.
struct TaskShape {
  std::uint64_t record_bytes = 0;  ///< 0 for any other kernel.
  std::uint64_t group_size = 0;
  QueueForm form = QueueForm::faster;
  CLSEL_FIELDS(record_bytes, group_size, form)
};

/// What is compiled in one go.
struct SourceUnit {
  std::string source;
  std::string options;
  CLSEL_FIELDS(source, options)
};

/// A kernel as it travels: self-contained source, with its includes already in place.
struct KernelSource {
  std::string name;  ///< Empty to build the program only.
  std::string source;
  std::string options;
  std::string label;     ///< What messages call the source, usually a file name.
  bool is_gemm = false;  ///< Not OpenCL C but CLBlast's matrix product; see model/gemm.hpp.
  TaskShape tasks;
  /// If there are any, they take the place of `source`. They are compiled apart, and linked with `options`.
  std::vector<SourceUnit> units;
  bool unlinked = false;  ///< The units are only compiled, to see that they can be.
  CLSEL_FIELDS(name, source, options, label, is_gemm, tasks, units, unlinked)
};

inline std::vector<SourceUnit> units_of(const KernelSource& kernel) {
  return kernel.units.empty() ? std::vector<SourceUnit>{{kernel.source, kernel.options}} : kernel.units;
}

/// One text that differs whenever the program does.
inline std::string program_text(const KernelSource& kernel) {
  std::string text = kernel.options + "\n" + kernel.source;
  for (const SourceUnit& unit : kernel.units) text += '\0' + unit.options + '\0' + unit.source;
  return kernel.unlinked ? text + '\0' : text;
}

enum class ParameterKind : std::uint8_t { unknown, scalar, buffer, local, unsupported };

struct Parameter {
  ParameterKind kind = ParameterKind::unknown;
  std::string name;              ///< Empty where the driver does not tell, like `type`.
  std::string type;              ///< As in "float4*".
  bool constant = false;         ///< A buffer in the `__constant` address space.
  std::uint64_t qualifiers = 0;  ///< OpenCL's bits for const, restrict and volatile.
  CLSEL_FIELDS(kind, name, type, constant, qualifiers)
};

/// What one device's compiler found out about a kernel.
struct KernelSignature {
  std::vector<Parameter> parameters;
  std::array<std::uint64_t, 3> required_local{};  ///< From `reqd_work_group_size`, else zeros.
  std::uint64_t max_group_size = 0;
  std::uint64_t local_memory_bytes = 0;
  bool sees_groups = true;        ///< False when the result cannot depend on the work-group size.
  std::uint64_t alignment = 128;  ///< The most that a pointer of the kernel may assume.
  bool shiftable = false;         ///< It can run on allocations that hold only parts of its buffers.
  std::string attributes;
  std::vector<std::string> kernel_names;  ///< Only for a program that was built without one, like the log.
  std::string log;
  CLSEL_FIELDS(parameters, required_local, max_group_size, local_memory_bytes, sees_groups, alignment, shiftable,
               attributes, kernel_names, log)
};

}  // namespace clsel
