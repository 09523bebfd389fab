#include "lu/system.hpp"

#include <sched.h>

#include <chrono>
#include <cmath>
#include <numeric>
#include <random>

#include "embedded/lu_cl.hpp"
#include "lu/lapack.hpp"
#include "lu/panel.hpp"

namespace lu {
namespace {

// A deeper product is faster, but the host's work grows with it.
constexpr std::uint64_t cpu_block = 256;
constexpr std::uint64_t card_block = 512;
// A CPU loses up to a third of its rate on taller products, and on pitches that are multiples of a large power of two,
// since their rows meet in the same sets of the cache. So it gets an odd number of CLBlast's largest tiles at a time.
constexpr std::uint64_t cpu_product_tiles = 31;
// Devices may still need one panel while the host has the next and a third is on its way.
constexpr std::size_t panels_at_once = 3;
// The head also copies and saves each panel, which takes about as long as factorising it.
constexpr double host_work_ratio = 2;
// A card's driver and its transfers need so many cores.
constexpr std::size_t cores_for_cards = 2;
// Beyond this part of a card, clsel moves buffers out.
constexpr double card_share = 0.88;

using clsel::read;
using clsel::write;

std::uint64_t whole_groups(std::uint64_t items, std::uint64_t group) { return (items + group - 1) / group * group; }

bool is_heads_cpu(const clsel_device_info& device) { return device.rank == 0 && device.type == CL_DEVICE_TYPE_CPU; }

template <class Work>
double least_seconds(Work&& work) {
  double least = HUGE_VAL;
  for (int round = 0; round < 3; ++round) {
    const auto start = std::chrono::steady_clock::now();
    work();
    least = std::min(least, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return least;
}

// For all panels of a factorisation.
double panel_seconds(const Layout& layout) {
  const std::uint64_t rows = std::min(layout.order, 16 * layout.block);
  std::vector<double> random(rows * layout.block);
  std::ranges::generate(random, std::minstd_rand());
  std::vector<std::uint32_t> moves(2 * layout.block);
  const double seconds = least_seconds([&] {
    std::vector<double> panel = random;
    factorise_panel(panel, layout.block, moves, 1);
  });
  return seconds / static_cast<double>(rows) * static_cast<double>(layout.order * layout.steps()) / 2;
}

std::size_t usable_cores() {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  return static_cast<std::size_t>(CPU_COUNT(&cores));
}

}  // namespace

System::System(clsel::Runtime& runtime, std::uint64_t n, std::uint64_t block, std::uint64_t sides, RowSolver solver)
    : runtime_(runtime),
      devices_(runtime.devices()),
      layout_(n,
              block > 0                                ? block
              : devices_[0].type == CL_DEVICE_TYPE_CPU ? cpu_block
                                                       : card_block,
              sides),
      solver_(solver),
      extract_panel_(runtime.kernel(embedded::lu_cl, "extract_panel")),
      take_multipliers_(runtime.kernel(embedded::lu_cl, "take_multipliers")),
      swap_rows_(runtime.kernel(embedded::lu_cl, "swap_rows")),
      take_sides_(runtime.kernel(embedded::lu_cl, "take_sides")),
      substitute_(runtime.kernel(embedded::lu_cl, "substitute")) {
  const bool cores_compute = devices_[0].type == CL_DEVICE_TYPE_CPU && std::ranges::any_of(devices_, is_heads_cpu);
  if (!cores_compute) panel_threads_ = std::max(usable_cores(), cores_for_cards + 1) - cores_for_cards;
  lapack::load();
  layout_.assign(offers());
  const std::uint64_t columns = layout_.block;
  while (panels_.size() < panels_at_once) {
    panels_.push_back({runtime.zeros<double>(layout_.order * columns), runtime.zeros<double>(columns * columns),
                       runtime.zeros<std::uint32_t>(2 * columns)});
  }
  x_ = runtime.zeros<double>(layout_.order * sides);
  diagonals_.resize(layout_.steps());
  for (const Slab& slab : layout_.slabs) {
    const auto on_device = [&](std::uint64_t count) { return runtime.distributed<double>(count, slab.device); };
    slabs_.push_back(on_device(layout_.elements_of(slab)));
    tuned_ = tuned_ && devices_[slab.device].dgemm_gflops > 0;
    if (scratch_.contains(slab.device)) continue;
    const std::uint64_t rows =
        devices_[slab.device].type == CL_DEVICE_TYPE_CPU ? cpu_product_tiles * tile : layout_.order;
    Scratch scratch{rows, {}, on_device(columns * layout_.width), on_device(columns * layout_.width)};
    for (std::uint64_t first = 0; first < layout_.order; first += rows)
      scratch.multipliers.push_back(on_device(std::min(rows, layout_.order - first) * columns));
    scratch_.emplace(slab.device, std::move(scratch));
  }
}

double System::flops_of(std::size_t device, bool is_cpu) {
  const std::uint64_t m = std::min<std::uint64_t>(layout_.order, is_cpu ? 2048 : 8192);
  const std::uint64_t n = layout_.width;
  const std::uint64_t k = layout_.block;
  const auto a = runtime_.distributed<double>(m * k, device);
  const auto b = runtime_.distributed<double>(k * n, device);
  const auto c = runtime_.distributed<double>(m * n, device);
  return 2 * static_cast<double>(m * n * k) / least_seconds([&] {
           clsel::gemm(m, n, k, a.column_major(), b.row_major(), c.row_major(), -1, 1);
           runtime_.wait();
         });
}

std::vector<DeviceOffer> System::offers() {
  const bool all_alike = std::ranges::count(devices_, 0U, &clsel_device_info::kind) == std::ssize(devices_);
  std::vector<DeviceOffer> all;
  for (const clsel_device_info& device : devices_) {
    const bool is_cpu = device.type == CL_DEVICE_TYPE_CPU;
    const auto capacity = static_cast<double>(device.capacity_bytes);
    const bool pays_for_panels = is_heads_cpu(device) && devices_.size() > 1;
    const double flops = device.kind < all.size()                         ? all[device.kind].flops
                         : all_alike && (devices_.size() == 1 || !is_cpu) ? 1
                                                                          : flops_of(all.size(), is_cpu);
    all.push_back(
        {flops,
         pays_for_panels ? host_work_ratio * panel_seconds(layout_) / static_cast<double>(device.compute_units) : 0,
         is_cpu ? capacity : card_share * static_cast<double>(device.memory_bytes), capacity});
  }
  return all;
}

void System::start_panel(std::uint64_t step) {
  const std::uint64_t block = layout_.block;
  const std::uint64_t rows = rows_at(step);
  const Slab& slab = layout_.slab_with(step * block);
  Panel& panel = panel_of(step);
  extract_panel_.launch({{whole_groups(rows, 16), block}, {16, std::gcd(block, 16U)}},
                        read(slabs_[slab.first / layout_.width]), slab.width, step * block - slab.first, rows,
                        write(panel.columns).slice(rows));
  const auto factorise = [this, step, block, rows](std::span<double> columns, std::span<double> lower,
                                                   std::span<std::uint32_t> moves) {
    // An exception would end the runtime's work for good.
    if (!factorise_panel(columns, block, moves, panel_threads_)) singular_ = true;
    for (std::uint64_t column = 0; column < block; ++column)
      std::copy_n(&columns[column * rows], block, &lower[column * block]);
    diagonals_[step].assign(lower.begin(), lower.end());
    if (solver_ == RowSolver::inverse) invert_lower(lower, block);
  };
  runtime_.on_host(factorise, panel.columns.updating(0, rows * block), panel.lower.writing(0, block * block),
                   panel.moves.writing(0, 2 * block));
}

// A slab keeps its pivot rows as they are, since `solve_diagonal` applies L too.
void System::update(std::uint64_t step, std::size_t slab) {
  const std::uint64_t block = layout_.block;
  const std::uint64_t width = layout_.slabs[slab].width;
  const std::uint64_t rows = rows_at(step);
  const Panel& panel = panel_of(step);
  Scratch& scratch = scratch_.at(layout_.slabs[slab].device);
  const auto for_each_product = [&](auto visit) {
    for (std::uint64_t first = 0; first < rows - block; first += scratch.product_rows)
      visit(first, std::min(scratch.product_rows, rows - block - first),
            scratch.multipliers[first / scratch.product_rows]);
  };
  if (std::exchange(scratch.steps_taken, step + 1) <= step) {
    for_each_product([&](std::uint64_t first, std::uint64_t count, clsel::Buffer<double>& multipliers) {
      take_multipliers_.launch({{whole_groups(count, 64), block}, {64, 1}}, read(panel.columns).slice(rows), rows,
                               first, count, write(multipliers).slice(count));
    });
  }
  swap_rows_.launch({{width, block}, {std::gcd(width, 128U), 1}}, clsel::update(slabs_[slab]), rows, read(panel.moves),
                    write(scratch.pivots).slice(width));
  if (rows == block) return;
  const auto upper = (solver_ == RowSolver::inverse ? scratch.upper : scratch.pivots).row_major();
  if (solver_ == RowSolver::inverse) {
    clsel::gemm(block, width, block, panel.lower.column_major(), scratch.pivots.row_major(), upper);
  } else {
    clsel::trsm(CLSEL_LEFT, CLSEL_LOWER, CLSEL_UNIT, block, width, panel.lower.column_major(), upper);
  }
  for_each_product([&](std::uint64_t first, std::uint64_t count, const clsel::Buffer<double>& multipliers) {
    clsel::gemm(count, width, block, multipliers.column_major(), upper, slabs_[slab].row_major(first * width), -1, 1);
  });
}

void System::substitute() {
  const auto [block, order, sides] = std::tuple(layout_.block, layout_.order, layout_.sides);
  clsel::Buffer<double>& x = x_.value();
  for (std::size_t i = 0; i < slabs_.size(); ++i) {
    const Slab& slab = layout_.slabs[i];
    if (slab.first < order) continue;
    take_sides_.launch({{std::min(slab.width, order + sides - slab.first), order}, {1, 1}}, read(slabs_[i]), slab.width,
                       block, slab.first - order, sides, clsel::update(x));
  }
  for (std::uint64_t step = layout_.steps(); step-- > 0;) {
    const std::uint64_t solved = step * block;
    runtime_.on_host([this, step](std::span<double> part) { solve_diagonal(diagonals_[step], layout_.block, part); },
                     x.updating(solved * sides, block * sides));
    if (step == 0) break;
    const Slab& slab = layout_.slab_with(solved);
    substitute_.launch({whole_groups(solved * sides, 64), 64}, read(slabs_[slab.first / layout_.width]), slab.width,
                       solved - slab.first, order, block, solved, sides, clsel::update(x));
  }
}

std::span<const double> System::solve() {
  start_panel(0);
  for (std::uint64_t step = 0; step < layout_.steps() && !singular_; ++step) {
    const bool is_last = step + 1 == layout_.steps();
    std::size_t slab = is_last ? (layout_.order - 1) / layout_.width + 1 : (step + 1) * layout_.block / layout_.width;
    if (!is_last) {
      update(step, slab++);
      start_panel(step + 1);
    }
    for (; slab < slabs_.size(); ++slab) update(step, slab);
  }
  if (!singular_) substitute();
  const std::span<const double> x = singular_ ? std::span<const double>() : x_.value().read();
  runtime_.wait();
  if (singular_) throw Singular{};
  return x;
}

}  // namespace lu
