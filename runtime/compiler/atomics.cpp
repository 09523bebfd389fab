#include "compiler/atomics.hpp"

#include <llvm/Analysis/LoopInfo.h>
#include <llvm/Analysis/PostDominators.h>
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>

#include <algorithm>
#include <map>
#include <set>

#include "compiler/builtins.hpp"

namespace clsel::compiler {
namespace {

using llvm::dyn_cast;
using llvm::isa;
using Values = std::set<const llvm::Value*>;

const llvm::Value* without_casts(const llvm::Value* value) {
  while (const auto* cast = dyn_cast<llvm::BitCastInst>(value)) value = cast->getOperand(0);
  return value;
}

// As in "add" for atom_add and for atomic_fetch_add_explicit. Empty for other calls.
std::string_view operation_of(const llvm::Instruction& instruction) {
  const auto* call = dyn_cast<llvm::CallInst>(&instruction);
  if (call == nullptr || call->getCalledFunction() == nullptr ||
      call->getCalledFunction()->getName().take_front(2) != "_Z")
    return {};
  std::string_view name = callee_of(llvm::wrap(call)).name;
  if (name.ends_with("_explicit")) name = name.substr(0, name.rfind('_'));
  return name.starts_with("atom") ? name.substr(name.rfind('_') + 1) : std::string_view{};
}

// Whether a value may change from one round to the next, given that memory does not.
bool varies(const llvm::Value* value, const llvm::Loop& loop, Values& seen) {
  const auto* instruction = dyn_cast<llvm::Instruction>(value);
  if (instruction == nullptr || !loop.contains(instruction) || !seen.insert(value).second) return false;
  return (isa<llvm::PHINode>(value) && instruction->getParent() == loop.getHeader()) ||
         std::ranges::any_of(instruction->operand_values(),
                             [&](const llvm::Value* operand) { return varies(operand, loop, seen); });
}

// The loop that swaps `seen + x` for `seen` until that works, and lets nothing else depend on what it has seen.
class FloatSum {
 public:
  FloatSum(const llvm::CallInst& swap, const llvm::Loop& loop) : swap_(swap), loop_(loop) {}

  // The swap and the loads that feed it, if the loop has this form.
  Values match() {
    const llvm::Value* expected = without_casts(swap_.getArgOperand(1));
    sum_ = dyn_cast<llvm::Instruction>(without_casts(swap_.getArgOperand(2)));
    Values unused;
    if (sum_ == nullptr || !adds_to(expected) || !ends_on_success(expected) || !gather(expected) || !gather(&swap_) ||
        !gather(sum_) || varies(swap_.getArgOperand(0), loop_, unused))
      return {};
    for (const llvm::BasicBlock* block : loop_.blocks()) {
      for (const llvm::Instruction& other : *block) {
        const bool counts = isa<llvm::PHINode>(other) && block == loop_.getHeader();
        if ((counts || other.mayWriteToMemory()) && !family_.contains(&other)) return {};
      }
    }
    const auto stays_inside = [&](const llvm::Value* member) {
      return std::ranges::all_of(member->users(), [&](const llvm::User* user) {
        return family_.contains(user) || user == test_ || (isa<llvm::BitCastInst>(user) && user->use_empty());
      });
    };
    return std::ranges::all_of(family_, stays_inside) && test_->hasOneUse() ? accesses_ : Values{};
  }

 private:
  bool adds_to(const llvm::Value* expected) const {
    const auto is_seen = [&](unsigned position) { return without_casts(sum_->getOperand(position)) == expected; };
    if (!sum_->getType()->isFloatTy() && !sum_->getType()->isDoubleTy()) return false;
    if (sum_->getOpcode() == llvm::Instruction::FAdd)
      return is_seen(0) != is_seen(1) && independent(is_seen(0) ? 1 : 0);
    if (sum_->getOpcode() == llvm::Instruction::FSub) return is_seen(0) && independent(1);
    const auto* fused = dyn_cast<llvm::IntrinsicInst>(sum_);
    return fused != nullptr && fused->getIntrinsicID() == llvm::Intrinsic::fmuladd && is_seen(2) && independent(0) &&
           independent(1);
  }

  // Whatever is computed from the family is outside it, so only casts need be looked through.
  bool independent(unsigned position) const {
    const llvm::Value* operand = without_casts(sum_->getOperand(position));
    const auto* load = dyn_cast<llvm::LoadInst>(operand);
    const auto* phi = dyn_cast<llvm::PHINode>(operand);
    return (phi == nullptr || phi->getParent() != loop_.getHeader()) && (load == nullptr || !reads_target(*load));
  }

