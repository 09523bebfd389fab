#pragma once

#include <map>
#include <set>

#include "memory/batch_builder.hpp"
#include "recovery/pieces.hpp"
#include "schedule/cost_model.hpp"

namespace clsel {

/// What it takes to get lost results back: the last checkpoint, and the tasks since.
///
/// A checkpoint is a moment at which the head holds everything. It is not copied. Its bytes, and those that the program
/// writes later, are the *sources* of a replay. One that a logged launch has read is saved just before the head's
/// memory is overwritten there. Chunks of the first launch whose results reach the head become part of the checkpoint,
/// so a lone launch saves only the chunks under way.
///
/// Saving must not slow down what a plain program could do as well. While only the head's own devices work, a save that
/// is not cheap is left out, and the run is *exposed* until the next checkpoint.
///
/// The checkpoint of distributed buffers is in `pieces`. What the program writes to them is saved at once.
class Journal {
 public:
  /// What must be saved before a batch runs.
  struct Guard {
    std::vector<SnapshotPtr> saves;
    std::vector<SnapshotPtr> saves_after;  ///< Of a host task.
    bool final = false;                    ///< Its results will become part of the checkpoint.
    bool missing = false;                  ///< Saving was left out.
  };
  struct Entry {
    Ticket ticket = 0;
    Task task;
  };

  /// Under spot checks it is *strict*: it is never exposed, and makes no checkpoint that it can do without.
  /// `worked_seconds` follows the run.
  Journal(const DeviceTable& devices, MemoryTable& table, const CostModel& costs, const EngineOptions& options,
          const double& worked_seconds)
      : table_(table),
        costs_(costs),
        strict_(options.spot_share > 0),
        enabled_(devices.size() > 1),
        executors_(devices.executors()),
        piece_bytes_(options.piece_bytes),
        worked_seconds_(worked_seconds) {}

  /// From now on there may be distributed buffers.
  void expect_distributed() { distributed_ = true; }

  /// Tasks are logged in the order of their planning. The guard is for what a task writes itself in the head's memory.
  Guard log(Ticket ticket, const Task& task);
  /// For each batch. `complete` says that it is one chunk, all of whose results reach the head.
  Guard guard(const Plan& plan, bool complete);
  /// A chunk has ended well, and counts in its device's tally.
  void accept(const Guard& guard, DeviceId device, Chunk chunk, std::uint64_t work_groups);

  bool can_replay() const { return enabled_ && !exposed_; }
  /// Whether a checkpoint must come before other executors work.
  bool exposed() const { return exposed_; }
  std::size_t size() const { return log_.size(); }
  /// Gives up on replaying, until the next checkpoint.
  void expose();

  /// The buffers that a checkpoint must bring to the head.
  const std::map<BufferId, BufferRef>& away() const { return away_; }
  bool checkpoint_due();
  /// Makes this moment the checkpoint if the head holds everything. Nothing may be under way.
  bool commit(bool even_if_strict);

  struct Replay {
    std::vector<BufferRef> written;  ///< The buffers whose contents start again from the head's memory.
    std::vector<SnapshotPtr> to_take;
    /// Snapshots have taken the place of finished host tasks.
    std::vector<Entry> entries;
    std::vector<Chunk> done;  ///< Of the first launch.
  };
  /// Whether the program has read what a launch that draws tickets has led to, so that a replay would mix two of its
  /// runs. `finished` is as below.
  bool would_mix_runs(const std::vector<bool>& finished) const;
  /// Returns to the checkpoint, and takes back the devices' tallies. Nothing may be under way. `finished` tells for
  /// each of the last logged tasks whether it has ended well, and all before those have.
  Replay roll_back(const std::vector<bool>& finished, DeviceTable& devices);
  /// The launch that was just logged has these chunks in the checkpoint already.
  void resume(const std::vector<Chunk>& done);

  Pieces pieces;

 private:
  // The version that the head's memory holds, if it is a source.
  struct Source {
    enum class State : std::uint8_t { none, unread, needed, blank } state = State::unread;
    std::uint32_t position = 0;  // In the log, from 1, of the task that wrote it. 0 for the checkpoint.
    bool operator==(const Source&) const = default;
  };
  struct Buffer {
    BufferRef ref;
    RegionMap<Source> sources;
    bool written = false;
    bool had_blanks = false;
  };

  Buffer& buffer(BufferRef ref) { return buffers_.try_emplace(ref.id, Buffer{ref}).first->second; }
  void mark_unread(const Extent& extent, Source::State next);
  void log(const Launch& launch);
  void log_input(const std::vector<Extent>& written, Guard& guard);
  void save_blanks(const Extent& extent, Guard& guard);
  void overwrite(std::span<const Extent> extents, bool in_place, Guard& guard);
  bool may_expose(bool in_place) const {
    return !strict_ && !any_remote_ && !(distributed_ && executors_ > 1) && (!in_place || tallies_.size() <= 1);
  }
  bool cheap(std::uint64_t bytes) const;
  double checkpoint_seconds() const;
  void add_to_checkpoint(Chunk chunk);
  void clear();

  MemoryTable& table_;
  const CostModel& costs_;
  bool strict_;
  bool enabled_;
  std::size_t executors_;
  std::uint64_t piece_bytes_;
  const double& worked_seconds_;
  bool distributed_ = false;
  std::uint64_t input_bytes_ = 0;  // That the program has written to distributed buffers.
  bool exposed_ = false;
  bool any_remote_ = false;
  std::vector<Entry> log_;
  std::unordered_map<BufferId, Buffer> buffers_;
  std::map<BufferId, BufferRef> away_;
  std::vector<Chunk> done_;
  std::map<SnapshotPtr, std::uint32_t> saves_;  // With their sources' positions.
  std::unordered_map<DeviceId, std::pair<std::uint64_t, std::uint64_t>>
      tallies_;  // The chunks and work-groups at stake.
  double saving_seconds_ = 0;
  double committed_at_ = 0;
  double period_ = 0;
};

}  // namespace clsel
