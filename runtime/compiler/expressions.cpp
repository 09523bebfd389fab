#include "compiler/expressions.hpp"

#include <llvm/IR/Constants.h>
#include <llvm/IR/Instructions.h>

#include <algorithm>
#include <utility>

#include "compiler/builtins.hpp"
#include "model/error.hpp"

namespace clsel::compiler {
namespace {

bool is_pointer(LLVMValueRef value) { return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMPointerTypeKind; }
bool is_vector(LLVMValueRef value) { return LLVMGetTypeKind(LLVMTypeOf(value)) == LLVMVectorTypeKind; }

bool is_own_memory(LLVMValueRef pointer) {
  const unsigned space = LLVMGetPointerAddressSpace(LLVMTypeOf(pointer));
  return space == private_space || space == local_space;
}

// Of an integer, a pointer or a lane; 0 for anything else.
unsigned bits_of(LLVMValueRef value) {
  LLVMTypeRef type = is_vector(value) ? LLVMGetElementType(LLVMTypeOf(value)) : LLVMTypeOf(value);
  const unsigned bits = is_pointer(value)                              ? 64
                        : LLVMGetTypeKind(type) == LLVMIntegerTypeKind ? LLVMGetIntTypeWidth(type)
                                                                       : 0;
  return bits <= 64 ? bits : 0;
}

std::optional<std::int64_t> constant_of(LLVMValueRef value) {
  return LLVMIsAConstantInt(value) != nullptr && bits_of(value) > 0
             ? std::optional<std::int64_t>(LLVMConstIntGetSExtValue(value))
             : std::nullopt;
}

// A struct argument is a private copy, which the kernel may change.
bool only_read(LLVMValueRef pointer) {
  for (LLVMUseRef use = LLVMGetFirstUse(pointer); use != nullptr; use = LLVMGetNextUse(use)) {
    LLVMValueRef user = LLVMGetUser(use);
    const bool copies = LLVMIsAMemCpyInst(user) != nullptr && LLVMGetOperand(user, 0) != pointer;
    if (LLVMIsALoadInst(user) == nullptr && !copies && (LLVMIsAGetElementPtrInst(user) == nullptr || !only_read(user)))
      return false;
  }
  return true;
}

}  // namespace

Expressions::Expressions(LLVMValueRef kernel, const Flow& flow, KernelOutline& outline)
    : flow_(flow), outline_(outline), layout_(LLVMGetModuleDataLayout(LLVMGetGlobalParent(kernel))) {
  for (unsigned i = 0; i < LLVMCountParams(kernel); ++i) parameters_[LLVMGetParam(kernel, i)] = i;
  for (Block block : flow.blocks()) {
    if (flow.latches(block).size() == 1 && flow.predecessors(block).size() == 2) loops_.emplace(block, loops_.size());
  }
  outline.loops.resize(loops_.size());
}

NodeId Expressions::add(Node node) {
  outline_.nodes.push_back(std::move(node));
  return static_cast<NodeId>(outline_.nodes.size() - 1);
}

NodeId Expressions::unknown(unsigned bits) { return add({Op::unknown, static_cast<std::uint8_t>(bits)}); }

NodeId Expressions::make(Op op, unsigned bits, NodeId a, NodeId b, std::int64_t value) {
  const auto [known, fresh] = made_.try_emplace({op, bits, a, b, value});
  if (fresh) known->second = add({op, static_cast<std::uint8_t>(bits), a, b, value});
  return known->second;
}

NodeId Expressions::resized(NodeId node, unsigned bits, bool is_signed) {
  const unsigned own = outline_.nodes[node].bits;
  return own == bits  ? node
         : own > bits ? make(Op::truncate, bits, node)
                      : make(Op::extend, bits, node, 0, is_signed ? 1 : 0);
}

NodeId Expressions::either(NodeId condition, NodeId a, NodeId b) {
  return add({.op = Op::choice,
              .bits = outline_.nodes[a].bits,
              .options = {{a, {{Step::Kind::when, condition}}}, {b, {{Step::Kind::unless, condition}}}}});
}

NodeId Expressions::extreme(bool largest, NodeId a, NodeId b, bool is_signed) {
  return either(make(Op::less, 1, a, b, is_signed ? 1 : 0), largest ? b : a, largest ? a : b);
}

NodeId Expressions::node_of(LLVMValueRef value, unsigned lane) {
  if (!is_vector(value)) lane = 0;
  if (const auto known = translated_.find({value, lane}); known != translated_.end()) return known->second;
  const unsigned bits = bits_of(value);
  const NodeId node = bits > 0 ? translate(value, lane, bits) : unknown(64);
  // A loop's counter may have led back here meanwhile.
  return translated_.try_emplace({value, lane}, node).first->second;
}

NodeId Expressions::translate(LLVMValueRef value, unsigned lane, unsigned bits) {
  if (const auto number = constant_of(value)) return constant(*number, bits);
  if (const auto parameter = parameters_.find(value); parameter != parameters_.end())
    return is_pointer(value) ? constant(0) : make(Op::argument, bits, parameter->second, 0, lane * bits / 8);
  if (LLVMIsAInstruction(value) != nullptr) return instruction(value, lane, bits);
  LLVMValueRef element = is_vector(value) && LLVMIsAConstant(value) != nullptr
                             ? llvm::wrap(llvm::unwrap<llvm::Constant>(value)->getAggregateElement(lane))
                             : nullptr;
  return element != nullptr && constant_of(element) ? node_of(element) : unknown(bits);
}

NodeId Expressions::instruction(LLVMValueRef value, unsigned lane, unsigned bits) {
  const auto raw = [&](unsigned position) { return LLVMGetOperand(value, position); };
  const auto operand = [&](unsigned position) { return node_of(raw(position), lane); };
  const auto binary = [&](Op op, bool is_signed = false) {
    const NodeId a = operand(0);
    return make(op, bits, a, operand(1), is_signed ? 1 : 0);
  };
  const LLVMOpcode opcode = LLVMGetInstructionOpcode(value);
  switch (opcode) {
    case LLVMAdd: return binary(Op::add);
    case LLVMSub: return binary(Op::subtract);
    case LLVMMul: return binary(Op::multiply);
    case LLVMUDiv:
    case LLVMSDiv: return binary(Op::divide, opcode == LLVMSDiv);
    case LLVMURem:
    case LLVMSRem: return binary(Op::remainder, opcode == LLVMSRem);
    case LLVMShl: return binary(Op::shift_left);
    case LLVMLShr:
    case LLVMAShr: return binary(Op::shift_right, opcode == LLVMAShr);
    case LLVMAnd: return bits == 1 ? either(operand(0), operand(1), constant(0, 1)) : binary(Op::bit_and);
    case LLVMOr: return bits == 1 ? either(operand(0), constant(1, 1), operand(1)) : binary(Op::bit_or);
    case LLVMXor: return bits == 1 && constant_of(raw(1)) == -1 ? negated(operand(0)) : binary(Op::bit_xor);
    case LLVMTrunc:
    case LLVMZExt:
    case LLVMSExt: return resized(operand(0), bits, opcode == LLVMSExt);
    case LLVMBitCast:
    case LLVMAddrSpaceCast:
    case LLVMFreeze: return bits_of(raw(0)) == bits ? operand(0) : unknown(bits);
    case LLVMICmp: return comparison(value, lane);
    case LLVMSelect: return either(operand(0), operand(1), operand(2));
    case LLVMGetElementPtr: return address(value);
    case LLVMLoad: return loaded(value, lane, bits);
    case LLVMPHI: return merged(value, lane, bits);
    case LLVMCall: return call(value, lane, bits);
    case LLVMExtractElement:
      if (const auto index = constant_of(raw(1));
          index && *index >= 0 && *index < LLVMGetVectorSize(LLVMTypeOf(raw(0))))
        return node_of(raw(0), static_cast<unsigned>(*index));
      break;
    case LLVMInsertElement:
      if (const auto index = constant_of(raw(2))) return operand(*index == lane ? 1 : 0);
      break;
    case LLVMShuffleVector:
      if (const int index = LLVMGetMaskValue(value, lane); index >= 0) {
        const unsigned lanes = LLVMGetVectorSize(LLVMTypeOf(raw(0)));
        return node_of(raw(static_cast<unsigned>(index) / lanes), static_cast<unsigned>(index) % lanes);
      }
      break;
    default: break;
  }
  return unknown(bits);
}

NodeId Expressions::comparison(LLVMValueRef value, unsigned lane) {
  LLVMValueRef left = LLVMGetOperand(value, 0);
  LLVMValueRef right = LLVMGetOperand(value, 1);
  // Offsets compare only within one buffer. A null pointer has an unknown one.
  const bool pointers = is_pointer(left);
  if (bits_of(left) == 0 || (pointers && (buffers_of(left).size() != 1 || buffers_of(left) != buffers_of(right))))
    return unknown(1);
  const NodeId a = node_of(left, lane);
  const NodeId b = node_of(right, lane);
  const LLVMIntPredicate predicate = LLVMGetICmpPredicate(value);
  const auto less = [&](NodeId x, NodeId y) {
    return make(Op::less, 1, x, y, pointers || predicate >= LLVMIntSGT ? 1 : 0);
  };
  switch (predicate) {
    case LLVMIntEQ: return make(Op::equal, 1, a, b);
    case LLVMIntNE: return negated(make(Op::equal, 1, a, b));
    case LLVMIntULT:
    case LLVMIntSLT: return less(a, b);
    case LLVMIntUGT:
    case LLVMIntSGT: return less(b, a);
    case LLVMIntULE:
    case LLVMIntSLE: return negated(less(b, a));
    default: return negated(less(a, b));
  }
}

NodeId Expressions::address(LLVMValueRef gep) {
  NodeId offset = node_of(LLVMGetOperand(gep, 0));
  LLVMTypeRef type = LLVMGetGEPSourceElementType(gep);
  for (int i = 1; i < LLVMGetNumOperands(gep); ++i) {
    LLVMValueRef index = LLVMGetOperand(gep, static_cast<unsigned>(i));
    if (i > 1 && LLVMGetTypeKind(type) == LLVMStructTypeKind) {
      const auto field = static_cast<unsigned>(LLVMConstIntGetZExtValue(index));
      offset =
          make(Op::add, 64, offset, constant(static_cast<std::int64_t>(LLVMOffsetOfElement(layout_, type, field))));
      type = LLVMStructGetTypeAtIndex(type, field);
      continue;
    }
    if (i > 1) type = LLVMGetElementType(type);
    offset =
        make(Op::add, 64, offset, make(Op::multiply, 64, resized(node_of(index), 64, true), constant(size_of(type))));
  }
  return offset;
}

// Only the fields of a struct argument are known, and perhaps the contents of a buffer.
NodeId Expressions::loaded(LLVMValueRef load, unsigned lane, unsigned bits) {
  LLVMValueRef base = LLVMGetOperand(load, 0);
  while (LLVMIsAGetElementPtrInst(base) != nullptr) base = LLVMGetOperand(base, 0);
  const auto parameter = parameters_.find(base);
  if (parameter != parameters_.end() && !is_own_memory(base) && !is_pointer(load) && bits % 8 == 0 &&
      LLVMGetAlignment(load) >= bits / 8) {
    const NodeId offset = make(Op::add, 64, node_of(LLVMGetOperand(load, 0)), constant(lane * bits / 8));
    // Two loads of one place differ if the kernel writes there.
    return add({Op::lookup, static_cast<std::uint8_t>(bits), offset, 0, parameter->second});
  }
  if (parameter == parameters_.end() || is_pointer(load) ||
      LLVMGetPointerAddressSpace(LLVMTypeOf(base)) != private_space || !only_read(base))
    return unknown(bits);
  const auto fold = [&](const auto& self, NodeId id) -> std::optional<std::int64_t> {
    const Node& node = outline_.nodes[id];
    if (node.op == Op::constant) return std::abs(node.value) < 1 << 16 ? std::optional(node.value) : std::nullopt;
    if (node.op == Op::extend && node.value != 0) return self(self, node.a);
    if (node.op != Op::add && node.op != Op::multiply) return std::nullopt;
    const auto a = self(self, node.a);
    const auto b = self(self, node.b);
    return a && b && node.bits == 64 && std::abs(*a) + std::abs(*b) < 1 << 20
               ? std::optional(node.op == Op::add ? *a + *b : *a * *b)
               : std::nullopt;
  };
  const auto offset = fold(fold, node_of(LLVMGetOperand(load, 0)));
  return offset ? make(Op::argument, bits, parameter->second, 0, *offset + lane * bits / 8) : unknown(bits);
}

NodeId Expressions::merged(LLVMValueRef phi, unsigned lane, unsigned bits) {
  Block block = LLVMGetInstructionParent(phi);
  if (const std::vector<Block> latches = flow_.latches(block); !latches.empty()) {
    if (!loops_.contains(block)) return unknown(bits);
    Counter counter{translated_[{phi, lane}] = add({Op::counter, static_cast<std::uint8_t>(bits)})};
    for (unsigned i = 0; i < LLVMCountIncoming(phi); ++i) {
      if (flow_.reachable(LLVMGetIncomingBlock(phi, i)))
        (LLVMGetIncomingBlock(phi, i) == latches[0] ? counter.next : counter.first) =
            node_of(LLVMGetIncomingValue(phi, i), lane);
    }
    outline_.loops[loops_.at(block)].counters.push_back(counter);
    return counter.node;
  }
  Node choice{Op::choice, static_cast<std::uint8_t>(bits)};
  for (unsigned i = 0; i < LLVMCountIncoming(phi); ++i) {
    Block from = LLVMGetIncomingBlock(phi, i);
    if (flow_.reachable(from))
      choice.options.push_back(
          {node_of(LLVMGetIncomingValue(phi, i), lane), path_through(flow_.dominator(block), from, block)});
  }
  return add(std::move(choice));
}

NodeId Expressions::number_of(LLVMValueRef image, ImageNumber number) {
  const auto parameter = parameters_.find(image);
  if (parameter == parameters_.end()) reject("it chooses among images");
  return make(Op::argument, 64, parameter->second, 0, 8 * static_cast<std::int64_t>(number));
}

NodeId Expressions::call(LLVMValueRef value, unsigned lane, unsigned bits) {
  static const std::map<std::string_view, Op> work_item_functions{
      {"get_global_id", Op::global_id},        {"get_local_id", Op::local_id},     {"get_group_id", Op::group_id},
      {"get_global_size", Op::global_size},    {"get_local_size", Op::local_size}, {"get_num_groups", Op::num_groups},
      {"get_global_offset", Op::global_offset}};
  const auto [name, is_signed, is_integer] = callee_of(value);
  const auto operand = [&](unsigned position) { return node_of(LLVMGetOperand(value, position), lane); };
  if (name == "get_work_dim") return make(Op::work_dim, bits, 0);
  if (const auto found = work_item_functions.find(name); found != work_item_functions.end())
    return make(found->second, bits, operand(0));
  if (const int dimension = name == "get_image_dim"      ? static_cast<int>(lane)
                            : name == "get_image_width"  ? 0
                            : name == "get_image_height" ? 1
                            : name == "get_image_depth"  ? 2
                                                         : 3;
      dimension < 3) {
    const auto number = static_cast<ImageNumber>(static_cast<int>(ImageNumber::width) + dimension);
    return resized(number_of(LLVMGetOperand(value, 0), number), bits, false);
  }
  if (!is_integer) return unknown(bits);
  if (name == "min" || name == "max") return extreme(name == "max", operand(0), operand(1), is_signed);
  if (name == "clamp") return extreme(false, extreme(true, operand(0), operand(1), is_signed), operand(2), is_signed);
  if (name == "abs")
    return is_signed ? extreme(true, operand(0), make(Op::subtract, bits, constant(0, bits), operand(0)), true)
                     : operand(0);
  if (name.starts_with("convert_") && name.find("_sat") == std::string_view::npos)
    return resized(operand(0), bits, is_signed);
  if (name != "mul24" && name != "mad24") return unknown(bits);
  const NodeId product = make(Op::multiply_24, bits, operand(0), operand(1), is_signed ? 1 : 0);
  return name == "mul24" ? product : make(Op::add, bits, product, operand(2));
}

std::optional<Step> Expressions::edge(Block from, Block to) {
  LLVMValueRef last = LLVMGetBasicBlockTerminator(from);
  if (std::ranges::count(flow_.predecessors(to), from) != 1) return std::nullopt;
  if (LLVMIsABranchInst(last) != nullptr && LLVMIsConditional(last) != 0)
    return Step{LLVMGetSuccessor(last, 0) == to ? Step::Kind::when : Step::Kind::unless,
                node_of(LLVMGetCondition(last))};
  if (auto* choice = llvm::dyn_cast<llvm::SwitchInst>(llvm::unwrap(last))) {
    if (llvm::ConstantInt* value = choice->findCaseDest(llvm::unwrap(to)))
      return Step{Step::Kind::when, make(Op::equal, 1, node_of(LLVMGetOperand(last, 0)), node_of(llvm::wrap(value)))};
  }
  return std::nullopt;
}

Path Expressions::path_between(Block dominator, Block block) {
  std::vector<Block> chain;
  for (; block != dominator; block = flow_.dominator(block)) chain.push_back(block);
  Path path;
  for (auto next = chain.rbegin(); next != chain.rend(); ++next) {
    const std::vector<Block>& before = flow_.predecessors(*next);
    if (before.size() == 1) {
      add_edge(before[0], *next, path);
    } else if (!before.empty() && !flow_.follows_dominator(*next)) {
      path.push_back({Step::Kind::perhaps});
    }
    const auto left = loops_.find(flow_.loop_behind(*next));
    if (left != loops_.end() && std::ranges::count(path, Step{Step::Kind::loop, left->second}) > 0)
      path.push_back({Step::Kind::after_loop, left->second});
    if (loops_.contains(*next)) path.push_back({Step::Kind::loop, loops_.at(*next)});
  }
  return path;
}

void Expressions::add_edge(Block from, Block to, Path& path) {
  if (LLVMGetNumSuccessors(LLVMGetBasicBlockTerminator(from)) > 1)
    path.push_back(edge(from, to).value_or(Step{Step::Kind::perhaps}));
}

Path Expressions::path_through(Block dominator, Block from, Block to) {
  Path path = path_between(dominator, from);
  add_edge(from, to, path);
  return path;
}

void Expressions::finish_loops() {
  // Describing one loop can ask for the counters of another.
  std::set<Block> finished;
  for (std::size_t count = SIZE_MAX; std::exchange(count, finished.size()) != finished.size();) {
    for (Block header : flow_.blocks()) {
      if (!loops_.contains(header) || outline_.loops[loops_.at(header)].counters.empty() ||
          !finished.insert(header).second)
        continue;
      outline_.loops[loops_.at(header)].again = path_through(header, flow_.latches(header)[0], header);
    }
  }
}

Expressions::Origins Expressions::origins_of(LLVMValueRef pointer) const {
  Origins origins;
  std::set<LLVMValueRef> seen;
  for (std::vector open{pointer}; !open.empty();) {
    LLVMValueRef value = open.back();
    open.pop_back();
    if (!seen.insert(value).second) continue;
    if (is_own_memory(value) || LLVMIsAConstant(value) != nullptr) {
      origins.others = true;
    } else if (const auto parameter = parameters_.find(value); parameter != parameters_.end()) {
      origins.buffers.insert(parameter->second);
    } else if (LLVMIsAGetElementPtrInst(value) || LLVMIsABitCastInst(value) || LLVMIsAAddrSpaceCastInst(value) ||
               LLVMIsASelectInst(value) || LLVMIsAPHINode(value) || LLVMIsAFreezeInst(value)) {
      for (int i = 0; i < LLVMGetNumOperands(value); ++i) {
        if (LLVMValueRef source = LLVMGetOperand(value, static_cast<unsigned>(i)); is_pointer(source))
          open.push_back(source);
      }
    } else if (LLVMIsALoadInst(value) != nullptr && is_own_memory(LLVMGetOperand(value, 0))) {
      origins.others = true;
      for (const auto& [other, position] : parameters_) {
        if (is_pointer(other) && !is_own_memory(other)) origins.buffers.insert(position);
      }
    } else {
      reject("it uses a pointer that comes from a buffer or from an integer");
    }
  }
  return origins;
}

}  // namespace clsel::compiler
