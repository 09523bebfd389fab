// Distributed buffers: guests go home, and checkpoints go to disks and back. Each works in rounds of a few pieces, and
// starts one only when nothing is under way, which bounds what a rank must hold.

#include "engine/engine.hpp"

namespace clsel {

void Engine::note_guests(const TaskState* task, const Plan& plan) {
  for_each_copy(plan, [&](const Extent& extent, MemoryId to) { homes_.note(devices_.executor_of(to), extent); });
  for (const Extent& extent : plan.head_writes) homes_.note(head_executor, extent);
  for (const Run* run : plan.runs) {
    for_each_buffer(task->launch(), [&](const BufferArgument& argument) {
      const Place& place = run->places[position_of(run->places, argument.buffer.id)];
      if (place.residence != Residence::in_place || !argument.writes()) return;
      homes_.note(devices_[run->device].executor,
                  {argument.buffer, footprint(argument, task->launch().range, run->chunk).writes});
    });
  }
}

bool Engine::send_guests_home() {
  while (!leaving_.empty() || homes_.crowded()) {
    if (!drained()) return false;
    if (!leaving_.empty()) {
      discard_guests();
      continue;
    }
    leaving_ = homes_.take_guests();
    BatchBuilder batch = builder();
    for (const auto& [executor, extent] : leaving_) {
      const Region held = subtract(extent.region, table_.missing(extent, ram_of(executor)));
      for (const auto& [device, bytes] : homes_.parts(extent.buffer.id)) {
        batch.bring({extent.buffer, table_.missing({extent.buffer, intersect(held, bytes)}, card_of(device))},
                    devices_[device].executor);
      }
    }
    issue(nullptr, batch);
  }
  return true;
}

void Engine::discard_guests() {
  BatchBuilder batch = builder();
  for (auto& [executor, extent] : std::exchange(leaving_, {})) {
    if (!buffers_.contains(extent.buffer.id) || !reachable(executor)) continue;
    // What belongs here stays, unless its card has it.
    for (const auto& [device, bytes] : homes_.parts(extent.buffer.id)) {
      if (devices_[device].executor == executor)
        extent.region =
            subtract(extent.region, table_.missing({extent.buffer, intersect(extent.region, bytes)}, card_of(device)));
    }
    if (extent.region.empty()) continue;
    table_.drop(extent, ram_of(executor));
    batch.add(executor, Discard{std::move(extent)});
  }
  issue(nullptr, batch);
  // Until then, the memory is still taken.
  must_drain_ = true;
}

// The executor and a peer, which is on another host if there is one. No run outlives the head, so that needs none.
std::vector<ExecutorId> Engine::keepers_for(ExecutorId executor) const {
  if (!options_.shared_folder.empty()) return {};
  if (executor == head_executor) return {executor};
  const auto is_near = [&](ExecutorId other) {
    const DeviceFacts& own = devices_.facts(devices_[executor].devices.front());
    return other == head_executor ? own.rank == 0 || devices_[executor].link.same_host
                                  : devices_.facts(devices_[other].devices.front()).host == own.host;
  };
  std::vector<ExecutorId> near;
  std::vector<ExecutorId> far;
  for (std::size_t step = 1; step < executors_.size(); ++step) {
    const ExecutorId other = executor_at((index(executor) + step) % executors_.size());
    if (reachable(other)) (is_near(other) ? near : far).push_back(other);
  }
  const auto earlier = std::ranges::count_if(near, [&](ExecutorId other) { return other < executor; });
  return {executor, far.empty() ? near.front() : far[static_cast<std::size_t>(earlier) % far.size()]};
}

bool Engine::replay_lacks_room() const {
  if (journal_.pieces.released_bytes() == 0 || !homes_.any() || !journal_.can_replay()) return false;
  const double spare = homes_.spare_bytes_after_loss();
  return spare >= 0 && static_cast<double>(journal_.pieces.released_bytes()) > spare;
}

bool Engine::store_pieces() {
  while (!journal_.pieces.changed().empty()) {
    if (!send_guests_home() || !drained()) return false;
    std::vector<std::uint64_t> room(executors_.size(), options_.piece_bytes);
    std::vector<std::tuple<ExecutorId, BufferRef, ByteRange>> round;
    for (const auto& entry : journal_.pieces.changed()) {
      const Extent& changed = entry.second;
      for (const Homes::Part& part : homes_.parts(changed.buffer.id)) {
        const ExecutorId executor = devices_[part.device].executor;
        intersect(changed.region, part.bytes).for_each_range([&](ByteRange range) {
          const std::uint64_t bytes = std::min(range.size(), room[index(executor)]);
          room[index(executor)] -= bytes;
          if (bytes > 0) round.emplace_back(executor, changed.buffer, ByteRange{range.begin, range.begin + bytes});
        });
      }
    }
    BatchBuilder batch = builder();
    for (const auto& [executor, buffer, bytes] : round) {
      const std::vector<ExecutorId> keepers = keepers_for(executor);
      const PieceId piece = journal_.pieces.add(buffer, bytes, keepers);
      for (const ExecutorId writer : keepers.empty() ? std::vector{executor} : keepers) {
        batch.bring({buffer, bytes}, writer);
        batch.add(writer, StorePiece{piece, {buffer, bytes}});
      }
    }
    issue(nullptr, batch).for_checkpoint = true;
  }
  return true;
}

void Engine::drop_useless_pieces() {
  std::map<ExecutorId, DropPieces> drops;
  for (const Pieces::PiecePtr& piece : journal_.pieces.take_useless()) {
    for (const ExecutorId keeper : piece->keepers.empty() ? std::vector{head_executor} : piece->keepers)
      drops[keeper].pieces.push_back(piece->id);
  }
  for (auto& [executor, drop] : drops) send(executor, std::move(drop));
}

// All RAMs then have zeros, and the head's counts as the holder until the pieces are back.
void Engine::clear_distributed() {
  homes_.forget_guests();
  BatchBuilder batch = builder();
  for (const auto& [id, buffer] : buffers_) {
    if (!buffer.distributed()) continue;
    for (std::size_t i = 0; i < executors_.size(); ++i) {
      if ((executors_[i].opened || i == 0) && reachable(executor_at(i)))
        batch.add(executor_at(i), Discard{{buffer, buffer.whole()}});
    }
    for (const auto& [device, bytes] : homes_.parts(id)) table_.copied({buffer, bytes}, devices_.ram(device));
  }
  issue(nullptr, batch);
  to_load_ = journal_.pieces.current();
}

bool Engine::load_pieces() {
  if (std::exchange(must_clear_, false)) {
    clear_distributed();
    must_drain_ = true;
  }
  while (!to_load_.empty()) {
    if (!send_guests_home() || !drained()) return false;
    std::vector<std::uint64_t> loaded(executors_.size());
    BatchBuilder batch = builder();
    std::erase_if(to_load_, [&](const Pieces::Current& current) {
      const Piece& piece = *current.piece;
      const Extent extent{piece.buffer, current.bytes};
      std::vector<ExecutorId> keepers = piece.keepers;
      if (std::erase_if(keepers, [&](ExecutorId keeper) { return !reachable(keeper); }) > 0 && keepers.empty()) {
        failed_regions_.lose(extent, std::make_shared<const Error>(devices_.loss_of_checkpoint()));
        return true;
      }
      const auto home = std::ranges::upper_bound(homes_.parts(piece.buffer.id), current.bytes.begin, {},
                                                 [](const Homes::Part& part) { return part.bytes.end; });
      const ExecutorId reader = keepers.empty() ? devices_[home->device].executor : keepers.front();
      if (loaded[index(reader)] >= options_.piece_bytes) return false;
      loaded[index(reader)] += current.bytes.size();
      batch.add(reader, LoadPiece{piece.id, piece.bytes.begin, extent});
      table_.wrote(extent, ram_of(reader), &batch.undo);
      homes_.note(reader, extent);
      if (keepers.size() < piece.keepers.size()) journal_.pieces.change(piece.buffer, current.bytes);
      return true;
    });
    issue(nullptr, batch);
    must_drain_ = true;
  }
  return true;
}

}  // namespace clsel
