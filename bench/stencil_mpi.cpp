// The stencil of bench-program, spread by hand: bench-stencil-mpi SIDE STEPS PASSES [overlap]. Each rank has equal rows
// in its own memory, and trades halos with its neighbours before each step, or with "overlap" during its inner rows.

#include <mpi.h>

#include <iostream>

#include "plate.hpp"

namespace {

void run(std::size_t side, std::size_t steps, std::size_t passes, bool overlap) {
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const bench::Plate plate{side};
  const std::size_t rows = side / static_cast<std::size_t>(ranks);
  const std::size_t first = rows * static_cast<std::size_t>(rank);
  const std::size_t pitch = plate.pitch();

  // PoCL works where the memory lies, so halos need no copy and no mapping.
  bench::FirstDevice device;
  std::array cells{plate.rows(first, rows + 2, 0), plate.rows(first, rows + 2, 0)};
  std::array<cl::Buffer, 2> buffers;
  for (std::size_t i = 0; i < 2; ++i)
    buffers[i] = cl::Buffer(device.context, CL_MEM_USE_HOST_PTR, 4 * cells[i].size(), cells[i].data());
  cl::Kernel relax(device.program, "relax");
  relax.setArg(2, static_cast<cl_int>(side));
  const auto relax_rows = [&](std::size_t from, std::size_t count) {
    device.queue.enqueueNDRangeKernel(relax, {0, from}, {side, count}, {256, 1});
  };
  const auto trade_halos = [&](float* own) {
    const int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    const int below = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
    const int count = static_cast<int>(pitch);
    std::array<MPI_Request, 4> requests{};
    MPI_Irecv(own, count, MPI_FLOAT, above, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(own + (rows + 1) * pitch, count, MPI_FLOAT, below, 0, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(own + pitch, count, MPI_FLOAT, above, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(own + rows * pitch, count, MPI_FLOAT, below, 0, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests.data(), MPI_STATUSES_IGNORE);
  };

  for (std::size_t done = 0; done < passes * steps;) {
    MPI_Barrier(MPI_COMM_WORLD);
    const double start = bench::now();
    for (const std::size_t end = done + steps; done < end; ++done) {
      relax.setArg(0, buffers[done % 2]);
      relax.setArg(1, buffers[1 - done % 2]);
      if (overlap) relax_rows(1, rows - 2);
      trade_halos(cells[done % 2].data());
      relax_rows(0, overlap ? 1 : rows);
      if (overlap) relax_rows(rows - 1, 1);
      device.queue.finish();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) std::cout << bench::now() - start << std::endl;
  }
  const std::vector<float>& last = cells[passes * steps % 2];
  const auto margin = static_cast<std::ptrdiff_t>(pitch);
  plate.check({last.begin() + margin, last.end() - margin}, first + 1, passes * steps);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  try {
    if (argc < 4) throw std::runtime_error("usage: bench-stencil-mpi SIDE STEPS PASSES [overlap]");
    run(std::stoul(argv[1]), std::stoul(argv[2]), std::stoul(argv[3]), argc > 4);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  return MPI_Finalize();
}
