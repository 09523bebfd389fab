#include "compiler/outline.hpp"

#include <algorithm>
#include <numeric>

#include "compiler/atomics.hpp"
#include "compiler/builtins.hpp"
#include "compiler/compile.hpp"
#include "compiler/expressions.hpp"
#include "model/error.hpp"

namespace clsel::compiler {
namespace {

// No scalar is larger.
constexpr std::uint32_t most_scalar_bytes = 8;
// The bit CLK_GLOBAL_MEM_FENCE.
constexpr std::uint64_t global_fence = 2;

// Lists the touches of one kernel.
class Outliner {
 public:
  Outliner(LLVMValueRef kernel, KernelOutline& outline)
      : outline_(outline), flow_(kernel), expressions_(kernel, flow_, outline), atomics_(kernel) {}

  void run() {
    for (Block block : flow_.blocks()) {
      for (at_ = LLVMGetFirstInstruction(block); at_ != nullptr; at_ = LLVMGetNextInstruction(at_)) {
        try {
          visit();
        } catch (const Error& error) {
          const Reason reason{error.what(), "declare the accesses, or do without that", -1, file(), line()};
          if (std::ranges::count(outline_.obstacles, reason) == 0) outline_.obstacles.push_back(reason);
        }
      }
    }
    if (outline_.obstacles.empty()) expressions_.finish_loops();
  }

 private:
  LLVMValueRef operand(unsigned position) const { return LLVMGetOperand(at_, position); }
  NodeId wide(unsigned position) { return expressions_.resized(expressions_.node_of(operand(position)), 64, false); }
  NodeId times(NodeId node, std::int64_t factor) {
    return expressions_.make(Op::multiply, 64, node, expressions_.constant(factor));
  }
  std::uint32_t size_of(LLVMTypeRef type) const { return static_cast<std::uint32_t>(expressions_.size_of(type)); }
  std::uint32_t line() const { return LLVMGetDebugLocLine(at_); }
  std::string file() const {
    unsigned size = 0;
    const char* name = LLVMGetDebugLocFilename(at_, &size);
    return size > 0 ? std::string(name, size) : "";
  }

  // Nodes are made only for pointers into buffers. Unless the place is `exact`, some of its bytes may be left alone.
  template <class Place>
  void touch(LLVMValueRef pointer, Touch own, Place&& skipped_and_size, bool exact = true) {
    const auto [buffers, others] = expressions_.origins_of(pointer);
    for (const std::uint32_t parameter : buffers) {
      const auto [skipped, size] = skipped_and_size();
      own.parameter = parameter;
      own.offset = expressions_.make(Op::add, 64, expressions_.node_of(pointer), skipped);
      own.size = size;
      own.polls = own.effect != Effect::store && LLVMIsAMemIntrinsic(at_) == nullptr && atomics_.polls(at_);
      own.file = file();
      own.line = line();
      own.path = expressions_.path_to(LLVMGetInstructionParent(at_));
      if (!exact || others || buffers.size() > 1) own.path.push_back({Step::Kind::perhaps});
      outline_.touches.push_back(own);
    }
  }

  void touch_bytes(LLVMValueRef pointer, const Touch& own, std::uint32_t bytes, bool exact = true) {
    touch(
        pointer, own, [&] { return std::pair(expressions_.constant(0), expressions_.constant(bytes)); }, exact);
  }

  // Clang loads a whole vector to assign some of its lanes, or to pick one by a variable.
  bool may_load_unused_lanes() const {
    for (LLVMUseRef use = LLVMGetFirstUse(at_); use != nullptr; use = LLVMGetNextUse(use)) {
      LLVMValueRef user = LLVMGetUser(use);
      const bool picks =
          LLVMIsAExtractElementInst(user) != nullptr && LLVMIsAConstant(LLVMGetOperand(user, 1)) == nullptr;
      const bool assigns = LLVMIsAInsertElementInst(user) != nullptr || LLVMIsAShuffleVectorInst(user) != nullptr;
      if ((picks || assigns) && LLVMGetTypeKind(LLVMTypeOf(at_)) == LLVMVectorTypeKind) return true;
    }
    return false;
  }

  // With a scalar that no grain holds, it is never merged.
  void touch_anywhere(LLVMValueRef pointer, Effect effect) {
    touch(pointer, {.effect = effect, .scalar = most_scalar_bytes},
          [&] { return std::pair(expressions_.unknown(64), expressions_.constant(1)); });
  }

