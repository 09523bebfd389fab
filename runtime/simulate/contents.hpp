#pragma once

#include <functional>
#include <map>
#include <set>
#include <span>

#include "model/device_table.hpp"
#include "protocol/messages.hpp"

namespace clsel {

/// The bytes in a simulation's memories. It holds instructions to what a real device would allow, and throws
/// std::logic_error when the engine asks for more.
class Contents {
 public:
  /// Does a chunk's work. It gets each argument's whole buffer, or nothing for a scalar.
  using Kernel = std::function<void(const Launch&, Chunk, const std::vector<std::span<std::byte>>&)>;

  Contents(const DeviceTable& devices, Kernel kernel)
      : devices_(devices), kernel_(std::move(kernel)), windows_(devices.size()) {}

  std::span<std::byte> copy(MemoryId memory, BufferRef buffer);
  /// The same as the head's copy unless the buffer was relocated.
  std::span<std::byte> program(BufferRef buffer);

  /// Returns the partials.
  std::vector<std::string> run(const Launch& launch, const Run& run, bool wrong);
  /// Turns what the instruction would write to its executor's RAM into garbage.
  void spoil(const Launch* launch, const Instruction& instruction);
  void download(const Download& download);
  void free(const Free& free);
  void forget(ExecutorId executor, BufferId buffer);
  void work_on_host(const HostWork& work);
  /// A Discard, a StorePiece or a LoadPiece. Pieces lie on the `disk` of an executor.
  void work_on_ram(ExecutorId executor, ExecutorId disk, const Instruction& instruction);
  void drop(ExecutorId disk, const DropPieces& wish);

  std::set<BufferId> blank;  ///< They start with zeros in every RAM, and others with garbage.

 private:
  void allocate(DeviceId device, const Place& place);

  const DeviceTable& devices_;
  Kernel kernel_;
  std::map<std::pair<MemoryId, BufferId>, std::vector<std::byte>> copies_;
  std::vector<std::map<BufferId, ByteRange>> windows_;
  std::map<BufferId, std::vector<std::byte>> programs_;
  std::map<std::pair<ExecutorId, PieceId>, std::string> pieces_;
};

}  // namespace clsel
