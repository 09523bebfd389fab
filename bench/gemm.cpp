// SGEMM with resident operands through clsel, beside calling CLBlast directly.

#include "harness.hpp"

#include <clblast_c.h>
#include <fmt/core.h>

#include <clsel/clsel.hpp>
#include <random>

#include "common/command_line.hpp"

int main(int argc, char** argv) {
  return common::guard_main("bench-gemm", [&] {
    common::CommandLine command_line("bench-gemm [options]", "Times resident SGEMM through clsel and through CLBlast.");
    std::uint64_t n = 4096;
    command_line.option("size", n, "N", "of the square matrices (4096)");
    if (!command_line.parse({argv + 1, argv + argc})) return 0;

    // Small whole numbers, so that both products are exact.
    std::minstd_rand random(1);
    std::vector<float> a(n * n);
    std::vector<float> b(n * n);
    for (auto* matrix : {&a, &b}) std::ranges::generate(*matrix, [&] { return static_cast<float>(random() % 15) - 7; });
    const cl::Device device(clsel::best_device(), true);
    const cl::Context context(device);
    cl::CommandQueue queue(context, device);
    const cl::Buffer direct_a(queue, a.begin(), a.end(), true);
    const cl::Buffer direct_b(queue, b.begin(), b.end(), true);
    const cl::Buffer direct_c(context, CL_MEM_READ_WRITE, n * n * sizeof(float));
    const auto direct = [&] {
      bench::require(CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, n, n, n, 1, direct_a(),
                                  0, n, direct_b(), 0, n, 0, direct_c(), 0, n, &queue(), nullptr) == CLBlastSuccess,
                     "CLBlast's status");
      queue.finish();
    };

    clsel::Runtime runtime;
    const auto left = runtime.buffer(a);
    const auto right = runtime.buffer(b);
    auto product = runtime.zeros<float>(n * n);
    const auto through_clsel = [&] {
      clsel::gemm(n, n, n, left, right, product);
      runtime.wait();
    };
    const auto times =
        bench::race({[&] { return bench::seconds_of(direct); }, [&] { return bench::seconds_of(through_clsel); }}, 31);

    std::vector<float> expected(n * n);
    cl::copy(queue, direct_c, expected.begin(), expected.end());
    float corner = 0;
    for (std::size_t i = 0; i < n; ++i) corner += a[i] * b[i * n];
    bench::require(expected[0] == corner && std::ranges::equal(product.read(), expected), "the product");
    fmt::print("SGEMM, n = {}, on {}; medians of 31 (spread)\n  CLBlast  {}\n  clsel    {}\n", n,
               device.getInfo<CL_DEVICE_NAME>(), times[0].text(), times[1].text());
    bench::report_target("rate over CLBlast's", times[0].median() / times[1].median(), true, 0.97);
    return 0;
  });
}
