// High-Performance Linpack: the input file and the result lines are HPL's.

#include <array>
#include <chrono>
#include <cmath>
#include <cstring>
#include <numeric>

#include "common/application.hpp"
#include "embedded/hpl_cl.hpp"
#include "files/io.hpp"
#include "lu/hpl_input.hpp"
#include "lu/system.hpp"

namespace {

constexpr double epsilon = 0x1p-53;
// A system of so many blocks has launches of every kind, so drivers compile nothing once the clock runs.
constexpr std::uint64_t warming_blocks = 3;
// In HPL's code: wall time, a look-ahead of one, and right-looking factorisations.
constexpr const char* variant = "WR10R2R1";

struct Result {
  double seconds = 0;
  std::size_t devices = 0;
  bool tuned = false;
  std::vector<double> x;
};

Result run_test(clsel::Runtime& runtime, std::uint64_t n, std::uint64_t block) {
  clsel::Kernel generate = runtime.kernel(embedded::hpl_cl, "generate");
  lu::System system(runtime, n, block, 1, lu::RowSolver::inverse);
  const lu::Layout& layout = system.layout();
  for (std::size_t i = 0; i < layout.slabs.size(); ++i) {
    const lu::Slab& slab = layout.slabs[i];
    const bool is_side = slab.first >= layout.order;
    generate.launch({{slab.width, layout.order}, {std::gcd(slab.width, 128U), 1}}, n, is_side ? n : slab.first,
                    is_side ? 1 : slab.width, is_side ? 1 : 0, clsel::write(system.slab(i)).slice(slab.width));
  }
  runtime.wait();
  const auto start = std::chrono::steady_clock::now();
  try {
    const std::span<const double> x = system.solve().first(n);
    return {std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
            system.devices_used(),
            system.tuned(),
            {x.begin(), x.end()}};
  } catch (const lu::Singular&) {
    throw clsel::Failure(CLSEL_FAILED, "a pivot of the random matrix was zero, so a device computes wrongly");
  }
}

// A NaN is the largest.
double larger(double a, double b) { return std::isnan(a) || a > b ? a : b; }

double scaled_residual(clsel::Runtime& runtime, std::vector<double>& x) {
  const std::uint64_t n = x.size();
  auto sizes = runtime.zeros<double>(3 * n);
  const auto unknowns = runtime.buffer(x);
  runtime.kernel(embedded::hpl_cl, "residuals")
      .launch({(n + 63) / 64 * 64, 64}, n, clsel::read(unknowns), clsel::write(sizes).slice(3));
  std::array<double, 3> norms{};
  double x_norm = 0;
  const std::span<const double> rows = sizes.read();
  for (std::size_t i = 0; i < rows.size(); ++i) norms[i % 3] = larger(norms[i % 3], rows[i]);
  for (const double value : x) x_norm = larger(x_norm, std::abs(value));
  const auto [residual, a_norm, b_norm] = norms;
  return residual / (epsilon * (a_norm * x_norm + b_norm) * static_cast<double>(n));
}

class Report {
 public:
  explicit Report(const lu::HplInput& input) : input_(input) {
    if (input.output_device != 6 && input.output_device != 7) {
      file_.reset(std::fopen(input.output_file.c_str(), "w"));
      if (!file_) files::refuse("cannot write {}: {}", input.output_file, std::strerror(errno));
    }
    rule('=');
    print("HPLinpack by clsel {}: LU with partial pivoting on OpenCL devices\n", clsel_version());
    rule('=');
    print("\nThe following parameter values will be used:\n\n");
    for (const auto& [name, values] : {std::pair("N ", &input.orders), {"NB", &input.blocks}}) {
      print("{}     :", name);
      for (const std::uint64_t value : *values) print("{:8} ", value);
      print("\n");
    }
    print(
        "\nThese settings do not apply, since clsel deals out the columns by the devices' speed and has one "
        "algorithm:\n"
        "PMAP, P, Q, PFACT, NBMIN, NDIV, RFACT, BCAST, DEPTH, SWAP, L1, U, EQUIL and ALIGN.\n\n");
    print("- The relative machine precision (eps) is taken to be     {:21.6e}\n", epsilon);
    print("- Computational tests pass if scaled residuals are less than      {:11.1f}\n\n", input.threshold);
  }

