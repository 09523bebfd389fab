// The forces of a Gaussian cloud of atoms, host to host: the queue beside plain launches on the best device, or with
// --pinned on two unequal devices beside an even split of space.

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <numeric>

#include "common/command_line.hpp"
#include "embedded/md_cl.hpp"
#include "harness.hpp"
#include "md/field.hpp"
#include "md/reference.hpp"

namespace {

constexpr double cutoff = 2.5;

// Holds the first result against the host's reference, and all later ones against that.
class Judge {
 public:
  explicit Judge(const md::Atoms& atoms) : atoms_(atoms) {}

  double timed(const md::Cells& cells, const std::function<std::span<const float>()>& compute) {
    std::span<const float> results;
    const double seconds = bench::seconds_of([&] { results = compute(); });
    const md::Forces forces = md::gather(cells, results);
    if (first_.empty()) {
      bench::require(md::force_error(atoms_.positions, cutoff, forces) <= 1, "the forces");
      first_ = forces.on_atoms;
    }
    const auto close = [](const md::Vector& a, const md::Vector& b) {
      return std::hypot(a[0] - b[0], a[1] - b[1], a[2] - b[2]) < 0.1;
    };
    bench::require(std::ranges::equal(forces.on_atoms, first_, close), "a contestant's forces");
    return seconds;
  }

 private:
  const md::Atoms& atoms_;
  std::vector<md::Vector> first_;
};

// Its host memory is pinned, as clsel's is.
class PlainLaunch {
 public:
  PlainLaunch(const cl::Device& device, const md::Cells& cells)
      : cells_(cells), plain_(device, embedded::md_cl), kernel_(plain_.program, "forces_launch") {
    for (const std::size_t bytes :
         {std::span(cells.patches).size_bytes(), std::span(cells.positions).size_bytes(), 4 * results()}) {
      const cl::Buffer pinned(plain_.context, CL_MEM_ALLOC_HOST_PTR, bytes);
      void* host = plain_.queue.enqueueMapBuffer(pinned, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, bytes);
      arrays_.push_back({{plain_.context, CL_MEM_READ_WRITE, bytes}, pinned, host, bytes});
      kernel_.setArg(static_cast<cl_uint>(arrays_.size() - 1), arrays_.back().device);
    }
    kernel_.setArg(3, static_cast<float>(cells.unit));
    kernel_.setArg(4, static_cast<float>(cutoff));
  }

  std::span<const float> compute() {
    const auto upload = [&](const Array& array, const void* from) {
      std::memcpy(array.host, from, array.bytes);
      plain_.queue.enqueueWriteBuffer(array.device, CL_FALSE, 0, array.bytes, array.host);
    };
    upload(arrays_[0], cells_.patches.data());
    upload(arrays_[1], cells_.positions.data());
    plain_.queue.enqueueNDRangeKernel(kernel_, cl::NullRange, results() / 4, md::patch_atoms);
    plain_.queue.enqueueReadBuffer(arrays_[2].device, CL_TRUE, 0, arrays_[2].bytes, arrays_[2].host);
    return {static_cast<float*>(arrays_[2].host), results()};
  }

 private:
  struct Array {
    cl::Buffer device;
    cl::Buffer pinned;
    void* host;
    std::size_t bytes;
  };

  std::size_t results() const { return 4 * cells_.patches.size() * md::patch_atoms; }

  const md::Cells& cells_;
  bench::Plain plain_;
  cl::Kernel kernel_;
  std::vector<Array> arrays_;
};

struct Contestant {
  Contestant(const std::string& devices, const char* scheduler) : runtime(options_for(devices, scheduler)) {}

  static clsel::Options options_for(const std::string& devices, const char* scheduler) {
    clsel::Options options;
    options.devices = devices.c_str();
    options.scheduler = scheduler;
    return options;
  }

  std::function<double()> by(md::Form form, const md::Cells& cells, Judge& judge) {
    return [&, form] { return judge.timed(cells, [&] { return field.compute(cells, form); }); };
  }

