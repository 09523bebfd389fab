#include "opencl/cl.hpp"

#include <algorithm>
#include <array>

namespace clsel::cl {

std::string status_name(cl_int status) {
#define CLSEL_NAMED(code) std::pair<cl_int, std::string_view>(code, #code)
  static constexpr std::array names{CLSEL_NAMED(CL_DEVICE_NOT_FOUND),
                                    CLSEL_NAMED(CL_DEVICE_NOT_AVAILABLE),
                                    CLSEL_NAMED(CL_COMPILER_NOT_AVAILABLE),
                                    CLSEL_NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE),
                                    CLSEL_NAMED(CL_OUT_OF_RESOURCES),
                                    CLSEL_NAMED(CL_OUT_OF_HOST_MEMORY),
                                    CLSEL_NAMED(CL_BUILD_PROGRAM_FAILURE),
                                    CLSEL_NAMED(CL_MAP_FAILURE),
                                    CLSEL_NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST),
                                    CLSEL_NAMED(CL_INVALID_VALUE),
                                    CLSEL_NAMED(CL_INVALID_DEVICE),
                                    CLSEL_NAMED(CL_INVALID_CONTEXT),
                                    CLSEL_NAMED(CL_INVALID_COMMAND_QUEUE),
                                    CLSEL_NAMED(CL_INVALID_MEM_OBJECT),
                                    CLSEL_NAMED(CL_INVALID_BUILD_OPTIONS),
                                    CLSEL_NAMED(CL_INVALID_PROGRAM_EXECUTABLE),
                                    CLSEL_NAMED(CL_INVALID_KERNEL_NAME),
                                    CLSEL_NAMED(CL_INVALID_ARG_INDEX),
                                    CLSEL_NAMED(CL_INVALID_ARG_VALUE),
                                    CLSEL_NAMED(CL_INVALID_ARG_SIZE),
                                    CLSEL_NAMED(CL_INVALID_KERNEL_ARGS),
                                    CLSEL_NAMED(CL_INVALID_WORK_GROUP_SIZE),
                                    CLSEL_NAMED(CL_INVALID_WORK_ITEM_SIZE),
                                    CLSEL_NAMED(CL_INVALID_GLOBAL_OFFSET),
                                    CLSEL_NAMED(CL_INVALID_OPERATION),
                                    CLSEL_NAMED(CL_INVALID_BUFFER_SIZE),
                                    CLSEL_NAMED(CL_INVALID_GLOBAL_WORK_SIZE),
                                    CLSEL_NAMED(CL_PLATFORM_NOT_FOUND_KHR)};
#undef CLSEL_NAMED
  const auto* found = std::ranges::find(names, status, &std::pair<cl_int, std::string_view>::first);
  return fmt::format("{} ({})", found == names.end() ? "an error" : found->second, status);
}

void Queue::write(cl_mem buffer, std::size_t offset, std::size_t bytes, const void* from) const {
  check(api(get()).clEnqueueWriteBuffer(get(), buffer, CL_TRUE, offset, bytes, from, 0, nullptr, nullptr),
        "clEnqueueWriteBuffer");
  // A blocking write promises only that `from` is free again, but other queues must see the bytes.
  finish();
}

void Queue::read(cl_mem buffer, std::size_t offset, std::size_t bytes, void* to) const {
  check(api(get()).clEnqueueReadBuffer(get(), buffer, CL_TRUE, offset, bytes, to, 0, nullptr, nullptr),
        "clEnqueueReadBuffer");
}

void Queue::launch(cl_kernel kernel, cl_uint dimensions, const std::size_t* offset, const std::size_t* global,
                   const std::size_t* local, cl_event* event, std::span<const cl_event> after) const {
  const cl_int status = api(get()).clEnqueueNDRangeKernel(get(), kernel, dimensions, offset, global, local,
                                                          static_cast<cl_uint>(after.size()),
                                                          after.empty() ? nullptr : after.data(), event);
  if (status == CL_INVALID_WORK_GROUP_SIZE || status == CL_INVALID_WORK_ITEM_SIZE || status == CL_INVALID_KERNEL_ARGS ||
      status == CL_INVALID_GLOBAL_WORK_SIZE || status == CL_INVALID_GLOBAL_OFFSET)
    reject("clEnqueueNDRangeKernel returned {}", status_name(status));
  check(status, "clEnqueueNDRangeKernel");
}

