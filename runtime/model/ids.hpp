#pragma once

#include <cstddef>
#include <cstdint>

namespace clsel {

/// A device's position among the devices of one run.
enum class DeviceId : std::uint32_t {};
/// A process that runs instructions: a rank, or the process of an isolated device.
enum class ExecutorId : std::uint32_t {};
/// A place that holds copies of buffers: an executor's RAM, or a device's own memory.
enum class MemoryId : std::uint32_t {};
enum class BufferId : std::uint64_t {};
enum class KernelId : std::uint64_t {};
/// Some bytes of a distributed buffer in a checkpoint.
enum class PieceId : std::uint64_t {};
/// Tasks count up from 1 in the order of their submission.
using Ticket = std::uint64_t;
/// Batches of instructions count up in the order of their planning.
using BatchId = std::uint64_t;

constexpr std::size_t index(DeviceId device) { return static_cast<std::size_t>(device); }
constexpr std::size_t index(ExecutorId executor) { return static_cast<std::size_t>(executor); }
constexpr DeviceId device_at(std::size_t position) { return static_cast<DeviceId>(position); }
constexpr ExecutorId executor_at(std::size_t position) { return static_cast<ExecutorId>(position); }

constexpr MemoryId ram_of(ExecutorId executor) { return static_cast<MemoryId>(2 * index(executor)); }
constexpr MemoryId card_of(DeviceId device) { return static_cast<MemoryId>(2 * index(device) + 1); }
constexpr bool is_card(MemoryId memory) { return static_cast<std::size_t>(memory) % 2 == 1; }
/// The device that owns a card's memory.
constexpr DeviceId owner_of(MemoryId card) { return device_at(static_cast<std::size_t>(card) / 2); }

constexpr ExecutorId head_executor{0};
constexpr MemoryId head_memory = ram_of(head_executor);

}  // namespace clsel
