#pragma once

// A device's side of model/words.hpp.

#include "executor/device_buffers.hpp"

namespace clsel {

KernelSignature words_signature();
void enqueue_words_chunk(const BoundRun& run, const Views& views, const cl::Queue& queue);

}  // namespace clsel
