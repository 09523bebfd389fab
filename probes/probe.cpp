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
    profile.limit = probes::self_test(rig);
    profile.start_seconds = now() - start;
    probes::measure_rank(rig, seconds, profile);
    if (depth == ProbeDepth::quick) return profile;

    for (const auto& figures : {probes::measure_arithmetic(rig), probes::measure_memory(rig)}) {
      profile.figures.insert(profile.figures.end(), figures.begin(), figures.end());
    }
    profile.transfers = probes::measure_transfers(rig);
    profile.figures.push_back(probes::measure_sgemm(rig));
  } catch (const std::exception& error) {
    return {.failure = error.what()};
  }
  return profile;
}

}  // namespace clsel
