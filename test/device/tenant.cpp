// A program on a shared node. Its arguments are steps:
//   list       prints the devices that the loader offers
//   context    prints those of a context that is made by type
//   pick       prints the best device
//   lease, share, release, convoy, end     the library's calls
//   launch     a launch through the library
//   +FILE      makes the file
//   ?FILE      waits for the file

#include <array>
#include <clsel/clsel.hpp>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <optional>
#include <thread>

namespace {

std::string name_of(cl_device_id device) {
  std::array<char, 256> name{};
  clGetDeviceInfo(device, CL_DEVICE_NAME, name.size(), name.data(), nullptr);
  return name.data();
}

void list() {
  std::array<cl_platform_id, 8> platforms{};
  cl_uint count = 0;
  clGetPlatformIDs(platforms.size(), platforms.data(), &count);
  for (cl_platform_id platform : std::span(platforms).first(count)) {
    std::array<cl_device_id, 8> devices{};
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, devices.size(), devices.data(), &count);
    for (cl_device_id device : std::span(devices).first(count)) std::cout << name_of(device) << std::endl;
  }
}

void list_context() {
  cl_context context = clCreateContextFromType(nullptr, CL_DEVICE_TYPE_ALL, nullptr, nullptr, nullptr);
  std::array<cl_device_id, 8> devices{};
  clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices.data(), nullptr);
  for (cl_device_id device : devices) std::cout << (device != nullptr ? name_of(device) + "\n" : "");
}

void launch() {
  clsel::Runtime runtime;
  auto count = runtime.zeros<int>(1);
  auto kernel = runtime.kernel("__kernel void k(__global int* x) { ++*x; }", "k");
  std::ofstream("launching").put('\n');
  kernel.launch({1}, count);
  std::cout << "launched " << count.read()[0] << std::endl;
}

}  // namespace

int main(int argc, char** argv) try {
  std::optional<clsel::Lease> lease;
  std::optional<clsel::Convoy> convoy;
  for (const std::string step : std::span(argv + 1, argv + argc)) {
    if (step == "list") list();
    if (step == "context") list_context();
    if (step == "pick") std::cout << name_of(clsel::best_device()) << std::endl;
    if (step == "lease" || step == "share") lease.emplace(step == "lease" ? CLSEL_EXCLUSIVE : CLSEL_SHARED);
    if (step == "release") lease.reset();
    if (step == "convoy") convoy.emplace(0.1);
    if (step == "end") convoy.reset();
    if (step == "launch") launch();
    if (step[0] == '+') std::ofstream(step.substr(1)).put('\n');
    while (step[0] == '?' && !std::filesystem::exists(step.substr(1)))
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
} catch (const clsel::Failure& failure) {
  std::cerr << failure.what() << '\n';
  return failure.status();
}
