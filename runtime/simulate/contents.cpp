#include "simulate/contents.hpp"

#include <cstring>
#include <stdexcept>

#include "model/reduce.hpp"

namespace clsel {
namespace {

constexpr std::byte garbage{0xcd};

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

void copy_range(std::span<std::byte> to, std::span<const std::byte> from, ByteRange range) {
  std::copy_n(from.subspan(range.begin).data(), range.size(), to.subspan(range.begin).data());
}

}  // namespace

Contents::Contents(const std::vector<Device>& devices, Kernel kernel)
    : devices_(devices), kernel_(std::move(kernel)), windows_(devices.size()) {}

std::span<std::byte> Contents::copy(MemoryId memory, BufferRef buffer) {
  return copies_.try_emplace({memory, buffer.id}, buffer.bytes, garbage).first->second;
}

std::string Contents::gather(MemoryId memory, const std::vector<Extent>& extents) {
  std::string bytes;
  for (const auto& [buffer, range] : extents) {
    bytes.append(reinterpret_cast<const char*>(copy(memory, buffer).data()) + range.begin, range.size());
  }
  return bytes;
}

void Contents::scatter(MemoryId memory, const std::vector<Extent>& extents, std::string_view bytes) {
  for (const auto& [buffer, range] : extents) {
    std::memcpy(copy(memory, buffer).data() + range.begin, bytes.data(), range.size());
    bytes.remove_prefix(range.size());
  }
}

void Contents::allocate(DeviceId device, const Place& place) {
  const DeviceFacts& facts = devices_[index(device)].facts;
  require(place.window.size() <= facts.max_allocation_bytes, "an allocation is too large");
  if (place.lodging != Lodging::resident) return;
  auto& windows = windows_[index(device)];
  require(windows.try_emplace(place.buffer.id, place.window).first->second == place.window, "a window has moved");
  std::uint64_t bytes = 0;
  for (const auto& [buffer, window] : windows) bytes += window.size();
  require(bytes <= facts.memory_bytes, "a device's memory has overflowed");
}

std::string Contents::run(DeviceId device, const Run& run, bool wrong, Finished& event) {
  const bool local = devices_[index(device)].facts.rank == 0;
  std::vector<std::vector<std::byte>> scratch(run.places.size());
  std::vector<std::span<std::byte>> views;
  for (const Place& place : run.places) {
    allocate(device, place);
    require(place.window.contains(reach(run.launch, place.buffer.id, run.chunk)), "a chunk reaches beyond its window");
    if (place.lodging == Lodging::in_place || place.lodging == Lodging::resident) {
      views.push_back(
          copy(place.lodging == Lodging::in_place && local ? head_memory : memory_of(device), place.buffer));
    } else {
      views.emplace_back(scratch[views.size()] = std::vector(place.buffer.bytes, garbage));
    }
  }
  for (const auto& [buffer, range] : run.uploads)
    copy_range(views[position_of(run.places, buffer.id)], head(buffer), range);

  std::vector<std::span<std::byte>> arguments;
  for (const Argument& argument : run.launch.arguments) {
    const auto* buffer = std::get_if<BufferArgument>(&argument);
    const std::size_t position = buffer != nullptr ? position_of(run.places, buffer->buffer.id) : 0;
    arguments.push_back(buffer != nullptr ? views[position] : std::span<std::byte>{});
    if (buffer == nullptr || run.places[position].lodging != Lodging::partial || !buffer->shares_result()) continue;
    const std::string element = identity(buffer->type, buffer->access);
    for (std::size_t i = 0; i < views[position].size(); ++i)
      views[position][i] = static_cast<std::byte>(element[i % element.size()]);
  }
  kernel_(run.launch, run.chunk, arguments);
  for_each_buffer(run.launch, [&](const BufferArgument& argument) {
    const ByteRange writes = footprint(argument, run.launch.range, run.chunk).writes;
    if (wrong && !writes.empty())
      views[position_of(run.places, argument.buffer.id)][writes.begin] ^= std::byte{1} << index(device);
  });

  const auto text = [&](BufferId buffer, ByteRange range) {
    return std::string(reinterpret_cast<const char*>(views[position_of(run.places, buffer)].data()) + range.begin,
                       range.size());
  };
  for (const Place& place : run.places) {
    if (place.lodging == Lodging::partial) event.partials.push_back(text(place.buffer.id, place.window));
  }
  std::string downloads;
  for (const auto& [buffer, range] : run.downloads) downloads += text(buffer.id, range);
  return downloads;
}

void Contents::load(DeviceId device, const Load& load, std::string_view bytes) {
  if (devices_[index(device)].facts.type != DeviceType::cpu)
    allocate(device, {load.extent.buffer, Lodging::resident, load.window});
  scatter(memory_of(device), {load.extent}, bytes);
}

void Contents::evict(DeviceId device, BufferId buffer) {
  windows_[index(device)].erase(buffer);
  copies_.erase({memory_of(device), buffer});
}

void Contents::spoil(DeviceId device, const Command& command) {
  const auto overwrite = [&](const Extent& extent) {
    scatter(head_memory, {extent}, std::string(extent.range.size(), '?'));
  };
  const auto spoil_run = [&](const Run& run) {
    std::ranges::for_each(run.downloads, overwrite);
    for_each_buffer(run.launch, [&](const BufferArgument& argument) {
      const bool in_place = run.places[position_of(run.places, argument.buffer.id)].lodging == Lodging::in_place;
      if (in_place && devices_[index(device)].facts.rank == 0)
        overwrite({argument.buffer, footprint(argument, run.launch.range, run.chunk).writes});
    });
  };
  std::visit(Overloaded{spoil_run, [&](const Batch& batch) { std::ranges::for_each(batch.runs, spoil_run); },
                        [&](const Fetch& fetch) { fetch.to_device.empty() ? overwrite(fetch.extent) : void(); },
                        [](const auto&) {}},
             command);
}

std::span<std::byte> Contents::program(BufferRef buffer) {
  const auto found = programs_.find(buffer.id);
  return found != programs_.end() ? found->second : head(buffer);
}

void Contents::carry_out(const Chore& chore) {
  const auto relocate = [&](const Relocate& move) {
    programs_.try_emplace(move.buffer.id, head(move.buffer).begin(), head(move.buffer).end());
  };
  const auto mirror = [&](const Mirror& wish) {
    const BufferRef buffer = wish.extent.buffer;
    wish.to_program ? copy_range(program(buffer), head(buffer), wish.extent.range)
                    : copy_range(head(buffer), program(buffer), wish.extent.range);
  };
  std::visit(
      Overloaded{
          [&](const Deposit& result) { deposit(result, head(result.argument.buffer)); },
          [&](const Save& save) { saves_[save.id] = gather(head_memory, {save.extent}); },
          [&](const Restore& restore) { scatter(head_memory, {restore.saved.extent}, saves_.at(restore.saved.id)); },
          [&](const Discard& discard) { require(saves_.erase(discard.id) == 1, "a save is discarded twice"); },
          relocate, mirror},
      chore);
}

}  // namespace clsel