  clsel::Runtime runtime;
  md::Field field{runtime, cutoff};
};

void print(const std::vector<std::string>& names, const std::vector<bench::Times>& times) {
  for (std::size_t i = 0; i < times.size(); ++i) fmt::print("  {:<36}{}\n", names[i], times[i].text());
}

void race_on_best(const md::Cells& cells, Judge& judge, int rounds) {
  const cl::Device device(clsel::best_device(), true);
  md::Cells by_weight = cells;
  std::ranges::sort(by_weight.patches, std::greater{}, [](const md::Patch& patch) {
    return std::reduce(patch.end.begin(), patch.end.end()) - std::reduce(patch.begin.begin(), patch.begin.end());
  });
  PlainLaunch in_order(device, cells);
  PlainLaunch heavy_first(device, by_weight);
  Contestant one(device.getInfo<CL_DEVICE_NAME>(), "adaptive");
  const auto times = bench::race({[&] { return judge.timed(cells, [&] { return in_order.compute(); }); },
                                  [&] { return judge.timed(by_weight, [&] { return heavy_first.compute(); }); },
                                  one.by(md::Form::launch, cells, judge), one.by(md::Form::queue, cells, judge)},
                                 rounds);
  fmt::print("{}; medians of {} (spread)\n", device.getInfo<CL_DEVICE_NAME>(), rounds);
  print({"plain launch", "plain launch, heaviest patch first", "clsel's launch", "clsel's queue"}, times);
  fmt::print("the queue over the best plain launch: {:.3f}\n",
             times[3].median() / std::min(times[0].median(), times[1].median()));
}

void race_pinned(const md::Cells& cells, Judge& judge, int rounds) {
  Contestant pocl("pthread", "adaptive");
  Contestant mesa("llvmpipe", "adaptive");
  Contestant both("pthread,llvmpipe", "adaptive");
  Contestant even("pthread,llvmpipe", "even");
  const auto times = bench::race({pocl.by(md::Form::queue, cells, judge), pocl.by(md::Form::launch, cells, judge),
                                  mesa.by(md::Form::queue, cells, judge), mesa.by(md::Form::launch, cells, judge),
                                  both.by(md::Form::queue, cells, judge), even.by(md::Form::launch, cells, judge)},
                                 rounds);
  fmt::print("medians of {} (spread)\n", rounds);
  print({"PoCL's queue", "PoCL's launch", "rusticl's queue", "rusticl's launch", "the queue on both",
         "half of space each"},
        times);
  const auto rate = [&](std::size_t i) { return 1 / std::min(times[i].median(), times[i + 1].median()); };
  bench::report_target("the queue over the sum of the devices' best rates", 1 / times[4].median() / (rate(0) + rate(2)),
                       true, 0.9);
  fmt::print("the even split over that sum: {:.3f}\n", 1 / times[5].median() / (rate(0) + rate(2)));
}

}  // namespace

int main(int argc, char** argv) {
  return common::guard_main("bench-md", [&] {
    common::CommandLine command_line("bench-md [options]", "Times the forces of a Gaussian cloud of atoms.");
    std::uint64_t count = 1 << 19;
    std::uint64_t rounds = 9;
    bool pinned = false;
    command_line.option("atoms", count, "N", "(524288)");
    command_line.option("rounds", rounds, "N", "(9)");
    command_line.flag("pinned", pinned, "on PoCL and rusticl, pinned to a core each");
    if (!command_line.parse({argv + 1, argv + argc})) return 0;
    const bench::ScratchCache cache;
    if (pinned) bench::open_pinned_devices();
    const md::Atoms atoms = md::gaussian_atoms(count);
    const md::Cells cells = md::sort_into_cells(atoms.positions, cutoff);
    Judge judge(atoms);
    fmt::print("{} atoms in {} patches; ", count, cells.patches.size());
    (pinned ? race_pinned : race_on_best)(cells, judge, static_cast<int>(rounds));
    return 0;
  });
}
