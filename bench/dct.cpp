// The 8x8 DCT of a large float image, from ordinary host memory to ordinary host memory: clsel beside the plain
// OpenCL program, which writes, launches and reads.

#include "harness.hpp"

#include <fmt/core.h>

#include <clsel/clsel.hpp>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "common/command_line.hpp"
#include "embedded/dct_cl.hpp"

namespace {

constexpr std::uint32_t across = 2048;
constexpr std::size_t width = std::size_t{8} * across;
constexpr const char* build_options = "-DPIXEL=float";

// An orthonormal transform keeps the energy, and its first coefficient is 8 times the block's mean.
void check_baseline(const std::vector<float>& image, const std::vector<float>& result) {
  double energy_gap = 0;
  double energy = 0;
  for (std::size_t i = 0; i < image.size(); ++i) {
    energy += double{image[i]} * image[i];
    energy_gap += double{image[i]} * image[i] - double{result[i]} * result[i];
  }
  double first_block = 0;
  for (std::size_t i = 0; i < 64; ++i) first_block += image[i / 8 * width + i % 8];
  bench::require(std::abs(energy_gap) < 1e-5 * energy && std::abs(result[0] - first_block / 8) < 0.01,
                 "the plain program's DCT");
}

class ClselDct {
 public:
  ClselDct(const clsel::Options& options, std::vector<float>& image, std::vector<float>& result)
      : runtime_(options),
        kernel_(runtime_.kernel(embedded::dct_cl, "dct8x8", build_options)),
        in_(runtime_.buffer(image)),
        out_(runtime_.buffer(result)) {}

  double run(const std::vector<float>& expected) {
    // Announcing a new image makes every round upload all of it.
    in_.write();
    std::ranges::fill(out_.write(), NAN);
    std::span<const float> result;
    const double seconds = bench::seconds_of([&] {
      kernel_.launch({{across, in_.size() / width / 8}}, clsel::read(in_).slice(8 * width),
                     clsel::write(out_).slice(8 * width), across);
      result = out_.read();
    });
    bench::require(std::ranges::equal(result, expected, [](float a, float b) { return std::abs(a - b) < 0.002F; }),
                   "clsel's DCT");
    return seconds;
  }

  std::string summary() { return runtime_.summary(); }
  std::string summary_json() { return runtime_.summary(CLSEL_JSON); }

 private:
  clsel::Runtime runtime_;
  clsel::Kernel kernel_;
  clsel::Buffer<float> in_;
  clsel::Buffer<float> out_;
};

// Each round is a run of its own, with memory that clsel has not seen. So nothing is pinned, and the prediction comes
// from the rates that the earlier runs left in the cache.
void single_runs(const clsel::Options& options, const std::vector<float>& image, const std::vector<float>& expected,
                 double plain_seconds) {
  bench::Times errors;
  const auto once = [&] {
    std::vector<float> own_image = image;
    std::vector<float> result(image.size());
    ClselDct dct(options, own_image, result);
    const double seconds = dct.run(expected);
    const nlohmann::json summary = nlohmann::json::parse(dct.summary_json());
    errors.seconds.push_back(
        std::abs(summary["predicted_seconds"].get<double>() / summary["seconds"].get<double>() - 1));
    return seconds;
  };
  const bench::Times times = bench::race({once}, 5)[0];
  fmt::print("  clsel, a single run {}: {:.2f} times as fast as the plain program\n", times.text(),
             plain_seconds / times.median());
  bench::report_target("error of the prediction before such a run", errors.median(), false, 0.1);
}

void run(const std::string& device_name, std::uint64_t mebibytes, int rounds, bool with_all) {
  std::vector<float> image(2 * mebibytes * 8 * width);
  std::minstd_rand random(1);
  for (float& pixel : image) pixel = static_cast<float>(random() % 256);
  std::vector<float> expected(image.size());
  std::vector<float> result(image.size());
  const std::size_t bytes = image.size() * sizeof(float);

  const bench::Plain plain(
      device_name.empty() ? cl::Device(clsel::best_device(), true) : bench::find_device(device_name), embedded::dct_cl,
      build_options);
  const cl::Buffer in(plain.context, CL_MEM_READ_ONLY, bytes);
  const cl::Buffer out(plain.context, CL_MEM_WRITE_ONLY, bytes);
  cl::Kernel kernel(plain.program, "dct8x8");
  kernel.setArg(0, in);
  kernel.setArg(1, out);
  kernel.setArg(2, across);
  std::vector<std::function<double()>> contestants{[&] {
    return bench::seconds_of([&] {
      plain.queue.enqueueWriteBuffer(in, CL_FALSE, 0, bytes, image.data());
      plain.queue.enqueueNDRangeKernel(kernel, cl::NullRange, {across, image.size() / width / 8});
      plain.queue.enqueueReadBuffer(out, CL_TRUE, 0, bytes, expected.data());
    });
  }};

  const std::string name = plain.device.getInfo<CL_DEVICE_NAME>();
  clsel::Options options;
  options.devices = name.c_str();
  ClselDct alone(options, image, result);
  contestants.emplace_back([&] { return alone.run(expected); });
  options.devices = nullptr;
  options.rule = "all";
  std::optional<ClselDct> together;
  if (with_all) {
    together.emplace(options, image, result);
    contestants.emplace_back([&] { return together->run(expected); });
  }
  const std::vector<bench::Times> times = bench::race(contestants, rounds);
  check_baseline(image, expected);

  fmt::print("DCT of {} MiB, host to host, on {}; medians of {} (spread)\n", mebibytes, name, rounds);
  fmt::print("  plain OpenCL        {}\n  clsel, that device  {}\n", times[0].text(), times[1].text());
  if (together) fmt::print("  clsel, all devices  {}\n{}", times[2].text(), together->summary());
  bench::report_target("speed-up over the plain program", times[0].median() / times[1].median(), true, 3.5);
  if (together)
    bench::report_target("all devices' time over that device's", times[2].median() / times[1].median(), false, 1.03);
  options = {};
  options.devices = name.c_str();
  single_runs(options, image, expected, times[0].median());
}

}  // namespace

int main(int argc, char** argv) {
  return common::guard_main("bench-dct", [&] {
    common::CommandLine command_line("bench-dct [options]",
                                     "Times a large DCT through clsel and through plain OpenCL.");
    std::string device;
    std::uint64_t mebibytes = 1024;
    std::uint64_t rounds = 9;
    bool with_all = false;
    command_line.option("device", device, "NAME", "a part of the device's name; the default is the best");
    command_line.option("size", mebibytes, "MIB", "of the image (1024)");
    command_line.option("rounds", rounds, "N", "(9)");
    command_line.flag("all", with_all, "also run clsel with every device selected");
    if (command_line.parse({argv + 1, argv + argc})) run(device, mebibytes, static_cast<int>(rounds), with_all);
    return 0;
  });
}
