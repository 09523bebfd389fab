#include <algorithm>

#include "schedule/policy.hpp"

namespace clsel {
namespace {

// Each device does its home, and then its part of what lost devices have left.
class Fixed final : public Policy {
 public:
  explicit Fixed(const Work& work) : work_(work) {}

  std::uint64_t layers_for(std::size_t slot, const Progress& progress) override {
    if (predicted_end_ < 0) predict(progress);
    const Progress::Slot& own = progress.slots[slot];
    if (own.chunks_held >= 3) return 0;
    if (own.home_layers == 0) return own.chunks_held > 0 ? 0 : even_piece(progress.homeless, progress.slots.size(), 0);
    const std::uint64_t most =
        work_.chunks > 0 ? (work_.layers - 1) / work_.chunks + 1 : work_.candidates[slot].stream_layers;
    return most > 0 ? most : own.home_layers;
  }

  double predicted_end() const override { return predicted_end_; }

 private:
  void predict(const Progress& progress) {
    predicted_end_ = 0;
    if (std::ranges::count(work_.candidates, 0, &Candidate::learned_seconds) > 0) return;
    for (std::size_t slot = 0; slot < progress.slots.size(); ++slot) {
      const Candidate& candidate = work_.candidates[slot];
      const double period = std::max(candidate.learned_seconds, candidate.link_seconds);
      predicted_end_ =
          std::max(predicted_end_, progress.now + static_cast<double>(progress.slots[slot].home_layers) * period);
    }
  }

  const Work& work_;
  double predicted_end_ = -1;
};

}  // namespace

std::unique_ptr<Policy> make_fixed(const Work& work) { return std::make_unique<Fixed>(work); }

}  // namespace clsel
