#pragma once

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>

#include "schedule/forecast.hpp"
#include "schedule/policy.hpp"

namespace clsel {

/// What one device did in a launch.
struct Contribution {
  DeviceId device{};
  double share = 0;
  double position = 0;  ///< The middle of its layers, as a part of the launch.
  double busy_seconds = 0;
};

/// How the launches over some arrays are divided, so that each device finds its slices where it left them.
class Partition {
 public:
  /// A device that could take part. Its `cost` counts the whole launch as one layer.
  struct Offer {
    DeviceId device{};
    DeviceCost cost;
    bool peer = false;  ///< It is of the same kind as the fastest, and taken to be as fast.
  };

  /// Among the offers that pay, or all. It may have a single device.
  static Partition propose(std::span<const Offer> offers, bool use_all, const Partition* earlier = nullptr);
  /// As a launch was divided.
  static Partition adopt(std::vector<Contribution> contributions);

  /// In the order of their layers.
  const std::vector<DeviceId>& devices() const { return devices_; }
  /// Where each device's layers end, as a part of the launch.
  const std::vector<double>& ends() const { return ends_; }
  double share(std::size_t member) const { return ends_[member] - (member > 0 ? ends_[member - 1] : 0); }

  void count_launch() { ++age_; }
  /// A timed launch has followed the partition. Returns whether its devices were so unequal that a review must not
  /// wait.
  bool measure(std::span<const Contribution> contributions);
  /// The launches that have followed it or its predecessors.
  std::uint64_t age() const { return age_; }

  /// Moves the boundaries or changes the devices, if that pays within as many launches as have passed or are `queued`,
  /// or if a member is not among the offers. Moving all the data would take `moving_seconds`. If it has changed
  /// anything, it returns how many times longer a launch took before.
  std::optional<double> review(std::vector<Offer> offers, bool use_all, double moving_seconds, std::uint64_t queued);

 private:
  // Of the logarithm of a member's time for a layer from the mean of all, over the measured launches.
  struct Deviation {
    double sum = 0;
    double squares = 0;
  };

  double standard_error() const;
  std::size_t member_of(DeviceId device) const;
  void index_members();
  void use_measurements(std::vector<Offer>& offers);
  double staying_share(const Partition& other) const;

  std::vector<DeviceId> devices_;
  std::vector<double> ends_;
  std::vector<Deviation> deviations_;
  std::unordered_map<DeviceId, std::size_t> members_;
  double seconds_ = 0;                // Of a launch, as forecast.
  std::vector<double> busy_seconds_;  // Sums since the last review.
  // The logarithm of each peer's own time over its offer's, at the last review.
  std::unordered_map<DeviceId, double> last_excesses_;
  std::uint64_t measured_ = 0;
  std::uint64_t age_ = 0;
  bool urgent_ = false;
};

/// The partitions of the buffers. All that one launch slices share one.
class Partitions {
 public:
  /// That of the largest sliced buffer whose contents the launch needs, else of one that it overwrites, or null.
  std::shared_ptr<Partition> find(const Launch& launch) const;
  /// Buffers that had one partition with a buffer of the launch follow it, unless they outweigh those of the new one.
  /// Else data would go back and forth between kernels that each follow a buffer of their own.
  void bind(const Launch& launch, const std::shared_ptr<Partition>& partition);
  void forget(BufferId buffer) { partitions_.erase(buffer); }

 private:
  struct Binding {
    std::shared_ptr<Partition> partition;
    std::uint64_t bytes = 0;
  };

  std::uint64_t bytes_with(const std::shared_ptr<Partition>& partition) const;

  std::unordered_map<BufferId, Binding> partitions_;
};

/// Whether the launch needs the earlier contents of a sliced buffer.
bool needs_slices(const Launch& launch);

}  // namespace clsel
