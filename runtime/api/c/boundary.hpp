#pragma once

// What every C entry point needs: exceptions become statuses, and C structs become the model's.

#include <clsel/clsel.h>

#include <algorithm>
#include <cstring>
#include <functional>

#include "engine/engine.hpp"
#include "select/select.hpp"

namespace clsel::c {

void set_message(const char* message) noexcept;

template <class Call>
clsel_status guarded(Call&& call) noexcept {
  try {
    set_message("");
    call();
    return CLSEL_OK;
  } catch (const Error& error) {
    set_message(error.what());
    return static_cast<clsel_status>(error.fault());
  } catch (const std::exception& error) {
    set_message(error.what());
    return CLSEL_FAILED;
  }
}

template <class T>
T& required(T* pointer, std::string_view name) {
  if (pointer == nullptr) reject("{} is null", name);
  return *pointer;
}

/// A caller may have been built against a later version, whose struct is longer. Its extra fields must be unused.
template <class T>
T sized(const T* given, std::string_view name, std::size_t first_size = sizeof(T)) {
  const std::size_t size = required(given, name).size;
  if (size < first_size || size > 4096) reject("{}.size is {}; set it to the size of the struct", name, size);
  const auto* bytes = reinterpret_cast<const char*>(given);
  const std::size_t known = std::min(size, sizeof(T));
  if (std::any_of(bytes + known, bytes + size, [](char byte) { return byte != 0; })) {
    reject("{} uses fields that this version of clsel does not have", name);
  }
  T copy{};
  std::memcpy(&copy, given, known);
  return copy;
}

/// A C enum may hold any number.
template <class To, class From>
To enumerated(const From& value, From last, std::string_view name) {
  std::underlying_type_t<From> number = 0;
  std::memcpy(&number, &value, sizeof number);
  if (static_cast<std::uint64_t>(number) > static_cast<std::uint64_t>(last))
    reject("{} is not a valid {}", number, name);
  return static_cast<To>(number);
}

ElementType element_type(const clsel_type& type);

clsel_options options_or_default(const clsel_options* options);
SelectionOptions selection_options(const clsel_options& options);

KernelSource kernel_source(const char* source, const char* build_options, const char* name);

/// Gives a buffer argument its `buffer`, `type` and `rows`.
using Resolver = std::function<BufferArgument(const clsel_arg&)>;
std::vector<Argument> to_arguments(const clsel_arg* args, std::size_t count, const Resolver& resolve);
Launch to_launch(const clsel_launch* given, const Resolver& resolve);

}  // namespace clsel::c
