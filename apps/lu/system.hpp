#pragma once

#include <atomic>
#include <clsel/clsel.hpp>
#include <map>
#include <optional>

#include "lu/layout.hpp"

namespace lu {

/// A pivot was exactly zero.
struct Singular {};

/// How the pivot rows become rows of U.
enum class RowSolver : std::uint8_t {
  inverse,  ///< By a product with the inverse of the diagonal block's L. It is quick, and sound for random matrices.
  substitution,  ///< By `trsm`, which is sound for all.
};

/// A dense system on a runtime's devices, solved by LU with partial pivoting and a look-ahead of one panel.
///
/// Each slab is a distributed buffer. In each step the host factorises a panel. Every device then swaps the rows of its
/// slabs and updates them, starting with the one that has the next panel.
class System {
 public:
  /// The slabs are zeros. `block` is 0 for one that suits the devices.
  System(clsel::Runtime& runtime, std::uint64_t n, std::uint64_t block, std::uint64_t sides, RowSolver solver);

  const Layout& layout() const { return layout_; }
  /// Its first `layout().order` rows are for the caller to fill, with the equations in any order. Beyond `n` the matrix
  /// must be the identity.
  clsel::Buffer<double>& slab(std::size_t i) { return slabs_[i]; }
  std::size_t devices_used() const { return scratch_.size(); }
  /// Whether `clsel tune` has been run for them all.
  bool tuned() const { return tuned_; }

  /// Returns the unknowns row by row, with a column for each right-hand side. The slabs are used up. Throws Singular.
  std::span<const double> solve();

 private:
  // What the host has made of one panel.
  struct Panel {
    clsel::Buffer<double> columns;
    clsel::Buffer<double> lower;
    clsel::Buffer<std::uint32_t> moves;
  };
  struct Scratch {
    std::uint64_t product_rows;                      // The most that one product updates.
    std::vector<clsel::Buffer<double>> multipliers;  // For each product of a slab.
    clsel::Buffer<double> pivots;
    clsel::Buffer<double> upper;
    std::uint64_t steps_taken = 0;  // For which it has had the multipliers.
  };

  std::vector<DeviceOffer> offers();
  double flops_of(std::size_t device, bool is_cpu);
  std::uint64_t rows_at(std::uint64_t step) const { return layout_.order - step * layout_.block; }
  Panel& panel_of(std::uint64_t step) { return panels_[step % panels_.size()]; }
  void start_panel(std::uint64_t step);
  void update(std::uint64_t step, std::size_t slab);
  void substitute();

  clsel::Runtime& runtime_;
  std::vector<clsel_device_info> devices_;
  Layout layout_;
  RowSolver solver_;
  bool tuned_ = true;
  std::size_t panel_threads_ = 1;
  // Host functions use these two, and end before the buffers do.
  std::vector<std::vector<double>> diagonals_;
  std::atomic<bool> singular_ = false;
  clsel::Kernel extract_panel_;
  clsel::Kernel take_multipliers_;
  clsel::Kernel swap_rows_;
  clsel::Kernel take_sides_;
  clsel::Kernel substitute_;
  std::vector<Panel> panels_;
  std::vector<clsel::Buffer<double>> slabs_;
  std::map<std::size_t, Scratch> scratch_;
  std::optional<clsel::Buffer<double>> x_;
};

}  // namespace lu
