#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "common/application.hpp"
#include "common/image.hpp"
#include "embedded/dct_cl.hpp"

namespace {

constexpr std::uint64_t block = 8;

// An image as one plane for each channel, with its last row and column repeated to fill whole blocks.
template <class Pixel>
struct Planes {
  Planes(const files::Array& image, std::span<Pixel> samples)
      : pixels(samples), rows(image.shape()[0]), columns(image.shape()[1]), channels(samples.size() / rows / columns) {}

  Pixel at(std::uint64_t channel, std::uint64_t y, std::uint64_t x) const {
    return pixels[(std::min(y, rows - 1) * columns + std::min(x, columns - 1)) * channels + channel];
  }
  files::Shape shape() const {
    return channels == 1 ? files::Shape{height, width} : files::Shape{channels, height, width};
  }

  std::span<Pixel> pixels;
  std::uint64_t rows;
  std::uint64_t columns;
  std::uint64_t channels;
  std::uint64_t height = (rows + block - 1) / block * block;
  std::uint64_t width = (columns + block - 1) / block * block;
};

template <class Pixel>
void transform(clsel::Runtime& runtime, const Planes<Pixel>& planes, const char* build_option,
               std::span<float> result) {
  const bool as_it_is = planes.channels == 1 && result.size() == planes.pixels.size();
  auto image = as_it_is ? runtime.buffer(planes.pixels) : runtime.zeros<Pixel>(result.size());
  Pixel* next = image.write().data();
  for (std::uint64_t row = 0; row < planes.channels * planes.height && !as_it_is; ++row) {
    for (std::uint64_t x = 0; x < planes.width; ++x) *next++ = planes.at(row / planes.height, row % planes.height, x);
  }
  auto coefficients = runtime.buffer(result);
  auto kernel = runtime.kernel(embedded::dct_cl, "dct8x8", build_option);
  const auto across = static_cast<std::uint32_t>(planes.width / block);
  kernel.launch({{across, planes.channels * planes.height / block}}, clsel::read(image).slice(block * planes.width),
                clsel::write(coefficients).slice(block * planes.width), across);
  coefficients.read();
}

// Against the transform's definition, in double precision.
template <class Pixel>
double largest_error(const Planes<Pixel>& planes, std::span<const float> result) {
  std::array<std::array<double, block>, block> basis{};
  for (std::size_t u = 0; u < block; ++u) {
    for (std::size_t x = 0; x < block; ++x) {
      basis[u][x] = std::sqrt((u == 0 ? 1.0 : 2.0) / block) *
                    std::cos(std::numbers::pi * static_cast<double>((2 * x + 1) * u) / (2 * block));
    }
  }
  double largest = 0;
  for (std::uint64_t row = 0; row < planes.channels * planes.height; ++row) {
    const std::uint64_t top = row % planes.height / block * block;
    for (std::uint64_t left = 0; left < planes.width; left += block) {
      std::array<double, block> columns{};
      for (std::uint64_t i = 0; i < block * block; ++i) {
        columns[i % block] +=
            basis[row % block][i / block] * planes.at(row / planes.height, top + i / block, left + i % block);
      }
      for (std::uint64_t u = 0; u < block; ++u) {
        double error = result[row * planes.width + left + u];
        for (std::uint64_t x = 0; x < block; ++x) error -= basis[u][x] * columns[x];
        largest = std::isnan(error) ? HUGE_VAL : std::max(largest, std::abs(error));
      }
    }
  }
  return largest;
}

}  // namespace

int main(int argc, char** argv) {
  common::Application app("clsel-dct IMAGE [-o FILE] [options]",
                          "Computes the orthonormal 8x8 DCT of each channel of a PNG, PGM or PPM image.");
  std::string path;
  std::string output;
  app.command_line.operand("IMAGE", path, true);
  app.command_line.option("output,o", output, "FILE", "save the float32 coefficients, as .npy or raw");
  return app.run(argc, argv, [&](clsel::Runtime& runtime) {
    common::with_image(
        path, [&]<class Pixel>(const files::Array& image, std::span<Pixel> samples, const char* build_option) {
          const Planes<Pixel> planes(image, samples);
          const files::Array result(CLSEL_FLOAT32, planes.shape());
          if (!output.empty()) files::check_savable(output, result);
          transform(runtime, planes, build_option, result.as<float>());
          if (app.check) {
            // A coefficient is at most 8 times the brightest pixel, and is rounded a few times on the way.
            const double limit = 8.0 * std::numeric_limits<Pixel>::max() * 8 * std::numeric_limits<float>::epsilon();
            const double error = largest_error(planes, result.as<float>());
            common::Application::conclude_check(
                error <= limit, fmt::format("the largest error is {:.2g}, and the limit {:.2g}", error, limit));
          }
          if (!output.empty()) files::save(output, result);
          double energy = 0;
          for (const float coefficient : result.as<float>()) energy += double{coefficient} * coefficient;
          fmt::print("{} blocks, energy {:.7g}\n", result.count() / (block * block), energy);
        });
  });
}
