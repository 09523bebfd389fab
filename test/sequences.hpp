#pragma once

// Random programs of launches, host reads, writes and copies, mappings and releases over a few arrays of words, and
// what each step does to the arrays on one plain device. device/steps.cl has the same launches in OpenCL C.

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
enum Kind : std::uint32_t { smooth, mix, add_up, find_least, scramble, scatter, search, kinds };
constexpr std::array<const char*, kinds> kernel_names{"smooth",   "blend",   "add_up", "find_least",
                                                      "scramble", "scatter", "search"};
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
      case scatter: b[(i + salt) % count] += a[i]; break;
      case search: b[0] += (a[i] ^ salt) % count == 0 ? 1 : 0; break;
      default: b[i] += a[count - 1 - i] ^ salt;
    }
  }
}

/// What runs a sequence.
class Runtime {
 public:
  virtual ~Runtime() = default;
  virtual BufferRef add_buffer(std::uint64_t bytes, bool blank) = 0;
  /// Zeros that are distributed, if the test has such buffers.
  virtual std::optional<BufferRef> add_distributed(std::uint64_t /*bytes*/) { return std::nullopt; }
  virtual void release(BufferRef buffer) = 0;
  /// The program's memory.
  virtual std::uint32_t* words(BufferRef buffer) = 0;
  virtual void launch(const Launch& launch) = 0;
  virtual void run(HostTask task) = 0;
  virtual void wait() = 0;
};

/// The steps, and the contents that they should lead to.
class Sequence {
 public:
  Sequence(Runtime& runtime, Shape shape, std::vector<KernelId> kernels, std::mt19937& random)
      : runtime_(runtime),
        shape_(shape),
        kernels_(std::move(kernels)),
        random_(random),
        buffers_(bins + 1),
        expected_(bins + 1) {}

  /// Returns whether all that the host read was right, the final contents included.
  bool run(int steps) {
    for (std::size_t i = 0; i < buffers_.size(); ++i) create(i);
    for (int step = 0; step < steps; ++step) {
      const std::size_t buffer = random_() % buffers_.size();
      switch (random_() % 16) {
        case 0: read(buffer, random_words(buffer)); break;
        case 1: write(buffer, random_words(buffer)); break;
        case 2: copy(buffer % arrays, (buffer % arrays + 1) % arrays); break;
        case 3: buffers_[buffer].distributed() ? launch_some(buffers_.size()) : map(buffer); break;
        case 4:
          runtime_.release(buffers_[buffer]);
          create(buffer);
          break;
        case 5: runtime_.wait(); break;
        default: launch_some(buffers_.size());
      }
    }
    for (std::size_t i = 0; i < buffers_.size(); ++i) read(i, buffers_[i].whole());
    runtime_.wait();
    return tally_->right == asked_ && tally_->calls == functions_;
  }

 private:
  // Host functions may outlive a sequence that fails.
  struct Tally {
    std::atomic<int> right = 0;
    std::atomic<int> calls = 0;
  };

  std::span<std::byte> bytes(std::size_t buffer) { return std::as_writable_bytes(std::span(expected_[buffer])); }
  std::size_t buffer_of(const Launch& launch, std::size_t position) {
    const BufferId id = std::get<BufferArgument>(launch.arguments[position]).buffer.id;
    return static_cast<std::size_t>(std::ranges::find(buffers_, id, &BufferRef::id) - buffers_.begin());
  }
  std::byte* memory(BufferRef buffer) { return reinterpret_cast<std::byte*>(runtime_.words(buffer)); }

  void create(std::size_t buffer) {
    const bool blank = random_() % 3 == 0;
    expected_[buffer].assign(shape_.words_of(buffer), 0);
    const std::optional<BufferRef> distributed = runtime_.add_distributed(4 * shape_.words_of(buffer));
    buffers_[buffer] = distributed ? *distributed : runtime_.add_buffer(4 * shape_.words_of(buffer), blank);
    if (!blank) write(buffer, buffers_[buffer].whole());
  }

  // All, a range, or a column.
  Region random_words(std::size_t buffer) {
    const std::uint64_t count = expected_[buffer].size();
    const std::uint64_t first = random_() % count;
    const std::uint64_t pitch = 3 + random_() % 9;
    switch (random_() % 3) {
      case 0: return buffers_[buffer].whole();
      case 1: return {4 * first, 4 * (first + random_() % (count - first + 1))};
      default: return Region(StridedBox{4 * first, 8, 4 * pitch, std::min<std::uint64_t>((count - first) / pitch, 50)});
    }
  }

