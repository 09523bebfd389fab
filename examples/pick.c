/* The Pick level: a plain OpenCL program in which one call replaces the choice of platform and device. */

#define CL_TARGET_OPENCL_VERSION 120
#include <clsel/clsel.h>
#include <stdio.h>

static const char* source = "__kernel void square(__global int* x) { x[get_global_id(0)] *= x[get_global_id(0)]; }";

int main(void) {
  cl_device_id device;
  if (clsel_best_device(&device) != CLSEL_OK) {
    fprintf(stderr, "%s\n", clsel_message());
    return 3;
  }

  /* The rest is the program as it was. */
  int numbers[4] = {1, 2, 3, 4};
  const size_t count = 4;
  char name[256] = "";
  clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 1, &device, "", NULL, NULL);
  cl_kernel kernel = clCreateKernel(program, "square", NULL);
  cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof numbers, numbers, NULL);
  clSetKernelArg(kernel, 0, sizeof(cl_mem), &buffer);
  cl_int status = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &count, NULL, 0, NULL, NULL);
  if (status == CL_SUCCESS)
    status = clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof numbers, numbers, 0, NULL, NULL);
  printf("%s: %d %d %d %d\n", name, numbers[0], numbers[1], numbers[2], numbers[3]);

  clReleaseMemObject(buffer);
  clReleaseKernel(kernel);
  clReleaseProgram(program);
  clReleaseCommandQueue(queue);
  clReleaseContext(context);
  return status == CL_SUCCESS ? 0 : 1;
}
