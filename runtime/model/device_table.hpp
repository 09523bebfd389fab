#pragma once

#include <vector>

#include "model/cores.hpp"
#include "model/error.hpp"
#include "model/summary.hpp"

namespace clsel {

/// The devices of a run, the executors that drive them, and what has become of each.
class DeviceTable {
 public:
  struct Member {
    Device device;
    CoreUse cores;
    std::string key;  ///< Of its stored state.
    ExecutorId executor{};
    std::uint64_t in_place_alignment = 0;  ///< What it needs to work in its executor's RAM; 0 if it cannot.
    bool suspended = false;                ///< It is overdue, and gets no work until it answers.
    bool crashed = false;
    DeviceSummary tally;
  };
  struct Process {
    std::int32_t rank = 0;
    std::vector<DeviceId> devices;
    LinkProfile link;  ///< Between it and the head.
    bool lost = false;
  };

  /// With `isolate`, each device has an executor of its own. Else each rank has one.
  DeviceTable(const std::vector<Device>& devices, bool isolate);

  std::size_t size() const { return members_.size(); }
  Member& operator[](DeviceId device) { return members_[index(device)]; }
  const Member& operator[](DeviceId device) const { return members_[index(device)]; }
  const std::vector<DeviceId>& ids() const { return ids_; }
  /// Of what is stored about all of them together.
  const std::string& key() const { return key_; }

  std::size_t executors() const { return processes_.size(); }
  Process& operator[](ExecutorId executor) { return processes_[index(executor)]; }
  const Process& operator[](ExecutorId executor) const { return processes_[index(executor)]; }
  ExecutorId executor_of(MemoryId memory) const;

  const DeviceFacts& facts(DeviceId device) const { return (*this)[device].device.facts; }
  /// The best device whose speed can be taken for this one's.
  DeviceId first_alike(DeviceId device) const;
  MemoryId ram(DeviceId device) const { return ram_of((*this)[device].executor); }
  bool failed(DeviceId device) const { return (*this)[device].tally.failed; }
  bool usable(DeviceId device) const { return !failed(device) && !(*this)[device].suspended; }
  /// Whether another process than the head drives it.
  bool remote(DeviceId device) const { return (*this)[device].executor != head_executor; }
  /// Whether it copies between the head's memory and one of its own over a bus.
  bool stages(DeviceId device) const { return !remote(device) && facts(device).type != DeviceType::cpu; }
  /// The number of executors on other ranks than the head's.
  std::size_t linked() const { return linked_; }

  /// The error for `kernel` when no device can run it, with each device's note.
  Error lack_of_devices(const std::string& kernel) const;
  /// The same when results are gone, and cannot be made again.
  Error loss() const;
  /// The same when a checkpoint is gone too.
  Error loss_of_checkpoint() const;

 private:
  std::string notes() const;

  std::vector<Member> members_;
  std::vector<DeviceId> ids_;
  std::string key_;
  std::vector<Process> processes_{1};
  std::size_t linked_ = 0;
};

}  // namespace clsel
