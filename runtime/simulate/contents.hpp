#pragma once

#include <functional>
#include <map>
#include <span>

#include "engine/roster.hpp"

namespace clsel {

/// The bytes in a simulation's memories. It holds commands to what a real device would allow, and throws
/// std::logic_error when the engine asks for more.
class Contents {
 public:
  /// Does a chunk's work. It gets each argument's whole buffer, or nothing for a scalar.
  using Kernel = std::function<void(const Launch&, Chunk, const std::vector<std::span<std::byte>>&)>;

  Contents(const std::vector<Device>& devices, Kernel kernel);

  std::span<std::byte> head(BufferRef buffer) { return copy(head_memory, buffer); }

  /// The same as `head` unless the buffer was relocated.
  std::span<std::byte> program(BufferRef buffer);

  /// The bytes of the extents in one string, as a link carries them.
  std::string gather(MemoryId memory, const std::vector<Extent>& extents);
  void scatter(MemoryId memory, const std::vector<Extent>& extents, std::string_view bytes);

  /// Returns the bytes of the downloads, and adds the partials to `event`.
  std::string run(DeviceId device, const Run& run, bool wrong, Finished& event);
  /// Turns what the command would write to the head into garbage.
  void spoil(DeviceId device, const Command& command);
  void load(DeviceId device, const Load& load, std::string_view bytes);
  void evict(DeviceId device, BufferId buffer);
  void carry_out(const Chore& chore);

 private:
  std::span<std::byte> copy(MemoryId memory, BufferRef buffer);
  void allocate(DeviceId device, const Place& place);

  std::vector<Device> devices_;
  Kernel kernel_;
  std::map<std::pair<MemoryId, BufferId>, std::vector<std::byte>> copies_;
  std::vector<std::map<BufferId, ByteRange>> windows_;
  std::map<SaveId, std::string> saves_;
  std::map<BufferId, std::vector<std::byte>> programs_;
};

}  // namespace clsel
