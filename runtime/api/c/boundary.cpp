#include "api/c/boundary.hpp"

#include "api/survey.hpp"
#include "model/version.hpp"

namespace clsel::c {
namespace {

constexpr std::size_t most_arguments = 4096;
constexpr std::size_t most_scalar_bytes = 1 << 16;

static_assert(static_cast<int>(ElementType::float64) == CLSEL_FLOAT64 && static_cast<int>(Access::max) == CLSEL_MAX);

thread_local std::string last_message;

std::string_view or_empty(const char* text) { return text != nullptr ? text : ""; }

Argument to_argument(const clsel_arg& arg, const Resolver& resolve) {
  const auto kind = enumerated<clsel_arg_kind>(arg.kind, CLSEL_ARG_LOCAL, "clsel_arg_kind");
  if (kind == CLSEL_ARG_LOCAL) return LocalArgument{arg.bytes};
  if (kind == CLSEL_ARG_SCALAR) {
    if (arg.bytes == 0 || arg.bytes > most_scalar_bytes) reject("a scalar has 1 to 65536 bytes, not {}", arg.bytes);
    return ScalarArgument{element_type(arg.type),
                          {&required(static_cast<const char*>(arg.value), "a scalar's value"), arg.bytes}};
  }
  BufferArgument argument = resolve(arg);
  argument.element_bytes = std::max<std::uint64_t>(size_of(argument.type), 1);
  argument.access = enumerated<Access>(arg.access, CLSEL_MAX, "clsel_access");
  argument.slice = arg.slice;
  argument.group_slice = arg.group_slice;
  argument.halo = arg.halo;
  argument.wrap = arg.wrap != 0;
  if (argument.rows.given() && !argument.sliced()) argument.slice = 1;
  return argument;
}

}  // namespace

void set_message(const char* message) noexcept {
  try {
    last_message = message;
  } catch (const std::bad_alloc&) {
    last_message.clear();
  }
}

ElementType element_type(const clsel_type& type) { return enumerated<ElementType>(type, CLSEL_FLOAT64, "clsel_type"); }

clsel_options options_or_default(const clsel_options* options) {
  return options != nullptr ? sized(options, "options", offsetof(clsel_options, keep_going)) : clsel_options{};
}

SelectionOptions selection_options(const clsel_options& options) {
  SelectionOptions result;
  result.devices = setting(or_empty(options.devices), "CLSEL_DEVICES");
  result.rule = parse_rule(setting(or_empty(options.rule), "CLSEL_RULE", "iscalc"));
  result.requirements = parse_requirements(or_empty(options.require));
  result.expected_seconds = options.expected_seconds;
  if (options.k1 != 0 || options.k2 != 0) {
    result.k1 = options.k1;
    result.k2 = options.k2;
  }
  if (options.c != 0) result.c = options.c;
  check(result);
  return result;
}

KernelSource kernel_source(const char* source, const char* build_options, const char* name) {
  const std::string kernel = &required(name, "the kernel's name");
  return {kernel, &required(source, "the source"), std::string(or_empty(build_options)), kernel};
}

std::vector<Argument> to_arguments(const clsel_arg* args, std::size_t count, const Resolver& resolve) {
  if (count > most_arguments) reject("a launch has at most {} arguments, not {}", most_arguments, count);
  std::vector<Argument> arguments;
  arguments.reserve(count);
  const auto* next = reinterpret_cast<const char*>(args);
  for (std::size_t i = 0; i < count; ++i) {
    const clsel_arg arg = sized(reinterpret_cast<const clsel_arg*>(next), "args", offsetof(clsel_arg, wrap));
    arguments.push_back(to_argument(arg, resolve));
    next += arg.size;
  }
  return arguments;
}

Launch to_launch(const clsel_launch* given, const Resolver& resolve) {
  const clsel_launch from = sized(given, "launch");
  Launch launch;
  NdRange& range = launch.range;
  range.dimensions = from.dimensions;
  const auto split = enumerated<std::uint32_t>(from.split, CLSEL_SPLIT_2, "clsel_split");
  range.split = split == CLSEL_SPLIT_LAST ? from.dimensions - 1 : split - 1;
  launch.any_split = split == CLSEL_SPLIT_LAST;
  for (std::uint32_t d = 0; d < std::min(from.dimensions, 3U); ++d) {
    range.global[d] = from.global[d];
    range.local[d] = from.local[d];
    range.offset[d] = from.offset[d];
  }
  launch.arguments = to_arguments(from.args, from.arg_count, resolve);
  return launch;
}

}  // namespace clsel::c

const char* clsel_message() { return clsel::c::last_message.c_str(); }
const char* clsel_version() { return clsel::version(); }
