#include <algorithm>

#include "embedded/arithmetic_cl.hpp"
#include "opencl/clock.hpp"
#include "probes/power.hpp"
#include "probes/probes.hpp"

namespace clsel::probes {
namespace {

// Independent sums in each work-item, which hide the latency of a multiply-add.
constexpr std::size_t chains = 8;
constexpr std::size_t steps_per_round = 16;
constexpr std::size_t seed_count = 64;
// Below Mesa's loop limit, and low enough for float sums to stay exact.
constexpr int most_rounds = 4096;
constexpr double repeat_seconds = 0.008;

// One vector width of one type, calibrated to take `repeat_seconds`.
template <class T>
class RateKernel {
 public:
  RateKernel(const Rig& rig, cl_program program, std::size_t width)
      : rig_(rig), width_(width), kernel_(cl::create_kernel(program, fmt::format("width{}", width))) {
    for (std::size_t i = 0; i < seed_count * width; ++i) seeds_.push_back(static_cast<T>(i % 97));
    seed_buffer_ = rig.upload(seeds_);
    out_ = rig.context.buffer(rig.items_to_fill() * width * sizeof(T));
    rounds_ = calibrate([this](int rounds) { run_rounds(rounds); }, repeat_seconds, most_rounds);
  }

  void run() const { run_rounds(rounds_); }
  std::size_t width() const { return width_; }
  double operations() const {
    return 2.0 * rounds_ * static_cast<double>(chains * steps_per_round * width_ * rig_.items_to_fill());
  }

  bool is_right() const {
    const std::size_t first = rig_.items_to_fill() - seed_count;
    std::vector<T> expected(seed_count * width_,
                            static_cast<T>(chains * steps_per_round * static_cast<std::size_t>(rounds_)));
    for (std::size_t i = 0; i < expected.size(); ++i) {
      for (std::size_t k = 0; k < chains; ++k) expected[i] += seeds_[(i + k * width_) % seeds_.size()];
    }
    return rig_.download<T>(out_, expected.size(), first * width_) == expected;
  }

 private:
  void run_rounds(int rounds) const {
    Rig::set_arguments(kernel_, seed_buffer_, out_, T{1}, T{1}, rounds);
    rig_.run(kernel_, rig_.items_to_fill());
  }

  const Rig& rig_;
  std::size_t width_;
  cl::Owned<cl_kernel> kernel_;
  std::vector<T> seeds_;
  cl::Owned<cl_mem> seed_buffer_;
  cl::Owned<cl_mem> out_;
  int rounds_ = 1;
};

// Sensors average over about a tenth of a second, so the load runs for a while before they are read.
template <class T>
void add_power(const PowerSensor& sensor, const RateKernel<T>& kernel, double gflops, std::vector<Figure>& figures) {
  time_repeats([&] { kernel.run(); }, 1, 0.2);
  std::vector<double> watts;
  time_repeats(
      [&] {
        kernel.run();
        watts.push_back(sensor.watts());
      },
      3, 0.12);
  std::ranges::sort(watts);
  if (watts.back() <= 0) return;
  const double spread = 1 - watts[watts.size() / 2] / watts.back();
  figures.push_back({"power_watts", watts.back(), spread, sensor.source + ", under the fp32 probe"});
  figures.push_back({"fp32_gflops_per_watt", gflops / watts.back(), spread, sensor.source});
}

template <class T>
void measure_type(const Rig& rig, const std::string& type, const std::string& name, std::vector<Figure>& figures) {
  const std::string what = fmt::format("the probe of {} arithmetic", type);
  rig.step(what);
  const auto program = rig.context.build(embedded::arithmetic_cl, "-DSCALAR=" + type);
  std::unique_ptr<RateKernel<T>> best;
  double best_rate = 0;
  for (const std::size_t width : {1, 2, 4, 8, 16}) {
    rig.step(what);
    auto kernel = std::make_unique<RateKernel<T>>(rig, program.get(), width);
    const double rate = kernel->operations() / time_repeats([&] { kernel->run(); }, 2, 0).seconds;
    expect(kernel->is_right(), what);
    if (rate > best_rate) {
      best_rate = rate;
      best = std::move(kernel);
    }
  }
  const Timing timing = time_repeats([&] { best->run(); }, 3, rig.facts.type == DeviceType::cpu ? 0.15 : 0.03);
  const double rate = std::max(best_rate, best->operations() / timing.seconds) * 1e-9;
  figures.push_back({name, rate, timing.spread, best->width() == 1 ? type : fmt::format("{}{}", type, best->width())});
  if (!std::is_same_v<T, float>) return;
  if (const auto sensor = find_power_sensor(rig.facts)) add_power(*sensor, *best, rate, figures);
}

}  // namespace

std::vector<Figure> measure_arithmetic(const Rig& rig) {
  std::vector<Figure> figures;
  measure_type<float>(rig, "float", "fp32_gflops", figures);
  if (rig.facts.fp64) {
    measure_type<double>(rig, "double", "fp64_gflops", figures);
  } else {
    figures.push_back({"fp64_gflops", 0, 0, "the device has no fp64"});
  }
  measure_type<cl_int>(rig, "int", "int32_gops", figures);
  return figures;
}

}  // namespace clsel::probes
