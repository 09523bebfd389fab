#include "opencl/clblast.hpp"

#include <dlfcn.h>

#include <mutex>
#include <utility>

namespace clsel {
namespace {

// From clblast_c.h, whose values are CBLAS's. clsel builds and runs without CLBlast until someone multiplies.
enum Choice : int {
  column_major = 102,
  not_transposed = 111,
  transposed = 112,
  upper_triangle = 121,
  lower_triangle = 122,
  non_unit = 131,
  unit = 132,
  left = 141,
  right = 142,
};

constexpr std::uint64_t most_index = INT32_MAX;
// CLBlast copies matrices into one temporary buffer, in which their sides are rounded up to its tiles.
constexpr std::uint64_t most_copied_elements = 1 << 27;
constexpr std::uint64_t copy_padding = 128;
// Its solver makes products of depth 16, so a larger triangle is halved, with one deep product between the halves.
constexpr std::uint64_t largest_triangle = 128;
// Its kernel for small products is not tuned, and is used up to the cube of this.
constexpr std::size_t least_tuned_side = 96;

template <class... Arguments>
void call(const std::string& name, Arguments... arguments) {
  static void* const library = dlopen("libclblast.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) reject("CLBlast (libclblast.so.1) is not installed");
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name.c_str()));
  if (function == nullptr) reject("this CLBlast lacks {}", name);
  // CLBlast fills its table of tunings on first use, without a lock.
  static std::mutex mutex;
  static bool used = false;
  std::unique_lock lock(mutex);
  if (std::exchange(used, true)) lock.unlock();
  cl::check(function(arguments...), name);
}

template <class T>
std::string routine(const char* name) {
  return fmt::format("CLBlast{}{}", sizeof(T) == sizeof(double) ? 'D' : 'S', name);
}

// All calls are column-major.
Choice transposition(const MatrixView<cl_mem>& matrix) { return matrix.by_columns ? not_transposed : transposed; }

void set_parameters(cl_device_id device, bool fp64, const char* kernel, std::vector<const char*> names,
                    const std::vector<std::size_t>& values) {
  call("CLBlastOverrideParameters", device, kernel, fp64 ? 64 : 32, names.size(), names.data(), values.data());
}

}  // namespace

Clblast::Clblast(const cl::Context& context, bool fp64, const GemmParameters& parameters)
    : context_(context),
      fp64_(fp64),
      is_cpu_((cl::number_from<cl_device_type>(cl::about(context.device(), CL_DEVICE_TYPE)) & CL_DEVICE_TYPE_CPU) != 0),
      alignment_elements_(std::max<std::uint64_t>(
          cl::number_from<cl_uint>(cl::about(context.device(), CL_DEVICE_MEM_BASE_ADDR_ALIGN)) / 8 / element_bytes(),
          1)),
      most_elements_(std::min(
          most_copied_elements,
          cl::number_from<cl_ulong>(cl::about(context.device(), CL_DEVICE_MAX_MEM_ALLOC_SIZE)) / element_bytes() / 3)) {
  if (!is_valid(parameters)) return;
  std::vector names(gemm_parameter_names.begin(), gemm_parameter_names.end());
  std::vector<std::size_t> values(parameters.begin(), parameters.end());
  names.insert(names.end(), {"GEMMK", "KREG"});
  values.insert(values.end(), {0, 1});
  set_parameters(context.device(), fp64, "Xgemm", names, values);
  set_parameters(context.device(), fp64, "GemmRoutine", {"XGEMM_MIN_INDIRECT_SIZE"}, {least_tuned_side});
}

std::uint64_t Clblast::most_span() const { return most_index - alignment_elements_; }

// Returns the sub-buffer in which the matrix now lies, if it needs one: to stay within CLBlast's indices, or because
// CLBlast copies a matrix that has an offset, which is slow on a CPU.
cl::Owned<cl_mem> Clblast::rebase(DeviceMatrix& matrix) const {
  if (matrix.lines() == 1) matrix.pitch = matrix.line_length();
  const bool spares_copy = is_cpu_ && matrix.offset > 0 && matrix.offset % alignment_elements_ == 0;
  if (!spares_copy && matrix.offset + matrix.span() <= most_index) return nullptr;
  const std::uint64_t skipped = matrix.offset / alignment_elements_ * alignment_elements_;
  matrix.offset -= skipped;
  cl::Owned<cl_mem> part =
      cl::sub_buffer(matrix.buffer, skipped * element_bytes(), (matrix.offset + matrix.span()) * element_bytes());
  matrix.buffer = part.get();
  return part;
}

