#include "simulate/contents.hpp"

#include <stdexcept>

#include "graph/accesses.hpp"
#include "model/changes.hpp"
#include "model/reduce.hpp"

namespace clsel {
namespace {

constexpr std::byte garbage{0xcd};

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

void copy_region(std::span<std::byte> to, std::span<const std::byte> from, const Region& region) {
  region.for_each_range([&](ByteRange range) {
    std::copy_n(from.subspan(range.begin).data(), range.size(), to.subspan(range.begin).data());
  });
}

}  // namespace

std::span<std::byte> Contents::copy(MemoryId memory, BufferRef buffer) {
  const bool zeros = !is_card(memory) && blank.contains(buffer.id);
  return copies_.try_emplace({memory, buffer.id}, buffer.bytes, zeros ? std::byte{} : garbage).first->second;
}

std::span<std::byte> Contents::program(BufferRef buffer) {
  const auto found = programs_.find(buffer.id);
  return found != programs_.end() ? found->second : copy(head_memory, buffer);
}

void Contents::allocate(DeviceId device, const Place& place) {
  const DeviceFacts& facts = devices_.facts(device);
  require(place.window.size() <= facts.max_allocation_bytes, "an allocation is too large");
  if (place.residence != Residence::resident) return;
  auto& windows = windows_[index(device)];
  const auto [kept, fresh] = windows.try_emplace(place.buffer.id, place.window);
  require(kept->second == place.window, "a window has moved");
  if (fresh && place.zeroed) std::ranges::fill(copy(card_of(device), place.buffer), std::byte{});
  std::uint64_t bytes = 0;
  for (const auto& [buffer, window] : windows) bytes += window.size();
  require(bytes <= facts.memory_bytes, "a device's memory has overflowed");
}

std::vector<std::string> Contents::run(const Launch& launch, const Run& run, bool wrong) {
  const MemoryId ram = devices_.ram(run.device);
  std::vector<std::vector<std::byte>> scratch(run.places.size());
  std::vector<std::span<std::byte>> views;
  for (const Place& place : run.places) {
    allocate(run.device, place);
    require(place.window.contains(reach(launch, place.buffer.id, run.chunk)), "a chunk reaches beyond its window");
    if (place.residence == Residence::in_place || place.residence == Residence::resident) {
      views.push_back(copy(place.residence == Residence::in_place ? ram : card_of(run.device), place.buffer));
    } else {
      views.emplace_back(scratch[views.size()] = std::vector(place.buffer.bytes, garbage));
    }
  }
  const auto view_of = [&](BufferRef buffer) { return views[position_of(run.places, buffer.id)]; };
  for (const auto& [buffer, region] : run.uploads) copy_region(view_of(buffer), copy(ram, buffer), region);

  std::vector<std::span<std::byte>> arguments;
  for (const Argument& argument : launch.arguments) {
    const auto* buffer = std::get_if<BufferArgument>(&argument);
    arguments.push_back(buffer != nullptr ? view_of(buffer->buffer) : std::span<std::byte>{});
  }
  for_each_private(launch, run.places, [&](const BufferArgument& argument, std::size_t) {
    const Region written = footprint(argument, launch.range, run.chunk).writes;
    if (!argument.starts_from_identity()) return;
    const std::string filled = identities(argument, written.size());
    unpack(reinterpret_cast<const std::byte*>(filled.data()), view_of(argument.buffer).data(), written);
  });
  kernel_(launch, run.chunk, arguments);
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    const Region writes = footprint(argument, launch.range, run.chunk).writes;
    if (wrong && !writes.empty()) view_of(argument.buffer)[writes.hull().begin] ^= std::byte{1} << index(run.device);
  });

  for (const auto& [buffer, region] : run.downloads) copy_region(copy(ram, buffer), view_of(buffer), region);
  std::vector<std::string> partials;
  for_each_private(launch, run.places, [&](const BufferArgument& argument, std::size_t) {
    const Region written = footprint(argument, launch.range, run.chunk).writes;
    const std::byte* after = view_of(argument.buffer).data();
    std::string& partial = partials.emplace_back(argument.merges() ? "" : pack(after, written));
    if (!argument.merges()) return;
    written.for_each_range([&](ByteRange range) {
      find_changes(&copy(ram, argument.buffer)[range.begin], after + range.begin, range, argument.unit, partial);
    });
  });
  return partials;
}