void Queue::zero(cl_mem buffer, std::size_t bytes) const {
  const cl_uint word = 0;
  const std::size_t unit = bytes % sizeof word == 0 ? sizeof word : 1;
  check(api(get()).clEnqueueFillBuffer(get(), buffer, &word, unit, 0, bytes, 0, nullptr, nullptr),
        "clEnqueueFillBuffer");
  finish();
}

void Queue::finish() const {
  // The clFinish of Mesa 22's rusticl waits only for commands that have not been flushed yet, so it gets one.
  if (forgets_flushed_)
    check(api(get()).clEnqueueMarkerWithWaitList(get(), 0, nullptr, nullptr), "clEnqueueMarkerWithWaitList");
  check(api(get()).clFinish(get()), "clFinish");
}

cl_platform_id platform_of(cl_device_id device) {
  cl_platform_id platform = nullptr;
  check(about(device, CL_DEVICE_PLATFORM)(sizeof(cl_platform_id), &platform, nullptr), "clGetDeviceInfo");
  return platform;
}

Context::Context(cl_device_id device) : device_(device) {
  const std::array<cl_context_properties, 3> properties{
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(platform_of(device)), 0};
  cl_bool available = CL_TRUE;
  about(device, CL_DEVICE_AVAILABLE)(sizeof available, &available, nullptr);
  if (available == CL_FALSE) fail(Fault::busy, "its driver says that it is not available");
  cl_int status = CL_SUCCESS;
  context_.reset(api(device).clCreateContext(properties.data(), 1, &device, nullptr, nullptr, &status));
  // NVIDIA calls a card invalid while another process holds it in exclusive mode.
  if (status == CL_DEVICE_NOT_AVAILABLE || status == CL_INVALID_DEVICE)
    fail(Fault::busy, "it is not available, or another process holds it: clCreateContext returned {}",
         status_name(status));
  check(status, "clCreateContext");
}

Queue Context::queue(cl_command_queue_properties properties) const {
  cl_int status = CL_SUCCESS;
  Queue queue(api(context_.get()).clCreateCommandQueue(context_.get(), device_, properties, &status),
              text_from(about(platform_of(device_), CL_PLATFORM_NAME)) == "rusticl");
  check(status, "clCreateCommandQueue");
  return queue;
}

Owned<cl_mem> Context::buffer(std::size_t bytes, cl_mem_flags flags, void* host) const {
  cl_int status = CL_SUCCESS;
  Owned<cl_mem> buffer(api(context_.get()).clCreateBuffer(context_.get(), flags, bytes, host, &status));
  check(status, "clCreateBuffer");
  return buffer;
}

Owned<cl_program> Context::create_program(std::string_view source) const {
  const char* text = source.data();
  const std::size_t size = source.size();
  cl_int status = CL_SUCCESS;
  Owned<cl_program> program(api(context_.get()).clCreateProgramWithSource(context_.get(), 1, &text, &size, &status));
  check(status, "clCreateProgramWithSource");
  return program;
}

std::string Context::log_of(cl_program program) const {
  return text_from([&](std::size_t bytes, void* value, std::size_t* out) {
    return api(program).clGetProgramBuildInfo(program, device_, CL_PROGRAM_BUILD_LOG, bytes, value, out);
  });
}

void Context::check_build(cl_program program, cl_int status, const std::string& options, std::string_view call) const {
  const bool bad_options = status == CL_INVALID_BUILD_OPTIONS || status == CL_INVALID_COMPILER_OPTIONS ||
                           status == CL_INVALID_LINKER_OPTIONS;
  if (bad_options || status == CL_BUILD_PROGRAM_FAILURE || status == CL_COMPILE_PROGRAM_FAILURE ||
      status == CL_LINK_PROGRAM_FAILURE || status == CL_INVALID_BINARY) {
    const std::string log = program != nullptr ? log_of(program) : "";
    if (bad_options) reject("the build options \"{}\" are invalid\n{}", options, log);
    reject("{}", log.empty() ? status_name(status) : log);
  }
  check(status, call);
}

