#include <algorithm>

#include "embedded/self_test_cl.hpp"
#include "probes/probes.hpp"

namespace clsel::probes {
namespace {

constexpr std::size_t test_items = 256;
// Mesa's llvmpipe ends a kernel's loops after 65,535 iterations in all, and says nothing.
constexpr cl_uint long_loop = 70000;

bool loop_is_right(const Rig& rig, cl_program program, cl_uint steps) {
  constexpr cl_uint lanes = 8;
  const auto kernel = cl::create_kernel(program, "loop");
  const auto out = rig.upload(std::vector<cl_uint>(lanes));
  Rig::set_arguments(kernel, out, steps);
  rig.run(kernel, lanes);
  std::vector<cl_uint> expected;
  for (cl_uint lane = 0; lane < lanes; ++lane) {
    cl_uint x = lane;
    for (cl_uint i = 0; i < steps; ++i) x = (x * 1664525U + 1013904223U) ^ (x >> 7U);
    expected.push_back(x);
  }
  return rig.download<cl_uint>(out, lanes) == expected;
}

bool groups_are_right(const Rig& rig, cl_program program) {
  constexpr std::size_t offset = 192;
  const auto kernel = cl::create_kernel(program, "groups");
  const auto out = rig.upload(std::vector<cl_uint>(test_items));
  const std::size_t local = std::min<std::size_t>(64, rig.group_size(kernel));
  Rig::set_arguments(kernel, out, cl_uint{offset});
  rig.queue.launch(kernel.get(), 1, &offset, &test_items, &local);
  std::vector<cl_uint> expected;
  for (std::size_t i = 0; i < test_items; ++i) {
    const std::size_t mirror = offset + i / local * local + (local - 1 - i % local);
    expected.push_back(static_cast<cl_uint>(2 * mirror * mirror + 1 + i / local + offset));
  }
  return rig.download<cl_uint>(out, test_items) == expected;
}

bool atomics_are_right(const Rig& rig, cl_program program) {
  const auto kernel = cl::create_kernel(program, "atomics");
  const auto out = rig.upload(std::vector<cl_uint>(4));
  Rig::set_arguments(kernel, out, cl_uint{3});
  rig.run(kernel, test_items);
  return rig.download<cl_uint>(out, 4) == std::vector<cl_uint>(4, 3 * test_items / 4);
}

}  // namespace

std::string self_test(const Rig& rig) {
  rig.step("the first compilation");
  const auto program = rig.context.build(embedded::self_test_cl, "");
  const auto require = [&](std::string_view what, auto&& test) {
    rig.step(what);
    expect(test(), what);
  };
  require("the self-test of integer arithmetic", [&] { return loop_is_right(rig, program.get(), 100); });
  require("the self-test of work-groups", [&] { return groups_are_right(rig, program.get()); });
  require("the self-test of global atomics", [&] { return atomics_are_right(rig, program.get()); });
  rig.step("the self-test of long loops");
  if (loop_is_right(rig, program.get(), long_loop)) return {};
  expect(loop_is_right(rig, program.get(), 65000), "the self-test of long loops");
  return std::string(loop_limit);
}

}  // namespace clsel::probes
