#include "check/trial.hpp"

#include <fmt/core.h>

#include <cstring>

#include "analysis/launches.hpp"
#include "model/compare.hpp"
#include "model/reduce.hpp"

namespace clsel::checks {
namespace {

// A first, a middle and a last one.
constexpr std::uint64_t trial_chunks = 3;
// A long sum rounds coarsely, and a wrong operation is off by a half or more.
constexpr double reduction_tolerance = 0.1;

using Bytes = std::vector<std::byte>;

// Zeros become ones and all else zero, which stays in range if the elements are indices.
template <class Word>
void poison_words(std::span<std::byte> bytes, Word one) {
  for (std::size_t i = 0; i + sizeof one <= bytes.size(); i += sizeof one) {
    Word word = 0;
    std::memcpy(&word, &bytes[i], sizeof word);
    word = word == 0 ? one : 0;
    std::memcpy(&bytes[i], &word, sizeof word);
  }
}

// Structs are taken to consist of 32-bit numbers.
std::uint64_t word_bytes(const BufferArgument& argument) {
  if (argument.type != ElementType::opaque) return size_of(argument.type);
  return (argument.buffer.bytes | argument.slice | argument.group_slice) % 4 == 0 ? 4 : 1;
}

void poison(std::span<std::byte> bytes, const BufferArgument& argument) {
  const bool floating = is_floating(argument.type);
  switch (word_bytes(argument)) {
    case 1: return poison_words<std::uint8_t>(bytes, 1);
    case 2: return poison_words<std::uint16_t>(bytes, floating ? 0x3c00 : 1);
    case 4: return poison_words<std::uint32_t>(bytes, floating ? 0x3f800000 : 1);
    default: return poison_words<std::uint64_t>(bytes, floating ? 0x3ff0000000000000 : 1);
  }
}

void copy_range(std::span<const std::byte> from, std::span<std::byte> to, ByteRange range) {
  if (!range.empty()) std::memcpy(&to[range.begin], &from[range.begin], range.size());
}

void fill(std::span<std::byte> bytes, const std::string& element) {
  for (std::size_t i = 0; i < bytes.size(); i += element.size()) std::memcpy(&bytes[i], element.data(), element.size());
}

class Trial {
 public:
  Trial(const Launch& launch, const Positions& doubtful, const Testbed& testbed, bool explained)
      : launch_(launch), doubtful_(doubtful), testbed_(testbed), explained_(explained), cut_(may_be_cut(launch)) {}

  TrialResult run() {
    for (const Chunk chunk : cut_ ? thirds() : std::vector{launch_.range.whole()}) {
      if (!result_.mistake) test_declarations(chunk);
    }
    for (const std::size_t position : doubtful_) {
      if (!result_.mistake && is_passed_twice(launch_, argument(position).buffer.id)) test_for_race(position);
    }
    return result_;
  }

 private:
  // What a run finds in some bytes of a buffer in place of their contents.
  struct Change {
    Region bytes;
    std::span<const std::byte> source;  // Empty for poison.
  };
  using Changes = std::map<std::size_t, Change>;

  const BufferArgument& argument(std::size_t position) const { return *buffer_at(launch_, position); }
  Allowance allowed(std::size_t position) const { return allowance(launch_, argument(position).buffer.id, chunk_); }
  bool reduces(std::size_t position) const { return cut_ && argument(position).shares_result(); }

  std::vector<Chunk> thirds() const {
    std::vector<Chunk> chunks;
    const std::uint64_t layers = launch_.range.layers();
    for (std::uint64_t i = 0; i < trial_chunks; ++i) {
      const std::uint64_t first = layers * i / trial_chunks;
      if (const std::uint64_t end = layers * (i + 1) / trial_chunks; end > first)
        chunks.push_back({first, end - first});
    }
    return chunks;
  }