void Contents::spoil(const Launch* launch, const Instruction& instruction) {
  for (const MemoryAccess& access : accesses_of(instruction, launch)) {
    const auto bytes = copies_.find({devices_.ram(*device_of(instruction)), access.buffer});
    if (!access.writes || access.memory != MemoryAccess::ram || bytes == copies_.end()) continue;
    access.region.for_each_range(
        [&](ByteRange range) { std::fill_n(&bytes->second[range.begin], range.size(), garbage); });
  }
}

void Contents::download(const Download& download) {
  const auto& [buffer, region] = download.extent;
  copy_region(copy(devices_.ram(download.device), buffer), copy(card_of(download.device), buffer), region);
}

void Contents::free(const Free& free) {
  windows_[index(free.device)].erase(free.buffer.id);
  copies_.erase({card_of(free.device), free.buffer.id});
}

void Contents::forget(ExecutorId executor, BufferId buffer) {
  copies_.erase({ram_of(executor), buffer});
  if (executor == head_executor) programs_.erase(buffer);
}

void Contents::work_on_ram(ExecutorId executor, ExecutorId disk, const Instruction& instruction) {
  const auto ram = [&](const Extent& extent) { return copy(ram_of(executor), extent.buffer).data(); };
  const auto fill = [&](const Extent& extent, const std::string& bytes, std::uint64_t from) {
    unpack(reinterpret_cast<const std::byte*>(&bytes.at(from)), ram(extent), extent.region);
  };
  const auto load = [&](const LoadPiece& wish) {
    require(pieces_.contains({disk, wish.piece}), "a piece is missing");
    fill(wish.extent, pieces_[{disk, wish.piece}], wish.extent.region.hull().begin - wish.first);
  };
  std::visit(
      Overloaded{[&](const Discard& wish) { fill(wish.extent, std::string(wish.extent.region.size(), '\0'), 0); },
                 [&](const StorePiece& wish) {
                   pieces_[{disk, wish.piece}] = pack(ram(wish.extent), wish.extent.region);
                 },
                 load, [](const auto&) {}},
      instruction);
}

void Contents::drop(ExecutorId disk, const DropPieces& wish) {
  for (const PieceId piece : wish.pieces) pieces_.erase({disk, piece});
}

void Contents::work_on_host(const HostWork& work) {
  const auto head = [&](BufferRef buffer) { return copy(head_memory, buffer); };
  const auto mirror = [&](const Extent& extent, bool to_program) {
    if (!programs_.contains(extent.buffer.id)) return;
    to_program ? copy_region(program(extent.buffer), head(extent.buffer), extent.region)
               : copy_region(head(extent.buffer), program(extent.buffer), extent.region);
  };
  const auto call = [&](const HostTaskPtr& task) {
    for (const HostAccess& access : task->accesses) {
      if (access.reads) mirror(access.extent, true);
    }
    if (task->function) task->function();
    for (const HostAccess& access : task->accesses) {
      if (access.writes) mirror(access.extent, false);
    }
  };
  const auto save = [&](const Save& wish) {
    const auto& [buffer, region] = wish.snapshot->extent;
    wish.snapshot->storage = std::make_shared<std::string>(pack(head(buffer).data(), region));
    wish.snapshot->taken = true;
  };
  const auto restore = [&](const Restore& wish) {
    require(wish.snapshot->taken, "a snapshot was never taken");
    const auto& [buffer, region] = wish.snapshot->extent;
    const auto* saved = static_cast<std::string*>(wish.snapshot->storage.get());
    const std::string bytes = saved != nullptr ? *saved : std::string(region.size(), '\0');
    unpack(reinterpret_cast<const std::byte*>(bytes.data()), head(buffer).data(), region);
  };
  const auto relocate = [&](const Relocate& wish) {
    programs_.try_emplace(wish.buffer.id, head(wish.buffer).begin(), head(wish.buffer).end());
  };
  const auto put = [&](const std::shared_ptr<const Deposit>& result) {
    deposit(*result, head(result->argument.buffer).data());
  };
  std::visit(Overloaded{call, save, restore, relocate, put}, work.work);
}

}  // namespace clsel
