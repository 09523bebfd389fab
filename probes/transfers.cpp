#include "probes/probes.hpp"

namespace clsel::probes {

std::vector<TransferRate> measure_transfers(const Rig& rig) {
  constexpr std::string_view what = "the probe of transfers";
  constexpr std::size_t largest = 64 << 20;
  rig.step(what);
  const auto buffer = rig.context.buffer(largest);
  const cl::PinnedMemory pinned_memory(rig.context, rig.queue, largest);
  std::vector<std::byte> pageable_memory(largest);

  std::vector<TransferRate> rates;
  for (const bool pinned : {false, true}) {
    std::byte* host = pinned ? pinned_memory.data() : pageable_memory.data();
    for (const std::size_t bytes : {largest >> 14, largest >> 10, largest >> 6, largest >> 3, largest}) {
      const auto add = [&](bool to_device, const std::function<void()>& copy) {
        const Timing timing = time_repeats(copy, 3, 0.002);
        rates.push_back({bytes, pinned, to_device, static_cast<double>(bytes) / timing.seconds * 1e-9, timing.spread});
      };
      // A mark on every page, new for each size, must survive the way there and back.
      const auto mark = [seed = rates.size()](std::size_t i) {
        return static_cast<std::byte>((i / 4096 + seed) % 255 + 1);
      };
      for (std::size_t i = 4095; i < bytes; i += 4096) host[i] = mark(i);
      add(true, [&] { rig.queue.write(buffer.get(), 0, bytes, host); });
      for (std::size_t i = 4095; i < bytes; i += 4096) host[i] = {};
      add(false, [&] { rig.queue.read(buffer.get(), 0, bytes, host); });
      for (std::size_t i = 4095; i < bytes; i += 4096) expect(host[i] == mark(i), what);
    }
  }
  return rates;
}

}  // namespace clsel::probes
