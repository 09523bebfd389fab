#pragma once

#include <utility>
#include <vector>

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
    std::uint64_t in_place_alignment = 0;  ///< What it needs to work in the head's memory; 0 if it cannot.
  };

  explicit Roster(const std::vector<Device>& devices);

  std::size_t size() const { return members.size(); }
  const Member& operator[](DeviceId device) const { return members[index(device)]; }
  DeviceSummary& tally(DeviceId device) { return summary.devices[index(device)]; }
  bool failed(DeviceId device) const { return summary.devices[index(device)].failed; }
  void send(DeviceId device, Command command);

  std::vector<Member> members;
  Summary summary;
  bool tracing = false;
  std::vector<TraceEntry> trace;
  std::vector<Order> outbox;
  std::uint64_t unanswered = 0;  ///< Runs and fetches.
  std::uint64_t attempts = 0;
};

}  // namespace clsel
