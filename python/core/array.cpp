#include "array.hpp"

#include <array>
#include <bit>

namespace python {
namespace {

// From a format of the struct module. Returns what is wrong with it, or null.
const char* read_format(std::string_view format, std::size_t size, clsel_type& type) {
  // The names of a record's fields stand between colons.
  for (bool in_name = false; const char letter : format) {
    in_name = in_name != (letter == ':');
    if (!in_name && letter == 'O') return "holds Python objects";
    if (!in_name && (letter == '>' || letter == '!')) return "is big-endian; convert it with astype";
  }
  if (format.starts_with('T')) return nullptr;
  const char kind = format.back();
  const auto step = static_cast<int>(std::bit_width(format.find('Z') != std::string_view::npos ? size / 2 : size)) - 1;
  if (std::string_view("efd").find(kind) != std::string_view::npos) {
    type = static_cast<clsel_type>(CLSEL_FLOAT16 + step - 1);
  } else if (std::string_view("bhilqn").find(kind) != std::string_view::npos) {
    type = static_cast<clsel_type>(CLSEL_INT8 + 2 * step);
  } else if (std::string_view("BHILQN?").find(kind) != std::string_view::npos) {
    type = static_cast<clsel_type>(CLSEL_UINT8 + 2 * step);
  } else {
    return "has a dtype that OpenCL lacks";
  }
  return nullptr;
}

}  // namespace

const char* name_of(clsel_type type) {
  constexpr std::array names{"records", "int8",  "uint8",  "int16",   "uint16",  "int32",
                             "uint32",  "int64", "uint64", "float16", "float32", "float64"};
  return names.at(type);
}

Array::Array(nb::handle object) {
  if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    nb::raise_type_error("expected a NumPy array of numbers, not %s", Py_TYPE(object.ptr())->tp_name);
  }
  const char* bad_type =
      read_format(view_.format != nullptr ? view_.format : "B", static_cast<std::size_t>(view_.itemsize), type_);
  const char* bad_value = PyBuffer_IsContiguous(&view_, 'C') == 0
                              ? "the array is not contiguous in C order; pass numpy.ascontiguousarray(array)"
                          : view_.len == 0 ? "the array is empty"
                                           : nullptr;
  if (bad_type == nullptr && bad_value == nullptr) return;
  PyBuffer_Release(&view_);
  if (bad_type != nullptr) nb::raise_type_error("the array %s", bad_type);
  throw nb::value_error(bad_value);
}

Array::~Array() {
  if (buffer != nullptr) {
    const nb::gil_scoped_release unlocked;
    clsel_buffer_release(buffer);
  }
  PyBuffer_Release(&view_);
}

}  // namespace python
