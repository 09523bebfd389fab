#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/kernel.hpp"

namespace clsel {

/// The source with one more `ulong` parameter of the kernel for each of its buffers, in their order. The body first
/// moves each pointer back by that many bytes, so that an allocation can hold a part of a buffer. Lines keep their
/// numbers. Nothing if the text does not spell the kernel's head out, or the driver has not named the parameters.
///
/// A wrapper kernel would be simpler, but corrupts `__local` arrays on PoCL.
std::optional<std::string> with_shifts(const KernelSource& kernel, const std::vector<Parameter>& parameters);

}  // namespace clsel
