// A stencil through the library. Prints the median seconds for one element in one step.

#include "harness.hpp"

#include <fmt/core.h>

#include <clsel/clsel.hpp>

#include "common/command_line.hpp"

namespace {

constexpr std::size_t width = 8192;
constexpr int passes = 5;
constexpr const char* source = R"(
  __kernel void fill(__global uint* a) {
    const size_t x = get_global_id(0), y = get_global_id(1);
    a[y * get_global_size(0) + x] = 3 * x + 5 * y;
  }
  // The mean of a linear function's neighbours is its own value, so each step adds 1 everywhere.
  __kernel void relax(__global const uint* a, __global uint* b) {
    const size_t x = get_global_id(0), y = get_global_id(1), width = get_global_size(0), i = y * width + x;
    const bool rim = x == 0 || y == 0 || x == width - 1 || y == get_global_size(1) - 1;
    b[i] = 1 + (rim ? a[i] : (a[i - 1] + a[i + 1] + a[i - width] + a[i + width]) / 4);
  }
)";

}  // namespace

int main(int argc, char** argv) {
  return common::guard_main("bench-beyond", [&] {
    common::CommandLine command_line("bench-beyond BYTES STEPS [--distributed]",
                                     "Times a stencil on two buffers of BYTES in all.");
    std::string bytes;
    std::string given_steps;
    bool distributed = false;
    command_line.operand("BYTES", bytes, true);
    command_line.operand("STEPS", given_steps, true);
    command_line.flag("distributed", distributed, "keep no copy on the head");
    if (!command_line.parse({argv + 1, argv + argc})) return 0;
    const std::size_t rows = std::stoull(bytes) / 2 / sizeof(cl_uint) / width;
    const std::size_t steps = std::stoull(given_steps);

    clsel::Runtime runtime;
    if (runtime.served()) return 0;
    const auto grid = [&] {
      return distributed ? runtime.distributed<cl_uint>(rows * width) : runtime.zeros<cl_uint>(rows * width);
    };
    auto a = grid();
    auto b = grid();
    const clsel::Grid all{{width, rows}, {256, 1}};
    runtime.kernel(source, "fill").launch(all, clsel::write(a).slice(width));
    auto relax = runtime.kernel(source, "relax");
    const auto pass = [&] {
      for (std::size_t step = 0; step < steps; ++step) {
        relax.launch(all, clsel::read(a).slice(width).halo(1), clsel::write(b).slice(width));
        std::swap(a, b);
      }
      runtime.wait();
    };
    const bench::Times times = bench::race({[&] { return bench::seconds_of(pass); }}, passes).front();

    std::vector<cl_uint> part(64 * width);
    for (std::size_t first = 0; first < rows * width; first += part.size()) {
      part.resize(std::min(part.size(), rows * width - first));
      a.copy_out(first, part);
      std::size_t wrong = 0;
      for (std::size_t i = first; i < first + part.size(); ++i)
        wrong += part[i - first] != 3 * (i % width) + 5 * (i / width) + (passes + 1) * steps ? 1 : 0;
      bench::require(wrong == 0, "the grid");
    }
    fmt::print("{}\n", times.median() / static_cast<double>(steps * rows * width));
    return 0;
  });
}
