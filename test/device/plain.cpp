// A plain OpenCL program on the first device: test-plain KERNEL N [LAUNCHES [PASSES]].
//
// Each pass writes the input, launches and waits LAUNCHES times, and reads and checks the result. It prints the seconds
// of the whole pass and of its median launch.

#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_ENABLE_EXCEPTIONS
#define CL_HPP_CL_1_2_DEFAULT_BUILD

#include <CL/opencl.hpp>
#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <iostream>
#include <random>

#include "embedded/plain_cl.hpp"

namespace {

using Floats = std::vector<float>;

struct Problem {
  std::size_t inputs;
  std::size_t outputs;
  cl::NDRange global;
  cl::NDRange local;
  std::function<double(const Floats&, std::size_t)> expected;
};

double pull(const Floats& in, std::size_t i) {
  const float* own = &in[i / 4 * 4];
  double sum = 0;
  for (std::size_t other = 0; other < in.size() && i % 4 < 3; other += 4) {
    const double distance = std::hypot(in[other] - own[0], in[other + 1] - own[1], in[other + 2] - own[2]);
    sum += (in[other + i % 4] - in[i]) * in[other + 3] / std::pow(distance * distance + 0.01, 1.5);
  }
  return sum;
}

Problem problem_of(const std::string& name, std::size_t n) {
  const std::size_t side = (n + 15) / 16 * 16;
  const std::size_t groups = (n * n + 127) / 128;
  const auto product = [n](const Floats& in, std::size_t i) {
    double sum = 0;
    for (std::size_t k = 0; k < n; ++k) sum += in[i / n * n + k] * in[k * n + i % n];
    return sum;
  };
  const auto stencil = [n](const Floats& in, std::size_t i) {
    return (in[i % n > 0 ? i - 1 : i] + in[i % n + 1 < n ? i + 1 : i] + in[i >= n ? i - n : i] +
            in[i + n < n * n ? i + n : i]) /
           4;
  };
  const auto reduction = [n](const Floats& in, std::size_t group) {
    double sum = 0;
    for (std::size_t i = 128 * group; i < std::min(128 * group + 128, n * n); ++i) sum += in[i];
    return sum;
  };
  if (name == "product") return {n * n, n * n, {n, n}, {16, 16}, product};
  if (name == "stencil") return {n * n, n * n, {side, side}, {16, 16}, stencil};
  if (name == "transpose")
    return {
        n * n, n * n, {side, side}, {16, 16}, [n](const Floats& in, std::size_t i) { return in[i % n * n + i / n]; }};
  if (name == "reduction") return {n * n, groups, 128 * groups, 128, reduction};
  return {4 * n, 4 * n, n, 64, pull};
}

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void run(const std::string& name, std::size_t n, std::size_t launches, std::size_t passes) {
  const Problem problem = problem_of(name, n);
  std::vector<cl::Device> devices;
  cl::Platform::get().getDevices(CL_DEVICE_TYPE_ALL, &devices);
  const cl::Context context(devices.at(0));
  const cl::CommandQueue queue(context);
  cl::Kernel kernel(cl::Program(context, embedded::plain_cl, true), name.c_str());
  Floats in(problem.inputs);
  Floats out(problem.outputs);
  std::minstd_rand random(9);
  const auto next = [&] { return static_cast<float>(random() % 1024) / 1024; };
  std::generate_n(in.begin(), std::min<std::size_t>(in.size(), 100003), next);
  for (std::size_t done = 100003; done < in.size(); done += 100003)
    std::copy_n(in.data(), std::min<std::size_t>(in.size() - done, 100003), &in[done]);
  const cl::Buffer input(context, CL_MEM_READ_ONLY, 4 * in.size());
  const cl::Buffer output(context, CL_MEM_WRITE_ONLY, 4 * out.size());
  cl_uint position = 0;
  kernel.setArg(position++, input);
  if (name == "product") kernel.setArg(position++, input);
  kernel.setArg(position++, output);
  if (name == "reduction") kernel.setArg(position++, cl::Local(4 * 128));
  kernel.setArg(position, static_cast<cl_int>(name == "reduction" ? n * n : n));

  for (std::size_t pass = 0; pass < passes; ++pass) {
    std::rotate(in.begin(), in.begin() + 1, in.end());
    std::vector<double> times(launches);
    const double seconds = seconds_of([&] {
      queue.enqueueWriteBuffer(input, CL_TRUE, 0, 4 * in.size(), in.data());
      for (double& time : times) {
        time = seconds_of([&] {
          queue.enqueueNDRangeKernel(kernel, cl::NullRange, problem.global, problem.local);
          queue.finish();
        });
      }
      queue.enqueueReadBuffer(output, CL_TRUE, 0, 4 * out.size(), out.data());
    });
    const std::size_t samples = std::clamp<std::size_t>(4'000'000 / n, 100, 20'000);
    for (std::size_t i = 0; i < out.size(); i += out.size() / samples | 1U) {
      const double wanted = problem.expected(in, i);
      if (!(std::abs(out[i] - wanted) <=
            1e-3 * std::abs(wanted) + (name == "nbody" ? 1e-4 * static_cast<double>(n) : 0)))
        throw std::runtime_error("element " + std::to_string(i) + " is wrong");
    }
    std::ranges::sort(times);
    std::cout << seconds << ' ' << times[launches / 2] << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv, argv + argc);
    run(words.at(1), std::stoul(words.at(2)), argc > 3 ? std::stoul(words[3]) : 1, argc > 4 ? std::stoul(words[4]) : 1);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "test-plain: " << error.what() << '\n';
    return 1;
  }
}