  void add_time(std::uint64_t n, std::uint64_t block, const Result& result) {
    const auto order = static_cast<double>(n);
    rule('=');
    print("T/V                N    NB     P     Q               Time                 Gflops\n");
    rule('-');
    print("{}{:12} {:5} {:5} {:5} {:18.2f}    {:19.4e}\n", variant, n, block, 1, result.devices, result.seconds,
          1e-9 * order * order * (2 * order / 3 + 1.5) / result.seconds);
    ++unchecked_;
  }

  void add_residual(double residual) {
    const bool passed = residual < input_.threshold;
    rule('-');
    print("||Ax-b||_oo/(eps*(||A||_oo*||x||_oo+||b||_oo)*N)= {:16.8e} ...... {}\n", residual,
          passed ? "PASSED" : "FAILED");
    --unchecked_;
    ++(passed ? passed_ : failed_);
  }

  // Returns whether no test has failed.
  bool end() {
    const std::size_t all = input_.orders.size() * input_.blocks.size();
    rule('=');
    print("\nFinished {:6} tests with the following results:\n", all);
    if (input_.threshold <= 0) print("         {:6} tests completed without checking,\n", unchecked_);
    if (input_.threshold > 0)
      print(
          "         {:6} tests completed and passed residual checks,\n         {:6} tests completed and failed "
          "residual checks,\n",
          passed_, failed_);
    print("         {:6} tests skipped because of illegal input values.\n", all - passed_ - failed_ - unchecked_);
    rule('-');
    print("\nEnd of Tests.\n");
    rule('=');
    return failed_ == 0;
  }

 private:
  template <class... Args>
  void print(fmt::format_string<Args...> format, Args&&... args) {
    std::FILE* out = file_ ? file_.get() : input_.output_device == 7 ? stderr : stdout;
    fmt::print(out, format, std::forward<Args>(args)...);
    if (std::fflush(out) != 0)
      throw clsel::Failure(CLSEL_FAILED, fmt::format("cannot write the results: {}", std::strerror(errno)));
  }
  void rule(char mark) { print("{}\n", std::string(80, mark)); }

  const lu::HplInput& input_;
  files::File file_;
  std::size_t passed_ = 0;
  std::size_t failed_ = 0;
  std::size_t unchecked_ = 0;
};

lu::HplInput read_input(const std::string& path) {
  const std::string text = files::read_text(path);
  try {
    return lu::parse_hpl_input(text);
  } catch (const clsel::Failure& failure) {
    files::refuse("{}: {}", path, failure.what());
  }
}

}  // namespace

int main(int argc, char** argv) {
  common::Application app("clsel-hpl [HPL.dat] [options]", "Runs the Linpack benchmark on every selected device.");
  std::string path = "HPL.dat";
  app.command_line.operand("HPL.dat", path, false);
  app.needs_fp64 = true;
  app.splits_launches = false;
  return app.run(argc, argv, [&](clsel::Runtime& runtime) {
    const lu::HplInput input = read_input(path);
    Report report(input);
    bool advised = false;
    bool all_fit = true;
    for (const std::uint64_t n : input.orders) {
      for (const std::uint64_t block : input.blocks) {
        if (n == 0) continue;
        if (n > warming_blocks * block) run_test(runtime, warming_blocks * block, block);
        Result result;
        try {
          result = run_test(runtime, n, block);
        } catch (const lu::TooLarge& refusal) {
          fmt::print(stderr, "clsel-hpl: skipping N = {}: {}\n", n, refusal.what());
          all_fit = false;
          continue;
        }
        report.add_time(n, block, result);
        if (input.threshold > 0) report.add_residual(scaled_residual(runtime, result.x));
        if (!result.tuned && !std::exchange(advised, true))
          fmt::print(
              stderr,
              "clsel-hpl: CLBlast is not tuned here; `clsel tune --type float64` may make it several times faster\n");
      }
    }
    if (!report.end()) throw clsel::Failure(CLSEL_FAILED, "a residual check has failed");
    if (!all_fit) files::refuse("some sizes in {} are too large for the devices", path);
  });
}
