#include <algorithm>

#include "schedule/policy.hpp"

namespace clsel {
namespace {

// Equal chunks, dealt out in turn before any has run.
class Even final : public Policy {
 public:
  explicit Even(const Work& work)
      : work_(work), chunks_(std::min(std::max<std::uint64_t>(work.chunks, work.candidates.size()), work.layers)) {
    for (std::size_t slot = 0; slot < work.candidates.size(); ++slot) next_chunk_.push_back(slot);
  }

  std::uint64_t layers_for(std::size_t slot, const Progress& progress) override {
    if (next_chunk_[slot] >= chunks_ || progress.slots[slot].chunks_held >= 3) return 0;
    const std::uint64_t layers = even_piece(work_.layers, chunks_, next_chunk_[slot]);
    next_chunk_[slot] += next_chunk_.size();
    return layers;
  }

 private:
  const Work& work_;
  std::uint64_t chunks_;
  std::vector<std::uint64_t> next_chunk_;
};

}  // namespace

std::unique_ptr<Policy> make_even(const Work& work) { return std::make_unique<Even>(work); }

}  // namespace clsel
