#include "executor/blas.hpp"

#include "model/blas.hpp"

namespace clsel {
namespace {

template <class T>
void try_small_case(Builtin routine, const Clblast& library, const cl::Context& context, const cl::Queue& queue) {
  constexpr std::size_t n = 128;
  std::vector<T> values(n * n, 2);
  const std::size_t bytes = values.size() * sizeof(T);
  const auto input = context.buffer(bytes, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, values.data());
  const auto output = context.buffer(bytes, CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, values.data());
  const MatrixView<cl_mem> twos{input.get(), 0, n, n, n};
  const MatrixView<cl_mem> result{output.get(), 0, n, n, n};
  std::vector<T> expected(n * n, routine == Builtin::gemm ? 4 * n : 0);
  if (routine == Builtin::gemm) {
    library.enqueue(queue, Product<cl_mem>{twos.transposed(), twos, result});
  } else {
    library.enqueue(queue, TriangularSystem<cl_mem>{.a = twos, .b = result, .lower = true});
    std::fill_n(expected.begin(), n, 1);
  }
  queue.read(output.get(), 0, bytes, values.data());
  if (values != expected) reject("CLBlast gives wrong results on it");
}

}  // namespace

KernelSignature BlasRunner::build(const KernelSource& source, const cl::Queue& queue) {
  const bool fp64 = source.name.starts_with('d');
  if (fp64 && !has_fp64_) reject("it has no fp64");
  try {
    const GemmTuning& tuning = fp64 ? tunings_.dgemm : tunings_.sgemm;
    const Clblast& library =
        libraries_.try_emplace(fp64 ? ElementType::float64 : ElementType::float32, context_, fp64, tuning.parameters)
            .first->second;
    (fp64 ? try_small_case<double> : try_small_case<float>)(source.builtin, library, context_, queue);
  } catch (const Error& error) {
    reject("{}", error.what());
  }
  return {.parameters = std::vector<Parameter>(source.builtin == Builtin::gemm ? 4 : 3),
          .max_group_size = blas_tile_items,
          .shiftable = true};
}

cl::Event BlasRunner::enqueue(const BoundRun& run, const Views& views, const cl::Queue& queue) const {
  const ElementType type = std::get<BufferArgument>(run.launch.arguments.front()).type;
  const auto on_device = [&](const MatrixView<BufferRef>& matrix) {
    const Allocation& view = *views[position_of(run.places, matrix.buffer.id)];
    return MatrixView<cl_mem>{view.memory.get(), matrix.offset - view.window.begin / size_of(type),
                              matrix.pitch,      matrix.rows,
                              matrix.columns,    matrix.by_columns};
  };
  const Clblast& library = libraries_.at(type);
  cl::Event last;
  for (const GroupBox& box : group_boxes(run.launch.range, run.chunk)) {
    if (run.launch.builtin == Builtin::gemm) {
      const auto [a, b, c, alpha, beta] = gemm_of(run.launch, box);
      last = library.enqueue(queue, Product<cl_mem>{on_device(a), on_device(b), on_device(c), alpha, beta});
    } else {
      const auto [a, b, alpha, lower, unit_diagonal] = trsm_of(run.launch, box);
      library.enqueue(queue, TriangularSystem<cl_mem>{on_device(a), on_device(b), alpha, lower, unit_diagonal});
    }
  }
  queue.flush();
  return last;
}

}  // namespace clsel