  void plain_access(LLVMValueRef pointer, Effect effect, LLVMTypeRef type) {
    LLVMTypeRef lane = LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type) : type;
    touch_bytes(pointer,
                {.effect = effect,
                 .scalar = std::min(size_of(lane), most_scalar_bytes),
                 .grain = std::gcd(size_of(type), LLVMGetAlignment(at_)),
                 .is_volatile = LLVMGetVolatile(at_) != 0},
                size_of(type), !may_load_unused_lanes());
  }

  void atomic(LLVMValueRef pointer) {
    const std::uint32_t bytes = pointee_of(at_).scalar_bytes;
    if (bytes == 0) return touch_anywhere(pointer, Effect::atomic);
    touch_bytes(pointer, {.effect = atomics_.effect_of(at_), .scalar = bytes, .grain = bytes, .is_volatile = true},
                bytes);
  }

  // vloadN(index, pointer) and vstoreN(data, index, pointer), with their forms for halves.
  void vector_access(std::string_view name) {
    const bool writes = name.starts_with("vstore");
    LLVMTypeRef type = LLVMTypeOf(writes ? operand(0) : at_);
    const bool is_vector = LLVMGetTypeKind(type) == LLVMVectorTypeKind;
    std::uint32_t lanes = is_vector ? LLVMGetVectorSize(type) : 1;
    const bool padded = lanes == 3 && name.find("a_half") != std::string_view::npos;
    if (padded) lanes = 4;
    const std::uint32_t lane_bytes =
        name.find("_half") != std::string_view::npos ? 2 : size_of(is_vector ? LLVMGetElementType(type) : type);
    const std::int64_t bytes = std::int64_t{lanes} * lane_bytes;
    touch(
        operand(writes ? 2 : 1),
        {.effect = writes ? Effect::store : Effect::load, .scalar = lane_bytes, .grain = lane_bytes},
        [&] { return std::pair(times(wide(writes ? 1 : 0), bytes), expressions_.constant(bytes)); }, !padded);
  }

  // A struct is at least as aligned as its largest scalar.
  void block_copy() {
    LLVMAttributeRef alignment =
        LLVMGetCallSiteEnumAttribute(at_, 1, LLVMGetEnumAttributeKindForName("align", std::size("align") - 1));
    const std::uint64_t known = alignment != nullptr ? LLVMGetEnumAttributeValue(alignment) : 1;
    const std::uint64_t bytes = LLVMIsAConstantInt(operand(2)) != nullptr ? LLVMConstIntGetZExtValue(operand(2)) : 1;
    const auto grain = static_cast<std::uint32_t>(std::gcd(known, bytes));
    const auto all = [&] { return std::pair(expressions_.constant(0), wide(2)); };
    touch(operand(0), {.effect = Effect::store, .scalar = std::min(grain, most_scalar_bytes), .grain = grain}, all);
    if (LLVMIsAMemSetInst(at_) == nullptr) touch(operand(1), {}, all);
  }

  // async_work_group_copy(to, from, count, event), and the strided one with its stride before the event.
  void group_copy(bool strided) {
    const Pointee element = pointee_of(at_);
    if (element.scalar_bytes == 0) reject("it copies elements of an unknown type");
    const auto all = [&] {
      const NodeId one = expressions_.constant(1);
      const NodeId steps = expressions_.make(Op::subtract, 64, wide(2), one);
      const NodeId count =
          strided ? expressions_.make(Op::add, 64, expressions_.make(Op::multiply, 64, steps, wide(3)), one) : wide(2);
      return std::pair(expressions_.constant(0), times(count, std::int64_t{element.scalar_bytes} * element.lanes));
    };
    touch(operand(0), {.effect = Effect::store, .scalar = element.scalar_bytes, .grain = element.scalar_bytes}, all,
          !strided);
    touch(operand(1), {}, all, !strided);
  }

  // Such as sincos. Its last parameter gets as many numbers as it returns.
  void second_result(bool is_int) {
    LLVMTypeRef type = LLVMTypeOf(at_);
    const std::uint32_t own = size_of(LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type) : type);
    const std::uint32_t scalar = is_int ? 4 : own;
    touch_bytes(operand(LLVMGetNumArgOperands(at_) - 1), {.effect = Effect::store, .scalar = scalar, .grain = scalar},
                size_of(type) / own * scalar);
  }

