#include "workload.hpp"

#include <atomic>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "embedded/workloads_cl.hpp"

namespace bench {
namespace {

std::uint32_t on_host(const Workload& workload, std::uint32_t item) {
  if (workload.kernel == "regular") {
    for (std::uint32_t i = 0; i < workload.steps; ++i) item = (item * 1664525U + 1013904223U) ^ (item >> 7U);
    return item;
  }
  const int cx = static_cast<int>(item % 1024) * 12 - 9216;
  const int cy = static_cast<int>(item / 1024 % 1024) * 10 - 5120;
  std::uint32_t i = 0;
  for (int x = 0, y = 0; i < workload.steps && x * x + y * y < 4 << 24; ++i) {
    std::tie(x, y) = std::pair(((x * x - y * y) >> 12) + cx, ((x * y) >> 11) + cy);
  }
  return i;
}

clsel::Options options_for(const char* scheduler, const char* devices) {
  clsel::Options options;
  options.rule = "all";
  options.scheduler = scheduler;
  options.devices = devices;
  return options;
}

}  // namespace

const char* workload_source() { return embedded::workloads_cl; }

double Results::timed(const std::function<void()>& work) {
  std::ranges::fill(out, 0);
  const double seconds = seconds_of(work);
  for (std::size_t i = 0; i < out.size() && first_.empty(); i += out.size() / 499) {
    require(out[i] == on_host(workload, static_cast<std::uint32_t>(i)), workload.kernel + " against the host");
  }
  if (first_.empty()) first_ = out;
  const auto wrong = std::ranges::mismatch(out, first_).in1;
  require(wrong == out.end(),
          "item " + std::to_string(wrong - out.begin()) + " of " + workload.kernel + " against the first contestant");
  return seconds;
}

WorkQueue::WorkQueue(const std::vector<cl::Device>& devices, Results& results) : results_(results) {
  for (const cl::Device& device : devices) {
    const Plain& plain = devices_.emplace_back(device, workload_source());
    cl::Kernel& kernel = kernels_.emplace_back(plain.program, results.workload.kernel.c_str());
    // A CPU device writes straight into the result, which makes the read free.
    const bool in_place = device.getInfo<CL_DEVICE_TYPE>() == CL_DEVICE_TYPE_CPU;
    kernel.setArg(0, buffers_.emplace_back(plain.context, CL_MEM_READ_WRITE | (in_place ? CL_MEM_USE_HOST_PTR : 0),
                                           4 * results.out.size(), in_place ? results.out.data() : nullptr));
    kernel.setArg(1, cl_uint{0});
    kernel.setArg(2, results.workload.steps);
  }
}

double WorkQueue::run(std::size_t chunks) {
  const std::size_t size = results_.out.size() / chunks;
  std::atomic<std::size_t> next = 0;
  const auto feed = [&](std::size_t device) {
    const cl::CommandQueue& queue = devices_[device].queue;
    cl::Event previous;
    for (std::size_t chunk = 0; (chunk = next++) < chunks;) {
      cl::Event read;
      queue.enqueueNDRangeKernel(kernels_[device], chunk * size, size, group_size);
      queue.enqueueReadBuffer(buffers_[device], CL_FALSE, 4 * chunk * size, 4 * size, &results_.out[chunk * size],
                              nullptr, &read);
      queue.flush();
      if (previous() != nullptr) previous.wait();
      previous = read;
    }
    if (previous() != nullptr) previous.wait();
  };
  return results_.timed([&] {
    std::vector<std::jthread> others;
    for (std::size_t device = 1; device < devices_.size(); ++device) others.emplace_back(feed, device);
    feed(0);
  });
}

Clsel::Clsel(const char* scheduler, const char* devices, Results& results)
    : results_(results),
      runtime_(options_for(scheduler, devices)),
      kernel_(runtime_.kernel(workload_source(), results.workload.kernel)),
      out_(runtime_.buffer(results.out)),
      summary_(runtime_.summary(CLSEL_JSON)) {}

double Clsel::run() {
  out_.write();
  const double seconds = results_.timed([&] {
    kernel_.launch({out_.size(), group_size}, clsel::write(out_).slice(1), std::uint32_t{0}, results_.workload.steps);
    out_.read();
  });
  summary_before_ = std::exchange(summary_, runtime_.summary(CLSEL_JSON));
  const auto gain = [before = nlohmann::json::parse(summary_before_), after = nlohmann::json::parse(summary_)](
                        const char* key) { return after[key].get<double>() - before[key].get<double>(); };
  prediction_ = gain("predicted_seconds") / gain("seconds");
  return seconds;
}

double Clsel::share_of(const std::string& name_part) const {
  const auto groups = [&](const std::string& summary) {
    const nlohmann::json parsed = nlohmann::json::parse(summary);
    double sum = 0;
    for (const auto& device : parsed["devices"]) {
      if (device["name"].get<std::string>().find(name_part) != std::string::npos)
        sum += device["work_groups"].get<double>();
    }
    return sum;
  };
  return (groups(summary_) - groups(summary_before_)) * group_size / static_cast<double>(out_.size());
}

}  // namespace bench
