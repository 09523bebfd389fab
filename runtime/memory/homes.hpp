#pragma once

#include <map>
#include <optional>
#include <span>

#include "model/device_table.hpp"
#include "model/launch.hpp"
#include "model/region_map.hpp"

namespace clsel {

/// Which device each byte of a distributed buffer belongs to. Launches run where their bytes are at home. Other bytes
/// that come into a RAM are *guests*, which must leave once they are many.
class Homes {
 public:
  struct Part {
    DeviceId device{};
    ByteRange bytes;
    bool operator==(const Part&) const = default;
  };
  /// A device, and its layers of a launch.
  using Share = std::pair<DeviceId, Chunk>;

  /// A RAM may have `guest_bytes` of guests.
  Homes(const DeviceTable& devices, std::uint64_t guest_bytes);

  bool any() const { return !buffers_.empty(); }
  /// What a device can hold, in its own memory or in its part of its rank's RAM.
  double capacity_bytes(DeviceId device) const { return capacities_[index(device)]; }
  /// What the fullest device with a part has left.
  double least_spare_bytes() const;
  /// What all would have left without the largest device. Negative if they could not take its part.
  double spare_bytes_after_loss() const;

  /// Why these further buffers would not fit.
  std::optional<Error> misfit(std::span<const BufferRef> more) const;
  /// These two take effect with `arrange`.
  void add(BufferRef buffer) { buffers_.try_emplace(buffer.id, Buffer{buffer}); }
  void remove(BufferId buffer);
  /// Gives all bytes a home on a usable device, in proportion to the devices' speed as far as they have room. If that
  /// is not possible, nothing changes.
  std::optional<Error> arrange();

  /// Ascending.
  const std::vector<Part>& parts(BufferId buffer) const { return buffers_.at(buffer).parts; }
  /// Who has the bytes that a launch writes, or else those that it reads. There is one share unless it may be `cut`.
  std::vector<Share> divide(const Launch& launch, bool cut) const;
  /// Why the devices have no room for the guests of those shares.
  std::optional<Error> misfit(const Launch& launch, bool cut) const;

  /// The bytes come into the executor's RAM.
  void note(ExecutorId executor, const Extent& extent);
  bool crowded() const;
  /// The next ones that should leave.
  std::vector<std::pair<ExecutorId, Extent>> take_guests();
  void forget_guests() { guests_.clear(); }

 private:
  struct Buffer {
    BufferRef ref;
    std::vector<Part> parts;
  };
  using Buffers = std::map<BufferId, Buffer>;

  std::optional<Error> arrange(Buffers& buffers, std::vector<double>& spare) const;
  std::optional<Error> place_whole(Buffers& buffers, std::vector<double>& spare) const;
  std::vector<double> fill(double bytes, const std::vector<double>& spare) const;
  Error lack_of_room(const Buffers& buffers) const;

  const DeviceTable& devices_;
  std::uint64_t guest_bytes_;
  std::vector<double> capacities_;
  std::vector<double> speeds_;
  std::vector<double> spare_;
  Buffers buffers_;
  std::map<ExecutorId, std::map<BufferId, Region>> guests_;
};

}  // namespace clsel
