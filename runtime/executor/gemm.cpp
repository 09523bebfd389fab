#include "executor/gemm.hpp"

#include <algorithm>

#include "model/gemm.hpp"
#include "opencl/blas.hpp"

namespace clsel {
namespace {

template <class T>
void try_small_product(const cl::Context& context, const cl::Queue& queue) {
  constexpr std::size_t n = 64;
  std::vector<T> values(n * n, 2);
  const std::size_t bytes = values.size() * sizeof(T);
  const auto a = context.buffer(bytes, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, values.data());
  const auto c = context.buffer(bytes, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, values.data());
  enqueue_gemm(queue, {.fp64 = sizeof(T) == 8, .m = n, .n = n, .k = n, .a = a.get(), .b = a.get(), .c = c.get()});
  queue.read(c.get(), 0, bytes, values.data());
  if (values != std::vector<T>(n * n, 4 * n)) reject("CLBlast gives wrong results on it");
}

}  // namespace

KernelSignature build_gemm(const KernelSource& source, const cl::Context& context, const cl::Queue& queue) {
  const bool fp64 = source.name == "dgemm";
  if (fp64 &&
      cl::text_from(cl::about(context.device(), CL_DEVICE_EXTENSIONS)).find("cl_khr_fp64") == std::string::npos) {
    reject("it has no fp64");
  }
  try {
    fp64 ? try_small_product<double>(context, queue) : try_small_product<float>(context, queue);
  } catch (const Error& error) {
    reject("{}", error.what());
  }
  return {.parameters = std::vector<Parameter>(gemm_argument_count), .shiftable = true};
}

void enqueue_gemm_chunk(const BoundRun& run, const Views& views, const cl::Queue& queue) {
  const Gemm gemm = gemm_of(run.launch);
  const auto view = [&](BufferRef buffer) -> const Allocation& { return *views[position_of(run.places, buffer.id)]; };
  const std::uint64_t layer_rows = run.launch.range.local[1];
  const std::uint64_t first_row = run.chunk.first * layer_rows;
  const auto offset = [&](BufferRef buffer, std::uint64_t columns) {
    return first_row * columns - view(buffer).window.begin / size_of(gemm.type);
  };
  enqueue_gemm(queue, {gemm.type == ElementType::float64, std::min(run.chunk.count * layer_rows, gemm.m - first_row),
                       gemm.n, gemm.k, offset(gemm.a, gemm.k), offset(gemm.c, gemm.n), gemm.alpha, gemm.beta,
                       view(gemm.a).memory.get(), view(gemm.b).memory.get(), view(gemm.c).memory.get()});
  queue.flush();
}

}  // namespace clsel
