#pragma once

// Random sequences of launches, host reads and host writes over a few arrays of words, and what each step does to
// the arrays on one plain device. device/steps.cl has the same launches in OpenCL C.

#include <algorithm>
#include <cstring>
#include <random>
#include <span>

#include "engine/engine.hpp"

namespace sequences {

using namespace clsel;
using Words = std::vector<std::uint32_t>;

constexpr std::size_t arrays = 3;
constexpr std::size_t table = arrays;
constexpr std::size_t bins = arrays + 1;
constexpr std::size_t bin_count = 16;
constexpr std::uint64_t group = 8;

// All take (in, out, table, bins) or some of them, then these scalars: kind, salt, count, row, reach, table size.
enum Kind : std::uint32_t { smooth, mix, add_up, find_least, scramble, kinds };
constexpr std::array<const char*, kinds> kernel_names{"smooth", "blend", "add_up", "find_least", "scramble"};
constexpr std::size_t parameter_count = 8;

struct Shape {
  std::uint32_t rows = 0;
  std::uint32_t row = 0;
  std::uint32_t table_words = 0;

  std::uint32_t count() const { return rows * row; }
  std::size_t words_of(std::size_t buffer) const {
    return buffer == table ? table_words : buffer == bins ? bin_count : count();
  }
};

inline std::uint32_t scalar(const Launch& launch, std::size_t position) {
  std::uint32_t value = 0;
  std::memcpy(&value, std::get<ScalarArgument>(launch.arguments[2 + position]).bytes.data(), sizeof value);
  return value;
}

/// Does a chunk of a launch on the host.
inline void compute(const Launch& launch, Chunk chunk, const std::vector<std::span<std::byte>>& arguments) {
  auto* a = reinterpret_cast<std::uint32_t*>(arguments[0].data());
  auto* b = reinterpret_cast<std::uint32_t*>(arguments[1].data());
  const auto [kind, salt, count, row, reach, table_words] = std::array{
      scalar(launch, 0), scalar(launch, 1), scalar(launch, 2), scalar(launch, 3), scalar(launch, 4), scalar(launch, 5)};
  const std::uint64_t first = (launch.range.offset[0] + chunk.first * group) * row;
  for (std::uint64_t i = first; i < first + chunk.count * group * row; ++i) {
    switch (kind) {
      case smooth:
        b[i] = salt + a[i] + (i >= reach ? 3 * a[i - reach] : 0) + (i + reach < count ? 5 * a[i + reach] : 0);
        break;
      case mix: a[i] = 7 * a[i] + salt + b[a[i] % table_words]; break;
      case add_up: b[a[i] % bin_count] += a[i] >> 8U; break;
      case find_least: b[a[i] % bin_count] = std::min(b[a[i] % bin_count], a[i] ^ salt); break;
      default: b[i] += a[count - 1 - i] ^ salt;
    }
  }
}

/// The steps, and the contents that they should lead to.
class Sequence {
 public:
  Sequence(Shape shape, std::vector<BufferRef> buffers, std::vector<KernelId> kernels, std::mt19937& random)
      : shape_(shape), buffers_(std::move(buffers)), kernels_(std::move(kernels)), random_(random) {
    for (const BufferRef buffer : buffers_)
      std::ranges::generate(expected_.emplace_back(buffer.bytes / 4), std::ref(random));
  }

  /// `launch(Launch)` starts one, and `access(HostAccess)` returns the whole buffer. Returns whether all that the
  /// host read was right, the final contents included.
  template <class Start, class Access>
  bool run(int steps, Start&& launch, Access&& access) {
    for (std::size_t i = 0; i < buffers_.size(); ++i)
      std::ranges::copy(bytes(i), access({{buffers_[i], buffers_[i].whole()}, false, true}).begin());
    bool right = true;
    for (int step = 0; step < steps; ++step) {
      if (random_() % 4 == 0) {
        right = use_on_host(access) && right;
        continue;
      }
      // Runs of one launch let habits and partitions form.
      Launch next = random_launch();
      for (auto left = random_() % 3 == 0 ? 1 + random_() % 12 : 1; left > 0; --left) {
        compute(next, next.range.whole(), {bytes_of(next, 0), bytes_of(next, 1)});
        launch(next);
        if (scalar(next, 0) == smooth)
          std::swap(std::get<0>(next.arguments[0]).buffer, std::get<0>(next.arguments[1]).buffer);
      }
    }
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      right = std::memcmp(access({{buffers_[i], buffers_[i].whole()}, true, false}).data(), bytes(i).data(),
                          buffers_[i].bytes) == 0 &&
              right;
    }
    return right;
  }