  // A sampler may lead anywhere. A store counts for its whole row, and is never merged.
  void image_access(bool writes) {
    const auto number = [&](ImageNumber which) { return expressions_.number_of(operand(0), which); };
    const auto along = [&](unsigned lane, ImageNumber step) {
      const NodeId coordinate = expressions_.resized(expressions_.node_of(operand(1), lane), 64, true);
      return expressions_.make(Op::multiply, 64, coordinate, number(step));
    };
    touch(operand(0), {.effect = writes ? Effect::store : Effect::load, .scalar = most_scalar_bytes}, [&] {
      if (!writes) return std::pair(expressions_.constant(0), number(ImageNumber::bytes));
      LLVMTypeRef place = LLVMTypeOf(operand(1));
      if (LLVMGetTypeKind(place) != LLVMVectorTypeKind)
        return std::pair(along(0, ImageNumber::pixel_bytes), number(ImageNumber::pixel_bytes));
      const NodeId slice = LLVMGetVectorSize(place) > 2 ? along(2, ImageNumber::slice_bytes) : expressions_.constant(0);
      return std::pair(expressions_.make(Op::add, 64, slice, along(1, ImageNumber::row_bytes)),
                       number(ImageNumber::row_bytes));
    });
  }

  void call() {
    const std::string_view name = callee_of(at_).name;
    if (name.starts_with("get_image_")) return;
    if (name.starts_with("read_image") || name.starts_with("write_image")) return image_access(name[0] == 'w');
    if (name.find("image") != std::string_view::npos) reject("it uses images through {}", name);
    if (name.starts_with("vload") || name.starts_with("vstore")) return vector_access(name);
    if (LLVMIsAMemIntrinsic(at_) != nullptr) return block_copy();
    if (name.starts_with("async_work_group")) return group_copy(name.find("strided") != std::string_view::npos);
    if (name == "sincos" || name == "fract" || name == "modf") return second_result(false);
    if (name == "frexp" || name == "remquo" || name == "lgamma_r") return second_result(true);
    if (name.ends_with("_fence")) {
      outline_.fences = outline_.fences || LLVMIsAConstantInt(operand(0)) == nullptr ||
                        (LLVMConstIntGetZExtValue(operand(0)) & global_fence) != 0;
    }
    outline_.prints = outline_.prints || name == "printf";
    for (unsigned i = 0; i < LLVMGetNumArgOperands(at_) && name != "prefetch"; ++i) {
      if (LLVMGetTypeKind(LLVMTypeOf(operand(i))) != LLVMPointerTypeKind) continue;
      name.starts_with("atom") && i == 0 ? atomic(operand(i))
                                         : touch_anywhere(operand(i), name == "printf" ? Effect::load : Effect::store);
    }
  }

  void visit() {
    switch (LLVMGetInstructionOpcode(at_)) {
      case LLVMLoad: return plain_access(operand(0), atomics_.effect_of(at_), LLVMTypeOf(at_));
      case LLVMStore:
        if (LLVMGetTypeKind(LLVMTypeOf(operand(0))) == LLVMPointerTypeKind &&
            !expressions_.buffers_of(operand(1)).empty())
          reject("it stores an address in a buffer");
        return plain_access(operand(1), Effect::store, LLVMTypeOf(operand(0)));
      case LLVMAtomicRMW:
      case LLVMAtomicCmpXchg:
        if (!expressions_.buffers_of(operand(0)).empty()) reject("it uses an atomic of the compiler, not of OpenCL");
        return;
      case LLVMCall: return call();
      case LLVMPtrToInt:
        if (!expressions_.buffers_of(operand(0)).empty()) reject("it turns an address into an integer");
        return;
      default: return;
    }
  }

  KernelOutline& outline_;
  Flow flow_;
  Expressions expressions_;
  Atomics atomics_;
  LLVMValueRef at_ = nullptr;
};

KernelOutline outline_kernel(LLVMValueRef kernel) {
  KernelOutline outline{std::string(name_of(kernel))};
  try {
    Outliner(kernel, outline).run();
  } catch (const Error& error) {
    outline.obstacles.push_back({error.what()});
  }
  return outline.obstacles.empty() ? outline : KernelOutline{outline.name, outline.obstacles};
}

}  // namespace

ProgramOutline outline_program(const KernelSource& source) {
  LLVMModuleRef module = nullptr;
  try {
    module = compile(source);
  } catch (const Error& error) {
    return {fmt::format("Clang cannot compile its source: {}", error.what())};
  }
  for (LLVMValueRef global = LLVMGetFirstGlobal(module); global != nullptr; global = LLVMGetNextGlobal(global)) {
    if (LLVMGetPointerAddressSpace(LLVMTypeOf(global)) == global_space && LLVMIsGlobalConstant(global) == 0)
      return {fmt::format("it has the global variable {}", name_of(global))};
  }
  ProgramOutline program;
  for (LLVMValueRef function = LLVMGetFirstFunction(module); function != nullptr;
       function = LLVMGetNextFunction(function)) {
    if (LLVMGetFunctionCallConv(function) == LLVMSPIRKERNELCallConv && LLVMIsDeclaration(function) == 0)
      program.kernels.push_back(outline_kernel(function));
  }
  return program;
}

}  // namespace clsel::compiler
