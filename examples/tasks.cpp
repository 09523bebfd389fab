// Tasks of very unequal length: the steps that each number's Collatz sequence takes.

#include <clsel/clsel.hpp>
#include <iostream>

constexpr const char* source = R"(
  void collatz(ulong index, ulong number, __global uint* steps) {
    uint count = 0;
    for (; number != 1; ++count) number = number % 2 == 0 ? number / 2 : 3 * number + 1;
    steps[index] = count;
  })";

int main() try {
  clsel::Runtime runtime;
  if (runtime.served()) return 0;
  auto steps = runtime.zeros<std::uint32_t>(100000);
  auto tasks = runtime.tasks<std::uint64_t>(source, "collatz");
  tasks.begin(clsel::write(steps).slice(1));
  for (std::uint64_t number = 1; number <= steps.size(); ++number) tasks.add(number);
  tasks.end();
  std::cout << "the longest takes " << std::ranges::max(steps.read()) << " steps\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
