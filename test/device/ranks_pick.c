/* An MPI program that picks and shares on every rank, and prints the rank, the devices' P values and its parts. */

#include <clsel/clsel.h>
#include <mpi.h>
#include <stdio.h>

int main(void) {
  int rank;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const clsel_options options = {.size = sizeof options, .rule = "all"};
  cl_device_id devices[2];
  double p[2];
  uint64_t parts[2];
  size_t count = 0;
  clsel_share* share = NULL;
  const int failed = clsel_rank_devices(&options, NULL, 2, devices, p, &count) != CLSEL_OK || count != 2 ||
                     clsel_share_open("items", devices, 2, &share) != CLSEL_OK ||
                     clsel_share_split(share, 100, 1, parts) != CLSEL_OK;
  if (!failed) printf("%d %g %g %d\n", rank, p[0], p[1], (int)(parts[0] + parts[1]));
  clsel_share_close(share);
  MPI_Finalize();
  return failed;
}
