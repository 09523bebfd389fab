#include <algorithm>

#include "schedule/learner.hpp"
#include "schedule/policy.hpp"

namespace clsel {
namespace {

// One share for each device, in proportion to its learned rate.
class Learned final : public Policy {
 public:
  explicit Learned(const Work& work) : work_(work) {
    std::vector<double> rates;
    for (const Candidate& candidate : work.candidates) {
      const double seconds = candidate.learned_seconds;
      rates.push_back(seconds > 0 ? 1 / std::max(seconds, candidate.link_seconds) : 0);
    }
    // Only adaptive may leave a device idle, so every round counts as one in which the starved are fed.
    left_ = shares(rates, work.layers, 0);
    for (std::size_t slot = 0; slot < rates.size(); ++slot) {
      if (rates[slot] > 0) seconds_ = std::max(seconds_, static_cast<double>(left_[slot]) / rates[slot]);
    }
    if (std::ranges::count(rates, 0) > 0) seconds_ = 0;
  }

  std::uint64_t layers_for(std::size_t slot, const Progress& progress) override {
    if (start_ < 0) start_ = progress.now;
    if (progress.slots[slot].chunks_held >= 3) return 0;
    const std::uint64_t most =
        work_.chunks > 0 ? (work_.layers - 1) / work_.chunks + 1 : work_.candidates[slot].stream_layers;
    const std::uint64_t layers = most > 0 ? std::min(most, left_[slot]) : left_[slot];
    left_[slot] -= layers;
    return layers;
  }

  double predicted_end() const override { return seconds_ > 0 ? start_ + seconds_ : 0; }

 private:
  const Work& work_;
  std::vector<std::uint64_t> left_;
  double start_ = -1;
  double seconds_ = 0;
};

}  // namespace

std::unique_ptr<Policy> make_learned(const Work& work) { return std::make_unique<Learned>(work); }

}  // namespace clsel
