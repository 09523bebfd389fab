#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "engine/journal.hpp"

namespace clsel {

/// The copies that do not travel with a chunk: from a device to the head, and from rank to rank.
///
/// A large buffer that several ranks need goes in pieces along a chain of them, or down a tree if they are many, and
/// each passes a piece on as soon as it has it.
class Transfers {
 public:
  Transfers(Roster& roster, Coherence& coherence, Journal& journal)
      : roster_(roster), coherence_(coherence), journal_(journal) {}

  /// Whether the head holds the extent. If not, it is under way; ask again after an arrival. Throws when the only
  /// copy was lost.
  bool bring_to_head(const Extent& extent, double now);
  /// Whether a chunk's uploads from the head can complete the extent in the device's `window`. If not, the rest is
  /// under way. `shared` says that other devices may want the same bytes.
  bool bring_to(DeviceId device, ByteRange window, const Extent& extent, bool shared, double now);

  /// Returns where the bytes have arrived, or nothing for an attempt that is not a transfer under way.
  std::optional<MemoryId> arrived(AttemptId attempt, double now);
  /// Drops the transfers that depend on the device.
  void lose(DeviceId device);
  /// Drops those from rank to rank, and makes no more.
  void go_through_head();

  bool touch(const Extent& extent) const;

  /// The launch is over, and with it its broadcasts.
  void end_broadcasts() { lines_.clear(); }

 private:
  struct Transfer {
    Extent extent;
    MemoryId from{};
    MemoryId to{};
    ByteRange window;
    bool started = false;
    double sent = 0;
    std::vector<AttemptId> followers;  // They start when this one has arrived.
  };
  // Those that have asked for one piece, in order.
  using Line = std::vector<std::pair<DeviceId, AttemptId>>;

  bool awaited(const Extent& extent, MemoryId memory) const;
  AttemptId add(const Transfer& transfer, double now, AttemptId after = {});
  void start(AttemptId attempt, double now);
  void broadcast(DeviceId device, ByteRange window, const Extent& extent, MemoryId root, double now);
  Transfer remove(AttemptId attempt);
  void drop(const std::function<bool(const Transfer&)>& doomed);
  bool between_ranks(const Transfer& transfer) const {
    return transfer.from != head_memory && transfer.to != head_memory;
  }

  Roster& roster_;
  Coherence& coherence_;
  Journal& journal_;
  bool through_head_ = false;

  std::unordered_map<AttemptId, Transfer> pending_;
  std::map<std::pair<BufferId, MemoryId>, std::set<AttemptId>> by_target_;
  std::map<std::tuple<BufferId, std::uint64_t, std::uint64_t>, Line> lines_;
};

}  // namespace clsel
