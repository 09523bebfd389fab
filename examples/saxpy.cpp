// The Dispatch level: SAXPY on all selected devices, and under mpirun on all ranks.

#include <clsel/clsel.hpp>
#include <iostream>

constexpr const char* source = R"(
  __kernel void saxpy(float a, __global const float* x, __global float* y) {
    const size_t i = get_global_id(0);
    y[i] += a * x[i];
  })";

int main() try {
  clsel::Runtime runtime;
  if (runtime.served()) return 0;
  std::vector<float> x(1 << 20, 3);
  std::vector<float> y(1 << 20, 1);
  auto saxpy = runtime.kernel(source, "saxpy");
  auto xs = runtime.buffer(x);
  auto ys = runtime.buffer(y);
  saxpy.launch({x.size()}, 2.0F, clsel::read(xs).slice(1), clsel::update(ys).slice(1));
  runtime.finish();
  std::cout << std::ranges::count(y, 7) << " of " << y.size() << " elements are 7\n" << runtime.summary();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
