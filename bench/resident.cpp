// Transfers and resident launches on one device, each beside plain OpenCL.

#include "harness.hpp"

#include <fmt/core.h>

#include <clsel/clsel.hpp>
#include <numeric>

#include "common/command_line.hpp"
#include "embedded/heat_cl.hpp"

namespace {

using bench::report_target;
using bench::seconds_of;
using Words = std::vector<std::uint32_t>;

constexpr const char* source = R"(
  __kernel void next(__global const uint* in, __global uint* out) { out[get_global_id(0)] = in[get_global_id(0)] + 1; }
  __kernel void empty(__global uint* out) {})";

void require_next(std::span<const std::uint32_t> out, const char* who) {
  std::uint32_t expected = 0;
  bench::require(std::ranges::all_of(out, [&](std::uint32_t word) { return word == ++expected; }), who);
}

// Both directions at once from pinned memory, with no kernel and nothing to wait for: all that the link can do.
class Link {
 public:
  Link(const bench::Plain& plain, std::size_t bytes) : bytes_(bytes) {
    for (Way& way : ways_) {
      way.queue = cl::CommandQueue(plain.context, plain.device);
      way.device = cl::Buffer(plain.context, CL_MEM_READ_WRITE, bytes);
      way.pinned = cl::Buffer(plain.context, CL_MEM_ALLOC_HOST_PTR, bytes);
      way.host = way.queue.enqueueMapBuffer(way.pinned, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes);
    }
  }

  double run(std::size_t piece) const {
    return seconds_of([&] {
      for (std::size_t done = 0; done < bytes_; done += piece) {
        const std::size_t size = std::min(piece, bytes_ - done);
        ways_[0].queue.enqueueWriteBuffer(ways_[0].device, CL_FALSE, done, size,
                                          static_cast<char*>(ways_[0].host) + done);
        ways_[1].queue.enqueueReadBuffer(ways_[1].device, CL_FALSE, done, size,
                                         static_cast<char*>(ways_[1].host) + done);
        for (const Way& way : ways_) way.queue.flush();
      }
      for (const Way& way : ways_) way.queue.finish();
    });
  }

 private:
  struct Way {
    cl::CommandQueue queue;
    cl::Buffer device;
    cl::Buffer pinned;
    void* host = nullptr;
  };
  std::size_t bytes_;
  std::array<Way, 2> ways_;
};

double pass(clsel::Kernel& kernel, clsel::Buffer<std::uint32_t>& in, clsel::Buffer<std::uint32_t>& out) {
  // Announcing new contents makes every pass upload them.
  in.write();
  std::ranges::fill(out.write(), 0);
  std::span<const std::uint32_t> result;
  const double seconds = seconds_of([&] {
    kernel.launch({in.size(), 256}, clsel::read(in).slice(1), clsel::write(out).slice(1));
    result = out.read();
  });
  require_next(result, "clsel's pass");
  return seconds;
}

void transfers(const bench::Plain& plain, clsel::Runtime& runtime, std::size_t bytes, int rounds) {
  const std::size_t count = bytes / 4;
  std::array<Words, 4> memory{Words(count), Words(count), Words(count), Words(count)};
  auto kernel = runtime.kernel(source, "next");
  std::array own{runtime.zeros<std::uint32_t>(count), runtime.zeros<std::uint32_t>(count)};
  std::array kept{runtime.buffer(memory[2]), runtime.buffer(memory[3])};
  for (const std::span words : {std::span(memory[0]), kept[0].write(), own[0].write()})
    std::iota(words.begin(), words.end(), 0);
  const Link link(plain, bytes);
  const std::array<cl::Buffer, 2> plain_buffers{
      {{plain.context, CL_MEM_READ_ONLY, bytes}, {plain.context, CL_MEM_WRITE_ONLY, bytes}}};
  cl::KernelFunctor<cl::Buffer, cl::Buffer> plain_kernel(plain.program, "next");
  cl::CommandQueue queue = plain.queue;

  const auto plain_pass = [&] {
    const double seconds = seconds_of([&] {
      queue.enqueueWriteBuffer(plain_buffers[0], CL_FALSE, 0, bytes, memory[0].data());
      plain_kernel({queue, count, 256}, plain_buffers[0], plain_buffers[1]);
      queue.enqueueReadBuffer(plain_buffers[1], CL_TRUE, 0, bytes, memory[1].data());
    });
    require_next(memory[1], "the plain pass");
    return seconds;
  };
  const auto once = [&] {
    std::array fresh{runtime.buffer(memory[0]), runtime.buffer(memory[1])};
    return pass(kernel, fresh[0], fresh[1]);
  };
  const auto again = [&] { return pass(kernel, kept[0], kept[1]); };
  const std::array first_passes{again(), again(), again()};
  const auto times = bench::race({plain_pass, [&] { return link.run(16 << 20); }, [&] { return link.run(bytes); },
                                  [&] { return pass(kernel, own[0], own[1]); }, once, again},
                                 rounds);

  fmt::print("{0} MiB in, a light kernel, {0} MiB out; medians of {1} (spread)\n", bytes >> 20, rounds);
  const std::array names{"plain OpenCL",   "the link, 16 MiB pieces", "the link, in one piece",
                         "clsel's memory", "the program's, once",     "the program's, again"};
  for (std::size_t i = 0; i < names.size(); ++i) {
    fmt::print("  {:<26}{}, {:.1f} GB/s\n", names[i], times[i].text(),
               2e-9 * static_cast<double>(bytes) / times[i].median());
  }
  fmt::print("  its first three passes    {:.4g}, {:.4g} and {:.4g} ms\n", 1e3 * first_passes[0], 1e3 * first_passes[1],
             1e3 * first_passes[2]);
  report_target("clsel's memory over the link's rate",
                std::min(times[1].median(), times[2].median()) / times[3].median(), true, 0.9);
  report_target("speed-up when used once", times[0].median() / times[4].median(), true, 4);
  report_target("speed-up when used again", times[0].median() / times[5].median(), true, 10);
}

