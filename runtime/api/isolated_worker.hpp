#pragma once

#include "worker/worker.hpp"

namespace clsel {

/// A worker on threads of this process, or with `isolate` in a child process, whose end is reported as Crashed. The
/// child keeps a mirror of its own, so only uploads and downloads touch `host`.
std::unique_ptr<Worker> make_worker(const DeviceFacts& facts, const HostMemory& host, bool mirror, bool isolate,
                                    std::function<void(Event)> report);

}  // namespace clsel
