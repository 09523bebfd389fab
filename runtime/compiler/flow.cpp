#include "compiler/flow.hpp"

#include <algorithm>

#include "model/error.hpp"

namespace clsel::compiler {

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
  }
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
