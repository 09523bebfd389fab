#pragma once

#include <span>

#include "memory/memory_table.hpp"
#include "protocol/instructions.hpp"

namespace clsel {

/// The instructions of one batch, for all executors.
struct Plan {
  struct Part {
    ExecutorId executor{};
    std::shared_ptr<const Instructions> instructions;
    boost::container::small_vector<const Run*, 3> runs;
  };
  /// A copy that does not ride with a Run, as a trace shows it.
  struct Transfer {
    DeviceId device{};
    std::uint64_t bytes = 0;
    bool inward = false;      ///< From the device towards the head.
    bool after_runs = false;  ///< It carries what the batch's kernels have written.
  };

  std::vector<Part> parts;          ///< Ascending by executor.
  std::vector<const Run*> runs;     ///< By their numbers. They lie in `parts`.
  std::vector<Extent> head_writes;  ///< What copies and kernels overwrite in the head's memory.
  std::vector<Transfer> transfers;
  bool kernel_writes_head = false;
  bool uses_blanks = false;         ///< So it holds only once.
  bool remote = false;              ///< It involves another executor than the head's.
  std::uint64_t bytes_touched = 0;  ///< By all copies and pins, counted or not.
  std::uint64_t bytes_moved = 0;
  std::uint64_t bytes_between_ranks = 0;

  /// It must have one.
  const Part& part_of(ExecutorId executor) const {
    const Part& if_all_have_one = parts[std::min(index(executor), parts.size() - 1)];
    return if_all_have_one.executor == executor ? if_all_have_one
                                                : *std::ranges::lower_bound(parts, executor, {}, &Part::executor);
  }
};

/// Calls `visit(const Extent&, MemoryId to)`.
template <class Visit>
void for_each_copy(const Plan& plan, Visit&& visit) {
  for (const Plan::Part& part : plan.parts) {
    const MemoryId ram = ram_of(part.executor);
    const auto of_run = [&](const Run& run) {
      for (const Extent& extent : run.uploads) visit(extent, card_of(run.device));
      for (const Extent& extent : run.downloads) visit(extent, ram);
    };
    const Overloaded of_any{of_run, [&](const Download& download) { visit(download.extent, ram); },
                            [&](const Receive& receive) { visit(receive.extent, ram); }, [](const auto&) {}};
    for (const Instruction& instruction : *part.instructions) std::visit(of_any, instruction);
  }
}

/// The memory whose version of the bytes a chunk at this place reads, and where its results end up.
MemoryId memory_at(const DeviceTable& devices, DeviceId device, const Place& place);

/// Tells the table what a Run writes.
void record_writes(const Launch& launch, const Run& run, const DeviceTable& devices, MemoryTable& table,
                   MemoryTable::UndoLog* log);

/// Routes copies, and enters each in the table as if it were done. A copy goes from a card to its executor's RAM, from
/// there to another executor's, and to a card together with the chunk that needs it.
///
/// A large buffer that several ranks need goes in pieces along a chain of them, or down a tree if they are many, and
/// each passes a piece on as soon as it has it.
class BatchBuilder {
 public:
  /// With `through_head`, no rank sends to another.
  BatchBuilder(const DeviceTable& devices, MemoryTable& table, bool through_head)
      : devices_(devices), table_(table), through_head_(through_head) {}

  /// To the executor's RAM. `shared` says that other executors may want the same bytes.
  void bring(const Extent& extent, ExecutorId to, bool shared = false);
  /// Copies contiguous bytes straight to the program's `destination`, if only a card of the head's has them.
  bool deliver(const Extent& extent, std::byte* destination);
  /// Brings what a chunk lacks to its executor. Doing so for all chunks first keeps halos ahead of the kernels.
  void bring_inputs(const Launch& launch, DeviceId device, Chunk chunk, const std::vector<Place>& places);
  /// Its inputs must have been brought. What it writes of `wanted` goes on to the head.
  void run(const Launch& launch, DeviceId device, Chunk chunk, std::vector<Place> places,
           std::span<const Extent> wanted = {});
  void add(ExecutorId executor, Instruction instruction) { parts_[executor].push_back(std::move(instruction)); }
  /// For work that overwrites the extent in the head's memory.
  void write_on_head(const Extent& extent, HostWork work);

  /// Once, at the end.
  std::shared_ptr<const Plan> finish();

  MemoryTable::UndoLog undo;

 private:
  void note_transfer(DeviceId device, std::uint64_t bytes, bool inward);
  void download(const Extent& extent, DeviceId device);
  void send(const Extent& extent, ExecutorId from, ExecutorId to);
  ExecutorId relay_for(const Extent& piece, ExecutorId root) const;
  void take_blanks(const Extent& extent, MemoryId memory);
  void note_write(ExecutorId executor, const Extent& extent);

  const DeviceTable& devices_;
  MemoryTable& table_;
  bool through_head_;
  std::map<ExecutorId, Instructions> parts_;
  Plan plan_;
  std::uint32_t tags_ = 0;
};

}  // namespace clsel
