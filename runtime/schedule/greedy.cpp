#include <algorithm>

#include "schedule/policy.hpp"

namespace clsel {
namespace {

constexpr std::uint64_t chunks_per_device = 32;

// Equal chunks for whoever is free. Every device is started.
class Greedy final : public Policy {
 public:
  explicit Greedy(const Work& work) : work_(work) {
    const std::uint64_t devices = work.candidates.size();
    chunks_ = std::min(work.chunks == 0 ? chunks_per_device * devices : std::max(work.chunks, devices), work.layers);
  }

  std::uint64_t layers_for(std::size_t slot, const Progress& progress) override {
    // Near the end, a prefetched chunk would wait behind a slow device while others idle.
    const bool plenty_left = given_ + 4 * work_.candidates.size() < chunks_;
    if (progress.slots[slot].chunks_held >= (plenty_left ? 2 : 1)) return 0;
    return even_piece(work_.layers, chunks_, given_++);
  }

 private:
  const Work& work_;
  std::uint64_t chunks_ = 0;
  std::uint64_t given_ = 0;
};

}  // namespace

std::unique_ptr<Policy> make_greedy(const Work& work) { return std::make_unique<Greedy>(work); }

}  // namespace clsel
