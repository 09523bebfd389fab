#pragma once

#include <memory>
#include <unordered_map>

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
  explicit Partition(std::uint64_t launch_number) : born_(launch_number) {}

  /// In the order of their layers.
  const std::vector<DeviceId>& devices() const { return devices_; }
  /// Where each device's layers end, as a part of the launch.
  const std::vector<double>& ends() const { return ends_; }
  /// Of a launch, as measured or else as forecast.
  double seconds() const { return measured_ > 0 ? seconds_ / measured_ : forecast_seconds_; }

  /// A launch has followed the partition.
  void measure(const std::vector<Contribution>& contributions, double seconds);
  /// A launch was divided in another way, which now stands.
  void adopt(std::vector<Contribution> contributions, double seconds);

  bool review_due(std::uint64_t launch_number) const { return provisional_ || launch_number >= next_review_; }
  /// Moves the boundaries, or changes the devices unless it must `use_all` candidates, if that pays within as many
  /// launches as have passed or are `queued`. Returns whether it has changed anything.
  bool review(const Work& work, bool use_all, std::uint64_t launch_number, std::uint64_t queued);

 private:
  struct Proposal {
    std::vector<std::size_t> slots;
    std::vector<double> ends;
    double seconds = 0;
  };

  double share(std::size_t member) const { return ends_[member] - (member > 0 ? ends_[member - 1] : 0); }
  std::size_t member_of(DeviceId device) const;
  std::vector<double> whole_seconds(const Work& work) const;
  double exchange_seconds(const Candidate& candidate) const;
  Proposal propose(const Work& work, bool use_all, double horizon) const;
  double moving_seconds(const Work& work, const Proposal& proposal) const;
  void start_measuring();

  std::vector<DeviceId> devices_;
  std::vector<double> ends_;
  std::unordered_map<DeviceId, std::size_t> members_;
  std::uint64_t born_;
  std::uint64_t next_review_ = 0;
  bool provisional_ = false;          // It comes from a launch that had no partition.
  std::vector<double> busy_seconds_;  // Sums since the last review, like the next three.
  double seconds_ = 0;
  double longest_seconds_ = 0;
  double measured_ = 0;
  double exchange_seconds_ = 0;  // What a split launch takes beyond its slowest device; 0 until measured.
  double forecast_seconds_ = 0;
};

/// The partitions of the buffers. All that one launch slices share one.
class Partitions {
 public:
  /// That of the first sliced buffer whose contents the launch needs, or null.
  Partition* find(const Launch& launch) const;
  /// Gives the launch's sliced buffers the partition that `find` returns, or a new one.
  Partition* bind(const Launch& launch, std::uint64_t launch_number);
  void forget(BufferId buffer) { partitions_.erase(buffer); }

 private:
  std::shared_ptr<Partition> lookup(const Launch& launch) const;

  std::unordered_map<BufferId, std::shared_ptr<Partition>> partitions_;
};

/// Whether the launch needs the earlier contents of a sliced buffer.
bool needs_slices(const Launch& launch);

}  // namespace clsel
