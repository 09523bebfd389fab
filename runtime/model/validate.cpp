#include "model/validate.hpp"

#include <array>
#include <bit>

#include "model/error.hpp"
#include "model/text.hpp"

namespace clsel {
namespace {

constexpr std::uint64_t most_work_items = std::uint64_t{1} << 60;
constexpr std::uint64_t preferred_group_size = 256;

void check_range(const NdRange& range) {
  if (range.dimensions < 1 || range.dimensions > 3) reject("a launch has 1 to 3 dimensions, not {}", range.dimensions);
  if (range.split >= range.dimensions) {
    reject("split names dimension {}, but the last dimension is {}", range.split, range.dimensions - 1);
  }
  const bool any_local = range.local != Sizes{};
  std::uint64_t items = 1;
  for (std::uint32_t d = 0; d < range.dimensions; ++d) {
    if (range.global[d] == 0) reject("the global size is 0 in dimension {}", d);
    if (range.global[d] > most_work_items / items || range.offset[d] > most_work_items) {
      reject("the global size or offset is beyond 2^60 work-items");
    }
    items *= range.global[d];
    if (any_local && range.local[d] == 0) reject("the local size is 0 in dimension {}", d);
    if (any_local && range.global[d] % range.local[d] != 0) {
      reject(
          "the global size {} in dimension {} is not a multiple of the local size {}; round it up and guard the "
          "kernel, or leave the local size out",
          range.global[d], d, range.local[d]);
    }
  }
}

void check_declaration(const BufferArgument& argument, std::size_t position, const NdRange& range) {
  if (argument.slice != 0 && argument.group_slice != 0) {
    reject("argument {} has both slice and group_slice; give one", position);
  }
  if (argument.halo != 0 && argument.access != Access::read) {
    reject("argument {} has a halo, which only access \"read\" may have", position);
  }
  if (argument.halo != 0 && !argument.sliced()) reject("argument {} has a halo but no slice", position);
  if (argument.sliced() && argument.access == Access::undeclared) {
    reject("argument {} has {} but no access", position, argument.rows.given() ? "rows" : "a slice");
  }
  if (argument.wrap && argument.halo == 0) reject("argument {} has wrap but no halo", position);
  if (argument.wrap && argument.rows.given()) reject("argument {} has both wrap and rows; give one", position);
  if (argument.rows.given() && (argument.rows.type == ElementType::opaque || is_floating(argument.rows.type))) {
    reject("the rows of argument {} must be a table of integers, not of {}", position,
           argument.rows.type == ElementType::opaque ? "bytes" : numpy_name(argument.rows.type));
  }
  if (argument.reduces() && argument.type == ElementType::opaque) {
    reject("argument {} is a reduction, so its buffer needs a number type", position);
  }
  if (argument.group_slice != 0 && !range.has_local()) {
    reject("argument {} has a group_slice, so the launch needs a local size", position);
  }
}

// Signed and unsigned integers of one size have the same bits, and OpenCL programs mix them freely.
bool compatible(ElementType given, ElementType wanted) {
  if (given == ElementType::opaque || wanted == ElementType::opaque) return true;
  return size_of(given) == size_of(wanted) && is_floating(given) == is_floating(wanted);
}

std::string_view name_of(ParameterKind kind) {
  constexpr std::array names{"unknown", "a scalar", "a buffer", "local memory", "an image", "a sampler"};
  return names.at(static_cast<std::size_t>(kind));
}

// What the argument is, if the parameter cannot take it.
std::optional<std::string> contradiction(const Argument& argument, const Parameter& parameter) {
  const auto* buffer = std::get_if<BufferArgument>(&argument);
  const auto* scalar = std::get_if<ScalarArgument>(&argument);
  const ParameterKind kind = buffer   ? (buffer->image ? ParameterKind::image : ParameterKind::buffer)
                             : scalar ? (scalar->is_sampler ? ParameterKind::sampler : ParameterKind::scalar)
                             : std::holds_alternative<NullArgument>(argument) ? ParameterKind::buffer
                                                                              : ParameterKind::local;
  if (!may_be(parameter, kind)) return std::string(name_of(kind));
  const ParameterType wanted = type_of(parameter);
  // The sign decides which of two numbers is the smaller.
  const bool ordered = buffer != nullptr && (buffer->access == Access::min || buffer->access == Access::max) &&
                       wanted.lane != ElementType::opaque;
  if (buffer != nullptr && (ordered ? buffer->type != wanted.lane : !compatible(buffer->type, wanted.lane))) {
    return fmt::format("a buffer of {}", numpy_name(buffer->type));
  }
  if (scalar != nullptr && wanted.lane != ElementType::opaque &&
      (!compatible(scalar->type, wanted.lane) || scalar->bytes.size() != scalar_bytes(parameter))) {
    return fmt::format("of type {} ({} bytes)", opencl_name(scalar->type), scalar->bytes.size());
  }
  return std::nullopt;
}

std::uint64_t largest_divisor(std::uint64_t n, std::uint64_t limit) {
  while (n % limit != 0) --limit;
  return limit;
}

}  // namespace

ParameterType type_of(const Parameter& parameter) {
  const std::string_view type = trim(std::string_view(parameter.type).substr(0, parameter.type.find('*')));
  const std::size_t digits = std::min(type.find_first_of("0123456789"), type.size());
  const auto lane = from_opencl_name(type.substr(0, digits));
  if (!lane) return {};
  if (digits == type.size()) return {*lane, 1};
  for (const std::uint64_t lanes : {2, 3, 4, 8, 16}) {
    if (type.substr(digits) == std::to_string(lanes)) return {*lane, lanes};
  }
  return {};
}

std::uint64_t scalar_bytes(const Parameter& parameter) {
  const ParameterType type = type_of(parameter);
  return parameter.type.empty() ? parameter.bytes : size_of(type.lane) * std::bit_ceil(type.lanes);
}

bool may_be(const Parameter& parameter, ParameterKind kind) {
  if (parameter.kind == kind || parameter.kind == ParameterKind::unknown) return true;
  if (parameter.type.empty()) return kind == ParameterKind::sampler || kind == ParameterKind::image;
  return kind == ParameterKind::sampler && parameter.kind == ParameterKind::scalar && scalar_bytes(parameter) == 0;
}

void check_launch(const Launch& launch) {
  check_range(launch.range);
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    const Argument& argument = launch.arguments[i];
    if (const auto* buffer = std::get_if<BufferArgument>(&argument)) check_declaration(*buffer, i, launch.range);
    if (const auto* local = std::get_if<LocalArgument>(&argument); local != nullptr && local->bytes == 0) {
      reject("argument {} asks for 0 bytes of local memory", i);
    }
  }
}

