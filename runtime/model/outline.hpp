#pragma once

// What a kernel does to its buffers, with everything else left out: integer expressions for the addresses, and the
// conditions and loops around each access. It holds for every launch.

#include <string>
#include <vector>

#include "model/reason.hpp"

namespace clsel {

using NodeId = std::uint32_t;

enum class Op : std::uint8_t {
  unknown,
  constant,  ///< `value`.
  argument,  ///< The bytes of scalar argument number `a`, from `value` on.
  work_dim,
  // Of the dimension `a`.
  global_id,
  local_id,
  group_id,
  global_size,
  local_size,
  num_groups,
  global_offset,
  // Of `a`. For the first, `value` says whether that is signed.
  extend,
  truncate,
  // Of `a` and `b`. Where it matters, `value` says whether they are signed.
  add,
  subtract,
  multiply,
  multiply_24,
  divide,
  remainder,
  shift_left,
  shift_right,
  bit_and,
  bit_or,
  bit_xor,
  equal,
  less,
  lookup,   ///< What the buffer of parameter number `value` holds at the offset `a`.
  choice,   ///< One of `options`.
  counter,  ///< A Loop sets it.
};

/// Something that has happened on the way to a place in the kernel.
struct Step {
  enum class Kind : std::uint8_t {
    when,
    unless,
    loop,
    perhaps,     ///< What follows is not sure to happen, though all steps so far hold.
    after_loop,  ///< All that have entered the loop get here, in whichever way they leave it.
  };
  Kind kind = Kind::when;
  std::uint32_t subject = 0;  ///< A node of one bit, or a loop.
  CLSEL_FIELDS(kind, subject)

  bool is_condition() const { return kind == Kind::when || kind == Kind::unless; }
  bool operator==(const Step&) const = default;
};

using Path = std::vector<Step>;

struct Option {
  NodeId node = 0;
  Path path;  ///< Continues that of the choice.
  CLSEL_FIELDS(node, path)
};

/// An integer of `bits` bits. Arithmetic wraps.
struct Node {
  Op op = Op::unknown;
  std::uint8_t bits = 64;
  NodeId a = 0;
  NodeId b = 0;
  std::int64_t value = 0;
  std::vector<Option> options;
  CLSEL_FIELDS(op, bits, a, b, value, options)
};

struct Counter {
  NodeId node = 0;
  NodeId first = 0;
  NodeId next = 0;
  CLSEL_FIELDS(node, first, next)
};

struct Loop {
  std::vector<Counter> counters;
  Path again;  ///< From the start of one round to that of the next.
  CLSEL_FIELDS(counters, again)
};

/// From `atomic` on, all are atomics. Those after it have unused results, and so may be part of a reduction.
enum class Effect : std::uint8_t {
  load,
  store,
  atomic,
  add,
  float_add,  ///< A loop around a compare-and-swap.
  signed_min,
  signed_max,
  unsigned_min,
  unsigned_max,
  bit_and,
  bit_or,
  bit_xor,
};

struct Touch {
  std::uint32_t parameter = 0;
  Effect effect = Effect::load;
  NodeId offset = 0;  ///< In bytes, like the next three.
  NodeId size = 0;
  std::uint32_t scalar = 1;  ///< The largest number that it stores.
  std::uint32_t grain = 1;   ///< Its offset and its size are multiples of this.
  bool is_volatile = false;
  bool polls = false;  ///< What it finds decides whether it looks at the same place again.
  std::string file;
  std::uint32_t line = 0;
  Path path;
  CLSEL_FIELDS(parameter, effect, offset, size, scalar, grain, is_volatile, polls, file, line, path)

  bool writes() const { return effect != Effect::load; }
  bool is_atomic() const { return effect >= Effect::atomic; }
};

struct KernelOutline {
  std::string name;
  std::vector<Reason> obstacles;  ///< Why nothing can be said of the kernel.
  bool fences = false;            ///< It orders its accesses for other work-groups to see.
  bool prints = false;
  std::vector<Node> nodes;
  std::vector<Loop> loops;
  std::vector<Touch> touches;
  CLSEL_FIELDS(name, obstacles, fences, prints, nodes, loops, touches)
};

struct ProgramOutline {
  std::string obstacle;  ///< For all its kernels.
  std::vector<KernelOutline> kernels;
  CLSEL_FIELDS(obstacle, kernels)
};

}  // namespace clsel
