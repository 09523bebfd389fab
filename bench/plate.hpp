#pragma once

// What the stencil's two programs share.

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_CL_1_2_DEFAULT_BUILD

#include <CL/opencl.hpp>
#include <chrono>
#include <cmath>
#include <numbers>
#include <stdexcept>

#include "embedded/programs_cl.hpp"

namespace bench {

inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline void require(bool right) {
  if (!right) throw std::runtime_error("the result is wrong");
}

/// The first device of the first platform, as most programs take it.
struct FirstDevice {
  FirstDevice() { program.build(); }

  cl::Context context{CL_DEVICE_TYPE_ALL};
  cl::CommandQueue queue{context};
  cl::Program program{context, embedded::programs_cl};
};

/// A square plate with a rim of zeros that holds one standing wave. A step only scales it, so any cell can be checked
/// after any number of steps.
struct Plate {
  std::size_t side = 0;

  std::size_t pitch() const { return side + 2; }
  double angle() const {
    const std::size_t half_waves = 1 + side / 512;
    return static_cast<double>(half_waves) * std::numbers::pi / static_cast<double>(side + 1);
  }

  /// `count` rows from `first`, rim included, after so many steps.
  std::vector<float> rows(std::size_t first, std::size_t count, std::size_t steps) const {
    std::vector<double> wave(pitch());
    for (std::size_t i = 1; i <= side; ++i) wave[i] = std::sin(angle() * static_cast<double>(i));
    const double scale = std::pow(std::cos(angle()), steps);
    std::vector<float> cells(count * pitch());
    for (std::size_t i = 0; i < cells.size(); ++i)
      cells[i] = static_cast<float>(scale * wave[first + i / pitch()] * wave[i % pitch()]);
    return cells;
  }

  void check(const std::vector<float>& cells, std::size_t first, std::size_t steps) const {
    const std::vector<float> expected = rows(first, cells.size() / pitch(), steps);
    const double tolerance = 2e-3 * std::pow(std::cos(angle()), steps);
    for (std::size_t i = 0; i < cells.size(); ++i) require(std::abs(cells[i] - expected[i]) <= tolerance);
  }
};

}  // namespace bench