void check_arguments(const Launch& launch, const KernelSignature& signature) {
  if (launch.arguments.size() != signature.parameters.size()) {
    reject("the kernel takes {} arguments, but the launch gives {}", signature.parameters.size(),
           launch.arguments.size());
  }
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    const Parameter& parameter = signature.parameters[i];
    if (const auto given = contradiction(launch.arguments[i], parameter)) {
      if (parameter.kind == ParameterKind::image || parameter.kind == ParameterKind::sampler)
        reject(
            "parameter {} is `{} {}`; images and samplers are not supported in jobs or the library, only under "
            "`clsel exec --split`",
            i, parameter.type, parameter.name);
      reject("argument {} is {}, but the parameter is {}, `{} {}`", i, *given, name_of(parameter.kind), parameter.type,
             parameter.name);
    }
  }
}

void settle_local_size(Launch& launch, const KernelSignature& signature, const Sizes& limits,
                       std::uint64_t max_group_size) {
  NdRange& range = launch.range;
  for (std::uint32_t d = range.dimensions; d < 3 && range.has_local(); ++d) range.local[d] = 1;
  if (const Sizes& required = signature.required_local; required[0] != 0) {
    if (range.has_local() && range.local != required) {
      reject("the kernel requires the local size [{}, {}, {}]", required[0], required[1], required[2]);
    }
    range.local = required;
    check_range(range);
  }
  if (range.has_local()) return;

  launch.driver_picks_local = !signature.sees_groups;
  std::uint64_t room = std::min(preferred_group_size, max_group_size);
  for (std::uint32_t d = 0; d < 3; ++d) {
    // Leave a small launch some layers to share out.
    std::uint64_t extent = d == range.split ? std::bit_floor(range.global[d] / 16) : range.global[d];
    // Inference may prefer to cut the first dimension, and a driver that picks the size ignores this one.
    if (d < range.split && launch.any_split && launch.driver_picks_local)
      extent = std::min(extent, std::max<std::uint64_t>(std::bit_floor(range.global[d] / 16), 32));
    const std::uint64_t limit = std::max<std::uint64_t>(1, std::min({room, limits[d], extent}));
    const std::uint64_t divisor = largest_divisor(range.global[d], limit);
    const bool good_divisor = divisor == limit || divisor % 32 == 0;
    range.local[d] = signature.sees_groups || good_divisor ? divisor : limit;
    room /= range.local[d];
  }
}

std::optional<std::string> why_unfit(const Launch& launch, const DeviceFacts& device,
                                     const KernelSignature* signature) {
  const NdRange& range = launch.range;
  if (range.group_size() > device.largest_group()) {
    return fmt::format("a work-group of {} is beyond its local size limit of {}", range.group_size(),
                       device.largest_group());
  }
  for (std::size_t d = 0; d < 3; ++d) {
    if (range.local[d] > device.max_local[d]) {
      return fmt::format("the local size {} in dimension {} is beyond its limit of {}", range.local[d], d,
                         device.max_local[d]);
    }
  }
  double local_bytes = signature ? static_cast<double>(signature->local_memory_bytes) : 0;
  for (const Argument& argument : launch.arguments) {
    if (const auto* local = std::get_if<LocalArgument>(&argument)) local_bytes += static_cast<double>(local->bytes);
  }
  if (local_bytes > static_cast<double>(device.local_memory_bytes)) {
    return fmt::format("the launch needs {} of local memory and the device has {}", format_bytes(local_bytes),
                       format_bytes(static_cast<double>(device.local_memory_bytes)));
  }
  return std::nullopt;
}

}  // namespace clsel
