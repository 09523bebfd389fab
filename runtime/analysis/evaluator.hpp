#pragma once

#include <array>
#include <map>
#include <optional>

#include "analysis/linear.hpp"
#include "model/launch.hpp"
#include "model/outline.hpp"

namespace clsel::analysis {

/// Where one touch of a launch may lie.
struct Site {
  const Touch* touch = nullptr;
  bool writes = false;
  Sum offset;
  Wide size = 0;
  Facts facts;
};

/// The contents of buffers that a launch does not write, by their parameters and from where those point.
using Tables = std::map<std::uint32_t, std::span<const std::byte>>;

/// An atom that stands for a number from a table.
struct Lookup {
  AtomId atom = 0;
  std::span<const std::byte> table;
  Site site;  ///< Where in the table.
};

/// The least and the most of the aligned numbers of `size` bytes within a range. Those of 1 and 2 bytes are unsigned.
std::optional<Range> values_in(std::span<const std::byte> table, ByteRange range, std::uint64_t size);

/// Turns an outline's nodes into sums for one launch. A node's sum equals it modulo 2^bits, so that wrapping matters
/// only where a node is extended, compared or divided. There the sum must provably fit, or it becomes an unknown.
class Evaluator {
 public:
  Evaluator(const KernelOutline& outline, const Launch& launch, const Tables& tables, Space& space);

  /// Of the touches that can happen.
  std::vector<Site> sites();
  /// As if each could lie anywhere, which takes no time.
  std::vector<Site> vague_sites();
  /// Under what is assumed so far. `sites` leaves assumptions behind, so other callers of these two need a fresh
  /// evaluator.
  Sum offset_of(const Touch& touch) { return number(touch.offset, true); }
  /// Whether every work-item whose offset lies in the range makes the touch.
  bool is_sure(const Touch& touch, Range offsets);
  /// The work-group id along a dimension.
  const Sum& group(std::size_t dimension) const { return groups_[dimension]; }
  bool is_id(AtomId atom) const { return atom < id_atoms_; }
  /// Ascending by atom.
  const std::vector<Lookup>& lookups() const { return lookups_; }

 private:
  enum Reading : std::size_t { as_unsigned, as_signed, as_bits };
  struct Quotient {
    Sum dividend;
    Wide divisor;
    Sum value;
  };
  /// What has been assumed and worked out since a mark can be taken back.
  struct Mark {
    std::size_t facts;
    std::size_t trail;
    std::size_t quotients;
  };

  Mark mark() const { return {facts_.size(), trail_.size(), quotients_.size()}; }
  void back_to(Mark mark);
  const Sum& bind(NodeId node, Reading reading, Sum value);
  const Node& node(NodeId id) const { return outline_.nodes.at(id); }
  static Range range_of(int bits, bool is_signed);
  Sum anything(int bits) { return space_.add({range_of(bits, true)}); }
  Range bounds(const Sum& sum) { return space_.bounds(sum, facts_); }
  bool within(const Sum& sum, Range range);

  Sum value(NodeId id);
  Sum number(NodeId id, bool is_signed);
  std::optional<Wide> constant(NodeId id, bool is_signed);
  Sum compute(NodeId id);
  Sum argument(const Node& node);
  Sum work_item(const Node& node);
  Sum product(const Node& node);
  Sum quotient(const Sum& dividend, Wide divisor);
  Sum division(const Node& node);
  Sum bitwise(const Node& node);
  Sum lookup(const Node& node);
  Sum choice(const Node& node);

  // In paths.cpp. Those with a result return false for what cannot happen.
  bool assume(NodeId condition, bool holds);
  bool assume_comparison(const Node& comparison, bool holds);
  bool is_flag(NodeId id, int depth) const;
  bool assume_flag(NodeId flag, bool set, int depth = 0);
  bool follow(const Path& path);
  bool follow(Step step);
  void enter(const Loop& loop);
  std::optional<Wide> step_of(const Counter& counter);
  std::optional<Range> invariant_of(const Loop& loop, const Counter& counter);

  const KernelOutline& outline_;
  const Launch& launch_;
  const Tables& tables_;
  Space& space_;
  std::size_t id_atoms_ = 0;
  std::vector<Lookup> lookups_;
  std::map<std::pair<std::uint32_t, int>, std::optional<Range>> table_values_;
  std::array<Sum, 3> groups_;
  std::array<Sum, 3> locals_;
  Facts facts_;
  std::vector<std::array<std::optional<Sum>, 3>> values_;
  struct Change {
    NodeId node;
    Reading reading;
    std::optional<Sum> before;
  };
  std::vector<Change> trail_;
  std::vector<Quotient> quotients_;
  int depth_ = 0;
  int trial_depth_ = 0;  // Within a trial round of a loop, inner loops are not entered.
};

}  // namespace clsel::analysis
