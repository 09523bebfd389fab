// Runs a job file as a plain OpenCL program would, on the loader's first device. It prints the seconds from the first
// launch to the last result, and saves what the job saves at its end.

#include <chrono>

#include "command/job.hpp"
#include "common/command_line.hpp"

namespace {

using clsel::cl::check;

cl_device_id first_device() {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
  check(clGetPlatformIDs(1, &platform, nullptr), "clGetPlatformIDs");
  check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr), "clGetDeviceIDs");
  return device;
}

void enqueue(cl_command_queue queue, cl_kernel kernel, const clsel::Launch& launch,
             const std::vector<cl_mem>& memories) {
  for (cl_uint i = 0; i < launch.arguments.size(); ++i) {
    const auto set = [&](std::size_t size, const void* value) {
      check(clSetKernelArg(kernel, i, size, value), "clSetKernelArg");
    };
    std::visit(clsel::Overloaded{[&](const clsel::BufferArgument& own) {
                                   set(sizeof(cl_mem), &memories[static_cast<std::size_t>(own.buffer.id)]);
                                 },
                                 [&](const clsel::ScalarArgument& own) { set(own.bytes.size(), own.bytes.data()); },
                                 [&](const clsel::LocalArgument& own) { set(own.bytes, nullptr); },
                                 [](const clsel::NullArgument&) {}},
               launch.arguments[i]);
  }
  const clsel::NdRange& range = launch.range;
  check(clEnqueueNDRangeKernel(queue, kernel, range.dimensions, range.offset.data(), range.global.data(),
                               range.has_local() ? range.local.data() : nullptr, 0, nullptr, nullptr),
        "clEnqueueNDRangeKernel");
}

void run(const clsel::command::Job& job) {
  cl_device_id device = first_device();
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
  const char* source = job.workload.kernels[0].source.c_str();
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  check(clBuildProgram(program, 1, &device, job.workload.kernels[0].options.c_str(), nullptr, nullptr),
        "clBuildProgram");
  std::vector<cl_kernel> kernels;
  kernels.reserve(job.workload.kernels.size());
  for (const clsel::KernelSource& kernel : job.workload.kernels)
    kernels.push_back(clCreateKernel(program, kernel.name.c_str(), nullptr));
  clsel::BoundWorkload bound{{}, job.workload.launches};
  std::vector<cl_mem> memories;
  for (const std::span<std::byte> bytes : job.workload.buffers) {
    bound.buffers.push_back({clsel::BufferId{memories.size()}, bytes.size()});
    memories.push_back(clCreateBuffer(context, CL_MEM_USE_HOST_PTR, bytes.size(), bytes.data(), nullptr));
  }

  const auto start = std::chrono::steady_clock::now();
  for (std::uint64_t done = 0; done < job.launches(); ++done) {
    const clsel::Launch launch = job.launch_at(bound, done % bound.launches.size(), done / bound.launches.size());
    enqueue(queue, kernels[static_cast<std::size_t>(launch.kernel)], launch, memories);
  }
  for (std::size_t i = 0; i < memories.size(); ++i)
    clEnqueueMapBuffer(queue, memories[i], CL_TRUE, CL_MAP_READ, 0, bound.buffers[i].bytes, 0, nullptr, nullptr,
                       nullptr);
  fmt::print("{}\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  for (std::size_t name = 0; name < job.buffers.size(); ++name) {
    const std::optional<files::Array>& array = job.buffers[job.holder_of(name, job.repeat)].array;
    if (array && !job.buffers[name].save.empty()) files::save(job.buffers[name].save_path(job.repeat), *array);
  }
}

}  // namespace

int main(int argc, char** argv) {
  return common::guard_main("bench-plain-job", [&] {
    common::CommandLine command_line("bench-plain-job JOB", "Runs a job with plain OpenCL calls.");
    std::string path;
    command_line.operand("JOB", path, true);
    if (command_line.parse({argv + 1, argv + argc})) run(clsel::command::load_job(path));
    return 0;
  });
}
