/* A cube of stars at rest falls together. This is a plain OpenCL program, which knows nothing of clsel.
 *
 *   nbody [STARS [STEPS]]      in the folder of nbody.cl */

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const size_t group_size = 64;
static const float softening = 0.05F;

static void require(int condition, const char* complaint) {
  if (condition) return;
  fprintf(stderr, "nbody: %s\n", complaint);
  exit(1);
}

static void check(cl_int status) {
  if (status == CL_SUCCESS) return;
  fprintf(stderr, "nbody: OpenCL error %d\n", status);
  exit(1);
}

static cl_device_id first_device(void) {
  cl_platform_id platforms[16];
  cl_uint count = 0;
  clGetPlatformIDs(16, platforms, &count);
  cl_device_id device = NULL;
  for (cl_uint i = 0; i < count && i < 16 && device == NULL; ++i)
    clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  require(device != NULL, "there is no OpenCL device");
  return device;
}

static cl_program build(cl_context context, cl_device_id device) {
  static char text[1 << 16];
  FILE* file = fopen("nbody.cl", "r");
  require(file != NULL, "cannot open nbody.cl");
  const size_t length = fread(text, 1, sizeof text, file);
  fclose(file);
  require(length < sizeof text, "nbody.cl is too long");
  const char* source = text;
  cl_program program = clCreateProgramWithSource(context, 1, &source, &length, NULL);
  const cl_int status = clBuildProgram(program, 1, &device, "", NULL, NULL);
  clGetProgramBuildInfo(program, device, CL_PROGRAM_BUILD_LOG, sizeof text, text, NULL);
  require(status == CL_SUCCESS, text);
  return program;
}

static cl_mem buffer_of(cl_context context, size_t bytes, void* contents) {
  cl_int status = CL_SUCCESS;
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, bytes, contents, &status);
  check(status);
  return buffer;
}

/* Both kernels take three buffers and a number. */
static void launch(cl_command_queue queue, cl_kernel kernel, size_t stars, const cl_mem buffers[3], float number) {
  for (cl_uint i = 0; i < 3; ++i) check(clSetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]));
  check(clSetKernelArg(kernel, 3, sizeof number, &number));
  check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &stars, &group_size, 0, NULL, NULL));
}

int main(int argc, char** argv) {
  const long count = argc > 1 ? atol(argv[1]) : 8192;
  const long steps = argc > 2 ? atol(argv[2]) : 20;
  require(count > 0 && count % group_size == 0 && steps > 0,
          "usage: nbody [STARS [STEPS]], with a multiple of 64 stars");
  const size_t stars = (size_t)count;
  const size_t bytes = stars * sizeof(cl_float4);

  cl_device_id device = first_device();
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program = build(context, device);
  cl_kernel pull = clCreateKernel(program, "pull", NULL);
  cl_kernel move = clCreateKernel(program, "move", NULL);

  float* host = calloc(1, bytes);
  require(host != NULL, "there is no memory for so many stars");
  const float zero = 0;
  cl_mem velocities = buffer_of(context, bytes, host);
  cl_mem accelerations = buffer_of(context, bytes, host);
  cl_mem strongest = buffer_of(context, sizeof zero, host);
  for (size_t i = 0; i < 4 * stars; ++i) host[i] = i % 4 < 3 ? 2 * (float)rand() / (float)RAND_MAX - 1 : 0;
  cl_mem positions = buffer_of(context, bytes, host);

  double time = 0;
  for (long step = 0; step < steps; ++step) {
    float acceleration = 0;
    check(clEnqueueWriteBuffer(queue, strongest, CL_TRUE, 0, sizeof zero, &zero, 0, NULL, NULL));
    launch(queue, pull, stars, (cl_mem[]){positions, accelerations, strongest}, softening);
    check(clEnqueueReadBuffer(queue, strongest, CL_TRUE, 0, sizeof acceleration, &acceleration, 0, NULL, NULL));
    const float dt = 0.2F * sqrtf(softening / acceleration);
    launch(queue, move, stars, (cl_mem[]){positions, velocities, accelerations}, dt);
    time += dt;
  }

  check(clEnqueueReadBuffer(queue, positions, CL_TRUE, 0, bytes, host, 0, NULL, NULL));
  double squares = 0;
  for (size_t i = 0; i < 4 * stars; ++i) squares += host[i] * host[i];
  printf("%zu stars after %ld steps: time %.5f, radius %.5f\n", stars, steps, time, sqrt(squares / (double)stars));
  free(host);
  return 0;
}
