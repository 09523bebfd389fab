#include <future>

#include "opencl/blas.hpp"
#include "probes/probes.hpp"

namespace clsel::probes {
namespace {

constexpr std::size_t largest_n = 4096;
constexpr double enough_seconds = 0.01;
constexpr int most_compiling_seconds = 100;

// Small whole numbers, so that every order of summation gives the same bits.
float entry(std::size_t i) { return static_cast<float>(static_cast<int>(i % 7) - 3); }

Timing time_product(const Rig& rig, std::size_t n) {
  std::vector<float> values(n * n);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = entry(i);
  const auto a = rig.upload(values);
  const auto c = rig.upload(values);
  const auto multiply = [&] {
    enqueue_gemm(rig.queue, {.m = n, .n = n, .k = n, .a = a.get(), .b = a.get(), .c = c.get()});
    rig.queue.finish();
  };
  // The first call at a size may compile for longer than any other step takes, which is no hang.
  std::future<void> first = std::async(std::launch::async, multiply);
  for (int i = 0; i < most_compiling_seconds; ++i) {
    rig.step("the probe of SGEMM");
    if (first.wait_for(std::chrono::seconds(1)) == std::future_status::ready) break;
  }
  first.get();
  const Timing timing = time_repeats(multiply, 3, 0);
  const std::vector<float> last_row = rig.download<float>(c, n, (n - 1) * n);
  for (std::size_t column = 0; column < n; column += n / 16 + 1) {
    float expected = 0;
    for (std::size_t i = 0; i < n; ++i) expected += entry((n - 1) * n + i) * entry(i * n + column);
    expect(last_row[column] == expected, "the probe of SGEMM");
  }
  return timing;
}

}  // namespace

Figure measure_sgemm(const Rig& rig) {
  // CLBlast may be missing or may not support the device, which says nothing against other kernels on it.
  try {
    for (std::size_t n = rig.facts.type == DeviceType::cpu ? 128 : 1024;; n *= 2) {
      const Timing timing = time_product(rig, n);
      const bool room_for_more = n < largest_n && 256 * n * n < rig.facts.memory_bytes;
      if (timing.seconds < enough_seconds && room_for_more) continue;
      return {"sgemm_gflops", 2e-9 * static_cast<double>(n * n * n) / timing.seconds, timing.spread,
              fmt::format("CLBlast, n = {}", n)};
    }
  } catch (const Error& error) {
    return {"sgemm_gflops", 0, 0, error.what()};
  }
}

}  // namespace clsel::probes
