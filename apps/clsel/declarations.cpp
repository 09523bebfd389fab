#include "command/declarations.hpp"

#include <cstring>

#include "model/compare.hpp"
#include "model/reduce.hpp"

namespace clsel::command {
namespace {

constexpr std::uint64_t rounds_examined = 3;

using Bytes = std::span<std::byte>;

std::size_t position(const BufferArgument& argument) { return static_cast<std::size_t>(argument.buffer.id); }
Bytes part(Bytes bytes, ByteRange range) { return bytes.subspan(range.begin, range.size()); }

// Zeros become ones and all else zero, which stays in range if the elements are indices.
void disturb(Bytes bytes, ElementType type) {
  const std::size_t size = size_of(type);
  const std::uint64_t one = type == ElementType::float64   ? 0x3ff0000000000000
                            : type == ElementType::float32 ? 0x3f800000
                            : type == ElementType::float16 ? 0x3c00
                                                           : 1;
  for (std::size_t i = 0; i < bytes.size(); i += size) {
    const bool zero = std::ranges::all_of(bytes.subspan(i, size), [](std::byte byte) { return byte == std::byte{}; });
    const std::uint64_t value = zero ? one : 0;
    std::memcpy(&bytes[i], &value, size);
  }
}

// One launch on one device, again and again from the same state.
class Examiner {
 public:
  Examiner(const Job& job, const Workload& state, const Launch& launch, Cluster& cluster, const Device& device,
           const EngineOptions& options)
      : job_(job),
        state_(state),
        cluster_(cluster),
        device_(device),
        options_{.learns = false,
                 .isolate = options.isolate,
                 .tolerance = options.tolerance,
                 .inferring = Inferring::never} {
    state_.launches = {launch};
    Session session(cluster, {device}, options_);
    launch_ = launch;
    launch_.range = session.prepare(bind(undeclared(state_), session).launches[0]).range;
  }

  std::optional<std::string> examine() {
    const std::uint64_t layers = launch_.range.layers();
    // Neighbours of a third show reads and writes that reach too far, at either end.
    for (std::uint64_t i = 0; i < 3; ++i) {
      const Chunk chunk{layers * i / 3, layers * (i + 1) / 3 - layers * i / 3};
      if (chunk.count == 0) continue;
      const WorkloadCopy clean = run(chunk, [](const Workload&) {});
      for (const auto test : {&Examiner::writes_too_much, &Examiner::needs_too_much}) {
        for (std::size_t number = 0; number < launch_.arguments.size(); ++number) {
          const auto* argument = std::get_if<BufferArgument>(&launch_.arguments[number]);
          const char* fault = argument != nullptr && argument->access != Access::undeclared
                                  ? (this->*test)(*argument, chunk, clean.workload)
                                  : nullptr;
          if (fault != nullptr)
            return fmt::format("argument {} (buffer \"{}\") {}", number, job_.buffers[position(*argument)].name, fault);
        }
      }
    }
    return std::nullopt;
  }

  WorkloadCopy run(Chunk chunk, const std::function<void(const Workload&)>& change) {
    WorkloadCopy copy(undeclared(state_));
    change(copy.workload);
    options_.only = chunk;
    Session session(cluster_, {device_}, options_);
    session.launch(bind(copy.workload, session).launches[0]);
    session.request_all();
    session.wait();
    return copy;
  }

 private:
  // What all arguments with this buffer declare together.
  Footprint declared(BufferId buffer, Chunk chunk) const {
    Footprint all;
    for_each_buffer(launch_, [&](const BufferArgument& argument) {
      const Footprint own = argument.buffer.id == buffer ? footprint(argument, launch_.range, chunk) : Footprint{};
      all = {hull(all.needs.hull(), own.needs.hull()), hull(all.writes.hull(), own.writes.hull())};
    });
    return all;
  }

  static std::array<ByteRange, 2> outside(ByteRange range, BufferRef buffer) {
    return {{{0, range.begin}, {range.end, buffer.bytes}}};
  }

