/* The Share level: the program keeps its own queues, and clsel learns how to divide the items among them. */

#define CL_TARGET_OPENCL_VERSION 120
#define _POSIX_C_SOURCE 199309L
#include <clsel/clsel.h>
#include <stdio.h>
#include <time.h>

enum { most_devices = 8, items = 1 << 20, rounds = 4 };

static const char* source = "__kernel void count(__global int* x) { ++x[get_global_id(0)]; }";
static int numbers[items];

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* One device's part, as the plain program did all. A real one keeps its objects, and has a thread for each device. */
static double count_on(cl_device_id device, int* part, size_t size) {
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 1, &device, "", NULL, NULL);
  cl_kernel kernel = clCreateKernel(program, "count", NULL);
  const double start = now();
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size * sizeof *part, part, NULL);
  clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
  clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, (const size_t[]){64}, 0, NULL, NULL);
  clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, size * sizeof *part, part, 0, NULL, NULL);
  const double seconds = now() - start;
  clReleaseMemObject(buffer);
  clReleaseKernel(kernel);
  clReleaseProgram(program);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
  return seconds;
}

int main(void) {
  cl_device_id devices[most_devices];
  size_t count = 0;
  clsel_share* share = NULL;
  if (clsel_rank_devices(NULL, NULL, most_devices, devices, NULL, &count) != CLSEL_OK ||
      clsel_share_open("example", devices, count, &share) != CLSEL_OK) {
    fprintf(stderr, "%s\n", clsel_message());
    return 3;
  }
  for (int round = 0; round < rounds; ++round) {
    uint64_t sizes[most_devices];
    double seconds[most_devices];
    clsel_share_split(share, items, 64, sizes);
    for (size_t i = 0, first = 0; i < count; first += sizes[i++])
      seconds[i] = sizes[i] > 0 ? count_on(devices[i], numbers + first, sizes[i]) : 0;
    clsel_share_report(share, sizes, seconds);
  }
  clsel_share_close(share);

  int right = 0;
  for (int i = 0; i < items; ++i) right += numbers[i] == rounds;
  printf("%d of %d items are right, on %zu devices\n", right, items, count);
  return right == items ? 0 : 1;
}