  bool reads_target(const llvm::LoadInst& load) const {
    return load.getPointerOperand()->stripPointerCasts() == swap_.getArgOperand(0)->stripPointerCasts();
  }

  bool ends_on_success(const llvm::Value* expected) {
    const llvm::BasicBlock* last = loop_.getExitingBlock();
    const auto* branch = last != nullptr ? dyn_cast<llvm::BranchInst>(last->getTerminator()) : nullptr;
    test_ = branch != nullptr ? dyn_cast<llvm::CmpInst>(branch->getCondition()) : nullptr;
    if (test_ == nullptr || !test_->isEquality() || last != swap_.getParent()) return false;
    const Values compared{without_casts(test_->getOperand(0)), without_casts(test_->getOperand(1))};
    const bool equal =
        test_->getPredicate() == llvm::CmpInst::ICMP_EQ || test_->getPredicate() == llvm::CmpInst::FCMP_OEQ;
    return compared == Values{&swap_, expected} && !loop_.contains(branch->getSuccessor(equal ? 0 : 1));
  }

  // Adds a value that holds the target's bits, with its sources and its casts.
  bool gather(const llvm::Value* value) {
    if (isa<llvm::Constant>(value) || !family_.insert(value).second) return true;
    const auto* load = dyn_cast<llvm::LoadInst>(value);
    if (value == &swap_ || (load != nullptr && reads_target(*load))) {
      accesses_.insert(value);
    } else if (isa<llvm::PHINode, llvm::BitCastInst>(value)) {
      for (const llvm::Value* source : llvm::cast<llvm::User>(value)->operand_values()) {
        if (!gather(source)) return false;
      }
    } else if (value != sum_) {
      return false;
    }
    return std::ranges::all_of(value->users(),
                               [&](const llvm::User* user) { return !isa<llvm::BitCastInst>(user) || gather(user); });
  }

  const llvm::CallInst& swap_;
  const llvm::Loop& loop_;
  const llvm::Instruction* sum_ = nullptr;
  const llvm::CmpInst* test_ = nullptr;
  Values family_;
  Values accesses_;
};

// Follows all that depends on one instruction's result, by data and by control.
class Influence {
 public:
  Influence(const llvm::Instruction& source, const llvm::Loop& outermost, const llvm::PostDominatorTree& tree)
      : source_(source), loop_(outermost), tree_(tree) {}

  bool controls_source() {
    for (add(source_); !open_.empty() && !found_;) {
      const llvm::Instruction* next = open_.back();
      open_.pop_back();
      if (next->isTerminator()) add_controlled(*next->getParent());
      if (next != &source_) add_readers(*next);
      for (const llvm::User* user : next->users()) add(*llvm::cast<llvm::Instruction>(user));
    }
    return found_;
  }

 private:
  void add(const llvm::Instruction& instruction) {
    if (loop_.contains(&instruction) && seen_.insert(&instruction).second) open_.push_back(&instruction);
  }

  // Null for a pointer that may lead into any variable.
  static const llvm::Value* variable_of(const llvm::Value* pointer) {
    const llvm::Value* object = llvm::getUnderlyingObject(pointer, 0);
    return isa<llvm::AllocaInst, llvm::GlobalVariable, llvm::Argument>(object) ? object : nullptr;
  }

  // Results are also passed on through private and local memory.
  void add_readers(const llvm::Instruction& writer) {
    if (!writer.mayWriteToMemory() || isa<llvm::LoadInst>(writer)) return;
    for (const llvm::Value* target : writer.operand_values()) {
      if (!target->getType()->isPointerTy() || isa<llvm::Function>(target) ||
          target->getType()->getPointerAddressSpace() == global_space)
        continue;
      const llvm::Value* variable = variable_of(target);
      if (!written_.emplace(variable, target->getType()).second) continue;
      const auto may_be_it = [&](const llvm::Value* pointer) {
        return pointer->getType() == target->getType() && !isa<llvm::Function>(pointer) &&
               (variable == nullptr || variable_of(pointer) == nullptr || variable_of(pointer) == variable);
      };
      for (const llvm::BasicBlock* block : loop_.blocks()) {
        for (const llvm::Instruction& other : *block) {
          if (other.mayReadFromMemory() && std::ranges::any_of(other.operand_values(), may_be_it)) add(other);
        }
      }
    }
  }

