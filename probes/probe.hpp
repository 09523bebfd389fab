#pragma once

#include <functional>
#include <string_view>

#include "model/health.hpp"

namespace clsel {

/// Opens the device in this process, tests it and measures it. What goes wrong becomes the profile's `failure`.
/// `seconds` is roughly the time to spend on T and T'. `announce` is told of each step before it starts.
Profile probe(const DeviceFacts& device, ProbeDepth depth, double seconds,
              const std::function<void(std::string_view)>& announce);

/// The same for a health check or a scrub.
Findings examine(const Examine& request, const std::function<void(std::string_view)>& announce);

}  // namespace clsel
