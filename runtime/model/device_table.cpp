#include "model/device_table.hpp"

#include <algorithm>
#include <map>

#include "model/text.hpp"

namespace clsel {
namespace {

// A socket to a child process.
constexpr LinkProfile isolated_link{100e-6, 1.5e9, 0, true};

}  // namespace

DeviceTable::DeviceTable(const std::vector<Device>& devices, bool isolate) {
  const std::vector<CoreUse> cores = core_use(devices);
  std::map<std::int32_t, ExecutorId> by_rank{{0, head_executor}};
  std::vector<std::string> keys;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const DeviceFacts& facts = devices[i].facts;
    Member& member = members_.emplace_back(Member{devices[i], cores[i], state_key(facts)});
    if (isolate && facts.rank == 0) member.device.link = isolated_link;
    if (isolate || !by_rank.contains(facts.rank)) {
      by_rank[facts.rank] = executor_at(processes_.size());
      processes_.push_back({facts.rank, {}, member.device.link});
      linked_ += facts.rank != 0 ? 1 : 0;
    }
    member.executor = by_rank[facts.rank];
    member.in_place_alignment = facts.type == DeviceType::cpu ? 1 : 0;
    member.tally = {.id = facts.id, .name = facts.name, .host = facts.host, .rank = facts.rank};
    ids_.push_back(device_at(i));
    (*this)[member.executor].devices.push_back(device_at(i));
    keys.push_back(member.key);
  }
  std::ranges::sort(keys);
  key_ = "all-" + fingerprint(join(keys, " "));
}

ExecutorId DeviceTable::executor_of(MemoryId memory) const {
  return is_card(memory) ? (*this)[owner_of(memory)].executor : executor_at(static_cast<std::size_t>(memory) / 2);
}

DeviceId DeviceTable::first_alike(DeviceId device) const {
  return *std::ranges::find_if(ids_, [&](DeviceId other) { return alike(facts(other), facts(device)); });
}

std::string DeviceTable::notes() const {
  std::string text;
  for (const Member& member : members_) {
    if (!member.tally.note.empty()) text += fmt::format("\n  {}: {}", describe(member.device.facts), member.tally.note);
  }
  return text;
}

Error DeviceTable::lack_of_devices(const std::string& kernel) const {
  if (!std::ranges::all_of(members_, &Member::crashed))
    return {Fault::failed, fmt::format("no device is left to run {}:{}", kernel, notes())};
  return {Fault::failed,
          fmt::format("{} crashed every device, so the kernel is probably at fault, as by an access out of bounds:{}",
                      kernel, notes())};
}

Error DeviceTable::loss_of_checkpoint() const {
  return {Fault::failed,
          "both ranks that kept a piece of the checkpoint are lost; CLSEL_SHARED_DIR names a folder that would have "
          "kept it:" +
              notes()};
}

Error DeviceTable::loss() const {
  if (std::ranges::all_of(ids_, [&](DeviceId device) { return failed(device); }))
    return {Fault::failed, "no device is left:" + notes()};
  return {
      Fault::failed,
      "results were lost with a device while no checkpoint covered them; --isolate keeps one at all times:" + notes()};
}

}  // namespace clsel