void stencil(const cl::Device& device, clsel::Runtime& runtime, std::uint32_t side, int rounds) {
  constexpr int steps = 1000;
  constexpr float rate = 0.2F;
  std::vector<float> start(std::size_t{side} * side);
  for (std::size_t i = 0; i < start.size(); ++i) start[i] = static_cast<float>(1 + i % 1021);
  bench::Plain plain(device, embedded::heat_cl);
  std::array<cl::Buffer, 2> plates{
      {{plain.queue, start.begin(), start.end(), false}, {plain.queue, start.begin(), start.end(), false}}};
  cl::Kernel step(plain.program, "heat_step");
  step.setArg(2, side);
  step.setArg(3, side);
  step.setArg(4, rate);
  const auto by_hand = [&] {
    for (int i = 0; i < steps; ++i) {
      step.setArg(0, plates[i % 2]);
      step.setArg(1, plates[1 - i % 2]);
      plain.queue.enqueueNDRangeKernel(step, cl::NullRange, {side, side}, {64, 4});
    }
    plain.queue.finish();
  };
  auto kernel = runtime.kernel(embedded::heat_cl, "heat_step");
  std::array buffers{runtime.buffer(start), runtime.zeros<float>(start.size())};
  const auto through_clsel = [&] {
    for (int i = 0; i < steps; ++i) {
      kernel.launch({{side, side}, {64, 4}}, clsel::read(buffers[i % 2]).slice(side).halo(1),
                    clsel::write(buffers[1 - i % 2]).slice(side), side, side, rate);
    }
    runtime.wait();
  };
  const double cold = seconds_of(through_clsel);
  by_hand();
  const auto times =
      bench::race({[&] { return seconds_of(by_hand); }, [&] { return seconds_of(through_clsel); }}, rounds);
  std::vector<float> expected(start.size());
  cl::copy(plain.queue, plates[0], expected.begin(), expected.end());
  bench::require(std::ranges::equal(buffers[0].read(), expected) && expected[0] != 1, "the stencil");
  fmt::print(
      "\n{} stencil steps on floats, {} a side; medians of {} (spread)\n  by hand  {}\n  clsel    {}; at first, with "
      "the upload, {:.4g} ms\n",
      steps, side, rounds, times[0].text(), times[1].text(), 1e3 * cold);
  report_target("time over the hand-written loop's", times[1].median() / times[0].median(), false, 1.02);
}

void empty_launches(const bench::Plain& plain, clsel::Runtime& runtime) {
  constexpr int launches = 1000;
  const cl::Buffer word(plain.context, CL_MEM_READ_WRITE, 4);
  cl::Kernel empty(plain.program, "empty");
  empty.setArg(0, word);
  auto kernel = runtime.kernel(source, "empty");
  const auto buffer = runtime.zeros<std::uint32_t>(1);
  const auto repeated = [&](const std::function<void()>& launch) {
    return [launch] {
      return seconds_of([&] {
               for (int i = 0; i < launches; ++i) launch();
             }) /
             launches;
    };
  };
  const auto times = bench::race({repeated([&] {
                                    plain.queue.enqueueNDRangeKernel(empty, cl::NullRange, 1, 1);
                                    plain.queue.finish();
                                  }),
                                  repeated([&] {
                                    kernel.launch({1, 1}, clsel::update(buffer).slice(1));
                                    runtime.wait();
                                  })},
                                 15);
  bench::require(runtime.summary(CLSEL_JSON).find("\"launches\": 16000") != std::string::npos,
                 "the number of launches");
  fmt::print("\nlaunch and wait of an empty kernel; medians of 15 (spread)\n  raw    {}\n  clsel  {}\n",
             times[0].text(), times[1].text());
  report_target("time over the raw call's", times[1].median() / times[0].median(), false, 1.5);
}

}  // namespace

int main(int argc, char** argv) {
  return common::guard_main("bench-resident", [&] {
    common::CommandLine command_line("bench-resident [options]",
                                     "Times transfers and resident launches beside plain OpenCL.");
    std::uint64_t mebibytes = 1024;
    std::uint64_t side = 16384;
    std::uint64_t rounds = 5;
    command_line.option("size", mebibytes, "MIB", "to move each way (1024)");
    command_line.option("side", side, "N", "of the stencil's plate, a multiple of 64 (16384)");
    command_line.option("rounds", rounds, "N", "(5)");
    if (!command_line.parse({argv + 1, argv + argc})) return 0;
    const bench::Plain plain(cl::Device(clsel::best_device(), true), source);
    const std::string name = plain.device.getInfo<CL_DEVICE_NAME>();
    fmt::print("{}\n", name);
    clsel::Options options;
    options.devices = name.c_str();
    clsel::Runtime runtime(options);
    transfers(plain, runtime, mebibytes << 20, static_cast<int>(rounds));
    stencil(plain.device, runtime, static_cast<std::uint32_t>(side), 3);
    empty_launches(plain, runtime);
    return 0;
  });
}
