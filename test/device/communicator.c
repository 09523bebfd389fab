/* Gives clsel a communicator without the last rank, twice in turn, and goes on using MPI itself. */

#include <clsel/clsel.h>
#include <mpi.h>
#include <stdio.h>

int main(void) {
  int level, rank, size;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_Comm part;
  MPI_Comm_split(MPI_COMM_WORLD, rank == size - 1, rank, &part);
  int served = 0;
  for (int round = 0; round < 2 && rank != size - 1; ++round) {
    const clsel_options options = {
        .size = sizeof options, .mpi = CLSEL_MPI_COMMUNICATOR, .communicator = MPI_Comm_c2f(part)};
    clsel_runtime* runtime;
    const char* summary;
    served += clsel_open(&options, &runtime) == CLSEL_SERVED;
    if (round == 1 && clsel_summary(runtime, CLSEL_JSON, &summary) == CLSEL_OK) fputs(summary, stdout);
    clsel_close(runtime);
  }
  MPI_Allreduce(MPI_IN_PLACE, &served, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  MPI_Finalize();
  return served == 2 * (size - 2) ? 0 : 1;
}
