#include "compiler/flow.hpp"

#include <algorithm>

#include "model/error.hpp"

namespace clsel::compiler {
namespace {

// Looking further for each block would take too long in a large kernel.
constexpr std::size_t most_blocks_between = 256;
constexpr std::size_t most_open_loops = 8;

}  // namespace

Flow::Flow(LLVMValueRef function) {
  facts_[LLVMGetEntryBasicBlock(function)];
  visit(LLVMGetEntryBasicBlock(function));
  std::ranges::reverse(order_);
  for (std::size_t i = 0; i < order_.size(); ++i) facts_.at(order_[i]).position = i;
  // One pass over the forward edges is enough if every other edge returns to a block that dominates it.
  for (Block block : order_) {
    Facts& own = facts_.at(block);
    for (Block before : own.predecessors) {
      if (facts_.at(before).position < own.position)
        own.dominator = own.dominator != nullptr ? common_dominator(own.dominator, before) : before;
    }
  }
  for (Block block : order_) {
    for (Block latch : latches(block)) {
      if (common_dominator(latch, block) != block) reject("it jumps into the middle of a loop");
    }
    if (dominator(block) != nullptr) find_what_is_sure(block);
  }
}

// Nothing if some way leads elsewhere: to a return, or back to before `from`.
std::optional<std::set<Block>> Flow::blocks_between(Block from, Block to) const {
  std::set<Block> seen;
  for (std::vector open{from}; !open.empty();) {
    LLVMValueRef last = LLVMGetBasicBlockTerminator(open.back());
    open.pop_back();
    if (LLVMGetNumSuccessors(last) == 0 || seen.size() > most_blocks_between) return std::nullopt;
    for (unsigned i = 0; i < LLVMGetNumSuccessors(last); ++i) {
      Block next = LLVMGetSuccessor(last, i);
      if (facts_.at(next).position <= facts_.at(from).position) return std::nullopt;
      if (next != to && seen.insert(next).second) open.push_back(next);
    }
  }
  return seen;
}

void Flow::find_what_is_sure(Block block) {
  Facts& own = facts_.at(block);
  own.follows_dominator = blocks_between(own.dominator, block).has_value();
  own.open_loops = facts_.at(own.dominator).open_loops;
  for (; !own.open_loops.empty(); own.open_loops.pop_back()) {
    Block header = own.open_loops.back();
    const auto between = blocks_between(dominator(header), block);
    if (!between || !between->contains(latches(header).front())) break;
    own.loop_behind = header;
  }
  if (!latches(block).empty()) own.open_loops.push_back(block);
  if (own.open_loops.size() > most_open_loops) own.open_loops.erase(own.open_loops.begin());
}

void Flow::visit(Block block) {
  LLVMValueRef last = LLVMGetBasicBlockTerminator(block);
  // Backwards, so that the order follows the source.
  for (unsigned i = LLVMGetNumSuccessors(last); i-- > 0;) {
    Block next = LLVMGetSuccessor(last, i);
    const bool seen = reachable(next);
    facts_[next].predecessors.push_back(block);
    if (!seen) visit(next);
  }
  order_.push_back(block);
}

Block Flow::common_dominator(Block a, Block b) const {
  while (a != b) facts_.at(a).position > facts_.at(b).position ? a = dominator(a) : b = dominator(b);
  return a;
}

std::vector<Block> Flow::latches(Block block) const {
  std::vector<Block> found = predecessors(block);
  std::erase_if(found, [&](Block before) { return facts_.at(before).position < facts_.at(block).position; });
  return found;
}

}  // namespace clsel::compiler
