#include "model/reduce.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "model/error.hpp"

namespace clsel {
namespace {

struct Half {
  std::uint16_t bits = 0;
};

template <class Visit>
auto with_type(ElementType type, Visit&& visit) {
  switch (type) {
    case ElementType::int8: return visit(std::int8_t{});
    case ElementType::uint8: return visit(std::uint8_t{});
    case ElementType::int16: return visit(std::int16_t{});
    case ElementType::uint16: return visit(std::uint16_t{});
    case ElementType::int32: return visit(std::int32_t{});
    case ElementType::uint32: return visit(std::uint32_t{});
    case ElementType::int64: return visit(std::int64_t{});
    case ElementType::uint64: return visit(std::uint64_t{});
    case ElementType::float16: return visit(Half{});
    case ElementType::float32: return visit(float{});
    case ElementType::float64: return visit(double{});
    default: reject("a reduction needs a buffer of numbers");
  }
}

template <class T>
T neutral(Access access) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_same_v<T, Half>) {
    return {to_half(neutral<double>(access))};
  } else if constexpr (std::is_floating_point_v<T>) {
    return access == Access::sum ? 0 : access == Access::min ? Limits::infinity() : -Limits::infinity();
  } else {
    if (access == Access::bit_and) return static_cast<T>(-1);
    return access == Access::min ? Limits::max() : access == Access::max ? Limits::min() : 0;
  }
}

template <class T>
T combined(T a, T b, Access access) {
  if constexpr (std::is_same_v<T, Half>) {
    return {to_half(combined(from_half(a.bits), from_half(b.bits), access))};
  } else if constexpr (std::is_floating_point_v<T>) {
    return access == Access::sum ? a + b : access == Access::min ? std::fmin(a, b) : std::fmax(a, b);
  } else {
    using Unsigned = std::make_unsigned_t<T>;
    if (access == Access::sum) return static_cast<T>(static_cast<Unsigned>(a) + static_cast<Unsigned>(b));
    if (access == Access::bit_and) return static_cast<T>(a & b);
    if (access == Access::bit_or) return static_cast<T>(a | b);
    if (access == Access::bit_xor) return static_cast<T>(a ^ b);
    return access == Access::min ? std::min(a, b) : std::max(a, b);
  }
}

}  // namespace

std::string identity(ElementType type, Access access) {
  return with_type(type, [&]<class T>(T) {
    const T value = neutral<T>(access);
    return std::string(reinterpret_cast<const char*>(&value), sizeof value);
  });
}

std::string identities(const BufferArgument& argument, std::uint64_t bytes) {
  std::string filled = identity(argument.type, argument.access);
  while (filled.size() < bytes) filled += filled.substr(0, bytes - filled.size());
  return filled;
}

void combine(std::span<std::byte> into, std::span<const std::byte> from, ElementType type, Access access) {
  with_type(type, [&]<class T>(T a) {
    const auto nothing = std::bit_cast<std::array<std::byte, sizeof a>>(neutral<T>(access));
    for (std::size_t i = 0; i + sizeof a <= into.size(); i += sizeof a) {
      // Bytes that no chunk has touched need not be numbers at all.
      if (std::memcmp(&from[i], nothing.data(), sizeof a) == 0) continue;
      T b{};
      std::memcpy(&a, &into[i], sizeof a);
      std::memcpy(&b, &from[i], sizeof b);
      a = combined(a, b, access);
      std::memcpy(&into[i], &a, sizeof a);
    }
  });
}

double from_half(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const double fraction = bits & 1023;
  const double special = fraction == 0 ? HUGE_VAL : std::nan("");
  const double size =
      exponent == 31 ? special : std::ldexp(exponent == 0 ? 2 * fraction : 1024 + fraction, exponent - 25);
  return (bits & 0x8000) != 0 ? -size : size;
}

std::uint16_t to_half(double value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return 0x7e00;
  if (std::abs(value) >= 65520) return static_cast<std::uint16_t>(sign | 0x7c00);
  const int exponent = value == 0 ? -14 : std::max(std::ilogb(value), -14);
  // The leading 1 of a normal number carries into the exponent's field.
  const auto steps = static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), 10 - exponent)));
  return static_cast<std::uint16_t>(sign | (((exponent + 14) << 10) + steps));
}

}  // namespace clsel
