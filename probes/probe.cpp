#include "probes/probe.hpp"

#include "opencl/clock.hpp"
#include "probes/probes.hpp"

namespace clsel {

Profile probe(const DeviceFacts& device, ProbeDepth depth, double seconds,
              const std::function<void(std::string_view)>& announce) {
  Profile profile;
  try {
    announce("the opening of the device");
    const double start = now();
    const probes::Rig rig(device, announce);
    if (depth == ProbeDepth::open) return profile;
    if (depth == ProbeDepth::figures) {
      for (const auto& figures : {probes::measure_arithmetic(rig), probes::measure_memory(rig)})
        profile.figures.insert(profile.figures.end(), figures.begin(), figures.end());
      profile.transfers = probes::measure_transfers(rig);
      profile.figures.push_back(probes::measure_sgemm(rig));
      return profile;
    }
    profile.limit = probes::self_test(rig);
    profile.tested = true;
    if (depth == ProbeDepth::times) {
      profile.start_seconds = now() - start;
      probes::measure_rank(rig, seconds, profile);
    } else if (seconds > 0) {
      // Devices are tested at the same time but timed in turn, so this fills the driver's cache now.
      probes::compile_rank(rig);
    }
  } catch (const Error& error) {
    return {.failure = error.what(), .unavailable = error.fault() == Fault::busy};
  } catch (const std::exception& error) {
    return {.failure = error.what()};
  }
  return profile;
}

}  // namespace clsel