  void on_host(HostTask task, const std::function<void()>& function) {
    ++functions_;
    task.function = [function, tally = tally_] {
      ++tally->calls;
      function();
    };
    runtime_.run(std::move(task));
  }

  void read(std::size_t buffer, const Region& region) {
    ++asked_;
    on_host({{{{buffers_[buffer], region}, true, false}}}, [&runtime = runtime_, tally = tally_, ref = buffers_[buffer],
                                                            region, wanted = pack(bytes(buffer).data(), region)] {
      tally->right += pack(reinterpret_cast<std::byte*>(runtime.words(ref)), region) == wanted ? 1 : 0;
    });
  }

  std::string change(std::size_t buffer, const Region& region) {
    region.for_each_range([&](ByteRange range) {
      std::generate_n(expected_[buffer].begin() + static_cast<std::ptrdiff_t>(range.begin / 4), range.size() / 4,
                      std::ref(random_));
    });
    return pack(bytes(buffer).data(), region);
  }

  void write(std::size_t buffer, const Region& region) {
    on_host({{{{buffers_[buffer], region}, false, true}}},
            [&runtime = runtime_, ref = buffers_[buffer], region, fresh = change(buffer, region)] {
              unpack(reinterpret_cast<const std::byte*>(fresh.data()), reinterpret_cast<std::byte*>(runtime.words(ref)),
                     region);
            });
  }

  void copy(std::size_t from, std::size_t to) {
    const Region region = random_words(from);
    const auto move = [region](const std::byte* source, std::byte* target) {
      unpack(reinterpret_cast<const std::byte*>(pack(source, region).data()), target, region);
    };
    move(bytes(from).data(), bytes(to).data());
    on_host({{{{buffers_[from], region}, true, false}, {{buffers_[to], region}, false, true}}},
            [&runtime = runtime_, move, source = buffers_[from], target = buffers_[to]] {
              move(reinterpret_cast<std::byte*>(runtime.words(source)),
                   reinterpret_cast<std::byte*>(runtime.words(target)));
            });
  }

  // The devices work on other buffers while the program has this one.
  void map(std::size_t buffer) {
    const Extent extent{buffers_[buffer], random_words(buffer)};
    const auto how = random_() % 3;
    const auto look = [&] {
      ++asked_;
      tally_->right += pack(memory(extent.buffer), extent.region) == pack(bytes(buffer).data(), extent.region) ? 1 : 0;
    };
    runtime_.run({.accesses = {{extent, how != 0, how != 1}}, .acquires = true});
    runtime_.wait();
    if (how != 0) look();
    if (how != 1)
      unpack(reinterpret_cast<const std::byte*>(change(buffer, extent.region).data()), memory(extent.buffer),
             extent.region);
    launch_some(buffer);
    runtime_.wait();
    look();
    if (how != 1) runtime_.run({{{extent, false, true}}});
  }

  // Runs of one launch let partitions form and plans repeat.
  void launch_some(std::size_t spared) {
    Launch next = random_launch();
    if (buffer_of(next, 0) == spared || buffer_of(next, 1) == spared) return;
    for (auto left = random_() % 3 == 0 ? 1 + random_() % 16 : 1; left > 0; --left) {
      next.arguments[3] = scalar_argument(static_cast<std::uint32_t>(random_()), ElementType::uint32);
      compute(next, next.range.whole(), {bytes(buffer_of(next, 0)), bytes(buffer_of(next, 1))});
      runtime_.launch(next);
      if (scalar(next, 0) == smooth)
        std::swap(std::get<0>(next.arguments[0]).buffer, std::get<0>(next.arguments[1]).buffer);
    }
  }

  Launch random_launch() {
    const auto kind = static_cast<Kind>(random_() % 9 % kinds);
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
      case scatter:
      case search:
        // As inference would leave them.
        launch.arguments = {use(from, Access::read, shape_.row), use(kind == search ? bins : to, Access::inferred)};
        launch.speculative = kind == search;
        launch.pieces = {launch.speculative ? use(bins, Access::exclusive) : use(to, Access::merge)};
        launch.pieces[0].bounds = launch.pieces[0].buffer.whole();
        launch.pieces[0].unit = 4;
        launch.findings = std::make_shared<const Launch::Findings>(Launch::Findings{.risks = {{"several hits"}}});
        break;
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

  Runtime& runtime_;
  Shape shape_;
  std::vector<KernelId> kernels_;
  std::mt19937& random_;
  std::vector<BufferRef> buffers_;
  std::vector<Words> expected_;
  std::shared_ptr<Tally> tally_ = std::make_shared<Tally>();
  int asked_ = 0;
  int functions_ = 0;
};

}  // namespace sequences
