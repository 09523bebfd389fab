#pragma once

#include <cstddef>
#include <cstdint>

namespace clsel {

/// A device's position among the devices of one run.
enum class DeviceId : std::uint32_t {};
/// A place that holds copies of buffers: the head's memory, or one device's.
enum class MemoryId : std::uint32_t {};
enum class BufferId : std::uint64_t {};
enum class KernelId : std::uint64_t {};
/// One try at a chunk or a transfer. A chunk that runs twice has two.
enum class AttemptId : std::uint64_t {};

constexpr MemoryId head_memory{0};

constexpr std::size_t index(DeviceId device) { return static_cast<std::size_t>(device); }
constexpr DeviceId device_at(std::size_t position) { return static_cast<DeviceId>(position); }
constexpr MemoryId memory_of(DeviceId device) { return static_cast<MemoryId>(index(device) + 1); }
/// The device that owns a memory other than the head's.
constexpr DeviceId owner_of(MemoryId memory) { return device_at(static_cast<std::size_t>(memory) - 1); }

}  // namespace clsel