Owned<cl_program> Context::build(std::string_view source, const std::string& options) const {
  Owned<cl_program> program = create_program(source);
  const cl_int status =
      api(program.get())
          .clBuildProgram(program.get(), 1, &device_, options.empty() ? nullptr : options.c_str(), nullptr, nullptr);
  check_build(program.get(), status, options, "clBuildProgram");
  return program;
}

Owned<cl_program> Context::compile(std::string_view source, const std::string& options,
                                   std::span<const SourceFile> headers) const {
  Owned<cl_program> program = create_program(source);
  if (api(program.get()).clCompileProgram == nullptr) reject("its driver cannot compile and link");
  std::vector<Owned<cl_program>> texts;
  std::vector<cl_program> handles;
  std::vector<const char*> names;
  for (const SourceFile& header : headers) {
    handles.push_back(texts.emplace_back(create_program(header.text + "\n")).get());
    names.push_back(header.path.c_str());
  }
  const auto count = static_cast<cl_uint>(headers.size());
  const cl_int status =
      api(program.get())
          .clCompileProgram(program.get(), 1, &device_, options.c_str(), count, count > 0 ? handles.data() : nullptr,
                            count > 0 ? names.data() : nullptr, nullptr, nullptr);
  check_build(program.get(), status, options, "clCompileProgram");
  return program;
}

Owned<cl_program> Context::link(const std::vector<Owned<cl_program>>& units, const std::string& options) const {
  std::vector<cl_program> handles;
  for (const Owned<cl_program>& unit : units) handles.push_back(unit.get());
  cl_int status = CL_SUCCESS;
  Owned<cl_program> program(api(context_.get())
                                .clLinkProgram(context_.get(), 1, &device_, options.c_str(),
                                               static_cast<cl_uint>(handles.size()), handles.data(), nullptr, nullptr,
                                               &status));
  check_build(program.get(), status, options, "clLinkProgram");
  return program;
}

Owned<cl_mem> sub_buffer(cl_mem whole, std::size_t offset, std::size_t bytes) {
  const cl_buffer_region region{offset, bytes};
  cl_int status = CL_SUCCESS;
  Owned<cl_mem> part(api(whole).clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &status));
  check(status, "clCreateSubBuffer");
  return part;
}

std::vector<std::string> kernel_names(cl_program program) {
  return split(text_from([&](std::size_t bytes, void* value, std::size_t* out) {
                 return api(program).clGetProgramInfo(program, CL_PROGRAM_KERNEL_NAMES, bytes, value, out);
               }),
               ';');
}

Owned<cl_kernel> create_kernel(cl_program program, const std::string& name) {
  cl_int status = CL_SUCCESS;
  Owned<cl_kernel> kernel(api(program).clCreateKernel(program, name.c_str(), &status));
  if (status == CL_INVALID_KERNEL_NAME || status == CL_INVALID_PROGRAM_EXECUTABLE) {
    const std::vector<std::string> names = kernel_names(program);
    reject("it has no kernel named \"{}\"; it has {}", name, names.empty() ? "none" : join(names, ", "));
  }
  check(status, "clCreateKernel");
  return kernel;
}

PinnedMemory::PinnedMemory(const Context& context, const Queue& queue, std::size_t bytes, std::byte* existing)
    : queue_(queue),
      buffer_(context.buffer(bytes, CL_MEM_READ_WRITE | (existing ? CL_MEM_USE_HOST_PTR : CL_MEM_ALLOC_HOST_PTR),
                             existing)) {
  // Mapped for reading only, it is not copied to the device when it is unmapped.
  const cl_map_flags flags = existing ? CL_MAP_READ : CL_MAP_READ | CL_MAP_WRITE;
  cl_int status = CL_SUCCESS;
  data_ = static_cast<std::byte*>(
      api(queue.get())
          .clEnqueueMapBuffer(queue.get(), buffer_.get(), CL_TRUE, flags, 0, bytes, 0, nullptr, nullptr, &status));
  check(status, "clEnqueueMapBuffer");
}

PinnedMemory::~PinnedMemory() {
  const cl_icd_dispatch& driver = api(queue_.get());
  driver.clEnqueueUnmapMemObject(queue_.get(), buffer_.get(), data_, 0, nullptr, nullptr);
  driver.clFinish(queue_.get());
}

}  // namespace clsel::cl
