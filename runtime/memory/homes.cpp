#include "memory/homes.hpp"

#include <cmath>
#include <numeric>

#include "model/text.hpp"
#include "model/tuning.hpp"

namespace clsel {
namespace {

constexpr double unlimited_bytes = 0x1p62;
// Parts meet at multiples of this, and so between elements.
constexpr std::uint64_t part_alignment = 8;
// The relative speed of a device that should hold only what no other has room for.
constexpr double reserve_speed = 1e-18;

std::vector<double> capacities_of(const DeviceTable& devices) {
  std::map<std::string, double> on_host;
  std::map<std::pair<std::string, std::string>, double> in_group;
  for (const DeviceId device : devices.ids()) {
    const DeviceFacts& facts = devices.facts(device);
    ++on_host[facts.host];
    ++in_group[{facts.host, facts.ram.group}];
  }
  std::vector<double> capacities;
  for (const DeviceId device : devices.ids()) {
    const DeviceFacts& facts = devices.facts(device);
    const double ram = std::min(static_cast<double>(facts.ram.host_bytes) / on_host[facts.host],
                                static_cast<double>(facts.ram.group_bytes) / in_group[{facts.host, facts.ram.group}]);
    const double card = facts.type == DeviceType::cpu ? 0 : static_cast<double>(facts.memory_bytes);
    capacities.push_back(
        ram == 0 ? unlimited_bytes
                 : std::max(tuning::ram_budget_share * ram - tuning::process_bytes, tuning::card_budget_share * card));
  }
  return capacities;
}

// Equal devices differ only by the noise of their timings.
std::vector<double> speeds_of(const DeviceTable& devices) {
  std::vector<double> speeds;
  for (const DeviceId device : devices.ids()) {
    const Profile& profile = devices[devices.first_alike(device)].device.profile;
    if (!profile.measured()) return std::vector<double>(devices.size(), 1);
    speeds.push_back(1 / profile.t_kernel);
  }
  const double best = std::ranges::max(speeds);
  for (double& speed : speeds) speed = speed * tuning::peer_ratio < best ? reserve_speed : speed / best;
  return speeds;
}

Region touched(const BufferArgument& argument, const NdRange& range, Chunk chunk) {
  Footprint bytes = footprint(argument, range, chunk);
  return std::move(argument.writes() ? bytes.writes : bytes.needs);
}

const BufferArgument& leading_footprint(const Launch& launch) {
  const BufferArgument* lead = nullptr;
  std::pair<bool, std::uint64_t> weight;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (!argument.buffer.distributed()) return;
    const std::pair own(argument.writes() && !argument.shares_result(),
                        touched(argument, launch.range, launch.range.whole()).size());
    if (lead != nullptr && own <= weight) return;
    lead = &argument;
    weight = own;
  });
  if (lead == nullptr) throw std::logic_error("a launch has no distributed buffer");
  return *lead;
}

}  // namespace

Homes::Homes(const DeviceTable& devices, std::uint64_t guest_bytes)
    : devices_(devices), guest_bytes_(guest_bytes), capacities_(capacities_of(devices)), speeds_(speeds_of(devices)) {}

double Homes::least_spare_bytes() const {
  double least = unlimited_bytes;
  for (std::size_t i = 0; i < spare_.size(); ++i) {
    if (spare_[i] < capacities_[i] && devices_.usable(device_at(i))) least = std::min(least, spare_[i]);
  }
  return least;
}

double Homes::spare_bytes_after_loss() const {
  return std::reduce(spare_.begin(), spare_.end()) - std::ranges::max(capacities_);
}

Error Homes::lack_of_room(const Buffers& buffers) const {
  double needed = 0;
  for (const auto& [id, buffer] : buffers) needed += static_cast<double>(buffer.ref.bytes);
  std::vector<double> rooms;
  for (const DeviceId device : devices_.ids()) {
    if (devices_.usable(device)) rooms.push_back(capacity_bytes(device));
  }
  if (rooms.empty()) return devices_.loss();
  return {
      rooms.size() == devices_.size() ? Fault::bad_input : Fault::failed,
      fmt::format("the buffers need {}, but there is room for {} on the {} device{}{}, and at most {} on one, after {} "
                  "for each process; add hosts, or give each rank more memory (see CLSEL_MEMORY)",
                  format_bytes(needed), format_bytes(std::reduce(rooms.begin(), rooms.end())), rooms.size(),
                  rooms.size() == 1 ? "" : "s", rooms.size() == devices_.size() ? "" : " left",
                  format_bytes(std::ranges::max(rooms)), format_bytes(tuning::process_bytes))};
}

