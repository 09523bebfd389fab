#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "model/cores.hpp"
#include "model/options.hpp"

namespace clsel {

/// A device that may take part in one launch, and what is known of it beforehand.
struct Candidate {
  DeviceId device{};
  double prior = 1;                 ///< Kernel time relative to the other candidates, from the probe.
  double learned_seconds = 0;       ///< For a layer, from earlier launches. 0 for unknown.
  double launch_seconds = 0;        ///< What any chunk costs the device.
  double private_seconds = 0;       ///< The part of that which goes into private copies.
  double round_trip_seconds = 0;    ///< From a result to the next chunk, which prefetching hides.
  double start_seconds = 0;         ///< Start-up and compiling that are still to come.
  double copy_seconds = 0;          ///< A layer's bytes between the device and its host.
  double guard_seconds = 0;         ///< Saving a layer's in-place inputs.
  double link_seconds = 0;          ///< A layer's bytes on the head's link.
  double link_core_seconds = 0;     ///< What that takes from the cores that would run kernels.
  double link_setup_seconds = 0;    ///< Whole buffers that it lacks, on that link.
  double upload_setup_seconds = 0;  ///< The same between the device and its host.
  double move_seconds = 0;          ///< Handing it a layer's slices, wherever they lie now.
  std::string driver;
  bool warm = false;         ///< It has run the kernel in this process.
  bool worth_a_try = false;  ///< Its rate is unknown, and the kernel is used enough for finding out to pay.
  bool overlaps = false;     ///< Copies run beside kernels.
  bool watchdog = false;
  std::uint64_t fill_layers = 1;    ///< Fewer leave part of the device idle.
  double tail_layers = 0;           ///< What it loses at the end of a chunk, as its compute units run dry.
  std::uint64_t stream_layers = 0;  ///< The most for a chunk if transfers are to overlap. 0 for no limit.
  /// What its memory allows for a chunk of its home, and for any other.
  std::uint64_t most_layers = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t most_foreign_layers = std::numeric_limits<std::uint64_t>::max();
  CoreUse cores;
};

struct Work {
  std::uint64_t layers = 0;
  std::uint64_t chunks = 0;  ///< The user's choice; 0 leaves it to the policy.
  std::vector<Candidate> candidates;
  /// Empty, or for each candidate the chunks that it takes first. Together they are all layers.
  std::vector<std::vector<Chunk>> homes;
  bool fixed = false;       ///< Nobody works in another's home unless that one is lost.
  std::vector<Chunk> done;  ///< Before a rollback. There are no homes then.
};

struct Sample {
  std::uint64_t layers = 0;
  double kernel_seconds = 0;
  double busy_seconds = 0;
  double compile_seconds = 0;
};

/// Where a launch stands. A slot is a position among the candidates.
struct Progress {
  struct Slot {
    std::uint64_t chunks_held = 0;
    std::uint64_t layers_held = 0;
    std::uint64_t layers_taken = 0;
    std::uint64_t home_layers = 0;  ///< Still unassigned.
    bool lost = false;
  };
  double now = 0;
  std::uint64_t unassigned = 0;
  std::uint64_t homeless = 0;  ///< Unassigned, and in nobody's home.
  std::vector<Slot> slots;
};

/// Decides who gets how much of one launch. It may keep a reference to the Work.
class Policy {
 public:
  virtual ~Policy() = default;

  /// The layers that `slot` should get now, or 0. All slots are asked in turn at the start, and each again when it
  /// has finished a chunk. A positive answer is always carried out, though perhaps with fewer layers.
  virtual std::uint64_t layers_for(std::size_t slot, const Progress& progress) = 0;

  /// Returns whether the other slots should be asked again too.
  virtual bool finished(std::size_t /*slot*/, const Sample&, const Progress&) { return false; }
  virtual void lost(std::size_t /*slot*/, const Progress&) {}

  /// Layers a second for each slot that is meant to work, and 0 for the others. Empty for no plan.
  virtual std::vector<double> planned_rates() const { return {}; }

  /// The slots' speeds on like work, or 0, where their shares of the launch would not show that. Else empty.
  virtual std::vector<double> relative_speeds() const { return {}; }

  /// When the launch will end, as it seemed after the trial. 0 for no prediction.
  virtual double predicted_end() const { return 0; }
};

Scheduler parse_scheduler(std::string_view name);
std::string_view name_of(Scheduler scheduler);

std::unique_ptr<Policy> make_adaptive(const Work& work);
std::unique_ptr<Policy> make_greedy(const Work& work);
std::unique_ptr<Policy> make_fixed(const Work& work);

/// The slot that would probably finish the work soonest by itself.
std::size_t most_promising(const Work& work);

/// The size of piece `position` when `total` is cut into `pieces` that differ by at most 1.
inline std::uint64_t even_piece(std::uint64_t total, std::uint64_t pieces, std::uint64_t position) {
  return total / pieces + (position < total % pieces ? 1 : 0);
}

}  // namespace clsel
