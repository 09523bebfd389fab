#pragma once

#include <llvm-c/Core.h>

#include <map>
#include <optional>
#include <set>
#include <vector>

namespace clsel::compiler {

using Block = LLVMBasicBlockRef;

/// The control flow of one function. Rejects a loop that has several entries.
class Flow {
 public:
  explicit Flow(LLVMValueRef function);

  /// Those that can be reached, each after all that dominate it.
  const std::vector<Block>& blocks() const { return order_; }
  bool reachable(Block block) const { return facts_.contains(block); }
  /// One for each edge.
  const std::vector<Block>& predecessors(Block block) const { return facts_.at(block).predecessors; }
  /// The nearest; null for the entry.
  Block dominator(Block block) const { return facts_.at(block).dominator; }
  /// The blocks from which a loop returns to this one.
  std::vector<Block> latches(Block block) const;
  /// Whether all that reach the block's dominator go on to it, if loops end.
  bool follows_dominator(Block block) const { return facts_.at(block).follows_dominator; }
  /// The header of the outermost loop of which this is the first block that every way out passes, or null.
  Block loop_behind(Block block) const { return facts_.at(block).loop_behind; }

 private:
  struct Facts {
    std::size_t position = 0;
    std::vector<Block> predecessors;
    Block dominator = nullptr;
    bool follows_dominator = false;
    Block loop_behind = nullptr;
    std::vector<Block> open_loops;  // The headers among its dominators that no block has been found to be behind.
  };

  void visit(Block block);
  std::optional<std::set<Block>> blocks_between(Block from, Block to) const;
  void find_what_is_sure(Block block);
  Block common_dominator(Block a, Block b) const;

  std::vector<Block> order_;
  std::map<Block, Facts> facts_;
};

}  // namespace clsel::compiler
