#pragma once

// Every OpenCL call goes straight to the dispatch table of the object's driver. The loader would open all vendors'
// drivers at once, including those that crash or hang.

#include <CL/cl_icd.h>

#include <array>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "model/error.hpp"
#include "model/kernel.hpp"
#include "model/text.hpp"

namespace clsel::cl {

template <class Object>
const cl_icd_dispatch& api(Object* object) {
  return **reinterpret_cast<const cl_icd_dispatch* const*>(object);
}

/// As in "CL_OUT_OF_RESOURCES (-5)".
std::string status_name(cl_int status);

inline void check(cl_int status, std::string_view call) {
  if (status != CL_SUCCESS) fail(Fault::failed, "{} returned {}", call, status_name(status));
}

struct Release {
  void operator()(cl_context object) const { api(object).clReleaseContext(object); }
  void operator()(cl_command_queue object) const { api(object).clReleaseCommandQueue(object); }
  void operator()(cl_mem object) const { api(object).clReleaseMemObject(object); }
  void operator()(cl_program object) const { api(object).clReleaseProgram(object); }
  void operator()(cl_kernel object) const { api(object).clReleaseKernel(object); }
  void operator()(cl_sampler object) const { api(object).clReleaseSampler(object); }
  void operator()(cl_event object) const { api(object).clReleaseEvent(object); }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

/// Runs a query of the form `query(size, value, size_out)`. An unanswered one gives 0.
template <class T, class Query>
T number_from(Query&& query) {
  T value{};
  return query(sizeof value, &value, nullptr) == CL_SUCCESS ? value : T{};
}

template <class Query>
std::string text_from(Query&& query) {
  std::size_t size = 0;
  if (query(0, nullptr, &size) != CL_SUCCESS || size == 0) return {};
  std::string text(size, '\0');
  if (query(size, text.data(), nullptr) != CL_SUCCESS) return {};
  return std::string(trim(text.c_str()));
}

inline auto about(cl_device_id device, cl_device_info what) {
  return [=](std::size_t size, void* value, std::size_t* out) {
    return api(device).clGetDeviceInfo(device, what, size, value, out);
  };
}

inline auto about(cl_platform_id platform, cl_platform_info what) {
  return [=](std::size_t size, void* value, std::size_t* out) {
    return api(platform).clGetPlatformInfo(platform, what, size, value, out);
  };
}

cl_platform_id platform_of(cl_device_id device);

/// An in-order queue. Its copies block.
class Queue {
 public:
  Queue(cl_command_queue queue, bool forgets_flushed) : queue_(queue), forgets_flushed_(forgets_flushed) {}
  cl_command_queue get() const { return queue_.get(); }

  void write(cl_mem buffer, std::size_t offset, std::size_t bytes, const void* from) const;
  void read(cl_mem buffer, std::size_t offset, std::size_t bytes, void* to) const;
  void zero(cl_mem buffer, std::size_t bytes) const;
  /// `local` and `offset` may be null. It starts `after` those events of other queues. A launch that the driver
  /// calls invalid is bad input.
  void launch(cl_kernel kernel, cl_uint dimensions, const std::size_t* offset, const std::size_t* global,
              const std::size_t* local, cl_event* event = nullptr, std::span<const cl_event> after = {}) const;
  void flush() const { check(api(get()).clFlush(get()), "clFlush"); }
  void finish() const;

 private:
  Owned<cl_command_queue> queue_;
  bool forgets_flushed_;
};

/// A context of one device.
class Context {
 public:
  /// A device that is not available is `busy`.
  explicit Context(cl_device_id device);
  cl_context get() const { return context_.get(); }
  cl_device_id device() const { return device_; }

  Queue queue(cl_command_queue_properties properties = 0) const;
  Owned<cl_mem> buffer(std::size_t bytes, cl_mem_flags flags = CL_MEM_READ_WRITE, void* host = nullptr) const;
  /// A compiler's refusal is bad input, with the log as its text.
  Owned<cl_program> build(std::string_view source, const std::string& options) const;
  Owned<cl_program> compile(std::string_view source, const std::string& options,
                            std::span<const SourceFile> headers = {}) const;
  Owned<cl_program> link(const std::vector<Owned<cl_program>>& units, const std::string& options) const;
  std::string log_of(cl_program program) const;

 private:
  Owned<cl_program> create_program(std::string_view source) const;
  void check_build(cl_program program, cl_int status, const std::string& options, std::string_view call) const;

  cl_device_id device_;
  Owned<cl_context> context_;
};

Owned<cl_mem> sub_buffer(cl_mem whole, std::size_t offset, std::size_t bytes);

std::vector<std::string> kernel_names(cl_program program);

/// An unknown name is bad input.
Owned<cl_kernel> create_kernel(cl_program program, const std::string& name);

/// For clsel's own parameters, so a refusal is the device's fault.
template <class T>
void set_argument(cl_kernel kernel, cl_uint position, const T& value) {
  const std::array<T, 1> held{value};
  check(api(kernel).clSetKernelArg(kernel, position, sizeof held, held.data()), "clSetKernelArg");
}

/// Host memory that the device copies to and from at the link's full speed.
class PinnedMemory {
 public:
  /// With `existing`, that memory is pinned where it lies. Nobody may change it during the call.
  PinnedMemory(const Context& context, const Queue& queue, std::size_t bytes, std::byte* existing = nullptr);
  PinnedMemory(const PinnedMemory&) = delete;
  PinnedMemory& operator=(const PinnedMemory&) = delete;
  ~PinnedMemory();
  std::byte* data() const { return data_; }

 private:
  const Queue& queue_;
  Owned<cl_mem> buffer_;
  std::byte* data_ = nullptr;
};

}  // namespace clsel::cl
