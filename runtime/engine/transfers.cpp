#include "engine/transfers.hpp"

#include <algorithm>

#include "predict/forecast.hpp"

namespace clsel {
namespace {

constexpr std::uint64_t least_broadcast_bytes = 1 << 20;
constexpr std::uint64_t least_piece_bytes = 256 << 10;
constexpr std::uint64_t most_piece_bytes = 64 << 20;
constexpr std::uint64_t pieces = 32;
constexpr std::size_t pieces_ahead = 2;

// On a grid that is the same for all who ask.
template <class Visit>
void for_each_piece(const Extent& extent, std::uint64_t size, Visit&& visit) {
  for (std::uint64_t begin = extent.range.begin / size * size; begin < extent.range.end; begin += size) {
    visit(Extent{extent.buffer, intersect({begin, begin + size}, extent.range)});
  }
}

}  // namespace

bool Transfers::awaited(const Extent& extent, MemoryId memory) const {
  const auto found = by_target_.find({extent.buffer.id, memory});
  return found != by_target_.end() && std::ranges::any_of(found->second, [&](AttemptId attempt) {
           return !intersect(pending_.at(attempt).extent.range, extent.range).empty();
         });
}

bool Transfers::touch(const Extent& extent) const {
  for (auto target = by_target_.lower_bound({extent.buffer.id, head_memory});
       target != by_target_.end() && target->first.first == extent.buffer.id; ++target) {
    if (awaited(extent, target->first.second)) return true;
  }
  return false;
}

bool Transfers::bring_to_head(const Extent& extent, double now) {
  const std::vector<Gap> gaps = coherence_.gaps(extent, head_memory);
  for (const Gap& gap : gaps) {
    if (!gap.source) roster_.fail_for_loss();
    const Extent missing{extent.buffer, gap.range};
    if (awaited(missing, head_memory)) continue;
    // In pieces, another rank's download overlaps with its link.
    const std::uint64_t size = roster_.remote(owner_of(*gap.source)) ? most_piece_bytes : extent.buffer.bytes;
    for_each_piece(missing, size, [&](const Extent& piece) { add({piece, *gap.source, head_memory}, now); });
  }
  return gaps.empty();
}

bool Transfers::bring_to(DeviceId device, ByteRange window, const Extent& extent, bool shared, double now) {
  bool at_hand = true;
  for (const Gap& gap : coherence_.gaps(extent, memory_of(device))) {
    if (!gap.source) roster_.fail_for_loss();
    const Extent missing{extent.buffer, gap.range};
    const bool from_head = *gap.source == head_memory;
    const bool relayed = shared && roster_.linked_devices > 1 && gap.range.size() >= least_broadcast_bytes;
    if (awaited(missing, memory_of(device))) {
      at_hand = false;
    } else if (through_head_ || !roster_.linked(device) ||
               (from_head ? !relayed : !roster_.linked(owner_of(*gap.source)))) {
      at_hand = bring_to_head(missing, now) && at_hand;
    } else if (relayed) {
      broadcast(device, window, missing, *gap.source, now);
      at_hand = false;
    } else {
      for_each_piece(missing, most_piece_bytes, [&](const Extent& piece) {
        add({piece, *gap.source, memory_of(device), window}, now);
      });
      at_hand = false;
    }
  }
  return at_hand;
}

void Transfers::broadcast(DeviceId device, ByteRange window, const Extent& extent, MemoryId root, double now) {
  const std::uint64_t size = std::clamp(extent.buffer.bytes / pieces, least_piece_bytes, most_piece_bytes);
  std::vector<AttemptId> own;
  for_each_piece(extent, size, [&](const Extent& piece) {
    Line& line = lines_[{piece.buffer.id, piece.range.begin, piece.range.end}];
    MemoryId from = root;
    // The command to pass a piece on would wait behind all that the head has sent, so it sends few at a time.
    AttemptId after = own.size() >= pieces_ahead ? own[own.size() - pieces_ahead] : AttemptId{};
    if (!line.empty()) {
      const auto [parent, parents_attempt] =
          line[(line.size() - 1) / (roster_.linked_devices <= longest_chain ? 1 : 2)];
      after = parents_attempt;
      if (pending_.contains(after) || coherence_.holds(piece, memory_of(parent))) from = memory_of(parent);
    }
    own.push_back(add({piece, from, memory_of(device), window}, now, after));
    line.emplace_back(device, own.back());
  });
}

AttemptId Transfers::add(const Transfer& transfer, double now, AttemptId after) {
  const AttemptId attempt = roster_.new_attempt();
  pending_[attempt] = transfer;
  by_target_[{transfer.extent.buffer.id, transfer.to}].insert(attempt);
  pending_.contains(after) ? pending_.at(after).followers.push_back(attempt) : start(attempt, now);
  return attempt;
}

Transfers::Transfer Transfers::remove(AttemptId attempt) {
  Transfer transfer = std::move(pending_.extract(attempt).mapped());
  const auto target = by_target_.find({transfer.extent.buffer.id, transfer.to});
  target->second.erase(attempt);
  if (target->second.empty()) by_target_.erase(target);
  return transfer;
}

void Transfers::start(AttemptId attempt, double now) {
  Transfer& transfer = pending_.at(attempt);
  const MemoryId from = transfer.from;
  transfer.sent = now;
  transfer.started = true;
  if (from == head_memory) return roster_.send(owner_of(transfer.to), Load{attempt, transfer.extent, transfer.window});
  if (transfer.to == head_memory) {
    journal_.guard(owner_of(from), {transfer.extent}, false, false);
    return roster_.send(owner_of(from), Fetch{attempt, transfer.extent});
  }
  const DeviceFacts& target = roster_[owner_of(transfer.to)].device.facts;
  roster_.send(owner_of(from), Fetch{attempt, transfer.extent, target.id, target.rank, transfer.window});
}

std::optional<MemoryId> Transfers::arrived(AttemptId attempt, double now) {
  if (!pending_.contains(attempt)) return std::nullopt;
  const Transfer transfer = remove(attempt);
  const std::uint64_t bytes = transfer.extent.range.size();
  coherence_.copied(transfer.extent, transfer.to);
  roster_.summary.bytes_moved += bytes;
  const bool inward = transfer.to == head_memory;
  const DeviceId device = owner_of(inward ? transfer.from : transfer.to);
  if (inward) roster_.note_copy(device, transfer.extent, false);
  if (!inward && transfer.from != head_memory) roster_.summary.bytes_between_ranks += bytes;
  if (roster_.options.trace) {
    roster_.trace.push_back({.device = device,
                             .sent = transfer.sent,
                             .received = now,
                             .bytes_up = inward ? 0 : bytes,
                             .bytes_down = inward ? bytes : 0});
  }
  for (const AttemptId follower : transfer.followers) {
    if (pending_.contains(follower)) start(follower, now);
  }
  return transfer.to;
}

void Transfers::drop(const std::function<bool(const Transfer&)>& doomed) {
  std::vector<AttemptId> attempts;
  for (const auto& [attempt, transfer] : pending_) {
    if (doomed(transfer)) attempts.push_back(attempt);
  }
  std::ranges::sort(attempts);
  for (std::size_t i = 0; i < attempts.size(); ++i) {
    if (!pending_.contains(attempts[i])) continue;
    const Transfer transfer = remove(attempts[i]);
    // Nobody may ever answer for it, and if it does arrive, it may be out of date by then.
    if (between_ranks(transfer) && transfer.started) {
      roster_.answered(attempts[i]);
      roster_.send(owner_of(transfer.to), Cancel{attempts[i]});
    }
    attempts.insert(attempts.end(), transfer.followers.begin(), transfer.followers.end());
  }
  lines_.clear();
}

void Transfers::lose(DeviceId device) {
  drop(
      [&](const Transfer& transfer) { return transfer.from == memory_of(device) || transfer.to == memory_of(device); });
}

void Transfers::go_through_head() {
  through_head_ = true;
  drop([&](const Transfer& transfer) { return between_ranks(transfer); });
}

}  // namespace clsel
