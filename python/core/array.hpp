#pragma once

#include <nanobind/nanobind.h>

#include <clsel/clsel.hpp>

#include "files/array.hpp"

namespace python {

namespace nb = nanobind;

/// Throws clsel::Failure for an error.
using clsel::detail::check;
using files::size_of;

/// NumPy's.
const char* name_of(clsel_type type);
inline bool is_floating(clsel_type type) { return type >= CLSEL_FLOAT16; }

/// A Python object's memory, which stays in place while this lives. All its functions need the interpreter's lock.
class Array {
 public:
  /// Raises unless the object is a contiguous array of numbers or of records.
  explicit Array(nb::handle object);
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array();

  nb::handle object() const { return view_.obj; }
  void* data() const { return view_.buf; }
  std::size_t bytes() const { return static_cast<std::size_t>(view_.len); }
  bool is_read_only() const { return view_.readonly != 0; }
  clsel_type type() const { return type_; }
  std::uint64_t count() const { return bytes() / size_of(type_); }
  /// How many of clsel's elements make one of the array's, as two floats make a complex number.
  std::uint64_t units() const { return static_cast<std::size_t>(view_.itemsize) / size_of(type_); }

  clsel_buffer* buffer = nullptr;  ///< It is released with the array.

 private:
  Py_buffer view_{};
  clsel_type type_ = CLSEL_BYTES;
};

}  // namespace python
