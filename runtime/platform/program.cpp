#include "platform/program.hpp"

#include <filesystem>
#include <sstream>

#include "model/text.hpp"
#include "platform/backend.hpp"

namespace clsel::icd {
namespace {

namespace fs = std::filesystem;
using Notify = void(CL_CALLBACK*)(cl_program, void*);

std::shared_ptr<Program> new_program(cl_context context) {
  auto program = std::make_shared<Program>();
  program->context = Context::share(context);
  return program;
}

cl_program with_source(cl_context context, cl_uint count, const char** strings, const std::size_t* lengths) {
  const auto program = new_program(context);
  require(count > 0 && strings != nullptr);
  std::string& source = program->source.emplace();
  for (cl_uint i = 0; i < count; ++i) {
    require(strings[i] != nullptr);
    source.append(strings[i], strnlen(strings[i], lengths != nullptr && lengths[i] != 0 ? lengths[i] : SIZE_MAX / 2));
  }
  return program->publish();
}

cl_program with_binary(cl_context context, cl_uint count, const cl_device_id* devices, const std::size_t* lengths,
                       const unsigned char** binaries, cl_int* statuses) {
  const auto program = new_program(context);
  require(count > 0);
  check_devices(count, devices);
  require(lengths != nullptr && binaries != nullptr);
  const bool given = lengths[0] > 0 && binaries[0] != nullptr;
  const auto code = given ? from_binary({reinterpret_cast<const char*>(binaries[0]), lengths[0]}) : std::nullopt;
  const cl_int status = code ? CL_SUCCESS : given ? CL_INVALID_BINARY : CL_INVALID_VALUE;
  if (statuses != nullptr) std::fill_n(statuses, count, status);
  require(status == CL_SUCCESS, status);
  program->code = code.value_or(Code{});
  return program->publish();
}

cl_program with_built_in_kernels(cl_context, cl_uint, const cl_device_id*, const char*) {
  throw Refusal{CL_INVALID_VALUE};
}

// Some members take any option, so they cannot be asked.
std::string checked_options(const char* given, bool linking, cl_int invalid) {
  std::string options = given != nullptr ? given : "";
  std::istringstream words(options);
  for (std::string word; words >> word;) {
    const bool names = !linking && (word.starts_with("-D") || word.starts_with("-I") || word.starts_with("-U"));
    if (names && word.size() == 2) require(static_cast<bool>(words >> word), invalid);
    for (std::string more; std::ranges::count(word, '"') % 2 == 1 && words >> more;) word += more;
    const bool plain = linking ? word == "-create-library" || word == "-enable-link-options"
                               : word == "-w" || word == "-Werror" || word == "-g";
    require(names || plain || word.starts_with("-cl-"), invalid);
  }
  return options;
}

void check_request(cl_uint count, const cl_device_id* devices, Notify notify, const void* user_data) {
  check_devices(count, devices);
  require(notify != nullptr || user_data == nullptr);
}

// Whether it may include files, or have variables at program scope, which OpenCL C 1.2 lacks.
bool needs_reading(const SourceUnit& unit) {
  const std::string& text = unit.source;
  for (const char* word : {"include", "import"}) {
    for (std::size_t at = text.find(word, 1); at != std::string::npos; at = text.find(word, at + 1)) {
      const std::size_t before = text.find_last_not_of(" \t\\\r\n", at - 1);
      if (before != std::string::npos && std::isalpha(static_cast<unsigned char>(text[before])) == 0) return true;
    }
  }
  return unit.options.find("-cl-std=") != std::string::npos && unit.options.find("-cl-std=CL1.") == std::string::npos;
}

// Lets the members build what `make` returns. Their refusal becomes the log.
bool build(Program& program, const std::string& options, const std::function<Code()>& make, Notify notify,
           void* user_data) {
  std::unique_lock lock(program.mutex);
  require(program.kernels == 0, CL_INVALID_OPERATION);
  program.forget_functions();
  program.options = options;
  program.status = CL_BUILD_ERROR;
  const Code before = program.source ? Code{} : program.code;
  try {
    program.code = make();
    const auto keep_headers = [&](Session& session) {
      program.code.units = units_of(session.with_included_files(program.code.source()));
    };
    const bool is_plain = std::ranges::none_of(program.code.units, needs_reading);
    require(is_plain || Backend::get().sequencer.if_open(keep_headers), CL_OUT_OF_RESOURCES);
    program.log = program.function("").signature.log;
    program.status = CL_BUILD_SUCCESS;
  } catch (const Error& error) {
    program.log = error.what();
    program.code = before;
  }
  const bool built = program.status == CL_BUILD_SUCCESS;
  lock.unlock();
  Backend::rest_at_exit();
  if (notify != nullptr) notify(program.handle(), user_data);
  return built;
}

void build_program(cl_program handle, cl_uint count, const cl_device_id* devices, const char* given, Notify notify,
                   void* user_data) {
  Program& program = Program::of(handle);
  check_request(count, devices, notify, user_data);
  const std::string options = checked_options(given, false, CL_INVALID_BUILD_OPTIONS);
  const auto make = [&] {
    require(program.source || !program.code.units.empty(), CL_INVALID_BINARY);
    Code code = program.source ? Code{.units = {{*program.source, options}}} : program.code;
    code.type = CL_PROGRAM_BINARY_TYPE_EXECUTABLE;
    return code;
  };
  require(build(program, options, make, notify, user_data), CL_BUILD_PROGRAM_FAILURE);
}

// Of two with one name, the first counts.
void add_header(const fs::path& name, const std::string& text, std::vector<SourceFile>& files) {
  const fs::path plain = name.lexically_normal();
  if (plain.empty() || plain.is_absolute() || *plain.begin() == "..")
    reject("the header name {} must be a relative path without ..", name.string());
  const std::string path = given_headers / plain;
  if (std::ranges::count(files, path, &SourceFile::path) == 0) files.push_back({path, text});
}

void compile_program(cl_program handle, cl_uint count, const cl_device_id* devices, const char* given,
                     cl_uint header_count, const cl_program* headers, const char** names, Notify notify,
                     void* user_data) {
  Program& program = Program::of(handle);
  check_request(count, devices, notify, user_data);
  require((header_count == 0) == (headers == nullptr) && (header_count == 0) == (names == nullptr));
  require(program.source.has_value(), CL_INVALID_OPERATION);
  const std::string options = checked_options(given, false, CL_INVALID_COMPILER_OPTIONS);
  const auto make = [&] {
    SourceUnit unit{*program.source, options};
    for (cl_uint i = 0; i < header_count; ++i) {
      require(names[i] != nullptr);
      add_header(names[i], Program::of(headers[i]).source.value_or(""), unit.includes.files);
    }
    if (header_count > 0) {
      unit.options = fmt::format("-I{} {}", given_headers, options);
      unit.includes.source_folder = given_headers;
    }
    return Code{CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT, {unit}};
  };
  require(build(program, options, make, notify, user_data), CL_COMPILE_PROGRAM_FAILURE);
}

// After a failure it returns the program too, for its log.
cl_program link_program(cl_context context, cl_uint count, const cl_device_id* devices, const char* given,
                        cl_uint input_count, const cl_program* inputs, Notify notify, void* user_data,
                        cl_int* code) noexcept {
  cl_program made = nullptr;
  cl_int status = CL_SUCCESS;
  try {
    const auto program = new_program(context);
    check_request(count, devices, notify, user_data);
    require(input_count > 0 && inputs != nullptr);
    const std::string options = checked_options(given, true, CL_INVALID_LINKER_OPTIONS);
    const bool library = options.find("-create-library") != std::string::npos;
    require(library || options.find("-enable-link-options") == std::string::npos, CL_INVALID_LINKER_OPTIONS);
    Code linked{static_cast<cl_program_binary_type>(library ? CL_PROGRAM_BINARY_TYPE_LIBRARY
                                                            : CL_PROGRAM_BINARY_TYPE_EXECUTABLE),
                {},
                true,
                library ? "" : options};
    for (cl_program handle : std::span(inputs, input_count)) {
      Program& input = Program::of(handle);
      const std::lock_guard lock(input.mutex);
      require(input.code.type == CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT ||
                  input.code.type == CL_PROGRAM_BINARY_TYPE_LIBRARY,
              CL_INVALID_OPERATION);
      linked.units.insert(linked.units.end(), input.code.units.begin(), input.code.units.end());
    }
    made = program->publish();
    require(build(
                *program, options, [&] { return linked; }, notify, user_data),
            CL_LINK_PROGRAM_FAILURE);
  } catch (...) {
    status = code_of_exception();
  }
  if (code != nullptr) *code = status;
  return made;
}

void program_info(cl_program handle, cl_program_info what, std::size_t room, void* value, std::size_t* size) {
  Program& program = Program::of(handle);
  const Answer answer{room, value, size};
  const std::lock_guard lock(program.mutex);
  const auto kernel_names = [&] {
    require(program.executable(), CL_INVALID_PROGRAM_EXECUTABLE);
    return program.function("").signature.kernel_names;
  };
  switch (what) {
    case CL_PROGRAM_REFERENCE_COUNT: return answer.as<cl_uint>(program.references());
    case CL_PROGRAM_CONTEXT: return answer.as<cl_context>(program.context->handle());
    case CL_PROGRAM_NUM_DEVICES: return answer.as<cl_uint>(1);
    case CL_PROGRAM_DEVICES: return answer.as<cl_device_id>(the_device());
    case CL_PROGRAM_SOURCE: return answer.text(program.source.value_or(""));
    case CL_PROGRAM_BINARY_SIZES: return answer.as<std::size_t>(to_binary(program.code).size());
    case CL_PROGRAM_BINARIES: {
      require(value == nullptr || room >= sizeof(char*));
      char* place = value != nullptr ? *static_cast<char**>(value) : nullptr;
      if (place != nullptr) std::ranges::copy(to_binary(program.code), place);
      return answer.as<char*>(place);
    }
    case CL_PROGRAM_NUM_KERNELS: return answer.as<std::size_t>(kernel_names().size());
    case CL_PROGRAM_KERNEL_NAMES: return answer.text(join(kernel_names(), ";"));
    case CL_PROGRAM_IL: return answer.bytes(nullptr, 0);
    case CL_PROGRAM_SCOPE_GLOBAL_CTORS_PRESENT:
    case CL_PROGRAM_SCOPE_GLOBAL_DTORS_PRESENT: return answer.as<cl_bool>(CL_FALSE);
    default: throw Refusal{CL_INVALID_VALUE};
  }
}

void build_info(cl_program handle, cl_device_id device, cl_program_build_info what, std::size_t room, void* value,
                std::size_t* size) {
  Program& program = Program::of(handle);
  require(device == the_device(), CL_INVALID_DEVICE);
  const Answer answer{room, value, size};
  const std::lock_guard lock(program.mutex);
  switch (what) {
    case CL_PROGRAM_BUILD_STATUS: return answer.as<cl_build_status>(program.status);
    case CL_PROGRAM_BUILD_OPTIONS: return answer.text(program.options);
    case CL_PROGRAM_BUILD_LOG: return answer.text(program.log);
    case CL_PROGRAM_BINARY_TYPE: return answer.as<cl_program_binary_type>(program.code.type);
    case CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE: return answer.as<std::size_t>(0);
    default: throw Refusal{CL_INVALID_VALUE};
  }
}

}  // namespace

Program::~Program() {
  try {
    forget_functions();
  } catch (...) {
    code_of_exception();
  }
}

const Program::Function& Program::function(const std::string& name) {
  const std::lock_guard lock(mutex);
  if (const auto known = functions.find(name); known != functions.end()) return known->second;
  KernelSource wanted = code.source();
  wanted.name = name;
  std::vector<SourceUnit> units = units_of(wanted);
  for (SourceUnit& unit : units) Backend::get().device.hide_other_features(unit);
  set_units(wanted, std::move(units));
  const auto add = [&](Session& session) {
    const bool may_be_verbatim = name.empty() || functions.at("").verbatim;
    const std::optional<KernelId> verbatim =
        may_be_verbatim ? session.add_verbatim(wanted, !name.empty()) : std::nullopt;
    wanted.expects_chunks = true;
    const KernelId id = verbatim ? *verbatim : session.add_kernel(wanted);
    functions[name] = {id, session.signature(id), verbatim.has_value()};
  };
  require(Backend::get().sequencer.if_open(add), CL_OUT_OF_RESOURCES);
  return functions.at(name);
}

void Program::forget_functions() {
  if (functions.empty()) return;
  Backend::get().sequencer.if_open([&](Session& session) {
    for (const auto& [name, known] : functions) session.remove_kernel(known.id);
  });
  functions.clear();
}

void add_program_entries(cl_icd_dispatch& table) {
  table.clCreateProgramWithSource = entry<with_source>;
  table.clCreateProgramWithBinary = entry<with_binary>;
  table.clCreateProgramWithBuiltInKernels = entry<with_built_in_kernels>;
  table.clRetainProgram = entry<Program::retain>;
  table.clReleaseProgram = entry<Program::release>;
  table.clBuildProgram = entry<build_program>;
  table.clCompileProgram = entry<compile_program>;
  table.clLinkProgram = link_program;
  table.clGetProgramInfo = entry<program_info>;
  table.clGetProgramBuildInfo = entry<build_info>;
}

}  // namespace clsel::icd
