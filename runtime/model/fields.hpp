#pragma once

#include <string_view>
#include <tuple>

/// Lists a struct's members once, for the wire encoding (by position) and for JSON (by name).
#define CLSEL_FIELDS(...)                                       \
  static constexpr std::string_view field_names = #__VA_ARGS__; \
  auto fields() { return std::tie(__VA_ARGS__); }               \
  auto fields() const { return std::tie(__VA_ARGS__); }

namespace clsel {

template <class T>
concept HasFields = requires {
  T::field_names;
};

/// Makes one visitor of several lambdas.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

}  // namespace clsel