template <class T>
cl::Event Clblast::multiply(cl_command_queue queue, Product<cl_mem> tile) const {
  // CLBlast's kernel writes columns, and would else work on a transposed copy.
  if (!tile.c.by_columns) tile = tile.transposed();
  auto& [a, b, c, alpha, beta] = tile;
  const std::array parts{rebase(a), rebase(b), rebase(c)};
  cl_event event = nullptr;
  call(routine<T>("gemm"), column_major, transposition(a), transposition(b), c.rows, c.columns, tile.depth(),
       static_cast<T>(alpha), a.buffer, a.offset, a.pitch, b.buffer, b.offset, b.pitch, static_cast<T>(beta), c.buffer,
       c.offset, c.pitch, &queue, &event);
  return {event, cl::Release{}};
}

cl::Event Clblast::enqueue(const cl::Queue& queue, const Product<cl_mem>& product) const {
  std::vector<Product<cl_mem>> tiles;
  add_tiles(product, most_span(), most_elements_, copy_padding, tiles);
  cl::Event last;
  for (const Product<cl_mem>& tile : tiles)
    last = fp64_ ? multiply<double>(queue.get(), tile) : multiply<float>(queue.get(), tile);
  return last;
}

// CLBlast writes all of B's buffer up to B's end, so it gets a copy of B.
template <class T>
void Clblast::solve(cl_command_queue queue, TriangularSystem<cl_mem> tile) const {
  auto& [a, b, alpha, is_lower, unit_diagonal] = tile;
  const std::array parts{rebase(a), rebase(b)};
  const cl::Owned<cl_mem> memory = context_.buffer(b.rows * b.columns * sizeof(T));
  const DeviceMatrix dense{memory.get(), 0, b.line_length(), b.rows, b.columns, b.by_columns};
  cl_event* const no_event = nullptr;
  const auto copy = [&](const DeviceMatrix& from, const DeviceMatrix& to) {
    call(routine<T>("omatcopy"), column_major, not_transposed, from.line_length(), from.lines(), T{1}, from.buffer,
         from.offset, from.pitch, to.buffer, to.offset, to.pitch, &queue, no_event);
  };
  copy(b, dense);
  // If B lies by rows, its lines solve the transposed system from the right.
  call(routine<T>("trsm"), column_major, b.by_columns ? left : right,
       is_lower == a.by_columns ? lower_triangle : upper_triangle, transposition(b.by_columns ? a : a.transposed()),
       unit_diagonal ? unit : non_unit, dense.line_length(), dense.lines(), static_cast<T>(alpha), a.buffer, a.offset,
       a.pitch, dense.buffer, dense.offset, dense.pitch, &queue, no_event);
  copy(dense, b);
}

void Clblast::enqueue(const cl::Queue& queue, const TriangularSystem<cl_mem>& system) const {
  const auto& [a, b, alpha, is_lower, unit_diagonal] = system;
  const bool too_long = b.span() > most_span();
  if (a.rows > largest_triangle || a.span() > most_span() || (too_long && !b.by_columns && a.rows > 1)) {
    const std::uint64_t half = std::bit_ceil(a.rows) / 2;
    using Rows = std::pair<std::uint64_t, std::uint64_t>;
    const auto [first, second] = is_lower ? std::pair(Rows{0, half}, Rows{half, a.rows - half})
                                          : std::pair(Rows{half, a.rows - half}, Rows{0, half});
    const auto block = [&](Rows rows, Rows columns) {
      return system.a.rows_from(rows.first, rows.second).columns_from(columns.first, columns.second);
    };
    const DeviceMatrix solved = b.rows_from(first.first, first.second);
    const DeviceMatrix rest = b.rows_from(second.first, second.second);
    enqueue(queue, TriangularSystem<cl_mem>{block(first, first), solved, alpha, is_lower, unit_diagonal});
    enqueue(queue, Product<cl_mem>{block(second, first), solved, rest, -1, alpha});
    return enqueue(queue, TriangularSystem<cl_mem>{block(second, second), rest, 1, is_lower, unit_diagonal});
  }
  if (b.columns > 1 && (too_long || b.columns * largest_triangle > most_elements_)) {
    for (const std::uint64_t first : {std::uint64_t{0}, (b.columns + 1) / 2})
      enqueue(queue,
              TriangularSystem<cl_mem>{a, b.columns_from(first, (b.columns + 1) / 2), alpha, is_lower, unit_diagonal});
    return;
  }
  fp64_ ? solve<double>(queue.get(), system) : solve<float>(queue.get(), system);
}

}  // namespace clsel
