#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "schedule/policy.hpp"

namespace clsel {

struct Assignment {
  std::size_t slot = 0;
  Chunk chunk;
};

/// Hands out the layers of one launch as a policy wishes, and sees to it that each is finished exactly once while
/// any candidate is left. Every call returns the chunks to start now.
class Schedule {
 public:
  /// The work must have been partitioned for the scheduler.
  Schedule(Scheduler scheduler, Work work);
  Schedule(const Schedule&) = delete;
  Schedule& operator=(const Schedule&) = delete;

  std::vector<Assignment> start(double now);
  std::vector<Assignment> finished(std::size_t slot, const Sample& sample, double now);
  /// The slot takes no further part, and `chunks`, which it held, are to be done by others.
  std::vector<Assignment> lost(std::size_t slot, std::span<const Chunk> chunks, double now);

  /// Once the policy plans for several devices, each gets a home. One that has done its own helps at the far end of
  /// the largest.
  void keep_together() { keep_together_ = true; }

  const Work& work() const { return work_; }
  std::uint64_t unassigned() const { return progress_.unassigned; }
  std::uint64_t layers_done() const { return layers_done_; }
  bool done() const { return layers_done_ == work_.layers; }
  std::vector<double> relative_speeds() const { return policy_->relative_speeds(); }
  double predicted_end() const { return policy_->predicted_end(); }

 private:
  std::vector<Assignment> ask(std::size_t first_slot, std::size_t end_slot);
  Assignment take(std::size_t slot, std::uint64_t layers);
  void add_to_home(std::size_t slot, Chunk chunk);
  void make_homeless(Chunk chunk);
  void carve_homes();

  Work work_;
  std::unique_ptr<Policy> policy_;
  Progress progress_;
  std::vector<std::deque<Chunk>> homes_;
  std::deque<Chunk> homeless_;
  bool has_homes_;
  bool keep_together_ = false;
  std::uint64_t layers_done_ = 0;
};

}  // namespace clsel
