// The schedulers beside a hand-written queue and StarPU, on PoCL and rusticl pinned to a core each.

#include "starpu_rival.hpp"

#include <fmt/core.h>

#include <cmath>
#include <filesystem>
#include <thread>

#include "common/command_line.hpp"

namespace {

using bench::Times;

struct StarPuSetup {
  const char* policy;
  bool asynchronous_copies;
  unsigned chunks;
};

StarPuSetup tune_starpu(bench::Results& results) {
  StarPuSetup best{};
  double best_seconds = HUGE_VAL;
  for (const char* policy : {"eager", "lws", "dmda"}) {
    for (const bool asynchronous_copies : {false, true}) {
      bench::StarPu starpu(policy, asynchronous_copies, results);
      for (const unsigned chunks : {16, 64, 256}) {
        const double seconds = bench::race({[&] { return starpu.run(chunks); }}, 2)[0].median();
        if (seconds < best_seconds) {
          best_seconds = seconds;
          best = {policy, asynchronous_copies, chunks};
        }
      }
    }
  }
  return best;
}

// A device's time while another repeats work of its own. Nothing is shared, so any loss is the machine's.
double beside(bench::WorkQueue& timed, bench::WorkQueue& other) {
  const std::jthread load([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) other.run(1);
  });
  return timed.run(1);
}

// Returns adaptive's time over StarPU's.
double race_on(const bench::Workload& workload, const std::vector<cl::Device>& devices, int rounds) {
  bench::Results results(workload);
  bench::WorkQueue pocl({devices[0]}, results);
  bench::WorkQueue mesa({devices[1]}, results);
  bench::WorkQueue queue(devices, results);
  bench::Clsel adaptive("adaptive", nullptr, results);
  bench::Clsel even("even", nullptr, results);
  bench::Clsel greedy("greedy", nullptr, results);
  bench::Results apart(workload);
  bench::WorkQueue mesa_apart({devices[1]}, apart);
  const StarPuSetup tuned = tune_starpu(results);
  bench::StarPu starpu(tuned.policy, tuned.asynchronous_copies, results);
  Times errors;
  const auto run_adaptive = [&] {
    const double seconds = adaptive.run();
    errors.seconds.push_back(std::abs(adaptive.predicted_over_measured() - 1));
    return seconds;
  };
  const std::vector<std::pair<std::string, std::function<double()>>> contestants{
      {"PoCL alone", [&] { return pocl.run(1); }},
      {"rusticl alone", [&] { return mesa.run(1); }},
      {"PoCL, while rusticl is busy", [&] { return beside(pocl, mesa_apart); }},
      {"rusticl, while PoCL is busy", [&] { return beside(mesa_apart, pocl); }},
      {"adaptive", run_adaptive},
      {"even", [&] { return even.run(); }},
      {"greedy", [&] { return greedy.run(); }},
      {"work queue, 64 chunks", [&] { return queue.run(64); }},
      {"work queue, 256 chunks", [&] { return queue.run(256); }},
      {fmt::format("StarPU {}, {} chunks, {}synchronous copies", tuned.policy, tuned.chunks,
                   tuned.asynchronous_copies ? "a" : ""),
       [&] { return starpu.run(tuned.chunks); }}};
  std::vector<std::function<double()>> runs(contestants.size());
  std::ranges::transform(contestants, runs.begin(), [](const auto& contestant) { return contestant.second; });
  const std::vector<Times> times = bench::race(runs, rounds);
  fmt::print("\n{}; medians of {} (spread)\n", workload.kernel, rounds);
  for (std::size_t i = 0; i < times.size(); ++i) fmt::print("  {:<48}{}\n", contestants[i].first, times[i].text());

  const double sum = 1 / times[0].median() + 1 / times[1].median();
  const double sum_at_once = 1 / times[2].median() + 1 / times[3].median();
  const double seconds = times[4].median();
  fmt::print("the machine gives both at once {:.3f} of their sum\n", sum_at_once / sum);
  bench::report_target("throughput over the sum of the devices'", 1 / seconds / sum, true, 0.95);
  bench::report_target("time over the best rival's",
                       seconds / std::ranges::min(std::span(times).subspan(5), {}, &Times::median).median(), false,
                       1.05);
  if (workload.kernel == "regular")
    bench::report_target("median error of the prediction made during the run", errors.median(), false, 0.05);
  return seconds / times.back().median();
}

// The ideal share comes from each device's time alone. A busy thread on PoCL's core makes the lasting change.
void follow_learned(const std::vector<cl::Device>& devices, const bench::ScratchCache& cache, int rounds) {
  bench::Results results({"regular", 1 << 18, 400});
  bench::WorkQueue pocl({devices[0]}, results);
  bench::WorkQueue mesa({devices[1]}, results);
  const auto ideal_share = [&] {
    const auto times = bench::race({[&] { return pocl.run(1); }, [&] { return mesa.run(1); }}, 3);
    return times[1].median() / (times[0].median() + times[1].median());
  };
  Times at_first;
  Times after_change;
  for (int round = 0; round < rounds; ++round) {
    std::filesystem::remove_all(cache.folder + "/rates");
    bench::Clsel learned("learned", nullptr, results);
    const auto error_after = [&](int launches) {
      for (int i = 0; i <= launches; ++i) learned.run();
      return std::abs(learned.share_of("pthread") - ideal_share());
    };
    at_first.seconds.push_back(error_after(3));
    const std::jthread load([](const std::stop_token& stop) {
      bench::pin(0);
      while (!stop.stop_requested()) continue;
    });
    after_change.seconds.push_back(error_after(5));
  }
  fmt::print("\nlearned; medians of {}\n", rounds);
  bench::report_target("distance from the ideal share after 3 rounds", at_first.median(), false, 0.03);
  bench::report_target("the same, 5 rounds after a lasting change", after_change.median(), false, 0.03);
}

}  // namespace

int main(int argc, char** argv) {
  return common::guard_main("bench-schedule", [&] {
    common::CommandLine command_line("bench-schedule [options]",
                                     "Races the schedulers on PoCL and rusticl, pinned to a core each.");
    std::uint64_t rounds = 7;
    command_line.option("rounds", rounds, "N", "(7)");
    if (!command_line.parse({argv + 1, argv + argc})) return 0;
    const bench::ScratchCache cache;
    const std::vector<cl::Device> devices = bench::open_pinned_devices();
    const double regular = race_on({"regular", 1 << 20, 600}, devices, static_cast<int>(rounds));
    const double irregular = race_on({"mandelbrot", 1 << 20, 1500}, devices, static_cast<int>(rounds));
    bench::report_target("\nmean time over StarPU's", std::sqrt(regular * irregular), false, 1);
    follow_learned(devices, cache, 3);
    return 0;
  });
}
