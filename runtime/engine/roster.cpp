#include "engine/roster.hpp"

#include "model/error.hpp"

namespace clsel {
namespace {

// A socket to a child process.
constexpr LinkProfile isolated_link{100e-6, 1.5e9, 0, true};

void add_run(const Run& run, bool local, Roster::Pending& pending) {
  pending.runs = true;
  pending.bytes += total_bytes(run.uploads) + total_bytes(run.downloads);
  for (const Extent& extent : run.downloads) pending.writes_head.push_back(extent.buffer);
  for_each_buffer(run.launch, [&](const BufferArgument& argument) {
    const Lodging lodging = run.places[position_of(run.places, argument.buffer.id)].lodging;
    if (local && argument.writes() && lodging == Lodging::in_place) pending.writes_head.push_back(argument.buffer);
    if (lodging == Lodging::partial) pending.bytes += std::min(argument.buffer.bytes, most_reduced_bytes);
  });
}

Roster::Pending pending_for(DeviceId device, const Command& command, bool local) {
  Roster::Pending pending{device};
  const auto add_fetch = [&](const Fetch& fetch) {
    pending.bytes = fetch.extent.range.size();
    pending.passes_on = !fetch.to_device.empty();
    if (!pending.passes_on) pending.writes_head = {fetch.extent.buffer};
  };
  const auto add_batch = [&](const Batch& batch) {
    for (const Run& run : batch.runs) add_run(run, local, pending);
  };
  std::visit(Overloaded{[&](const Run& run) { add_run(run, local, pending); }, add_batch, add_fetch,
                        [&](const Load& load) { pending.bytes = load.extent.range.size(); },
                        [&](const Pin& pin) { pending.bytes = pin.buffer.bytes; }, [](const auto&) {}},
             command);
  return pending;
}

std::string notes_of(const std::vector<DeviceSummary>& devices) {
  std::string notes;
  for (const DeviceSummary& device : devices) {
    if (!device.note.empty()) notes += fmt::format("\n  {} ({}): {}", device.name, device.id, device.note);
  }
  return notes;
}

}  // namespace

Roster::Roster(const std::vector<Device>& devices, const EngineOptions& given)
    : options(given), attempts(given.first_attempt) {
  const std::vector<CoreUse> cores = core_use(devices);
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const DeviceFacts& facts = devices[i].facts;
    members.push_back({devices[i], cores[i], state_key(facts), false, facts.type == DeviceType::cpu ? 1U : 0U});
    if (options.isolate && facts.rank == 0) members.back().device.link = isolated_link;
    linked_devices += facts.rank != 0 ? 1 : 0;
    summary.devices.push_back({.id = facts.id, .name = facts.name, .host = facts.host, .rank = facts.rank});
  }
}

void Roster::note_copy(DeviceId device, const Extent& extent, bool to_device) {
  if (stages(device)) members[index(device)].staged[extent.buffer.id][to_device ? 1 : 0] += extent.range.size();
}

void Roster::send(DeviceId device, Command command) {
  Member& member = members[index(device)];
  if (member.gone) return;
  member.started = true;
  if (const AttemptId attempt = attempt_of(command); attempt != AttemptId{}) {
    unanswered[attempt] = pending_for(device, command, !remote(device));
    if (member.unanswered++ == 0) member.silent_since = now;
  }
  outbox.push_back({device, std::move(command)});
}

bool Roster::answered(AttemptId attempt) {
  const auto pending = unanswered.extract(attempt);
  if (!pending) return false;
  Member& member = members[index(pending.mapped().device)];
  --member.unanswered;
  member.silent_since = now;
  return true;
}

void Roster::fail_for_lack_of_devices(const std::string& kernel) const {
  if (std::ranges::all_of(members, &Member::crashed)) {
    fail(Fault::failed, "{} crashed every device, so the kernel is probably at fault, as by an access out of bounds:{}",
         kernel, notes_of(summary.devices));
  }
  fail(Fault::failed, "no device is left to run {}:{}", kernel, notes_of(summary.devices));
}

void Roster::fail_for_loss() const {
  if (std::ranges::all_of(summary.devices, &DeviceSummary::failed))
    fail(Fault::failed, "no device is left:{}", notes_of(summary.devices));
  fail(Fault::failed,
       "results were lost with a device while no checkpoint covered them; --isolate keeps one at all times:{}",
       notes_of(summary.devices));
}

}  // namespace clsel
