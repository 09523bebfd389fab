#include <numeric>

#include "common/application.hpp"
#include "common/image.hpp"
#include "embedded/sum_cl.hpp"

namespace {

constexpr std::uint64_t lanes = 64;

template <class Pixel>
std::uint64_t sum_on_devices(clsel::Runtime& runtime, std::span<Pixel> samples, const char* build_option) {
  // Long runs for each work-item are faster, but a small image should still have work-groups to share out.
  const std::uint32_t rounds = samples.size() < 1 << 22 ? 16 : 256;
  const std::uint64_t groups = (samples.size() - 1) / (lanes * rounds) + 1;
  auto kernel = runtime.kernel(embedded::sum_cl, "sum_pixels", build_option);
  auto pixels = runtime.buffer(samples);
  auto totals = runtime.zeros<std::uint64_t>(groups);
  kernel.launch({groups * lanes, lanes}, clsel::read(pixels).group_slice(lanes * rounds), std::uint64_t{samples.size()},
                rounds, clsel::Local{lanes * sizeof(std::uint64_t)}, clsel::write(totals).group_slice(1));
  const auto parts = totals.read();
  return std::accumulate(parts.begin(), parts.end(), std::uint64_t{0});
}

}  // namespace

int main(int argc, char** argv) {
  common::Application app("clsel-sum IMAGE [options]",
                          "Prints the sum of all samples of a PNG, PGM or PPM image. Alpha does not count.");
  std::string path;
  app.command_line.operand("IMAGE", path, true);
  return app.run(argc, argv, [&](clsel::Runtime& runtime) {
    common::with_image(path, [&](const files::Array&, auto samples, const char* build_option) {
      const std::uint64_t sum = sum_on_devices(runtime, samples, build_option);
      if (app.check) {
        const std::uint64_t expected = std::accumulate(samples.begin(), samples.end(), std::uint64_t{0});
        common::Application::conclude_check(sum == expected,
                                            fmt::format("the devices found {} and the host {}", sum, expected));
      }
      fmt::print("{}\n", sum);
    });
  });
}
