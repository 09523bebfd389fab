#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/chores.hpp"
#include "engine/summary.hpp"
#include "predict/cores.hpp"

namespace clsel {

struct Order {
  DeviceId device{};
  Command command;
};

/// The devices of a run, what has become of them, and the commands on their way to them.
struct Roster {
  struct Member {
    Device device;
    CoreUse cores;
    std::string key;  ///< Of its stored state.
    bool started = false;
    std::uint64_t in_place_alignment = 0;  ///< What it needs to work in its process's memory; 0 if it cannot.
    /// The bytes of each buffer that have come from it and gone to it, if it `stages`.
    std::unordered_map<BufferId, std::array<std::uint64_t, 2>> staged;
  };

  explicit Roster(const std::vector<Device>& devices);

  std::size_t size() const { return members.size(); }
  const Member& operator[](DeviceId device) const { return members[index(device)]; }
  DeviceSummary& tally(DeviceId device) { return summary.devices[index(device)]; }
  bool failed(DeviceId device) const { return summary.devices[index(device)].failed; }
  /// Whether its worker lives in another process.
  bool remote(DeviceId device) const { return (*this)[device].device.facts.rank != 0; }
  /// Whether it copies between the head's memory and one of its own over a bus.
  bool stages(DeviceId device) const { return !remote(device) && (*this)[device].device.facts.type != DeviceType::cpu; }
  void note_copy(DeviceId device, const Extent& extent, bool to_device);

  AttemptId new_attempt() { return AttemptId{++attempts}; }
  void send(DeviceId device, Command command);
  /// Whether every attempt has been answered.
  bool quiet() const { return unanswered.empty(); }

  std::vector<Member> members;
  std::size_t remote_devices = 0;
  Summary summary;
  bool tracing = false;
  std::vector<TraceEntry> trace;
  std::vector<Chore> chores;
  std::vector<Order> outbox;
  std::unordered_map<AttemptId, DeviceId> unanswered;
  std::uint64_t attempts = 0;
};

}  // namespace clsel