  // The blocks between a branch and the place where its ways meet again.
  void add_controlled(const llvm::BasicBlock& branch) {
    const llvm::DomTreeNode* node = tree_.getNode(&branch);
    const llvm::BasicBlock* join =
        node != nullptr && node->getIDom() != nullptr ? node->getIDom()->getBlock() : nullptr;
    Values passed;
    for (std::vector<const llvm::BasicBlock*> open(succ_begin(&branch), succ_end(&branch)); !open.empty();) {
      const llvm::BasicBlock* block = open.back();
      open.pop_back();
      if (!loop_.contains(block) || !passed.insert(block).second) continue;
      for (const llvm::PHINode& phi : block->phis()) add(phi);
      if (block == join) continue;
      found_ = found_ || block == source_.getParent();
      for (const llvm::Instruction& other : *block) add_readers(other);
      open.insert(open.end(), succ_begin(block), succ_end(block));
    }
  }

  const llvm::Instruction& source_;
  const llvm::Loop& loop_;
  const llvm::PostDominatorTree& tree_;
  std::vector<const llvm::Instruction*> open_;
  Values seen_;
  std::set<std::pair<const llvm::Value*, const llvm::Type*>> written_;
  bool found_ = false;
};

}  // namespace

struct Atomics::Analyses {
  explicit Analyses(llvm::Function& kernel) : dominators(kernel), post_dominators(kernel), loops(dominators) {}

  llvm::DominatorTree dominators;
  llvm::PostDominatorTree post_dominators;
  llvm::LoopInfo loops;
  Values float_sums;
};

Atomics::Atomics(LLVMValueRef kernel) : analyses_(std::make_unique<Analyses>(*llvm::unwrap<llvm::Function>(kernel))) {
  for (const llvm::BasicBlock& block : *llvm::unwrap<llvm::Function>(kernel)) {
    const llvm::Loop* loop = analyses_->loops.getLoopFor(&block);
    for (const llvm::Instruction& instruction : block) {
      if (loop != nullptr && operation_of(instruction) == "cmpxchg")
        analyses_->float_sums.merge(FloatSum(llvm::cast<llvm::CallInst>(instruction), *loop).match());
    }
  }
}

Atomics::~Atomics() = default;

Effect Atomics::effect_of(LLVMValueRef instruction) const {
  const auto& own = *llvm::unwrap<llvm::Instruction>(instruction);
  if (analyses_->float_sums.contains(&own)) return Effect::float_add;
  if (isa<llvm::LoadInst>(own)) return Effect::load;
  const std::string_view operation = operation_of(own);
  if (own.use_empty() && operation == "xchg") return Effect::store;
  if (!own.use_empty() || !own.getType()->isIntegerTy() || operation.empty()) return Effect::atomic;
  const bool is_signed = pointee_of(instruction).is_signed;
  const std::map<std::string_view, Effect> effects{{"add", Effect::add},
                                                   {"sub", Effect::add},
                                                   {"inc", Effect::add},
                                                   {"dec", Effect::add},
                                                   {"min", is_signed ? Effect::signed_min : Effect::unsigned_min},
                                                   {"max", is_signed ? Effect::signed_max : Effect::unsigned_max},
                                                   {"and", Effect::bit_and},
                                                   {"or", Effect::bit_or},
                                                   {"xor", Effect::bit_xor}};
  const auto found = effects.find(operation);
  return found != effects.end() ? found->second : Effect::atomic;
}

bool Atomics::polls(LLVMValueRef instruction) const {
  const auto& own = *llvm::unwrap<llvm::Instruction>(instruction);
  const llvm::Loop* loop = analyses_->loops.getLoopFor(own.getParent());
  if (loop == nullptr || analyses_->float_sums.contains(&own)) return false;
  const auto* load = dyn_cast<llvm::LoadInst>(&own);
  if (load == nullptr || load->isVolatile()) {
    while (loop->getParentLoop() != nullptr) loop = loop->getParentLoop();
    return Influence(own, *loop, analyses_->post_dominators).controls_source();
  }
  Values seen;
  return !varies(load->getPointerOperand(), *loop, seen) &&
         Influence(own, *loop, analyses_->post_dominators).controls_source();
}

}  // namespace clsel::compiler
