#include <cmath>

#include "common/application.hpp"
#include "common/image.hpp"
#include "embedded/heat_cl.hpp"

namespace {

constexpr float rate = 0.2F;
constexpr std::uint64_t lanes = 64;

struct Plate {
  std::uint64_t height = 1024;
  std::uint64_t width = 1024;
};

// Temperatures run from 0 to 1.
files::Array hot_discs(Plate plate) {
  files::Array start(CLSEL_FLOAT32, {plate.height, plate.width});
  const double size = static_cast<double>(std::min(plate.width, plate.height));
  for (std::uint64_t i = 0; i < start.count(); ++i) {
    const std::uint64_t row = i / plate.width;
    for (const auto [across, down, radius] :
         {std::array{0.3, 0.35, 0.16}, {0.68, 0.62, 0.1}, {0.42, 0.8, 0.05}, {0.8, 0.2, 0.025}}) {
      const double x = static_cast<double>(i % plate.width) - across * static_cast<double>(plate.width);
      const double y = static_cast<double>(row) - down * static_cast<double>(plate.height);
      if (x * x + y * y < radius * radius * size * size) start.as<float>()[i] = 1;
    }
  }
  return start;
}

files::Array brightness_of(const std::string& path) {
  std::optional<files::Array> start;
  common::with_image(path, [&]<class Pixel>(const files::Array& image, std::span<Pixel> samples, const char*) {
    const std::span<float> cells =
        start.emplace(CLSEL_FLOAT32, files::Shape{image.shape()[0], image.shape()[1]}).as<float>();
    const std::size_t channels = samples.size() / cells.size();
    const float white = static_cast<float>(channels) * std::max<float>(std::ranges::max(samples), 1);
    for (std::size_t i = 0; i < samples.size(); ++i) cells[i / channels] += static_cast<float>(samples[i]) / white;
  });
  return start.value();
}

void diffuse_on_devices(clsel::Runtime& runtime, std::span<float> cells, Plate plate, std::uint64_t steps) {
  auto kernel = runtime.kernel(embedded::heat_cl, "heat_step");
  std::array buffers{runtime.buffer(cells), runtime.zeros<float>(cells.size())};
  const clsel::Grid grid{{(plate.width + lanes - 1) / lanes * lanes, (plate.height + 3) / 4 * 4}, {lanes, 4}};
  for (std::uint64_t step = 0; step < steps; ++step) {
    kernel.launch(grid, clsel::read(buffers[step % 2]).slice(plate.width).halo(1),
                  clsel::write(buffers[1 - step % 2]).slice(plate.width), static_cast<std::uint32_t>(plate.width),
                  static_cast<std::uint32_t>(plate.height), rate);
  }
  const std::span<const float> result = buffers[steps % 2].read();
  if (steps % 2 == 1) std::copy_n(result.data(), result.size(), buffers[0].write().data());
}

// By the flow across each border between two cells, in double precision.
std::vector<double> diffuse_on_host(std::vector<double> cells, Plate plate, std::uint64_t steps) {
  for (std::uint64_t step = 0; step < steps; ++step) {
    const std::vector<double> before = cells;
    const auto exchange = [&](std::size_t a, std::size_t b) {
      cells[a] += rate * (before[b] - before[a]);
      cells[b] += rate * (before[a] - before[b]);
    };
    for (std::size_t row = 0; row < cells.size(); row += plate.width) {
      for (std::size_t i = row; i + 1 < row + plate.width; ++i) exchange(i, i + 1);
    }
    for (std::size_t i = 0; i + plate.width < cells.size(); ++i) exchange(i, i + plate.width);
  }
  return cells;
}

void check(std::span<const float> cells, const std::vector<double>& expected, std::uint64_t steps) {
  double worst = 0;
  for (std::size_t i = 0; i < cells.size(); ++i)
    worst = std::max(worst, std::isnan(cells[i]) ? 1 : std::abs(cells[i] - expected[i]));
  // Each step may round once the same way.
  const double allowed = 1e-6 + 6e-8 * static_cast<double>(steps);
  common::Application::conclude_check(
      worst <= allowed,
      fmt::format("temperatures differ from the host's by up to {:.2g}, and {:.2g} is allowed", worst, allowed));
}

// From black through red and yellow to white.
void paint(std::span<const float> cells, const files::Array& picture) {
  const std::span samples = picture.as<std::uint8_t>();
  const std::size_t channels = samples.size() / cells.size();
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const float level = static_cast<float>(channels) * cells[i / channels] - static_cast<float>(i % channels);
    samples[i] = static_cast<std::uint8_t>(std::lround(255 * std::clamp(level, 0.0F, 1.0F)));
  }
}

}  // namespace

int main(int argc, char** argv) {
  common::Application app("clsel-heat [IMAGE] [options]",
                          "Lets heat spread over a plate, from a few hot discs or from an image's brightness.");
  std::string input;
  std::string output = "heat.png";
  Plate plate{0, 0};
  std::uint64_t steps = 1000;
  app.command_line.operand("IMAGE", input, false);
  app.command_line.option("width", plate.width, "N", "of the plate, without an image (1024)");
  app.command_line.option("height", plate.height, "N", "the same (1024)");
  app.command_line.option("steps", steps, "N", "(1000)");
  app.command_line.option("output,o", output, "FILE", "a picture, or the temperatures as .npy (heat.png)");
  return app.run(argc, argv, [&](clsel::Runtime& runtime) {
    if (!input.empty() && plate.width + plate.height > 0)
      files::refuse("the image sets the size; leave --width and --height out");
    if (std::max(plate.width, plate.height) > UINT32_MAX)
      files::refuse("a plate has at most {} cells each way", UINT32_MAX);
    const files::Array field = !input.empty() ? brightness_of(input)
                                              : hot_discs({plate.height > 0 ? plate.height : Plate{}.height,
                                                           plate.width > 0 ? plate.width : Plate{}.width});
    plate = {field.shape()[0], field.shape()[1]};
    const std::span<float> cells = field.as<float>();
    const files::Array saved = output.ends_with(".npy")   ? field
                               : output.ends_with(".pgm") ? files::Array(CLSEL_UINT8, field.shape())
                                                          : files::Array(CLSEL_UINT8, {plate.height, plate.width, 3});
    files::check_savable(output, saved);

    std::vector<double> start(cells.begin(), app.check ? cells.end() : cells.begin());
    diffuse_on_devices(runtime, cells, plate, steps);
    if (app.check) check(cells, diffuse_on_host(std::move(start), plate, steps), steps);
    if (saved.type() == CLSEL_UINT8) paint(cells, saved);
    files::save(output, saved);
  });
}
