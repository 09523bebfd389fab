#include "opencl/clock.hpp"
#include "probes/free_memory.hpp"
#include "probes/probe.hpp"
#include "probes/probes.hpp"

namespace clsel {
namespace {

// T is measured for this long, and up to so many times before a device counts as slow.
constexpr double speed_seconds = 0.2;
constexpr int speed_tries = 3;

void judge_memory(Findings& findings) {
  std::vector<std::string> counts;
  for (const MemoryTest& test : findings.tests) {
    if (test.errors > 0) counts.push_back(fmt::format("{} in {}", test.errors, test.name));
  }
  if (!counts.empty()) findings.failure = "its memory returned wrong words: " + join(counts, ", ");
}

// A disturbance only ever adds time, so a device that seems slow gets further tries.
void judge_speed(const probes::Rig& rig, double baseline, double end, Findings& findings) {
  const auto slow = [&] { return baseline > 0 && findings.t_kernel > slow_ratio * baseline; };
  for (int tries = 0; tries < speed_tries && now() < end && (tries == 0 || slow()); ++tries) {
    Profile profile;
    probes::measure_rank(rig, speed_seconds, profile);
    findings.t_kernel = tries == 0 ? profile.t_kernel : std::min(findings.t_kernel, profile.t_kernel);
  }
  if (!slow()) return;
  const std::string text = fmt::format("it is {:.1f} times slower than its baseline", findings.t_kernel / baseline);
  if (rig.facts.type != DeviceType::cpu) {
    findings.failure = text;
  } else {
    findings.notes.push_back(text + ", which other jobs on its cores may explain");
  }
}

}  // namespace

Findings examine(const Examine& request, const std::function<void(std::string_view)>& announce) {
  const double start = now();
  Findings findings;
  try {
    announce("the opening of the device");
    const probes::Rig rig(request.device, announce);
    if (!request.scrub) probes::self_test(rig);
    probes::test_memory(rig, request, start + (request.scrub ? 1 : 0.8) * request.seconds, findings);
    judge_memory(findings);
    const bool has_room = probes::free_memory(rig).value_or(UINT64_MAX) > 2 * exchange_bytes;
    if (!request.scrub && findings.failure.empty() && has_room)
      judge_speed(rig, request.baseline_seconds, start + request.seconds, findings);
  } catch (const Error& error) {
    (error.fault() == Fault::busy ? findings.unavailable : findings.failure) = error.what();
  } catch (const std::exception& error) {
    findings.failure = error.what();
  }
  return findings;
}

}  // namespace clsel
