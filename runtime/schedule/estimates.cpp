#include "schedule/estimates.hpp"

#include <algorithm>

#include "model/tuning.hpp"

namespace clsel {
namespace {

// The weight that a device's earlier chunks keep at each new one, so that the estimate follows irregular work.
constexpr double fading = 0.7;
// How far the probe's ranking may be off for the user's kernel.
constexpr double prior_error = 4;
constexpr double shortest_seconds = 1e-7;

}  // namespace

double with_copies(const Candidate& candidate, double kernel_seconds) {
  return candidate.overlaps ? std::max(kernel_seconds, candidate.copy_seconds)
                            : kernel_seconds + candidate.copy_seconds;
}

DeviceCost cost_at_start(const Candidate& candidate, double layer_seconds, double kernel_seconds) {
  // Staging threads hold their cores only while copies, not kernels, set the pace.
  const double feeding =
      kernel_seconds < 0.8 * layer_seconds ? 1 : std::min(1.0, candidate.copy_seconds / layer_seconds);
  const double least_layers = static_cast<double>(candidate.fill_layers);
  return {.layer_seconds = layer_seconds + candidate.link_core_seconds,
          .guard_seconds = candidate.guard_seconds,
          .link_seconds = candidate.link_seconds,
          .link_setup_seconds = candidate.link_setup_seconds,
          .ready_seconds = candidate.start_seconds + candidate.upload_setup_seconds + candidate.launch_seconds +
                           candidate.round_trip_seconds,
          .least_seconds = least_layers * (layer_seconds + candidate.link_seconds),
          .core_pool = candidate.cores.pool,
          .core_share = candidate.cores.kernel_share + feeding * candidate.cores.feed_share};
}

Estimates::Estimates(const Work& work, std::size_t reference)
    : work_(&work), slots_(work.candidates.size()), first_(reference), reference_(reference) {}

void Estimates::add(std::size_t slot, const Sample& sample, double least_seconds) {
  const Candidate& candidate = work_->candidates[slot];
  Slot& own = slots_[slot];

  const double busy =
      std::max({sample.busy_seconds - candidate.launch_seconds, sample.busy_seconds / 4, shortest_seconds});
  const double keep = own.proven ? fading : 0;
  own.layers = keep * own.layers + static_cast<double>(sample.layers);
  own.busy_seconds = keep * own.busy_seconds + busy;
  own.kernel_seconds = keep * own.kernel_seconds + std::min(sample.kernel_seconds, busy);
  ++own.samples;
  own.telling = own.proven || busy >= std::max(2 * candidate.launch_seconds, least_seconds);
  own.proven = own.telling && own.samples >= 2;
  compile_seconds_ = std::max(compile_seconds_, sample.compile_seconds);

  if (own.telling && !slots_[reference_].telling) reference_ = slot;
  own.reference_then = reference_seconds();
  if (!own.telling) return;
  own.least_seconds = std::min(own.least_seconds, own.layer_seconds());
  irregular_ = irregular_ || (own.proven && own.layer_seconds() > 2 * own.least_seconds);
}

void Estimates::prefer_reference(std::size_t slot) {
  if (!slots_[slot].proven || slot == reference_) return;
  const double before = reference_seconds();
  reference_ = slot;
  for (Slot& other : slots_) other.reference_then *= reference_seconds() / before;
}

double Estimates::reference_seconds() const {
  const Slot& reference = slots_[reference_];
  return reference.samples > 0 ? reference.layer_seconds() : work_->candidates[reference_].learned_seconds;
}

double Estimates::guessed_seconds(std::size_t slot) const {
  const Candidate& candidate = work_->candidates[slot];
  const Candidate& reference = work_->candidates[reference_];
  if (learned(slot)) {
    return reference_seconds() * candidate.learned_seconds / reference.learned_seconds;
  }
  return with_copies(
      candidate, std::max(reference_seconds() * kernel_share(reference_), 1e-12) * candidate.prior / reference.prior);
}

double Estimates::layer_seconds(std::size_t slot, bool working) const {
  const Slot& own = slots_[slot];
  if (own.samples == 0) return guessed_seconds(slot);
  if (slot == reference_) return own.layer_seconds();
  // A chunk that was lost in the cost of launching shows only that a layer takes no longer.
  if (!own.telling) return std::min(guessed_seconds(slot), own.layer_seconds());
  return own.layer_seconds() * (working ? 1 : reference_seconds() / own.reference_then);
}

bool Estimates::doubtful(std::size_t slot) const {
  return !slots_[slot].proven || reference_seconds() > 2 * slots_[slot].reference_then;
}

double Estimates::hoped_seconds(std::size_t slot) const {
  const Candidate& candidate = work_->candidates[slot];
  if (slots_[slot].proven) return std::min(slots_[slot].layer_seconds(), layer_seconds(slot, false));
  const double guess = guessed_seconds(slot) / (candidate.learned_seconds > 0 ? 1 : prior_error);
  return std::min(std::max(guess, candidate.copy_seconds), layer_seconds(slot, false));
}

double Estimates::compile_seconds(std::size_t slot) const {
  const Candidate& candidate = work_->candidates[slot];
  if (candidate.warm) return 0;
  if (candidate.driver == work_->candidates[first_].driver) return compile_seconds_;
  // A driver that has run the kernel before has it in its cache.
  return candidate.learned_seconds > 0 ? tuning::cached_compile_seconds : tuning::cold_compile_seconds;
}

double Estimates::kernel_share(std::size_t slot) const {
  const Slot& own = slots_[slot];
  return own.samples == 0 ? 1 : own.kernel_seconds / own.busy_seconds;
}

}  // namespace clsel
