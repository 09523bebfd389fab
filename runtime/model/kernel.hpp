#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "model/builtin.hpp"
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

struct SourceFile {
  std::string path;
  std::string text;
  CLSEL_FIELDS(path, text)
};

/// The headers that a program gives by name count as lying here. No such folder is made.
constexpr std::string_view given_headers = "/clsel/headers";

/// Where a source's includes come from. An empty folder is the working folder.
struct Includes {
  std::string source_folder;      ///< Where the source counts as lying.
  std::string base_folder;        ///< From which the folders of -I options count.
  std::vector<SourceFile> files;  ///< They hide those on disk. Their paths are absolute, but a driver gets their names.
  CLSEL_FIELDS(source_folder, base_folder, files)
};

/// What is compiled in one go.
struct SourceUnit {
  std::string source;
  std::string options;
  Includes includes;
  CLSEL_FIELDS(source, options, includes)
};

/// What differs between a chunk and its launch. Each is a bit, and a rewritten kernel gets three values for it.
enum Geometry : std::uint8_t { first_groups = 1, group_counts = 2, global_sizes = 4, global_offsets = 8 };
inline constexpr std::array<Geometry, 4> all_geometry{first_groups, group_counts, global_sizes, global_offsets};

/// A rewritten kernel notes each atomic that it reaches in the byte whose position is the source line, modulo this.
constexpr std::size_t atomic_marks = 256;

/// What a kernel and the functions that it calls use. The defaults suit a kernel that Clang has not read.
struct KernelTraits {
  std::string name;
  std::uint8_t geometry = first_groups | group_counts | global_sizes | global_offsets;
  bool sees_groups = true;        ///< False when the result cannot depend on the work-group size.
  std::uint64_t alignment = 128;  ///< The most that a pointer of the kernel may assume.
  bool prints = false;
  bool marks_atomics = false;
  std::uint32_t buffers = 0;  ///< Among its parameters.
  CLSEL_FIELDS(name, geometry, sees_groups, alignment, prints, marks_atomics, buffers)
};

/// A kernel as the user gives it, or as it travels once the head has preprocessed it.
struct KernelSource {
  std::string name;  ///< Empty to build the program only.
  std::string source;
  std::string options;
  std::string label;  ///< What messages call the source, usually a file name.
  Builtin builtin = Builtin::none;
  TaskShape tasks;
  /// If there are any, they take the place of `source`. They are compiled apart, and linked with `options`.
  std::vector<SourceUnit> units;
  bool unlinked = false;  ///< The units are only compiled, to see that they can be.
  Includes includes;

  KernelTraits traits;
  /// Directives that stop a build unless the compiler has the macros with which the head preprocessed.
  std::string macro_checks;
  /// If not empty, a text for each unit that suits any chunk of any launch. Its kernels have further parameters: a
  /// `ulong` for each buffer, by which its pointer moves back, three `ulong`s for each bit of their geometry, and
  /// a buffer for the marks of atomics, which may be null.
  std::vector<std::string> rewritten;
  bool expects_chunks = false;  ///< The rewritten text serves whole launches too, which saves a build.
  /// The driver gets just `source` and `options`, so its cache serves as it does without clsel.
  bool verbatim = false;
  CLSEL_FIELDS(name, source, options, label, builtin, tasks, units, unlinked, includes, traits, macro_checks, rewritten,
               expects_chunks, verbatim)
};

inline std::vector<SourceUnit> units_of(const KernelSource& kernel) {
  return kernel.units.empty() ? std::vector<SourceUnit>{{kernel.source, kernel.options, kernel.includes}}
                              : kernel.units;
}

/// The reverse.
inline void set_units(KernelSource& kernel, std::vector<SourceUnit> units) {
  if (!kernel.units.empty()) return void(kernel.units = std::move(units));
  std::tie(kernel.source, kernel.options, kernel.includes) = units.at(0).fields();
}

/// One text that differs whenever a program does that includes nothing from disk.
inline std::string program_text(const KernelSource& kernel) {
  std::string text = kernel.options + "\n" + kernel.source;
  for (const SourceUnit& unit : kernel.units) {
    text += '\0' + unit.options + '\0' + unit.source;
    for (const SourceFile& file : unit.includes.files) text += '\0' + file.path + '\0' + file.text;
  }
  return kernel.unlinked ? text + '\0' : text;
}

enum class ParameterKind : std::uint8_t { unknown, scalar, buffer, local, image, sampler };

struct Parameter {
  ParameterKind kind = ParameterKind::unknown;
  std::string name;              ///< Empty where the driver does not tell, like `type`.
  std::string type;              ///< As in "float4*".
  bool constant = false;         ///< A buffer in the `__constant` address space.
  std::uint64_t qualifiers = 0;  ///< OpenCL's bits for const, restrict and volatile.
  std::uint32_t access = 0;      ///< OpenCL's number for read_only or the like.
  std::uint64_t bytes = 0;       ///< If the driver does not tell its type, and takes only one size.
  CLSEL_FIELDS(kind, name, type, constant, qualifiers, access, bytes)
};

/// What one device's compiler found out about a kernel.
struct KernelSignature {
  std::vector<Parameter> parameters;
  std::array<std::uint64_t, 3> required_local{};  ///< From `reqd_work_group_size`, else zeros.
  std::uint64_t max_group_size = 0;
  std::uint64_t preferred_multiple = 1;  ///< Of the work-group size.
  std::uint64_t local_memory_bytes = 0;
  std::uint64_t private_memory_bytes = 0;
  bool sees_groups = true;  ///< As in KernelTraits, like the next.
  std::uint64_t alignment = 128;
  bool shiftable = false;  ///< It is rewritten, so it can run on allocations that hold only parts of its buffers.
  std::string attributes;
  std::vector<std::string> kernel_names;  ///< Only for a program that was built without one, like the log.
  std::string log;
  CLSEL_FIELDS(parameters, required_local, max_group_size, preferred_multiple, local_memory_bytes, private_memory_bytes,
               sees_groups, alignment, shiftable, attributes, kernel_names, log)
};

}  // namespace clsel
