#pragma once

#include <string_view>
#include <tuple>

/// Lists a struct's members once, for the wire encoding (by position) and for JSON (by name). The functions are
/// templates, so that a file that does not call them does not compile their tuples.
#define CLSEL_FIELDS(...)                                       \
  static constexpr std::string_view field_names = #__VA_ARGS__; \
  template <class Make = ::clsel::Tie>                          \
  auto fields() {                                               \
    return Make{}(__VA_ARGS__);                                 \
  }                                                             \
  template <class Make = ::clsel::Tie>                          \
  auto fields() const {                                         \
    return Make{}(__VA_ARGS__);                                 \
  }

namespace clsel {

struct Tie {
  auto operator()(auto&... members) const { return std::tie(members...); }
};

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
