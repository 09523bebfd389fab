#include "check/proof.hpp"

#include <utility>

#include "analysis/launches.hpp"

namespace clsel::checks {
namespace {

// How a node depends on the ids and the counters.
enum class Course : std::uint8_t { constant, linear, other };

class Courses {
 public:
  explicit Courses(const KernelOutline& outline) : outline_(outline) {
    // Operands come before their nodes. A counter is taken for linear here, and `is_regular` sees to that.
    for (const Node& node : outline.nodes) courses_.push_back(course_of(node));
  }

  bool is_regular(const Touch& touch) const {
    return courses_[touch.offset] != Course::other && courses_[touch.size] == Course::constant &&
           is_convex(decisive_steps(touch.path));
  }

 private:
  Course course_of(const Node& node) const {
    if (node.op >= Op::global_id && node.op <= Op::group_id) return Course::linear;
    if (node.op == Op::counter) return Course::linear;
    if (node.op == Op::unknown || node.op == Op::lookup) return Course::other;
    if (node.op < Op::extend) return Course::constant;
    if (node.op <= Op::truncate) return courses_[node.a];
    if (node.op == Op::choice) {
      const auto is_constant = [&](Step step) {
        return step.is_condition() && courses_[step.subject] == Course::constant;
      };
      Course course = Course::constant;
      for (const Option& option : node.options)
        course =
            std::max(course, std::ranges::all_of(option.path, is_constant) ? courses_[option.node] : Course::other);
      return course;
    }
    const auto [least, most] = std::minmax(courses_[node.a], courses_[node.b]);
    const bool scales = ((node.op == Op::multiply || node.op == Op::multiply_24) && least == Course::constant) ||
                        (node.op == Op::shift_left && courses_[node.b] == Course::constant);
    return node.op == Op::add || node.op == Op::subtract || scales || most == Course::constant ? most : Course::other;
  }

  // Whether the condition has this outcome between any two points at which it has.
  bool is_convex(NodeId condition, bool holds) const {
    const Node& node = outline_.nodes[condition];
    if (courses_[condition] == Course::constant) return true;
    if (node.op == Op::less || (node.op == Op::equal && holds))
      return std::max(courses_[node.a], courses_[node.b]) != Course::other;
    const Option* only = nullptr;
    for (const Option& option : node.options) {
      const Node& result = outline_.nodes[option.node];
      if (result.op == Op::constant && (result.value != 0) != holds) continue;
      if (std::exchange(only, &option) != nullptr) return false;
    }
    return only != nullptr && is_convex(only->path) && is_convex(only->node, holds);
  }

  // The counters of its loops must step evenly.
  bool is_convex(const Path& path) const {
    return std::ranges::all_of(path, [&](Step step) {
      if (step.is_condition()) return is_convex(step.subject, step.kind == Step::Kind::when);
      if (step.kind != Step::Kind::loop) return step.kind == Step::Kind::after_loop;
      const Loop& loop = outline_.loops[step.subject];
      return is_convex(loop.again) && std::ranges::all_of(loop.counters, [&](const Counter& counter) {
               const Node& next = outline_.nodes[counter.next];
               return courses_[counter.first] != Course::other && (next.op == Op::add || next.op == Op::subtract) &&
                      next.a == counter.node && courses_[next.b] == Course::constant;
             });
    });
  }

  const KernelOutline& outline_;
  std::vector<Course> courses_;
};

// With an inferred piece.
bool agrees(const Launch& launch, const BufferArgument& piece, bool cut) {
  const BufferArgument& declared = *buffer_at(launch, first_argument_with(launch, piece.buffer.id));
  if (piece.bounds.empty()) return true;
  if (cut && declared.shares_result())
    return piece.access == declared.access && (piece.access == Access::sum || piece.type == declared.type);
  const std::uint64_t layers = cut && declared.sliced() ? launch.range.layers() : 1;
  for (std::uint64_t layer = 0; layer < layers; ++layer) {
    const Chunk chunk = layers > 1 ? Chunk{layer, 1} : launch.range.whole();
    const Allowance allowed = allowance(launch, piece.buffer.id, chunk);
    const Footprint bytes = footprint(piece, launch.range, chunk);
    if (!(piece.writes() ? subtract(bytes.writes, allowed.writable) : subtract(bytes.needs, allowed.readable)).empty())
      return false;
  }
  return true;
}

}  // namespace

Positions unproven_by_inference(const KernelOutline& outline, const Launch& launch) {
  Launch inferred = undeclared(launch);
  inferred.any_split = false;
  apply(infer(outline, inferred, 2), inferred);
  const bool cut = may_be_cut(launch);
  const std::vector<std::size_t> open = open_positions(launch);
  Positions unproven;
  for (const auto& [position, argument] : buffers_in(launch)) {
    const BufferId buffer = argument->buffer.id;
    const auto is_fine = [&](const BufferArgument& piece) {
      return piece.buffer.id != buffer || agrees(launch, piece, cut);
    };
    if (std::ranges::count(open, position) == 0 &&
        (inferred.pieces.empty() || !std::ranges::all_of(inferred.pieces, is_fine)))
      unproven.insert(position);
  }
  return unproven;
}

bool is_written_regularly(const KernelOutline& outline, const Launch& launch, std::size_t position) {
  const Courses courses(outline);
  const Path* shared = nullptr;
  return std::ranges::all_of(outline.touches, [&](const Touch& touch) {
    if (!is_of(touch, launch, position)) return true;
    if (shared == nullptr) shared = &touch.path;
    return touch.effect == Effect::store && touch.path == *shared && courses.is_regular(touch);
  });
}

bool may_write(const KernelOutline& outline, const Launch& launch, std::size_t position) {
  return !outline.obstacles.empty() || std::ranges::any_of(outline.touches, [&](const Touch& touch) {
    return touch.writes() && is_of(touch, launch, position);
  });
}

}  // namespace clsel::checks
