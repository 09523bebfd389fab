// The schedulers beside a hand-written queue and StarPU, on PoCL and rusticl pinned to a core each.

#include "starpu_rival.hpp"

#include <fmt/core.h>

#include <cmath>
#include <filesystem>
#include <thread>

#include "common/command_line.hpp"

namespace {

using bench::Times;

std::pair<const char*, unsigned> tune_starpu(bench::Results& results) {
  std::pair<const char*, unsigned> best;
  double best_seconds = HUGE_VAL;
  for (const char* policy : {"eager", "lws", "dmda"}) {
    bench::StarPu starpu(policy, results);
    for (const unsigned chunks : {64, 256}) {
      if (const double seconds = bench::race({[&] { return starpu.run(chunks); }}, 1)[0].median();
          seconds < best_seconds) {
        best_seconds = seconds;
        best = {policy, chunks};
      }
    }
  }
  return best;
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
  const auto tuned = tune_starpu(results);
  bench::StarPu starpu(tuned.first, results);
  Times errors;
  const auto run_adaptive = [&] {
    const double seconds = adaptive.run();
    errors.seconds.push_back(std::abs(adaptive.predicted_over_measured() - 1));
    return seconds;
  };
  const std::vector<Times> times =
      bench::race({[&] { return pocl.run(1); }, [&] { return mesa.run(1); }, run_adaptive, [&] { return even.run(); },
                   [&] { return greedy.run(); }, [&] { return queue.run(64); }, [&] { return queue.run(256); },
                   [&] { return starpu.run(tuned.second); }},
                  rounds);
  const std::vector<std::string> names{"PoCL alone",
                                       "rusticl alone",
                                       "adaptive",
                                       "even",
                                       "greedy",
                                       "work queue, 64 chunks",
                                       "work queue, 256 chunks",
                                       fmt::format("StarPU {}, {} chunks", tuned.first, tuned.second)};
  fmt::print("\n{}; medians of {} (spread)\n", workload.kernel, rounds);
  for (std::size_t i = 0; i < times.size(); ++i) fmt::print("  {:<26}{}\n", names[i], times[i].text());

  const double seconds = times[2].median();
  bench::report_target("throughput over the sum of the devices'",
                       1 / seconds / (1 / times[0].median() + 1 / times[1].median()), true, 0.95);
  bench::report_target("time over the best rival's",
                       seconds / std::ranges::min(std::span(times).subspan(3), {}, &Times::median).median(), false,
                       1.05);
  if (workload.kernel == "regular")
    bench::report_target("median error of the prediction", errors.median(), false, 0.05);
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