// Those of a lost device were probably used together, so they stay together while there is room.
std::optional<Error> Homes::place_whole(Buffers& buffers, std::vector<double>& spare) const {
  std::vector<std::pair<DeviceId, Buffer*>> homeless;
  for (auto& [id, buffer] : buffers) {
    if (buffer.ref.home == Home::spread) continue;
    const DeviceId device = buffer.parts.empty() ? static_cast<DeviceId>(buffer.ref.home) : buffer.parts[0].device;
    buffer.parts = {{device, buffer.ref.whole()}};
    if (!devices_.usable(device)) {
      homeless.emplace_back(device, &buffer);
    } else if ((spare[index(device)] -= static_cast<double>(buffer.ref.bytes)) < 0) {
      return Error(Fault::bad_input,
                   fmt::format("the buffers on {} need {}, but it has room for {}", describe(devices_.facts(device)),
                               format_bytes(capacity_bytes(device) - spare[index(device)]),
                               format_bytes(capacity_bytes(device))));
    }
  }
  std::map<DeviceId, std::size_t> heirs;
  for (const auto& [lost, buffer] : homeless) {
    const auto bytes = static_cast<double>(buffer->ref.bytes);
    if (!heirs.contains(lost) || spare[heirs[lost]] < bytes) {
      heirs[lost] = index(std::ranges::max(devices_.ids(), {}, [&](DeviceId device) {
        const double room = spare[index(device)];
        return room < bytes ? 0 : speeds_[index(device)] * room / capacity_bytes(device);
      }));
    }
    if ((spare[heirs[lost]] -= bytes) < 0) return lack_of_room(buffers);
    buffer->parts[0].device = device_at(heirs[lost]);
  }
  return std::nullopt;
}

// Each device's part of so many bytes. Those that would be overfilled soonest come first.
std::vector<double> Homes::fill(double bytes, const std::vector<double>& spare) const {
  std::vector<std::size_t> order(spare.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return spare[i] / speeds_[i]; });
  std::vector<double> speed_left(order.size() + 1);
  for (std::size_t next = order.size(); next-- > 0;) speed_left[next] = speed_left[next + 1] + speeds_[order[next]];
  std::vector<double> taken(spare.size());
  for (std::size_t next = 0; next < order.size(); ++next) {
    const std::size_t i = order[next];
    bytes -= taken[i] = std::min(spare[i], bytes * (speeds_[i] / speed_left[next]));
  }
  return taken;
}

std::optional<Error> Homes::arrange(Buffers& buffers, std::vector<double>& spare) const {
  spare.clear();
  for (const DeviceId device : devices_.ids()) spare.push_back(devices_.usable(device) ? capacity_bytes(device) : 0);
  if (std::optional<Error> error = place_whole(buffers, spare)) return error;
  double spread = 0;
  for (const auto& [id, buffer] : buffers)
    spread += buffer.ref.home == Home::spread ? static_cast<double>(buffer.ref.bytes) : 0;
  if (spread > std::reduce(spare.begin(), spare.end())) return lack_of_room(buffers);
  const std::vector<double> taken = fill(spread, spare);
  for (auto& [id, buffer] : buffers) {
    if (buffer.ref.home != Home::spread) continue;
    buffer.parts.clear();
    double share = 0;
    for (std::size_t i = 0, begin = 0; i < taken.size(); ++i) {
      share += taken[i] / spread;
      const auto units =
          static_cast<std::uint64_t>(std::round(share * static_cast<double>(buffer.ref.bytes) / part_alignment));
      const std::uint64_t end =
          std::min(std::max(units, std::uint64_t{share > 0.5 ? 1U : 0U}) * part_alignment, buffer.ref.bytes);
      if (end > begin) buffer.parts.push_back({device_at(i), {std::exchange(begin, end), end}});
    }
    buffer.parts.back().bytes.end = buffer.ref.bytes;
  }
  std::ranges::transform(spare, taken, spare.begin(), std::minus{});
  return std::nullopt;
}

std::optional<Error> Homes::misfit(std::span<const BufferRef> more) const {
  Buffers all = buffers_;
  for (const BufferRef buffer : more) all.try_emplace(buffer.id, Buffer{buffer});
  std::vector<double> spare;
  return arrange(all, spare);
}

void Homes::remove(BufferId buffer) {
  const auto gone = buffers_.extract(buffer);
  if (!gone) return;
  for (const auto& [device, bytes] : gone.mapped().parts) spare_[index(device)] += static_cast<double>(bytes.size());
  for (auto& [executor, guests] : guests_) guests.erase(buffer);
}

std::optional<Error> Homes::arrange() {
  Buffers other = buffers_;
  std::vector<double> spare;
  if (std::optional<Error> error = arrange(other, spare)) return error;
  buffers_.swap(other);
  spare_ = std::move(spare);
  for (const auto& [id, before] : other) {
    if (before.parts == parts(id)) continue;
    for (const auto& [device, bytes] : before.parts) note(devices_[device].executor, {before.ref, bytes});
  }
  return std::nullopt;
}

