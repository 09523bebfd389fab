#include "model/compare.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "model/reduce.hpp"

namespace clsel {
namespace {

template <class T>
T element(std::span<const std::byte> bytes, std::size_t i) {
  T value{};
  std::memcpy(&value, &bytes[i * sizeof value], sizeof value);
  return value;
}

double value_at(ElementType type, std::span<const std::byte> bytes, std::size_t i) {
  if (type == ElementType::float64) return element<double>(bytes, i);
  if (type == ElementType::float32) return element<float>(bytes, i);
  if (type == ElementType::float16) return from_half(element<std::uint16_t>(bytes, i));
  const std::size_t size = size_of(type);
  std::uint64_t bits = 0;
  std::memcpy(&bits, &bytes[i * size], size);
  const std::size_t unused = 64 - 8 * size;
  return is_signed_integer(type) ? static_cast<double>(static_cast<std::int64_t>(bits << unused) >> unused)
                                 : static_cast<double>(bits);
}

// The median size of a sample of the values that are not 0. A few huge ones must not excuse errors in the rest.
double typical_size(ElementType type, std::span<const std::byte> bytes) {
  const std::size_t count = bytes.size() / size_of(type);
  std::vector<double> sizes;
  for (std::size_t i = 0; i < count; i += count / 65536 | 1U) {
    if (const double value = value_at(type, bytes, i); std::isnormal(value)) sizes.push_back(std::abs(value));
  }
  std::ranges::sort(sizes);
  return sizes.empty() ? 0 : sizes[sizes.size() / 2];
}

}  // namespace

std::optional<std::string> difference(ElementType type, std::span<const std::byte> actual,
                                      std::span<const std::byte> expected, double tolerance) {
  if (actual.empty() || std::memcmp(actual.data(), expected.data(), actual.size()) == 0) return std::nullopt;
  if (tolerance == 0) tolerance = type == ElementType::float64 ? 1e-10 : type == ElementType::float32 ? 1e-4 : 4e-3;
  const double typical = typical_size(type, expected);
  const std::size_t size = size_of(type);
  std::size_t wrong = 0;
  std::string first;
  for (std::size_t i = 0; i < actual.size() / size; ++i) {
    if (std::memcmp(&actual[i * size], &expected[i * size], size) == 0) continue;
    const double got = value_at(type, actual, i);
    const double wanted = value_at(type, expected, i);
    const bool close = std::isfinite(wanted) ? std::abs(got - wanted) <= tolerance * std::max(std::abs(wanted), typical)
                                             : std::isnan(got) && std::isnan(wanted);
    if (is_floating(type) && close) continue;
    if (wrong++ == 0) first = fmt::format("element {} is {:.9g} instead of {:.9g}", i, got, wanted);
  }
  if (wrong == 0) return std::nullopt;
  return fmt::format("{} of {} elements differ; {}", wrong, actual.size() / size, first);
}

}  // namespace clsel
