#include <algorithm>
#include <numeric>
#include <random>

#include "embedded/memory_test_cl.hpp"
#include "opencl/clock.hpp"
#include "probes/free_memory.hpp"
#include "probes/probes.hpp"

namespace clsel::probes {
namespace {

constexpr std::uint64_t item_bytes = 64;
constexpr std::uint64_t granule_bytes = 256 * item_bytes;
constexpr std::uint64_t most_block_bytes = 1 << 30;
constexpr std::uint64_t most_blocks = 4096;
// For the host's memory, and where nobody knows what is free.
constexpr std::uint64_t cautious_bytes = 256 << 20;
// Drivers need some for page tables and launches.
constexpr std::uint64_t most_reserve_bytes = 256 << 20;

enum Source : std::uint8_t { nothing, zeros, own_address, random };
using Pattern = std::array<cl_ulong, 4>;

Pattern constant(cl_ulong word) { return {zeros, 0, word}; }

std::vector<std::pair<std::string, std::vector<Pattern>>> health_tests() {
  constexpr cl_ulong ones = ~cl_ulong{0};
  std::vector<Pattern> walking;
  for (const cl_ulong mask : {cl_ulong{0}, ones}) {
    for (unsigned bit = 0; bit < 8; ++bit) walking.push_back(constant((ones / 255 << bit) ^ mask));
  }
  std::vector<Pattern> inversions;
  for (const cl_ulong word : {cl_ulong{0}, ones / 3}) {
    for (const cl_ulong mask : {cl_ulong{0}, ones, cl_ulong{0}}) inversions.push_back(constant(word ^ mask));
  }
  const cl_ulong seed = std::random_device()();
  return {{"own address", {{own_address}, {own_address, 0, ones}}},
          {"moving inversions", inversions},
          {"random patterns", {{random, seed}, {random, seed, ones}, {random, ~seed}, {random, ~seed, ones}}},
          {"walking bits", walking}};
}

// As much of the device's memory as may be taken, in blocks that count as one run of addresses.
class Arena {
 public:
  explicit Arena(const Rig& rig)
      : rig_(rig),
        program_(rig.context.build(embedded::memory_test_cl, "")),
        kernel_(cl::create_kernel(program_.get(), "sweep")),
        wrong_(rig.upload(std::vector<cl_uint>(most_blocks))) {}

  // Drivers allocate on first use, so each block is filled before the next asks what is free.
  void claim(const Examine& request, const Pattern& first, double end, Findings& findings) {
    const std::optional<std::uint64_t> free = free_memory(rig_);
    const bool on_host = shares_host_memory(rig_);
    findings.bytes_free = free.value_or(0);
    const std::uint64_t usual = on_host || !free ? std::min(cautious_bytes, rig_.facts.memory_bytes / 4) : *free;
    const std::uint64_t wanted =
        std::min(request.limit_bytes > 0 ? request.limit_bytes : usual, rig_.facts.memory_bytes);
    const std::uint64_t reserve =
        on_host ? findings.bytes_free / 2 : std::min(most_reserve_bytes, findings.bytes_free / 64);
    if (!free) findings.notes.emplace_back("its driver does not tell what is free; --limit sets how much to cover");
    while (blocks_.size() < most_blocks && (blocks_.empty() || now() < end)) {
      const std::uint64_t free_now = free ? free_memory(rig_).value_or(0) : wanted;
      const std::uint64_t room = std::min({most_block_bytes, rig_.facts.max_allocation_bytes,
                                           wanted - findings.bytes_covered, free_now - std::min(free_now, reserve)});
      if (room < granule_bytes) return;
      rig_.step("the filling of its memory");
      try {
        const std::uint64_t bytes = room / granule_bytes * granule_bytes;
        Block block{rig_.context.buffer(bytes), findings.bytes_covered, bytes};
        sweep(block, 0, {}, first, false);
        findings.bytes_covered += bytes;
        blocks_.push_back(std::move(block));
      } catch (const Error& error) {
        // Another process may have been quicker.
        findings.notes.push_back(fmt::format("no more memory was to be had: {}", error.what()));
        return;
      }
    }
    findings.notes.emplace_back("the time ran out before all memory was covered");
  }

  // Returns the number of words that did not hold `last`.
  std::uint64_t pass(const Pattern& last, const Pattern& next, bool descending, std::string_view name) {
    std::uint64_t errors = 0;
    for (std::size_t n = 0; n < blocks_.size(); ++n) {
      const std::size_t i = descending ? blocks_.size() - 1 - n : n;
      rig_.step(name);
      // A device that runs no kernel at all would count no error either.
      const bool seen_wrong =
          last[0] == zeros && rig_.download<cl_ulong>(blocks_[i].memory, 1, blocks_[i].bytes / 8 - 1)[0] != last[2];
      sweep(blocks_[i], i, last, next, descending);
      errors += std::max<cl_uint>(rig_.download<cl_uint>(wrong_, 1, i)[0], seen_wrong ? 1 : 0);
    }
    const std::vector<cl_uint> none(most_blocks);
    rig_.queue.write(wrong_.get(), 0, none.size() * sizeof(cl_uint), none.data());
    return errors;
  }

 private:
  struct Block {
    cl::Owned<cl_mem> memory;
    std::uint64_t offset = 0;
    std::uint64_t bytes = 0;
  };

  void sweep(const Block& block, std::size_t number, const Pattern& last, const Pattern& next, bool descending) const {
    Rig::set_arguments(kernel_, block.memory, cl_ulong{block.offset / 8}, last, next, cl_uint{descending}, wrong_,
                       static_cast<cl_uint>(number));
    rig_.run(kernel_, block.bytes / item_bytes);
  }

  const Rig& rig_;
  cl::Owned<cl_program> program_;
  cl::Owned<cl_kernel> kernel_;
  cl::Owned<cl_mem> wrong_;
  std::vector<Block> blocks_;
};

}  // namespace

void test_memory(const Rig& rig, const Examine& request, double end, Findings& findings) {
  const auto tests = request.scrub ? decltype(health_tests()){{"scrub", {constant(request.pattern)}}} : health_tests();
  std::vector<std::pair<std::size_t, Pattern>> passes;
  for (const auto& [name, patterns] : tests) {
    for (const Pattern& pattern : patterns) passes.emplace_back(findings.tests.size(), pattern);
    findings.tests.push_back({name});
  }
  Arena arena(rig);
  arena.claim(request, passes[0].second, end, findings);
  if (findings.bytes_covered == 0) return;
  for (std::size_t i = 0; i < passes.size(); ++i) {
    MemoryTest& test = findings.tests[passes[i].first];
    const bool more = i + 1 < passes.size();
    const bool late = more && now() >= end;
    test.errors += arena.pass(passes[i].second, more && !late ? passes[i + 1].second : Pattern{}, i % 2 == 1,
                              "the memory test \"" + test.name + "\"");
    test.complete = !more || passes[i + 1].first != passes[i].first;
    if (!late) continue;
    findings.notes.push_back(fmt::format("the time ran out after {} of {} passes", i + 1, passes.size()));
    return;
  }
}

}  // namespace clsel::probes
