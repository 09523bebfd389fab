#include "schedule/policy.hpp"

namespace clsel {
namespace {

// Equal chunks for whoever is free. Every device is started.
class Greedy final : public Policy {
 public:
  explicit Greedy(const Work& work) : work_(work) {}

  std::uint64_t layers_for(std::size_t slot, const Progress& progress) override {
    // Near the end, a prefetched chunk would wait behind a slow device while others idle.
    const bool plenty_left = given_ + 4 * work_.candidates.size() < work_.chunks;
    if (progress.slots[slot].chunks_held >= (plenty_left ? 2 : 1)) return 0;
    const std::uint64_t position = given_++;
    // Homes are cut into the chunks already.
    return even_piece(work_.layers, work_.chunks, work_.homes.empty() ? position : 0);
  }

 private:
  const Work& work_;
  std::uint64_t given_ = 0;
};

}  // namespace

std::unique_ptr<Policy> make_greedy(const Work& work) { return std::make_unique<Greedy>(work); }

}  // namespace clsel