  // A reduction that is changed starts from what its operation must add to or keep, and else from its identity.
  void fill_reduction(std::size_t position, std::span<std::byte> bytes, bool changed) const {
    const BufferArgument& own = argument(position);
    if (changed && own.access == Access::sum) return copy_range(clean_.at(position), bytes, own.buffer.whole());
    fill(bytes, identity(own.type, !changed ? own.access : own.access == Access::min ? Access::max : Access::min));
  }

  void run_with(const Changes& changes) {
    for (const auto& [position, copy] : testbed_.copies) {
      const std::span<const std::byte> contents = testbed_.contents.at(position);
      const auto [spoiled, fresh] = spoiled_.try_emplace(position, argument(position).buffer.whole());
      spoiled->second.for_each_range([&, to = copy](ByteRange range) { copy_range(contents, to, range); });
      const auto change = changes.find(position);
      spoiled->second = testbed_.written.contains(position) ? argument(position).buffer.whole()
                        : change != changes.end()           ? change->second.bytes
                                                            : Region{};
      if (reduces(position)) fill_reduction(position, copy, change != changes.end());
      if (reduces(position) || change == changes.end()) continue;
      change->second.bytes.for_each_range([&, to = copy, &own = argument(position)](ByteRange range) {
        change->second.source.empty() ? poison(to.subspan(range.begin, range.size()), own)
                                      : copy_range(change->second.source, to, range);
      });
    }
    testbed_.run(chunk_);
  }

  void run_clean() {
    run_with({});
    for (const std::size_t position : testbed_.written) {
      const ByteRange own = allowed(position).writable.hull();
      const std::span<const std::byte> bytes = testbed_.copies.at(position).subspan(own.begin, own.size());
      clean_[position].assign(bytes.begin(), bytes.end());
    }
  }

  bool makes_a_difference(const Changes& changes) {
    run_with(changes);
    return std::ranges::any_of(clean_, [&](const auto& entry) {
      const auto& [position, clean] = entry;
      const auto found = testbed_.copies.at(position).subspan(allowed(position).writable.hull().begin, clean.size());
      const BufferArgument& own = argument(position);
      if (!reduces(position)) return !clean.empty() && std::memcmp(found.data(), clean.data(), clean.size()) != 0;
      Bytes expected(clean.size());
      fill_reduction(position, expected, changes.contains(position));
      combine(expected, clean, own.type, own.access);
      return difference(own.type, found, expected, reduction_tolerance).has_value();
    });
  }

  // Halves the change until one element is left. Where only several together make a difference, it is one of them.
  std::string element_that_matters(std::size_t position, const Change& change) {
    const std::uint64_t word = word_bytes(argument(position));
    std::uint64_t low = 0;
    for (std::uint64_t high = argument(position).buffer.bytes / word - 1; explained_ && low < high;) {
      const std::uint64_t middle = low + (high - low) / 2;
      const Change part{intersect(change.bytes, Region(0, (middle + 1) * word)), change.source};
      !part.bytes.empty() && makes_a_difference({{position, part}}) ? high = middle : low = middle + 1;
    }
    return element_at(argument(position), static_cast<std::int64_t>(low * word));
  }

  void report(Mistake::Kind kind, std::size_t position, const std::string& deed) {
    const Chunk ids = owners_in({}, launch_.range, chunk_);
    result_.mistake = {kind, position,
                       fmt::format("the chunk with the ids {} to {} {}", ids.first, ids.end() - 1, deed)};
  }

