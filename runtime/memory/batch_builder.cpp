#include "memory/batch_builder.hpp"

#include "model/tuning.hpp"

namespace clsel {
namespace {

// On a grid that is the same for all who ask.
template <class Visit>
void for_each_piece(const Extent& extent, std::uint64_t size, Visit&& visit) {
  const ByteRange all = extent.region.hull();
  if (extent.region.size() <= size / 2) return visit(extent);
  for (std::uint64_t begin = all.begin / size * size; begin < all.end; begin += size) {
    if (Region piece = intersect(extent.region, {begin, begin + size}); !piece.empty())
      visit(Extent{extent.buffer, std::move(piece)});
  }
}

// A buffer may be passed twice.
void add_once(std::vector<Extent>& extents, Extent extent) {
  for (const Extent& other : extents) {
    if (other.buffer.id == extent.buffer.id) extent.region = subtract(extent.region, other.region);
  }
  if (!extent.region.empty()) extents.push_back(std::move(extent));
}

std::uint64_t bytes_of(const Instruction& instruction) {
  const auto bytes = [](const auto& held) -> std::uint64_t {
    if constexpr (requires { held.uploads; }) return total_bytes(held.uploads) + total_bytes(held.downloads);
    if constexpr (requires { held.extent; }) return held.extent.region.size();
    if constexpr (requires { held.buffer; }) return held.buffer.bytes;
    return 0;
  };
  return std::visit(bytes, instruction);
}

}  // namespace

MemoryId memory_at(const DeviceTable& devices, DeviceId device, const Place& place) {
  return place.residence == Residence::resident ? card_of(device) : devices.ram(device);
}

void record_writes(const Launch& launch, const Run& run, const DeviceTable& devices, MemoryTable& table,
                   MemoryTable::UndoLog* log) {
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const Place& place = run.places[position_of(run.places, argument.buffer.id)];
    if (!argument.writes() || place.residence == Residence::partial) return;
    table.wrote({argument.buffer, footprint(argument, launch.range, run.chunk).writes},
                memory_at(devices, run.device, place), log);
  });
  for (const Extent& extent : run.downloads) table.copied(extent, devices.ram(run.device), log);
}

void BatchBuilder::note_write(ExecutorId executor, const Extent& extent) {
  if (executor == head_executor) plan_.head_writes.push_back(extent);
}

void BatchBuilder::note_transfer(DeviceId device, std::uint64_t bytes, bool inward) {
  plan_.bytes_moved += bytes;
  plan_.transfers.push_back({device, bytes, inward, !plan_.runs.empty()});
}

void BatchBuilder::download(const Extent& extent, DeviceId device) {
  add(devices_[device].executor, Download{device, extent});
  table_.copied(extent, devices_.ram(device), &undo);
  note_write(devices_[device].executor, extent);
  if (!devices_.remote(device)) note_transfer(device, extent.region.size(), true);
}

bool BatchBuilder::deliver(const Extent& extent, std::byte* destination) {
  const std::vector<MemoryTable::Gap> gaps = table_.gaps(extent, head_memory);
  if (gaps.size() != 1) return false;
  const auto& [region, source] = gaps.front();
  if (region.size() != extent.region.size() || devices_.executor_of(source) != head_executor) return false;
  add(head_executor, Download{owner_of(source), extent, destination});
  note_transfer(owner_of(source), region.size(), true);
  return true;
}

void BatchBuilder::send(const Extent& extent, ExecutorId from, ExecutorId to) {
  add(from, Send{to, devices_[to].rank, ++tags_, extent});
  add(to, Receive{tags_, extent});
  table_.copied(extent, ram_of(to), &undo);
  note_write(to, extent);
  const std::uint64_t bytes = extent.region.size();
  plan_.bytes_between_ranks += devices_[from].rank != 0 && devices_[to].rank != 0 ? bytes : 0;
  note_transfer(devices_[to == head_executor ? from : to].devices.front(), bytes, to == head_executor);
}

ExecutorId BatchBuilder::relay_for(const Extent& piece, ExecutorId root) const {
  const MemoryTable::Holders* holders = table_.copies(piece.buffer.id).uniform(piece.region.hull());
  if (holders == nullptr) return root;
  std::vector<ExecutorId> line;
  for (const MemoryId memory : *holders) {
    const ExecutorId executor = devices_.executor_of(memory);
    if (!is_card(memory) && executor != root && devices_[executor].rank != 0) line.push_back(executor);
  }
  return line.empty() ? root : line[(line.size() - 1) / (devices_.linked() <= tuning::longest_chain ? 1 : 2)];
}

void BatchBuilder::take_blanks(const Extent& extent, MemoryId memory) {
  if (!table_.has_blanks(extent.buffer.id)) return;
  const Extent zeros{extent.buffer, table_.missing({extent.buffer, table_.blank(extent)}, memory)};
  table_.copied(zeros, memory, &undo);
  plan_.uses_blanks = plan_.uses_blanks || !zeros.region.empty();
}

