#pragma once

#include <functional>
#include <optional>

#include "analysis/evaluator.hpp"

namespace clsel::checks {

/// One time that a work-item comes to a touch, or may come to it.
struct Visit {
  const Touch* touch = nullptr;
  std::optional<std::int64_t> offset;  ///< Nothing if it or the size depends on what the walker cannot know.
  std::uint64_t size = 0;
  bool certain = false;
  bool first_round = false;  ///< Of every loop on its path.
};

/// Follows single work-items through a kernel's outline, with the launch's real numbers. Every access that a work-item
/// makes is among its visits.
class Walker {
 public:
  /// It visits only `touches`, which are in the outline's order. Later rounds of a loop than `most_rounds` are unknown.
  Walker(const KernelOutline& outline, const Launch& launch, const analysis::Tables& tables,
         std::vector<const Touch*> touches, std::uint64_t most_rounds);

  /// `item` counts from 0, whatever the offset. Returns false if `steps` have reached `most_steps` before the end.
  bool walk(const Sizes& item, std::uint64_t most_steps, const std::function<void(const Visit&)>& visit);
  /// The work done so far. A step takes a few nanoseconds.
  std::uint64_t steps() const { return steps_; }

 private:
  using Value = std::optional<std::uint64_t>;
  /// For how long a node keeps its value.
  enum Lifetime : std::uint8_t { for_launch, for_item, for_round };
  struct Slot {
    Value value;
    std::uint64_t stamp = 0;
    Lifetime lifetime = for_launch;
  };
  struct State {
    bool certain = true;
    bool first_round = true;
  };
  struct Entered {
    std::uint32_t loop = 0;
    State before;
  };
  using Values = boost::container::small_vector<Value, 4>;
  /// Gets each way along a path, and returns true to hear of no more.
  using Then = std::function<bool(State)>;

  Value value(NodeId id);
  Value compute(const Node& node);
  Value work_item(const Node& node);
  Value choice(const Node& node);
  Values exchange_counters(const Loop& loop, Values values);

  template <class Next>
  bool follow(Step step, State state, const Next& next);
  template <class Next>
  bool go_round(std::uint32_t number, State state, const Next& next);
  template <class Next>
  bool leave(std::uint32_t number, State state, const Next& next);
  bool follow(std::span<const Step> path, State state, const Then& then);
  bool visit_all(std::span<const Touch* const> touches, std::size_t depth, State state);

  const KernelOutline& outline_;
  const Launch& launch_;
  const analysis::Tables& tables_;
  std::vector<const Touch*> touches_;
  std::uint64_t most_rounds_;
  std::vector<Slot> slots_;
  std::array<std::uint64_t, 3> stamps_{1, 1, 1};  // By lifetime.
  std::vector<Entered> entered_;
  Sizes item_{};
  const std::function<void(const Visit&)>* visit_ = nullptr;
  std::uint64_t steps_ = 0;
  std::uint64_t most_steps_ = 0;
  int depth_ = 0;
};

}  // namespace clsel::checks
