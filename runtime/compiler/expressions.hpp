#pragma once

#include <llvm-c/Target.h>

#include <optional>
#include <set>
#include <tuple>

#include "compiler/flow.hpp"
#include "model/image.hpp"
#include "model/outline.hpp"

namespace clsel::compiler {

/// Turns the values of one kernel into nodes, as they are asked for. A pointer's node is its offset in bytes.
class Expressions {
 public:
  Expressions(LLVMValueRef kernel, const Flow& flow, KernelOutline& outline);

  NodeId node_of(LLVMValueRef value, unsigned lane = 0);
  NodeId constant(std::int64_t value, unsigned bits = 64) { return make(Op::constant, bits, 0, 0, value); }
  NodeId unknown(unsigned bits);
  NodeId make(Op op, unsigned bits, NodeId a, NodeId b = 0, std::int64_t value = 0);
  NodeId resized(NodeId node, unsigned bits, bool is_signed);

  /// The conditions and loops that every way to the block passes.
  Path path_to(Block block) { return path_between(nullptr, block); }
  struct Origins {
    std::set<std::uint32_t> buffers;  ///< Their parameters.
    bool others = false;              ///< Constant, local or private memory.
  };
  /// Into what a pointer may point. Rejects one of unknown origin.
  Origins origins_of(LLVMValueRef pointer) const;
  std::set<std::uint32_t> buffers_of(LLVMValueRef pointer) const { return origins_of(pointer).buffers; }
  /// Rejects an image that is not plainly one of the parameters.
  NodeId number_of(LLVMValueRef image, ImageNumber number);
  std::int64_t size_of(LLVMTypeRef type) const { return static_cast<std::int64_t>(LLVMABISizeOfType(layout_, type)); }

  /// Call last: loops need only say how they go round if something asks for their counters.
  void finish_loops();

 private:
  NodeId add(Node node);
  NodeId either(NodeId condition, NodeId a, NodeId b);
  NodeId negated(NodeId condition) { return either(condition, constant(0, 1), constant(1, 1)); }
  NodeId extreme(bool largest, NodeId a, NodeId b, bool is_signed);
  NodeId translate(LLVMValueRef value, unsigned lane, unsigned bits);
  NodeId instruction(LLVMValueRef value, unsigned lane, unsigned bits);
  NodeId comparison(LLVMValueRef value, unsigned lane);
  NodeId address(LLVMValueRef gep);
  NodeId loaded(LLVMValueRef load, unsigned lane, unsigned bits);
  NodeId merged(LLVMValueRef phi, unsigned lane, unsigned bits);
  NodeId call(LLVMValueRef value, unsigned lane, unsigned bits);
  std::optional<Step> edge(Block from, Block to);
  void add_edge(Block from, Block to, Path& path);
  Path path_between(Block dominator, Block block);
  Path path_through(Block dominator, Block from, Block to);

  const Flow& flow_;
  KernelOutline& outline_;
  LLVMTargetDataRef layout_;
  std::map<LLVMValueRef, std::uint32_t> parameters_;
  std::map<std::pair<LLVMValueRef, unsigned>, NodeId> translated_;
  std::map<std::tuple<Op, unsigned, NodeId, NodeId, std::int64_t>, NodeId> made_;
  std::map<Block, std::uint32_t> loops_;  // By their headers.
};

}  // namespace clsel::compiler
