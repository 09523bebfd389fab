#include "model/buffer.hpp"

#include <array>

namespace clsel {
namespace {

struct TypeInfo {
  std::string_view numpy;
  std::string_view opencl;
  std::uint64_t bytes;
};

// In the order of ElementType.
constexpr std::array<TypeInfo, 12> types{{{"opaque", "opaque", 0},
                                          {"int8", "char", 1},
                                          {"uint8", "uchar", 1},
                                          {"int16", "short", 2},
                                          {"uint16", "ushort", 2},
                                          {"int32", "int", 4},
                                          {"uint32", "uint", 4},
                                          {"int64", "long", 8},
                                          {"uint64", "ulong", 8},
                                          {"float16", "half", 2},
                                          {"float32", "float", 4},
                                          {"float64", "double", 8}}};

const TypeInfo& info(ElementType type) { return types.at(static_cast<std::size_t>(type)); }

std::optional<ElementType> find_type(std::string_view TypeInfo::*column, std::string_view name) {
  for (std::size_t i = 1; i < types.size(); ++i) {
    if (types[i].*column == name) return static_cast<ElementType>(i);
  }
  return std::nullopt;
}

}  // namespace

std::uint64_t size_of(ElementType type) { return info(type).bytes; }
bool is_floating(ElementType type) { return type >= ElementType::float16; }
bool is_signed_integer(ElementType type) { return info(type).numpy.starts_with("int"); }
std::string_view numpy_name(ElementType type) { return info(type).numpy; }
std::string_view opencl_name(ElementType type) { return info(type).opencl; }
std::optional<ElementType> from_numpy_name(std::string_view name) { return find_type(&TypeInfo::numpy, name); }
std::optional<ElementType> from_opencl_name(std::string_view name) { return find_type(&TypeInfo::opencl, name); }

}  // namespace clsel
