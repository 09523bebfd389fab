#pragma once

// The single probes. Each checks its own answer and throws when that is wrong.

#include "model/health.hpp"
#include "probes/rig.hpp"

namespace clsel::probes {

/// Returns the device's known limit, or nothing.
std::string self_test(const Rig& rig);

/// T, T', the launch latency and the busy cores, in about `seconds`.
void measure_rank(const Rig& rig, double seconds, Profile& profile);

/// Only builds its kernels.
void compile_rank(const Rig& rig);

/// fp32, fp64 and int32 rates. Adds power and work per watt where the device has a sensor.
std::vector<Figure> measure_arithmetic(const Rig& rig);

/// Global and local memory bandwidth, and atomics.
std::vector<Figure> measure_memory(const Rig& rig);

std::vector<TransferRate> measure_transfers(const Rig& rig);

Figure measure_sgemm(const Rig& rig);

/// The rate of one product under these parameters.
double gemm_gflops(const Rig& rig, bool fp64, const GemmParameters& parameters);

/// The memory tests or the scrub, which count wrong words instead of throwing. They wind up at the time `end`.
void test_memory(const Rig& rig, const Examine& request, double end, Findings& findings);

}  // namespace clsel::probes