 private:
  std::span<std::byte> bytes(std::size_t buffer) { return std::as_writable_bytes(std::span(expected_[buffer])); }
  std::span<std::byte> bytes_of(const Launch& launch, std::size_t position) {
    const BufferId id = std::get<BufferArgument>(launch.arguments[position]).buffer.id;
    return bytes(static_cast<std::size_t>(std::ranges::find(buffers_, id, &BufferRef::id) - buffers_.begin()));
  }

  template <class Access>
  bool use_on_host(Access& access) {
    const std::size_t buffer = random_() % buffers_.size();
    Words& words = expected_[buffer];
    const bool all = random_() % 3 == 0;
    const std::size_t first = all ? 0 : random_() % words.size();
    const std::size_t end = all ? words.size() : first + random_() % (words.size() - first + 1);
    const auto how = random_() % 3;
    const HostAccess wish{{buffers_[buffer], {4 * first, 4 * end}}, how != 0, how != 1};
    auto* seen = reinterpret_cast<std::uint32_t*>(access(wish).data());
    const bool right = !wish.reads || std::equal(seen + first, seen + end, words.data() + first);
    for (std::size_t i = first; i < end && wish.writes; ++i) seen[i] = words[i] = static_cast<std::uint32_t>(random_());
    return right;
  }

  Launch random_launch() {
    const auto kind = static_cast<Kind>(random_() % 7 % kinds);
    const std::size_t from = random_() % arrays;
    const std::size_t to = (from + 1 + random_() % (arrays - 1)) % arrays;
    const auto halo = static_cast<std::uint32_t>(random_() % 11);
    const auto use = [&](std::size_t buffer, Access access, std::uint64_t slice = 0, std::uint64_t reach = 0) {
      return BufferArgument{buffers_[buffer], ElementType::uint32, 4, access, slice, 0, reach};
    };
    // Some launches cover only the middle of the arrays.
    const std::uint64_t margin = random_() % 4 == 0 ? 2 * group : 0;
    Launch launch{kernels_[kind], {1, {shape_.rows - 2 * margin, 1, 1}, {group, 1, 1}, {margin, 0, 0}, 0}};
    switch (kind) {
      case smooth:
        launch.arguments = {use(from, Access::read, shape_.row, halo), use(to, Access::write, shape_.row)};
        break;
      case mix: launch.arguments = {use(from, Access::update, shape_.row), use(table, Access::read)}; break;
      case add_up: launch.arguments = {use(from, Access::read, shape_.row), use(bins, Access::sum)}; break;
      case find_least: launch.arguments = {use(from, Access::read, shape_.row), use(bins, Access::min)}; break;
      default:
        launch.arguments = {use(from, Access::read),
                            random_() % 2 == 0 ? use(to, Access::update, shape_.row) : use(to, Access::undeclared)};
    }
    for (const std::uint32_t value : {std::uint32_t{kind}, static_cast<std::uint32_t>(random_()), shape_.count(),
                                      shape_.row, halo * shape_.row, shape_.table_words}) {
      launch.arguments.emplace_back(
          ScalarArgument{ElementType::uint32, {reinterpret_cast<const char*>(&value), sizeof value}});
    }
    return launch;
  }

  Shape shape_;
  std::vector<BufferRef> buffers_;
  std::vector<KernelId> kernels_;
  std::mt19937& random_;
  std::vector<Words> expected_;
};

}  // namespace sequences
