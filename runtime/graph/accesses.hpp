#pragma once

#include "protocol/instructions.hpp"

namespace clsel {

/// The steps of a device's in-order pipeline. No instruction overtakes an earlier one at the same or a previous step.
enum class PipelineStep : std::uint8_t { upload, kernel, download, none };

/// Some bytes that an instruction reads or writes.
struct MemoryAccess {
  static constexpr MemoryId ram = head_memory;  ///< Stands for the RAM of whichever executor has the instruction.

  MemoryId memory{};
  BufferId buffer{};  ///< Zero for addresses of the program.
  Region region;
  bool writes = false;
  PipelineStep step = PipelineStep::none;
};

using MemoryAccesses = boost::container::small_vector<MemoryAccess, 6>;

/// In the order of their steps. `launch` is the batch's.
MemoryAccesses accesses_of(const Instruction& instruction, const Launch* launch);

/// The device whose pipeline carries out the instruction, or null.
const DeviceId* device_of(const Instruction& instruction);

/// Whether it must not be done twice, since the program can tell.
bool is_host_work(const Instruction& instruction);

}  // namespace clsel