  const char* writes_too_much(const BufferArgument& argument, Chunk chunk, const Workload& clean) {
    const std::size_t i = position(argument);
    for (const ByteRange range : outside(declared(argument.buffer.id, chunk).writes.hull(), argument.buffer)) {
      if (std::ranges::equal(part(clean.buffers[i], range), part(state_.buffers[i], range))) continue;
      return argument.writes() ? "is written outside its slice" : R"(is declared "read", but is written)";
    }
    return nullptr;
  }

  bool same_results(Chunk chunk, const Workload& a, const Workload& b) const {
    bool same = true;
    for_each_buffer(launch_, [&](const BufferArgument& argument) {
      const ByteRange range = footprint(argument, launch_.range, chunk).writes.hull();
      const std::size_t i = position(argument);
      same =
          same && !difference(argument.type, part(a.buffers[i], range), part(b.buffers[i], range), options_.tolerance);
    });
    return same;
  }

  const char* needs_too_much(const BufferArgument& argument, Chunk chunk, const Workload& clean) {
    const std::size_t i = position(argument);
    if (argument.shares_result()) {
      const std::string element = identity(argument.type, argument.access);
      const WorkloadCopy fresh = run(chunk, [&](const Workload& copy) {
        for (std::size_t at = 0; at < copy.buffers[i].size(); at += element.size())
          std::memcpy(&copy.buffers[i][at], element.data(), element.size());
      });
      // Twice the chunk's contribution must be what a run on top of it gives.
      const WorkloadCopy twice =
          run(chunk, [&](const Workload& copy) { std::ranges::copy(clean.buffers[i], copy.buffers[i].begin()); });
      combine(fresh.workload.buffers[i], clean.buffers[i], argument.type, argument.access);
      return same_results(chunk, fresh.workload, twice.workload)
                 ? nullptr
                 : "is declared a reduction, but the kernel does not only accumulate into it in that way";
    }
    const auto depends_on = [&](const std::array<ByteRange, 2>& ranges) {
      const WorkloadCopy disturbed = run(chunk, [&](const Workload& copy) {
        for (const ByteRange range : ranges) disturb(part(copy.buffers[i], range), argument.type);
      });
      return !same_results(chunk, disturbed.workload, clean);
    };
    if (!argument.sliced()) return nullptr;
    const Footprint all = declared(argument.buffer.id, chunk);
    if (depends_on(outside(hull(all.needs.hull(), all.writes.hull()), argument.buffer)))
      return "is read outside its slice and halo";
    const bool overwritten = all.needs.empty() && depends_on({all.writes.hull(), {}});
    return overwritten ? R"(is declared "write", but is read or written only in part; declare it "update")" : nullptr;
  }

  const Job& job_;
  Workload state_;
  Launch launch_;
  Cluster& cluster_;
  const Device& device_;
  EngineOptions options_;
};

}  // namespace

std::optional<std::string> find_wrong_declaration(const Job& job, const Workload& start, Cluster& cluster,
                                                  const Device& device, const EngineOptions& options) {
  const WorkloadCopy state(undeclared(start));
  for (std::uint64_t round = 0; round < std::min(job.repeat, rounds_examined); ++round) {
    for (std::size_t number = 0; number < start.launches.size(); ++number) {
      const Launch& launch = start.launches[number];
      Examiner examiner(job, state.workload, launch, cluster, device, options);
      if (const auto fault = examiner.examine()) {
        return fmt::format("in launch {} ({}), {}", number, start.kernels[static_cast<std::size_t>(launch.kernel)].name,
                           *fault);
      }
      const WorkloadCopy next = examiner.run({}, [](const Workload&) {});
      for_each_buffer(launch, [&](const BufferArgument& argument) {
        std::ranges::copy(next.workload.buffers[position(argument)],
                          state.workload.buffers[position(argument)].begin());
      });
    }
  }
  return std::nullopt;
}

}  // namespace clsel::command