void BatchBuilder::bring(const Extent& extent, ExecutorId to, bool shared) {
  take_blanks(extent, ram_of(to));
  for (const auto& [region, source] : table_.gaps(extent, ram_of(to))) {
    const Extent missing{extent.buffer, region};
    ExecutorId from = devices_.executor_of(source);
    if (from == to) {
      download(missing, owner_of(source));
      continue;
    }
    if (through_head_ && to != head_executor) from = head_executor;
    // Where several ranks have made the bytes, their links share the load anyway.
    const bool relayed = shared && !through_head_ && devices_.linked() > 1 && devices_[to].rank != 0 &&
                         region.size() >= tuning::least_broadcast_bytes && 2 * region.size() >= extent.region.size();
    const std::uint64_t size = relayed ? std::clamp(extent.buffer.bytes / tuning::broadcast_pieces,
                                                    tuning::least_piece_bytes, tuning::most_piece_bytes)
                                       : tuning::most_piece_bytes;
    for_each_piece(missing, size, [&](const Extent& piece) {
      const ExecutorId sender = relayed ? relay_for(piece, from) : from;
      bring(piece, sender);
      send(piece, sender, to);
    });
  }
}

void BatchBuilder::bring_inputs(const Launch& launch, DeviceId device, Chunk chunk, const std::vector<Place>& places) {
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const Place& place = places[position_of(places, argument.buffer.id)];
    if (place.residence == Residence::partial && argument.starts_from_identity()) return;
    const Extent needs{argument.buffer, footprint(argument, launch.range, chunk).needs};
    // Launches at several homes tend to read the same input, one after the other.
    const bool shared = chunk != launch.range.whole()
                            ? !argument.sliced()
                            : !devices_[device].device.link.same_host && uses_distributed(launch);
    bring({argument.buffer, table_.missing(needs, memory_at(devices_, device, place))}, devices_[device].executor,
          shared);
  });
}

void BatchBuilder::run(const Launch& launch, DeviceId device, Chunk chunk, std::vector<Place> places,
                       std::span<const Extent> wanted) {
  const ExecutorId executor = devices_[device].executor;
  Run run{device, static_cast<std::uint32_t>(plan_.runs.size()), chunk, std::move(places)};
  for (Place& place : run.places)
    place.zeroed = place.residence == Residence::resident && table_.started_blank(place.buffer.id);
  std::vector<Extent> for_head;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const Footprint bytes = footprint(argument, launch.range, chunk);
    const Residence residence = run.places[position_of(run.places, argument.buffer.id)].residence;
    if (residence == Residence::partial) {
      if (!argument.starts_from_identity()) add_once(run.uploads, {argument.buffer, bytes.needs});
      return;
    }
    if (residence == Residence::passing) {
      add_once(run.uploads, {argument.buffer, bytes.needs});
      add_once(run.downloads, {argument.buffer, bytes.writes});
    } else if (residence == Residence::resident) {
      take_blanks({argument.buffer, bytes.needs}, card_of(device));
      const Extent missing{argument.buffer, table_.missing({argument.buffer, bytes.needs}, card_of(device))};
      add_once(run.uploads, missing);
      table_.copied(missing, card_of(device), &undo);
    } else if (!bytes.writes.empty()) {
      note_write(executor, {argument.buffer, bytes.writes});
      plan_.kernel_writes_head = plan_.kernel_writes_head || executor == head_executor;
    }
    for (const Extent& extent : wanted) {
      if (extent.buffer.id != argument.buffer.id) continue;
      for_head.push_back({argument.buffer, intersect(extent.region, bytes.writes)});
      if (residence == Residence::resident) add_once(run.downloads, for_head.back());
    }
  });
  record_writes(launch, run, devices_, table_, &undo);
  for (const Extent& extent : run.downloads) note_write(executor, extent);
  if (executor == head_executor) plan_.bytes_moved += total_bytes(run.uploads) + total_bytes(run.downloads);
  plan_.runs.push_back(nullptr);
  add(executor, std::move(run));
  for (const Extent& extent : for_head) bring(extent, head_executor);
}

void BatchBuilder::write_on_head(const Extent& extent, HostWork work) {
  add(head_executor, std::move(work));
  table_.wrote(extent, head_memory, &undo);
  note_write(head_executor, extent);
}

std::shared_ptr<const Plan> BatchBuilder::finish() {
  for (auto& [executor, list] : parts_) {
    const auto instructions = std::make_shared<const Instructions>(std::move(list));
    Plan::Part& part = plan_.parts.emplace_back(Plan::Part{executor, instructions});
    for (const Instruction& instruction : *instructions) {
      if (const auto* run = std::get_if<Run>(&instruction)) part.runs.push_back(plan_.runs[run->number] = run);
      plan_.bytes_touched += bytes_of(instruction);
    }
    plan_.remote = plan_.remote || executor != head_executor;
  }
  return std::make_shared<const Plan>(std::move(plan_));
}

}  // namespace clsel
