#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/device.hpp"
#include "opencl/cl.hpp"

namespace clsel::probes {

struct Timing {
  double seconds = 0;  ///< Of the fastest repeat: a disturbance only ever adds time.
  double spread = 0;   ///< How much longer the median repeat took, as a share of that.
};

/// Times `work` on the host's clock, at least `least_repeats` times and until `seconds` have passed. Some drivers'
/// own profiling is fake.
Timing time_repeats(const std::function<void()>& work, int least_repeats, double seconds);

/// Fails the device when a probe's answer is wrong.
void expect(bool right, std::string_view what);

/// An open device, with the few calls that all probes make.
class Rig {
 public:
  /// `announce` is told of each step before it starts.
  Rig(DeviceFacts device, std::function<void(std::string_view)> announce);

  template <class... Arguments>
  static void set_arguments(const cl::Owned<cl_kernel>& kernel, const Arguments&... arguments) {
    cl_uint position = 0;
    (cl::set_argument(kernel.get(), position++, raw(arguments)), ...);
  }

  /// Enqueues a kernel `times` times and waits.
  void run(const cl::Owned<cl_kernel>& kernel, std::size_t items, std::size_t times = 1) const;
  /// The work-group size that `run` uses: a power of two up to 256.
  std::size_t group_size(const cl::Owned<cl_kernel>& kernel) const;

  template <class T>
  cl::Owned<cl_mem> upload(const std::vector<T>& values) const {
    auto buffer = context.buffer(values.size() * sizeof(T));
    queue.write(buffer.get(), 0, values.size() * sizeof(T), values.data());
    return buffer;
  }

  template <class T>
  std::vector<T> download(const cl::Owned<cl_mem>& buffer, std::size_t count, std::size_t first = 0) const {
    std::vector<T> values(count);
    queue.read(buffer.get(), first * sizeof(T), count * sizeof(T), values.data());
    return values;
  }

  /// Enough work-items to keep every compute unit busy. A multiple of 256.
  std::size_t items_to_fill() const;

  DeviceFacts facts;
  std::function<void(std::string_view)> step;
  cl::Context context;
  cl::Queue queue;

 private:
  static cl_mem raw(const cl::Owned<cl_mem>& buffer) { return buffer.get(); }
  template <class T>
  static T raw(T value) {
    return value;
  }
};

/// The largest count up to `most` for which `work(count)`, whose time grows with it, takes about `seconds`.
int calibrate(const std::function<void(int)>& work, double seconds, int most);

}  // namespace clsel::probes