  // A store may leave an element as it was, but not both as it was and as it was poisoned.
  void look_for_stray_writes(bool poisoned) {
    for (const std::size_t position : testbed_.written) {
      if (!doubtful_.contains(position)) continue;
      const BufferArgument& own = argument(position);
      const Allowance allowance = allowed(position);
      const auto contents = testbed_.contents.at(position);
      subtract(own.buffer.whole(), allowance.writable).for_each_range([&](ByteRange range) {
        const auto found = testbed_.copies.at(position).subspan(range.begin, range.size());
        // Poison is not its own inverse, so it is the contents that get it.
        Bytes expected;
        for (std::uint64_t done = 0; done < range.size() && !result_.mistake; done += expected.size()) {
          const auto part = contents.subspan(range.begin + done, std::min<std::uint64_t>(range.size() - done, 1 << 16));
          const ByteRange place{range.begin + done, range.begin + done + part.size()};
          expected.assign(part.begin(), part.end());
          subtract(poisoned ? place : ByteRange{}, allowance.readable).for_each_range([&](ByteRange foreign) {
            poison(std::span(expected).subspan(foreign.begin - place.begin, foreign.size()), own);
          });
          if (std::memcmp(expected.data(), &found[done], expected.size()) == 0) continue;
          const auto byte = std::ranges::mismatch(expected, found.subspan(done)).in1 - expected.begin();
          report(Mistake::Kind::declaration, position,
                 "writes " + element_at(own, static_cast<std::int64_t>(place.begin) + byte));
        }
      });
    }
  }

  bool is_repeatable() { return result_.repeatable = result_.repeatable && !makes_a_difference({}); }

  void test_declarations(Chunk chunk) {
    chunk_ = chunk;
    run_clean();
    look_for_stray_writes(false);
    Changes changes;
    for (const std::size_t position : doubtful_) {
      const Allowance allowance = allowed(position);
      const Region absent =
          unite(subtract(argument(position).buffer.whole(), allowance.readable), allowance.overwritten);
      if (!absent.empty() || (reduces(position) && testbed_.written.contains(position))) changes[position] = {absent};
    }
    if (result_.mistake || changes.empty()) return;
    const bool differs = makes_a_difference(changes);
    look_for_stray_writes(true);
    if (result_.mistake || !differs || !is_repeatable()) return;
    for (const auto& [position, change] : changes) {
      if (position != changes.rbegin()->first && !makes_a_difference({{position, change}})) continue;
      if (reduces(position))
        return report(Mistake::Kind::declaration, position, "does not only accumulate into it in that way");
      const Allowance allowance = allowed(position);
      const Change own{allowance.overwritten};
      const bool keeps = !own.bytes.empty() && makes_a_difference({{position, own}});
      return report(Mistake::Kind::declaration, position,
                    (keeps ? "reads or keeps the old value of " : "reads ") +
                        element_that_matters(position, keeps ? own : change));
    }
  }

  // A chunk's results must not depend on whether the others have run before it.
  void test_for_race(std::size_t position) {
    chunk_ = launch_.range.whole();
    run_with({});
    const Bytes after(testbed_.copies.at(position).begin(), testbed_.copies.at(position).end());
    // The work-groups of a larger chunk would race among themselves.
    const std::uint64_t last = launch_.range.layers() - 1;
    for (const std::uint64_t layer : {last / 2, std::uint64_t{0}, last}) {
      chunk_ = {layer, 1};
      run_clean();
      const Change others{subtract(argument(position).buffer.whole(), allowed(position).writable), after};
      if (makes_a_difference({{position, others}}) && (!testbed_.has_atomics || is_repeatable()))
        return report(Mistake::Kind::race, position, "reads " + element_that_matters(position, others));
    }
  }

  const Launch& launch_;
  const Positions& doubtful_;
  const Testbed& testbed_;
  bool explained_;
  bool cut_;
  Chunk chunk_;
  std::map<std::size_t, Bytes> clean_;     // What the chunk has left in the bytes that it may write.
  std::map<std::size_t, Region> spoiled_;  // Where the copies may differ from the contents.
  TrialResult result_;
};

}  // namespace

TrialResult run_trial(const Launch& launch, const Positions& doubtful, const Testbed& testbed, bool explained) {
  return Trial(launch, doubtful, testbed, explained).run();
}

}  // namespace clsel::checks
