// A program that uses OpenCL at awkward times: `test-guest fork` in a child, and else from a global destructor. It
// prints the counts that it reads.

#define CL_TARGET_OPENCL_VERSION 120

#include <CL/cl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>

namespace {

class Counter {
 public:
  Counter() = default;
  Counter(const Counter&) = delete;
  Counter& operator=(const Counter&) = delete;
  ~Counter() {
    if (queue_ == nullptr) return;
    count();
    std::printf("%d\n", clReleaseKernel(kernel_) | clReleaseMemObject(buffer_) | clReleaseCommandQueue(queue_));
  }

  void start(cl_platform_id platform) {
    cl_device_id device = nullptr;
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
    cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    queue_ = clCreateCommandQueue(context, device, 0, nullptr);
    const char* text = "kernel void count(global int* x) { ++x[get_global_id(0)]; }";
    cl_program program = clCreateProgramWithSource(context, 1, &text, nullptr, nullptr);
    clBuildProgram(program, 0, nullptr, "", nullptr, nullptr);
    kernel_ = clCreateKernel(program, "count", nullptr);
    buffer_ = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values_, values_.data(), nullptr);
    clSetKernelArg(kernel_, 0, sizeof(cl_mem), &buffer_);
  }

  void count() {
    const std::size_t items = values_.size();
    const std::size_t group = 8;
    clEnqueueNDRangeKernel(queue_, kernel_, 1, nullptr, &items, &group, 0, nullptr, nullptr);
    clEnqueueReadBuffer(queue_, buffer_, CL_TRUE, 0, sizeof values_, values_.data(), 0, nullptr, nullptr);
    std::printf("%d ", values_.back());
  }

 private:
  cl_command_queue queue_ = nullptr;
  cl_kernel kernel_ = nullptr;
  cl_mem buffer_ = nullptr;
  std::array<int, 64> values_{};
};

Counter counter;

}  // namespace

int main(int argc, char** /*argv*/) {
  cl_platform_id platform = nullptr;
  clGetPlatformIDs(1, &platform, nullptr);
  if (int status = 0; argc > 1 && fork() > 0) return wait(&status) < 0 || status != 0 ? 1 : 0;
  alarm(120);
  counter.start(platform);
  counter.count();
}
