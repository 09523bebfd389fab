#include <future>

#include "opencl/clblast.hpp"
#include "probes/probes.hpp"

namespace clsel::probes {
namespace {

constexpr std::size_t largest_n = 4096;
constexpr double enough_seconds = 0.01;
constexpr double tuning_seconds = 0.2;
constexpr int most_compiling_seconds = 100;

struct Sides {
  std::size_t m = 0;
  std::size_t n = 0;
  std::size_t k = 0;

  double gflop() const { return 2e-9 * static_cast<double>(m * n * k); }
};

// Small whole numbers, so that every order of summation gives the same bits.
int entry(std::size_t i) { return static_cast<int>(i % 7) - 3; }

// A lies by columns, and B and C by rows, which is how CLBlast's kernel wants them.
template <class T>
Timing time_product(const Rig& rig, const GemmParameters& parameters, Sides sides, double seconds) {
  const std::size_t m = sides.m;
  const std::size_t n = sides.n;
  const std::size_t k = sides.k;
  const char* name = sizeof(T) == sizeof(float) ? "the probe of SGEMM" : "the probe of DGEMM";
  std::vector<T> values(std::max(m, n) * k);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<T>(entry(i));
  const auto input = rig.upload(values);
  const auto output = rig.context.buffer(m * n * sizeof(T));
  rig.queue.zero(output.get(), m * n * sizeof(T));
  const Clblast library(rig.context, sizeof(T) == sizeof(double), parameters);
  const auto multiply = [&] {
    library.enqueue(
        rig.queue,
        Product<cl_mem>{{input.get(), 0, m, m, k, true}, {input.get(), 0, n, k, n}, {output.get(), 0, n, m, n}});
    rig.queue.finish();
  };
  // The first call at a size may compile for longer than any other step takes, which is no hang.
  std::future<void> first = std::async(std::launch::async, multiply);
  for (int i = 0; i < most_compiling_seconds; ++i) {
    rig.step(name);
    if (first.wait_for(std::chrono::seconds(1)) == std::future_status::ready) break;
  }
  first.get();
  const Timing timing = time_repeats(multiply, 3, seconds);
  for (const std::size_t row : {std::size_t{0}, m / 3, m - 1}) {
    const std::vector<T> results = rig.download<T>(output, n, row * n);
    for (std::size_t column = 0; column < n; column += n / 64 + 1) {
      int expected = 0;
      for (std::size_t i = 0; i < k; ++i) expected += entry(i * m + row) * entry(i * n + column);
      expect(results[column] == static_cast<T>(expected), name);
    }
  }
  return timing;
}

}  // namespace

Figure measure_sgemm(const Rig& rig) {
  // CLBlast may be missing or may not support the device, which says nothing against other kernels on it.
  try {
    const GemmParameters& parameters = rig.facts.tunings.sgemm.parameters;
    for (std::size_t n = rig.facts.type == DeviceType::cpu ? 128 : 1024;; n *= 2) {
      const Timing timing = time_product<float>(rig, parameters, {n, n, n}, 0);
      const bool room_for_more = n < largest_n && 256 * n * n < rig.facts.memory_bytes;
      if (timing.seconds < enough_seconds && room_for_more) continue;
      return {"sgemm_gflops", Sides{n, n, n}.gflop() / timing.seconds, timing.spread,
              fmt::format("CLBlast, n = {}{}", n, parameters.empty() ? "" : ", tuned")};
    }
  } catch (const Error& error) {
    return {"sgemm_gflops", 0, 0, error.what()};
  }
}

double gemm_gflops(const Rig& rig, bool fp64, const GemmParameters& parameters) {
  // Like an update in a factorisation, and large enough for all compute units.
  const std::size_t units = std::max<std::size_t>(rig.facts.compute_units, 1);
  const Sides sides = rig.facts.type == DeviceType::cpu ? Sides{128 * (15 + 8 * units), 256, 256}
                                                        : Sides{128 * (15 + units), 2048, 512};
  return sides.gflop() /
         (fp64 ? time_product<double> : time_product<float>)(rig, parameters, sides, tuning_seconds).seconds;
}

}  // namespace clsel::probes
