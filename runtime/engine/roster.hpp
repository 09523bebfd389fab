#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/chores.hpp"
#include "engine/options.hpp"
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
    std::size_t unanswered = 0;
    double silent_since = 0;  ///< Its last answer, or when it got work after that.
    bool gone = false;        ///< It will answer nothing more.
    bool crashed = false;
    double check_credit = 1;  ///< Its next chunk is spot-checked when this reaches 1.
  };
  struct Pending {
    DeviceId device{};
    std::uint64_t bytes = 0;
    bool runs = false;
    bool passes_on = false;
    std::vector<BufferRef> writes_head;
  };

  Roster(const std::vector<Device>& devices, const EngineOptions& given);

  std::size_t size() const { return members.size(); }
  const Member& operator[](DeviceId device) const { return members[index(device)]; }
  DeviceSummary& tally(DeviceId device) { return summary.devices[index(device)]; }
  bool failed(DeviceId device) const { return summary.devices[index(device)].failed; }
  /// Whether it belongs to another rank.
  bool linked(DeviceId device) const { return (*this)[device].device.facts.rank != 0; }
  /// Whether its worker lives in another process.
  bool remote(DeviceId device) const { return options.isolate || linked(device); }
  /// Whether it copies between the head's memory and one of its own over a bus.
  bool stages(DeviceId device) const { return !remote(device) && (*this)[device].device.facts.type != DeviceType::cpu; }
  void note_copy(DeviceId device, const Extent& extent, bool to_device);

  AttemptId new_attempt() { return AttemptId{++attempts}; }
  void send(DeviceId device, Command command);
  /// Returns whether the attempt was still unanswered.
  bool answered(AttemptId attempt);
  /// Whether every attempt has been answered.
  bool quiet() const { return unanswered.empty(); }

  /// Throws the error for `kernel` when no device can run it, with each device's note.
  [[noreturn]] void fail_for_lack_of_devices(const std::string& kernel) const;
  /// The same when results are gone, and cannot be made again.
  [[noreturn]] void fail_for_loss() const;

  EngineOptions options;
  std::vector<Member> members;
  std::size_t linked_devices = 0;
  double now = 0;
  double worked_seconds = 0;  ///< The summary's time, with that of the operations under way.
  Summary summary;
  std::vector<TraceEntry> trace;
  std::vector<Chore> chores;
  std::vector<Order> outbox;
  std::unordered_map<AttemptId, Pending> unanswered;
  std::uint64_t attempts = 0;
};

}  // namespace clsel