std::vector<Homes::Share> Homes::divide(const Launch& launch, bool cut) const {
  const BufferArgument& lead = leading_footprint(launch);
  const auto hull_of = [&](Chunk chunk) { return touched(lead, launch.range, chunk).hull(); };
  const Chunk whole = launch.range.whole();
  const ByteRange all = hull_of(whole);
  const std::vector<Part>& own = parts(lead.buffer.id);
  const auto common = [&](const Part& part) { return intersect(part.bytes, all).size(); };
  const Part largest = std::ranges::max(own, {}, common);
  if (!cut || common(largest) == all.size()) return {{largest.device, whole}};

  // Layers that do not walk through the bytes from first to last are divided as those are.
  const bool walks =
      launch.range.strips == 1 && hull_of({0, 1}).begin == all.begin && 2 * hull_of({0, 1}).size() <= all.size();
  std::vector<Share> shares;
  std::uint64_t first = 0;
  for (const Part& part : own) {
    if (common(part) == 0) continue;
    const auto lies_before = [&](std::uint64_t layer) {
      const ByteRange bytes = hull_of({layer, 1});
      const double middle = (static_cast<double>(layer) + 0.5) / static_cast<double>(whole.count);
      return walks ? !bytes.empty() && std::midpoint(bytes.begin, bytes.end) < part.bytes.end
                   : middle * static_cast<double>(all.size()) < static_cast<double>(part.bytes.end - all.begin);
    };
    std::uint64_t end = part.bytes.end >= all.end ? whole.count : first;
    for (std::uint64_t high = whole.count; end < high;) {
      const std::uint64_t middle = std::midpoint(end, high);
      lies_before(middle) ? end = middle + 1 : high = middle;
    }
    if (end > first) shares.emplace_back(part.device, Chunk{first, end - first});
    first = end;
  }
  return shares;
}

std::optional<Error> Homes::misfit(const Launch& launch, bool cut) const {
  for (const Share& share : divide(launch, cut)) {
    const DeviceId device = share.first;
    std::map<BufferId, Region> guests;
    for_each_buffer(launch, [&](const BufferArgument& argument) {
      if (!argument.buffer.distributed()) return;
      Region bytes = touched(argument, launch.range, share.second);
      for (const Part& part : parts(argument.buffer.id)) {
        if (devices_[part.device].executor == devices_[device].executor) bytes = subtract(bytes, part.bytes);
      }
      guests[argument.buffer.id] = unite(guests[argument.buffer.id], bytes);
    });
    std::uint64_t bytes = 0;
    for (const auto& [buffer, region] : guests) bytes += region.size();
    if (bytes <= guest_bytes_ || static_cast<double>(bytes) <= spare_[index(device)]) continue;
    return Error(Fault::bad_input,
                 fmt::format("it needs {} of distributed buffers from other ranks on {}, which has room for {} more",
                             format_bytes(static_cast<double>(bytes)), describe(devices_.facts(device)),
                             format_bytes(spare_[index(device)])));
  }
  return std::nullopt;
}

// A card's own bytes need no copy in the RAM either.
void Homes::note(ExecutorId executor, const Extent& extent) {
  if (!extent.buffer.distributed()) return;
  Region bytes = extent.region;
  for (const auto& [device, own] : parts(extent.buffer.id)) {
    if (devices_[device].executor == executor && devices_.facts(device).type == DeviceType::cpu)
      bytes = subtract(bytes, own);
  }
  if (bytes.empty()) return;
  Region& guests = guests_[executor][extent.buffer.id];
  guests = unite(guests, bytes);
}

bool Homes::crowded() const {
  return std::ranges::any_of(guests_, [&](const auto& entry) {
    std::uint64_t bytes = 0;
    for (const auto& [buffer, region] : entry.second) bytes += region.size();
    return bytes >= guest_bytes_;
  });
}

std::vector<std::pair<ExecutorId, Extent>> Homes::take_guests() {
  std::vector<std::pair<ExecutorId, Extent>> taken;
  for (auto& [executor, guests] : guests_) {
    for (std::uint64_t room = 2 * guest_bytes_; room > 0 && !guests.empty();) {
      auto& [buffer, region] = *guests.begin();
      Region first;
      region.for_each_range([&](ByteRange range) {
        const std::uint64_t bytes = std::min(room, range.size());
        first.append({range.begin, range.begin + bytes});
        room -= bytes;
      });
      region = subtract(region, first);
      taken.push_back({executor, {buffers_.at(buffer).ref, std::move(first)}});
      if (region.empty()) guests.erase(guests.begin());
    }
  }
  return taken;
}

}  // namespace clsel
