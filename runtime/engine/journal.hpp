#pragma once

#include <map>
#include <memory>

#include "coherence/coherence.hpp"
#include "engine/operation.hpp"
#include "engine/roster.hpp"

namespace clsel {

/// What it takes to get lost results back: the last checkpoint, and the operations since.
///
/// A checkpoint is a moment at which the head holds everything. It is not copied. Bytes of it that a replay would
/// read are saved just before the head's memory is overwritten there. Chunks of the first launch after it whose
/// results reach the head become part of it, so a lone launch saves only the chunks under way.
///
/// Saving must not slow down what a plain program could do as well. While only the head's own devices work, a save
/// that is not cheap is left out, and the run is exposed until the next checkpoint.
class Journal {
 public:
  /// A `strict` one is never exposed, and makes no checkpoint that it can do without.
  Journal(Roster& roster, Coherence& coherence, bool strict);
  ~Journal();

  /// Each is told before the operation takes effect.
  void log(const Launch& launch);
  void log(const HostAccess& access);
  void log(const Restore& write);
  /// The program is done writing these bytes.
  void keep(const Extent& written);

  /// What was saved for one attempt.
  struct Guard {
    std::vector<Save> saves;
    bool final = false;    ///< Its results will become part of the checkpoint.
    bool missing = false;  ///< Saving was left out.
  };
  /// An attempt on `device` is about to overwrite these bytes of the head. `complete` says that they are all it writes.
  Guard guard(DeviceId device, const std::vector<Extent>& overwritten, bool in_place, bool complete);
  void accepted(DeviceId device, const Guard& guard, Chunk chunk, std::uint64_t work_groups);
  /// The attempt has ended without touching the head.
  void release(const Guard& guard);

  bool can_replay() const { return enabled_ && !exposed_; }
  /// Whether some result has no copy left.
  bool has_lost() const;
  bool needs(const Forget& forget) const;
  /// Gives up on replaying, until the next checkpoint.
  void expose();

  /// The buffers that a checkpoint must bring to the head, and the time that this would take.
  std::vector<BufferRef> changed() const;
  double checkpoint_seconds() const;
  bool checkpoint_due();
  /// Makes this moment the checkpoint if the head holds everything. Nothing may be under way.
  bool commit(bool even_if_strict);
  void forget(BufferId buffer);

  struct Replay {
    std::vector<Operation> operations;
    std::vector<Chunk> done;  ///< Of the first launch.
  };
  /// Returns to the checkpoint. The last `unfinished` launches are left out of the replay.
  Replay roll_back(std::size_t unfinished);
  /// The launch that was just logged has these chunks in the checkpoint already.
  void resume(const std::vector<Chunk>& done);

 private:
  struct Buffers;

  bool may_expose(bool in_place) const { return !strict_ && !any_remote_ && (!in_place || users_.size() <= 1); }
  bool cheap(std::uint64_t bytes) const;
  Save save(const Extent& extent);
  void add_to_checkpoint(Chunk chunk);
  void clear();

  Roster& roster_;
  Coherence& coherence_;
  bool strict_;
  bool enabled_;
  bool exposed_ = false;
  std::unique_ptr<Buffers> buffers_;
  std::map<BufferId, BufferRef> changed_;
  std::vector<Operation> log_;
  std::vector<Chunk> done_;
  std::map<SaveId, Save> saves_;
  std::map<DeviceId, std::pair<std::uint64_t, std::uint64_t>> users_;  // The chunks and work-groups at stake.
  bool any_remote_ = false;
  std::uint64_t last_save_ = 0;
  double saving_seconds_ = 0;
  double committed_at_ = 0;
  double period_ = 0;
};

}  // namespace clsel
