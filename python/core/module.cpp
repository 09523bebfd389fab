// clsel._core. The package adds what is easier to say in Python.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include <array>

#include "kernel.hpp"
#include "lu/solver.hpp"

namespace python {
namespace {

using namespace nb::literals;

constexpr std::size_t solver_piece_bytes = 16 << 20;

// `given` has an attribute for each option.
void open_runtime(Runtime* self, nb::handle given) {
  const auto text = [&](const char* name) { return nb::cast<std::string>(given.attr(name)); };
  const auto number = [&](const char* name) { return nb::cast<double>(given.attr(name)); };
  const std::array texts{text("devices"), text("require"), text("rule"), text("scheduler")};
  clsel::Options options;
  options.devices = texts[0].c_str();
  options.require = texts[1].c_str();
  options.rule = texts[2].c_str();
  options.scheduler = texts[3].c_str();
  options.chunks = nb::cast<std::uint64_t>(given.attr("chunks"));
  options.isolate = nb::cast<bool>(given.attr("isolate")) ? 1 : 0;
  options.spot_check = number("spot_check");
  options.launch_timeout_seconds = number("launch_timeout");
  const nb::object mpi = given.attr("mpi");
  options.mpi = !nb::isinstance<nb::bool_>(mpi) ? CLSEL_MPI_COMMUNICATOR
                : nb::cast<bool>(mpi)           ? CLSEL_MPI_AUTO
                                                : CLSEL_MPI_NEVER;
  if (options.mpi == CLSEL_MPI_COMMUNICATOR) options.communicator = nb::cast<std::int64_t>(mpi);
  new (self) Runtime(options);
}

std::string summary(Runtime& self, bool as_json) {
  const std::shared_ptr<clsel::Runtime> runtime = self.get();
  const nb::gil_scoped_release unlocked;
  return runtime->summary(as_json ? CLSEL_JSON : CLSEL_TEXT);
}

void multiply(Runtime& self, std::uint64_t m, std::uint64_t n, std::uint64_t k, nb::handle a, nb::handle b,
              nb::handle c) {
  const std::array arrays{self.lend(a), self.lend(b), self.lend(c)};
  const nb::gil_scoped_release unlocked;
  check(clsel_gemm(m, n, k, 1, arrays[0]->buffer, arrays[1]->buffer, 0, arrays[2]->buffer));
}

lu::Rows rows_of(const Array& array, const char* name, std::uint64_t order) {
  const std::span values(static_cast<const double*>(array.data()), array.count());
  const std::uint64_t columns = values.size() / order;
  const std::uint64_t step = solver_piece_bytes / sizeof(double) / columns + 1;
  return {name, columns, [=](const lu::Rows::Visitor& visit) {
            for (std::uint64_t row = 0; row < order; row += step)
              visit(row, values.subspan(row * columns, std::min(step, order - row) * columns));
          }};
}

// All three are float64, and their shapes agree.
void solve(Runtime& self, std::uint64_t order, nb::handle a, nb::handle b, nb::handle x) {
  const std::array arrays{std::make_shared<Array>(a), std::make_shared<Array>(b), std::make_shared<Array>(x)};
  self.run_apart([=](clsel::Runtime& runtime) {
    lu::solve(runtime, rows_of(*arrays[0], "a", order), rows_of(*arrays[1], "b", order),
              {static_cast<double*>(arrays[2]->data()), arrays[2]->count()});
  });
}

std::pair<std::uintptr_t, std::string> best_device() {
  start_opencl();
  const nb::gil_scoped_release unlocked;
  cl_device_id device = clsel::best_device();
  std::array<char, 1024> name{};
  clGetDeviceInfo(device, CL_DEVICE_NAME, name.size() - 1, name.data(), nullptr);
  return {reinterpret_cast<std::uintptr_t>(device), name.data()};
}

void define_error(nb::module_& module) {
  const auto error = nb::steal(PyErr_NewExceptionWithDoc(
      "clsel.Error", "What clsel has refused or failed at. `status` is the exit code that the commands give for it.",
      PyExc_RuntimeError, nullptr));
  module.attr("Error") = error;
  const auto translate = [](const std::exception_ptr& thrown, void* type) {
    try {
      std::rethrow_exception(thrown);
    } catch (const clsel::Failure& failure) {
      const std::string_view text = failure.what();
      const nb::object raised = nb::handle(static_cast<PyObject*>(type))(
          nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace")));
      raised.attr("status") = static_cast<int>(failure.status());
      PyErr_SetObject(static_cast<PyObject*>(type), raised.ptr());
    }
  };
  nb::register_exception_translator(translate, error.ptr());
}

void define_use(nb::module_& module, const char* name, clsel_access access, const char* doc) {
  module.def(
      name,
      [access](nb::object array, std::uint64_t slice, std::uint64_t group_slice, std::uint64_t halo, bool wrap,
               nb::object rows) {
        return Use{std::move(array), access, slice, group_slice, halo, wrap, std::move(rows)};
      },
      "array"_a, nb::kw_only(), "slice"_a = 0, "group_slice"_a = 0, "halo"_a = 0, "wrap"_a = false,
      "rows"_a = nb::none(), doc);
}

}  // namespace
}  // namespace python

NB_MODULE(_core, module) {
  using namespace python;
  // What Ctrl-C has left running is never freed.
  nb::set_leak_warnings(false);
  define_error(module);
  module.def("version", clsel_version);
  module.def("best_device", best_device);

  const nb::class_<Use> use(module, "Use", "An array with the declaration of how a launch uses it.");
  define_use(module, "read", CLSEL_READ, "Declares that a launch only reads the array, or each id its slice and halo.");
  define_use(module, "write", CLSEL_WRITE, "Declares that each id writes all of its slice, and reads none of it.");
  define_use(module, "update", CLSEL_UPDATE, "Declares that each id may read and write its slice.");
  define_use(module, "sum", CLSEL_SUM, "Declares that a launch only adds to the array's elements.");
  define_use(module, "min", CLSEL_MIN, "Declares that a launch only takes minima into the array's elements.");
  define_use(module, "max", CLSEL_MAX, "Declares that a launch only takes maxima into the array's elements.");
  nb::class_<LocalMemory>(module, "LocalMemory", "The argument for a `__local` pointer: so many bytes.")
      .def(nb::init<std::size_t>(), "size"_a)
      .def_ro("size", &LocalMemory::size);

  nb::class_<Kernel>(module, "Kernel", "A built kernel. `Runtime.kernel` makes one.")
      .def(nb::init<nb::object, const std::string&, std::string, const std::string&>())
      .def("__call__", &Kernel::launch, "global_size"_a, "local_size"_a.none(), "args"_a,
           "global_offset"_a = nb::none(), "split"_a = nb::none(),
           "Starts a launch and returns. Arrays are used in place, and are clsel's until `Runtime.finish`.");

  nb::class_<Runtime>(module, "Runtime")
      .def("__init__", open_runtime)
      .def("wait", &Runtime::wait, "Waits for all launches. Results stay on the devices.")
      .def(
          "fetch", [](Runtime& self, nb::handle array) { self.access(array, CLSEL_READ); }, "array"_a,
          "Waits for all launches, and lets you read this array until the next. The devices keep their copies.")
      .def(
          "edit", [](Runtime& self, nb::handle array) { self.access(array, CLSEL_UPDATE); }, "array"_a,
          "Like `fetch`, but you may change the array too.")
      .def("finish", &Runtime::finish, "Waits for all launches, and gives you all arrays back with their results.")
      .def("_close", &Runtime::close)
      .def("_note_interrupt", &Runtime::note_interrupt)
      .def("_summary", summary)
      .def("_multiply", multiply)
      .def("_solve", solve);
}
