#include "kernel.hpp"

#include <fmt/core.h>

#include <bit>
#include <boost/container/small_vector.hpp>
#include <cstring>

namespace python {
namespace {

constexpr std::size_t usual_arguments = 12;

template <class T>
using Few = boost::container::small_vector<T, usual_arguments>;

const char* type_name_of(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

template <class T>
void append(std::string& bytes, T value, std::size_t size = sizeof(T)) {
  bytes.append(reinterpret_cast<const char*>(&value), size);
}

void append_lane(std::string& bytes, clsel_type type, nb::handle given) {
  if (is_floating(type)) {
    const double value = PyFloat_AsDouble(given.ptr());
    if (PyErr_Occurred() != nullptr) {
      PyErr_Clear();
      nb::raise_type_error("expected a number, not %s", type_name_of(given));
    }
    if (type == CLSEL_FLOAT64) return append(bytes, value);
    if (type == CLSEL_FLOAT32) return append(bytes, static_cast<float>(value));
    const nb::bytes half(nb::module_::import_("struct").attr("pack")("e", value));
    bytes.append(half.c_str(), half.size());
    return;
  }
  const auto integer = nb::steal(PyNumber_Index(given.ptr()));
  PyErr_Clear();
  if (!integer.is_valid()) nb::raise_type_error("expected an integer, not %s", type_name_of(given));
  const std::size_t unused_bits = 64 - 8 * size_of(type);
  const bool is_signed = (type - CLSEL_INT8) % 2 == 0;
  const std::uint64_t bits = is_signed ? static_cast<std::uint64_t>(PyLong_AsLongLong(integer.ptr()))
                                       : PyLong_AsUnsignedLongLong(integer.ptr());
  const std::uint64_t kept =
      is_signed ? static_cast<std::uint64_t>(static_cast<std::int64_t>(bits << unused_bits) >> unused_bits)
                : bits << unused_bits >> unused_bits;
  if (PyErr_Occurred() == nullptr && kept == bits) return append(bytes, bits, size_of(type));
  PyErr_Clear();
  throw nb::value_error(fmt::format("{} does not fit {}", nb::str(integer).c_str(), name_of(type)).c_str());
}

std::string scalar_for(const clsel_parameter_info& parameter, nb::handle given) {
  std::string bytes;
  if (parameter.type != CLSEL_BYTES && parameter.lanes == 1) {
    append_lane(bytes, parameter.type, given);
  } else if (parameter.type != CLSEL_BYTES && (nb::isinstance<nb::tuple>(given) || nb::isinstance<nb::list>(given))) {
    if (nb::len(given) != parameter.lanes)
      throw nb::value_error(fmt::format("expected {} numbers", parameter.lanes).c_str());
    for (const nb::handle lane : given) append_lane(bytes, parameter.type, lane);
    bytes.resize(size_of(parameter.type) * std::bit_ceil(parameter.lanes));
  } else if (PyObject_CheckBuffer(given.ptr()) != 0) {
    const Array array(given);
    if (parameter.type != CLSEL_BYTES && array.type() != CLSEL_BYTES && array.type() != parameter.type)
      nb::raise_type_error("expected %s, not %s", name_of(parameter.type), name_of(array.type()));
    bytes.assign(static_cast<const char*>(array.data()), array.bytes());
  } else {
    nb::raise_type_error(parameter.type != CLSEL_BYTES
                             ? "expected a tuple of numbers, not %s"
                             : "a typedef or struct needs a NumPy scalar, as in numpy.float32(1), not %s",
                         type_name_of(given));
  }
  return bytes;
}

// Returns how many there are.
std::uint32_t read_sizes(nb::handle given, const char* name, std::span<std::uint64_t, 3> sizes) {
  const auto read = [&](nb::handle item) {
    const Py_ssize_t size = PyNumber_AsSsize_t(item.ptr(), nullptr);
    PyErr_Clear();
    if (size < 0) nb::raise_type_error("%s must be a tuple of 1 to 3 integers from 0 on", name);
    return static_cast<std::uint64_t>(size);
  };
  if (PySequence_Check(given.ptr()) == 0) return sizes[0] = read(given), 1;
  const std::size_t count = nb::len(given);
  if (count < 1 || count > 3)
    throw nb::value_error(fmt::format("{} has {} dimensions instead of 1 to 3", name, count).c_str());
  for (std::size_t d = 0; d < count; ++d) sizes[d] = read(given[d]);
  return static_cast<std::uint32_t>(count);
}

}  // namespace

// What the arguments of one launch point to. It has room for all from the start.
struct Kernel::Call {
  Few<std::string> scalars;
  Few<std::shared_ptr<Array>> arrays;
};

Kernel::Kernel(nb::object runtime, const std::string& source, std::string name, const std::string& options)
    : owner_(std::move(runtime)), runtime_(nb::cast<Runtime&>(owner_)), name_(std::move(name)) {
  const std::shared_ptr<clsel::Runtime> open = runtime_.get();
  const nb::gil_scoped_release unlocked;
  check(clsel_kernel_create(open->get(), source.c_str(), options.c_str(), name_.c_str(), &kernel_));
  parameters_.resize(clsel_parameter_count(kernel_), {sizeof(clsel_parameter_info)});
  for (std::size_t i = 0; i < parameters_.size(); ++i) check(clsel_parameter_describe(kernel_, i, &parameters_[i]));
}

Kernel::~Kernel() { runtime_.retire(kernel_); }

clsel_arg Kernel::argument(const clsel_parameter_info& parameter, nb::handle given, Call& call) const {
  clsel_arg arg{.size = sizeof(clsel_arg), .kind = parameter.kind};
  if (parameter.kind == CLSEL_ARG_LOCAL) {
    if (!nb::isinstance<LocalMemory>(given))
      nb::raise_type_error("expected clsel.LocalMemory(bytes), not %s", type_name_of(given));
    arg.bytes = nb::cast<LocalMemory>(given).size;
    return arg;
  }
  if (parameter.kind == CLSEL_ARG_SCALAR) {
    const std::string& bytes = call.scalars.emplace_back(scalar_for(parameter, given));
    std::tie(arg.type, arg.value, arg.bytes) = std::tuple(parameter.type, bytes.data(), bytes.size());
    return arg;
  }
  const Use* use = nb::isinstance<Use>(given) ? nb::inst_ptr<Use>(given) : nullptr;
  const Array& array = *call.arrays.emplace_back(runtime_.lend(use != nullptr ? nb::handle(use->array) : given));
  const bool differs =
      size_of(array.type()) != size_of(parameter.type) || is_floating(array.type()) != is_floating(parameter.type);
  if (differs && array.type() != CLSEL_BYTES && parameter.type != CLSEL_BYTES) {
    nb::raise_type_error("the array has %s, but the kernel needs %s; convert it with astype", name_of(array.type()),
                         name_of(parameter.type));
  }
  arg.buffer = array.buffer;
  if (use != nullptr) {
    const bool counts_elements = !use->rows.is_none() && use->slice == 0 && use->group_slice == 0;
    arg.access = use->access;
    arg.slice = (counts_elements ? 1 : use->slice) * array.units();
    arg.group_slice = use->group_slice * array.units();
    arg.halo = use->halo;
    arg.wrap = use->wrap ? 1 : 0;
    if (!use->rows.is_none()) arg.rows = call.arrays.emplace_back(runtime_.lend(use->rows))->buffer;
  }
  if (array.is_read_only() && arg.access == CLSEL_UNDECLARED && parameter.is_const != 0) arg.access = CLSEL_READ;
  if (array.is_read_only() && arg.access != CLSEL_READ)
    throw nb::value_error("the array is read-only; make the parameter const, or pass clsel.read(array) or a copy");
  return arg;
}

void Kernel::launch(nb::handle global_size, nb::handle local_size, const nb::args& arguments, nb::handle global_offset,
                    std::optional<unsigned> split) {
  const std::shared_ptr<clsel::Runtime> open = runtime_.get();
  if (arguments.size() != parameters_.size()) {
    nb::raise_type_error("%s takes %zu arguments after the global and the local size, but got %zu", name_.c_str(),
                         parameters_.size(), arguments.size());
  }
  clsel_launch launch{.size = sizeof(clsel_launch)};
  launch.dimensions = read_sizes(global_size, "global_size", launch.global);
  if ((!local_size.is_none() && read_sizes(local_size, "local_size", launch.local) != launch.dimensions) ||
      (!global_offset.is_none() && read_sizes(global_offset, "global_offset", launch.offset) != launch.dimensions))
    throw nb::value_error("local_size and global_offset need as many dimensions as global_size");
  if (split && *split >= launch.dimensions) throw nb::value_error("split is beyond the last dimension");
  launch.split = split ? static_cast<clsel_split>(CLSEL_SPLIT_0 + *split) : CLSEL_SPLIT_LAST;
  Call call;
  call.scalars.reserve(parameters_.size());
  Few<clsel_arg> args;
  for (const clsel_parameter_info& parameter : parameters_) {
    try {
      args.push_back(argument(parameter, arguments[args.size()], call));
    } catch (const nb::builtin_exception& error) {
      throw nb::builtin_exception(error.type(), fmt::format("argument {} of {} ({} {}): {}", args.size(), name_,
                                                            parameter.type_name, parameter.name, error.what())
                                                    .c_str());
    }
  }
  std::tie(launch.args, launch.arg_count) = std::pair(args.data(), args.size());
  runtime_.make_room();
  const nb::gil_scoped_release unlocked;
  check(clsel_enqueue(kernel_, &launch));
}

}  // namespace python
