#pragma once

#include <llvm-c/Core.h>

#include <map>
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

 private:
  struct Facts {
    std::size_t position = 0;
    std::vector<Block> predecessors;
    Block dominator = nullptr;
  };

  void visit(Block block);
  Block common_dominator(Block a, Block b) const;

  std::vector<Block> order_;
  std::map<Block, Facts> facts_;
};

}  // namespace clsel::compiler
