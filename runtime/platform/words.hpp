#pragma once

// Copies and fills as launches, so that bytes that are on the devices stay there.

#include "platform/memory.hpp"

namespace clsel::icd {

/// Whether a launch is better than the host for these bytes.
bool suits_a_launch(const Memory& memory, ByteRange range);

void launch_copy(Session& session, const Submission& terms, Memory& to, ByteRange target, Memory& from,
                 ByteRange source);
void launch_fill(Session& session, const Submission& terms, Memory& to, ByteRange target, cl_uint word);

}  // namespace clsel::icd
