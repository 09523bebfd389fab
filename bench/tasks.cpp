// A million small tasks on one device, beside a launch for each; and a trickle of small batches in both forms.

#include <fmt/core.h>

#include <numeric>

#include "common/command_line.hpp"
#include "embedded/tasks_cl.hpp"
#include "harness.hpp"

#include <clsel/clsel.hpp>

namespace {

constexpr std::uint32_t task_count = 1'000'000;

void check(std::span<const std::uint32_t> out, std::span<const std::uint32_t> records) {
  for (std::size_t i = 0; i < records.size(); ++i) {
    if (out[i] != records[i] * 2654435761U + 1) bench::require(false, fmt::format("task {}", i));
  }
}

// Every run has other records, so that no result can be left over.
std::vector<std::uint32_t> new_records(std::size_t count) {
  static std::uint32_t runs = 0;
  std::vector<std::uint32_t> records(count);
  std::iota(records.begin(), records.end(), ++runs);
  return records;
}

class Stream {
 public:
  Stream(clsel::Runtime& runtime, clsel_queue_form form)
      : runtime_(runtime),
        out_(runtime.buffer(memory_)),
        tasks_(runtime.tasks<std::uint32_t>(embedded::tasks_cl, "scramble", 1, "", form)) {}

  double run(std::size_t count, std::size_t at_a_time, bool waits) {
    const std::vector<std::uint32_t> records = new_records(count);
    const double seconds = bench::seconds_of([&] {
      tasks_.begin(clsel::write(out_).slice(1));
      for (std::size_t first = 0; first < count; first += at_a_time) {
        tasks_.add(std::span(records).subspan(first, at_a_time));
        if (waits) runtime_.wait();
      }
      tasks_.end();
      out_.read(0, count);
    });
    check(memory_, records);
    return seconds;
  }

 private:
  clsel::Runtime& runtime_;
  std::vector<std::uint32_t> memory_ = std::vector<std::uint32_t>(task_count);
  clsel::Buffer<std::uint32_t> out_;
  clsel::Tasks<std::uint32_t> tasks_;
};

double launch_each(const bench::Plain& plain, std::uint32_t count) {
  const std::vector<std::uint32_t> records = new_records(count);
  std::vector<std::uint32_t> out(count);
  const cl::Buffer buffer(plain.context, CL_MEM_WRITE_ONLY, 4 * out.size());
  cl::Kernel kernel(plain.program, "scramble_one");
  kernel.setArg(2, buffer);
  const double seconds = bench::seconds_of([&] {
    for (std::uint32_t i = 0; i < count; ++i) {
      kernel.setArg(0, i);
      kernel.setArg(1, records[i]);
      plain.queue.enqueueNDRangeKernel(kernel, cl::NullRange, 1, 1);
    }
    plain.queue.enqueueReadBuffer(buffer, CL_TRUE, 0, 4 * out.size(), out.data());
  });
  check(out, records);
  return seconds;
}

}  // namespace

int main(int argc, char** argv) {
  return common::guard_main("bench-tasks", [&] {
    common::CommandLine command_line("bench-tasks [options]", "Times small tasks on the best device, host to host.");
    std::uint64_t launches = 20000;
    command_line.option("launches", launches, "N", "how many tasks get a launch each (20000)");
    if (!command_line.parse({argv + 1, argv + argc})) return 0;
    const bench::ScratchCache cache;
    const bench::Plain plain(cl::Device(clsel::best_device(), true), embedded::tasks_cl);
    const std::string name = plain.device.getInfo<CL_DEVICE_NAME>();
    clsel::Options options;
    options.devices = name.c_str();
    clsel::Runtime runtime(options);
    Stream usual(runtime, CLSEL_QUEUE_FASTER);
    Stream batches(runtime, CLSEL_QUEUE_BATCHES);
    Stream refilled(runtime, CLSEL_QUEUE_REFILLED);
    const auto times = bench::race(
        {[&] { return usual.run(task_count, task_count, false); }, [&] { return usual.run(task_count, 1, false); },
         [&] { return launch_each(plain, static_cast<std::uint32_t>(launches)); },
         [&] { return batches.run(120 * 500, 120, true) / 500; },
         [&] { return refilled.run(120 * 500, 120, true) / 500; }},
        7);
    fmt::print(
        "{}; medians of 7 (spread)\n  a million tasks, added at once  {}\n  added one by one                {}\n", name,
        times[0].text(), times[1].text());
    fmt::print(
        "  {} plain launches            {}\n  120 tasks and a wait, batches   {}\n  the same, refilled              "
        "{}\n",
        launches, times[2].text(), times[3].text(), times[4].text());
    const double task_seconds = times[0].median() / task_count;
    bench::report_target("microseconds a task", 1e6 * task_seconds, false, 0.05);
    bench::report_target("a launch over a task", times[2].median() / static_cast<double>(launches) / task_seconds, true,
                         100);
    return 0;
  });
}
