// CLBlast's own DGEMM on one device. Prints GFLOP/s for each shape.

#include "harness.hpp"

#include <clblast_c.h>
#include <fmt/core.h>

#include <boost/algorithm/string.hpp>

#include "common/command_line.hpp"

namespace {

std::vector<std::string> parts_of(const std::string& text, const char* separators) {
  std::vector<std::string> parts;
  return boost::split(parts, text, boost::is_any_of(separators));
}

void use_tuning(const cl::Device& device, const std::string& parameters) {
  const std::vector<std::string> words = parts_of(parameters, "=,");
  std::vector<const char*> names;
  std::vector<std::size_t> values;
  for (std::size_t i = 0; i < words.size(); i += 2) {
    names.push_back(words[i].c_str());
    values.push_back(std::stoul(words.at(i + 1)));
  }
  const char* threshold = "XGEMM_MIN_INDIRECT_SIZE";
  const std::size_t always = 1;
  bench::require(CLBlastOverrideParameters(device(), "Xgemm", CLBlastPrecisionDouble, names.size(), names.data(),
                                           values.data()) == CLBlastSuccess &&
                     CLBlastOverrideParameters(device(), "GemmRoutine", CLBlastPrecisionDouble, 1, &threshold,
                                               &always) == CLBlastSuccess,
                 "CLBlast's status");
}

// In the layout in which CLBlast copies nothing.
double gflops(const cl::Context& context, cl::CommandQueue& queue, std::size_t m, std::size_t n, std::size_t k,
              double seconds) {
  std::vector<double> values(std::max(m, n) * k);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 1021) - 510;
  const cl::Buffer input(queue, values.begin(), values.end(), true);
  const cl::Buffer output(context, CL_MEM_READ_WRITE, m * n * sizeof(double));
  const auto multiply = [&] {
    bench::require(CLBlastDgemm(CLBlastLayoutColMajor, CLBlastTransposeNo, CLBlastTransposeYes, m, n, k, 1, input(), 0,
                                m, input(), 0, n, 0, output(), 0, m, &queue(), nullptr) == CLBlastSuccess,
                   "CLBlast's status");
    queue.finish();
  };
  multiply();
  bench::Times times;
  for (double spent = 0; spent < seconds || times.seconds.size() < 3;)
    spent += times.seconds.emplace_back(bench::seconds_of(multiply));
  double found = 0;
  double expected = 0;
  queue.enqueueReadBuffer(output, CL_TRUE, (m * n - 1) * sizeof found, sizeof found, &found);
  for (std::size_t i = 1; i <= k; ++i) expected += values[i * m - 1] * values[i * n - 1];
  bench::require(found == expected, "the product");
  return 2e-9 * static_cast<double>(m * n * k) / times.median();
}

}  // namespace

int main(int argc, char** argv) {
  return common::guard_main("bench-dgemm", [&] {
    common::CommandLine command_line("bench-dgemm SHAPES [options]",
                                     "Times CLBlast's DGEMM for shapes such as 512x512x512,256x4096x256.");
    std::string shapes;
    std::string name;
    std::string parameters;
    double seconds = 0.5;
    command_line.operand("SHAPES", shapes, true);
    command_line.option("device", name, "NAME", "a part of its name");
    command_line.option("parameters", parameters, "LIST", "of the kernel Xgemm, as in KWG=16,KWI=2");
    command_line.option("seconds", seconds, "SECONDS", "for each shape");
    if (!command_line.parse({argv + 1, argv + argc})) return 0;
    const cl::Device device = bench::find_device(name);
    if (!parameters.empty()) use_tuning(device, parameters);
    const cl::Context context(device);
    cl::CommandQueue queue(context, device);
    for (const std::string& shape : parts_of(shapes, ",")) {
      const std::vector<std::string> sides = parts_of(shape, "x");
      fmt::print("{:.5g}\n", gflops(context, queue, std::stoul(sides.at(0)), std::stoul(sides.at(1)),
                                    std::stoul(sides.at(2)), seconds));
    }
    return 0;
  });
}
