#include "probes/rig.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "opencl/clock.hpp"
#include "opencl/drivers.hpp"

namespace clsel::probes {

Timing time_repeats(const std::function<void()>& work, int least_repeats, double seconds) {
  std::vector<double> times;
  const double start = now();
  for (double last = start; std::ssize(times) < least_repeats || last - start < seconds;) {
    work();
    const double end = now();
    times.push_back(end - std::exchange(last, end));
  }
  std::ranges::sort(times);
  return {times.front(), times[times.size() / 2] / times.front() - 1};
}

void expect(bool right, std::string_view what) {
  if (!right) fail(Fault::failed, "it gave a wrong answer in {}", what);
}

int calibrate(const std::function<void(int)>& work, double seconds, int most) {
  work(1);
  for (int count = 1;; count *= 4) {
    const double taken = time_repeats([&] { work(count); }, 1, 0).seconds;
    if (4 * taken > seconds || 4 * count > most)
      return static_cast<int>(std::clamp<double>(count * seconds / taken, 1, most));
  }
}

Rig::Rig(DeviceFacts device, std::function<void(std::string_view)> announce)
    : facts(std::move(device)), step(std::move(announce)), context(open_device(facts)), queue(context.queue()) {}

std::size_t Rig::group_size(const cl::Owned<cl_kernel>& kernel) const {
  const auto limit = cl::number_from<std::size_t>([&](std::size_t size, void* value, std::size_t* out) {
    return cl::api(kernel.get())
        .clGetKernelWorkGroupInfo(kernel.get(), context.device(), CL_KERNEL_WORK_GROUP_SIZE, size, value, out);
  });
  return std::bit_floor(std::clamp<std::size_t>(std::min(limit, facts.max_local[0]), 1, 256));
}

void Rig::run(const cl::Owned<cl_kernel>& kernel, std::size_t items, std::size_t times) const {
  const std::size_t local = std::min(items, group_size(kernel));
  for (std::size_t i = 0; i < times; ++i) queue.launch(kernel.get(), 1, nullptr, &items, &local);
  queue.finish();
}

std::size_t Rig::items_to_fill() const {
  // A GPU's compute unit holds up to 2,560 work-items at once. Several such waves make the last one's gaps small.
  return std::max<std::size_t>(facts.compute_units, 1) * (facts.type == DeviceType::cpu ? 4096 : 16384);
}

}  // namespace clsel::probes
