// A launch gets its local size and its footprints, and is checked.

#include "api/session.hpp"
#include "model/rows.hpp"
#include "model/validate.hpp"

namespace clsel {
namespace {

// From here on, overlapping transfers and streaming repay an analysis even on one device.
constexpr std::uint64_t least_inferred_bytes = 64 << 20;
constexpr std::size_t most_row_bounds = 256;

}  // namespace

const std::byte* Session::contents_of(BufferRef buffer) {
  Completion brought;
  run({.accesses = {{{buffer, buffer.whole()}, true, false}}}, &brought);
  wait(brought);
  return brought.error ? nullptr : memory_of(buffer.id);
}

// A buffer may be written through another that overlaps it.
std::uint64_t Session::version_of(BufferId buffer) {
  const Lock lock(mutex_);
  notes_versions_ = true;
  if (aliases_.overlaps_another(buffer)) versions_.forget(buffer);
  return versions_.current(buffer);
}

bool Session::worth_inferring(const Launch& launch) const {
  if (options_.inferring == Inferring::always || notes_versions_ || options_.chunks > 0 || aliases_.any() ||
      uses_distributed(launch))
    return true;
  std::uint64_t bytes = 0;
  for_each_buffer(launch, [&](const BufferArgument& argument) { bytes += argument.buffer.bytes; });
  return bytes >= least_inferred_bytes;
}

void Session::look_up_rows(Lock& lock, BufferArgument& argument, const NdRange& range, bool runs) {
  const BufferRef table = argument.rows.buffer;
  const std::uint32_t d = range.split;
  lock.unlock();
  const std::array<std::uint64_t, 10> key{
      version_of(table.id),   range.global[d], range.local[d],       range.offset[d], argument.buffer.bytes,
      argument.element_bytes, argument.slice,  argument.group_slice, argument.halo,   argument.writes()};
  if (row_bounds_.size() >= most_row_bounds) row_bounds_.clear();
  std::shared_ptr<const LayerBounds>& bounds = row_bounds_[key];
  if (!bounds) {
    std::vector<std::byte> starts(table.bytes);
    read(table, 0, starts);
    bounds = std::make_shared<const LayerBounds>(bounds_from_rows(argument, range, starts, !runs));
  }
  argument.by_layer = bounds;
  lock.lock();
  if (!runs) versions_.forget(table.id);
}

// Returns the seconds that inference took.
double Session::complete(Lock& lock, Launch& launch, bool runs) {
  double seconds = 0;
  if (!promotions_.empty()) choose_build(lock, launch);
  const KernelState& kernel = engine_.kernel(launch.kernel);
  const bool leaves_local = kernel.source().verbatim && launch.driver_picks_local;
  if (launch.only.count == 0) kernel.settle(launch);
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    auto* argument = std::get_if<BufferArgument>(&launch.arguments[i]);
    if (argument == nullptr) continue;
    if (argument->image && kernel.signature().parameters[i].access == CL_KERNEL_ARG_ACCESS_READ_ONLY)
      argument->access = Access::read;
    try {
      if (argument->rows.given()) look_up_rows(lock, *argument, launch.range, runs);
    } catch (const Error& error) {
      if (error.fault() != Fault::bad_input) throw;
      reject("cannot launch {}: in the rows of argument {}, {}", kernel.source().name, i, error.what());
    }
  }
  // A local size that no device takes is the plainer mistake.
  const auto takes_its_groups = [&](const Device& device) { return !why_unfit(launch, device.facts, nullptr); };
  // Earlier launches go on while the lock is open.
  if (launch.only.count == 0 && !checker_.waives(launch, runs) && std::ranges::any_of(devices_, takes_its_groups)) {
    lock.unlock();
    checker_.check(launch, inferences_.outline_of(launch.kernel, kernel.source()), runs);
    lock.lock();
  }
  if (kernel.source().verbatim) {
    launch.driver_picks_local = leaves_local && kernel.signature().required_local[0] == 0;
  } else if (options_.inferring != Inferring::never && launch.stream == 0 && needs_inference(launch) &&
             worth_inferring(launch)) {
    const double worth_seconds = aliases_.any() ? HUGE_VAL : engine_.worth_of_footprints(launch);
    lock.unlock();
    seconds = inferences_.complete(launch, kernel.source(), std::max<std::uint64_t>(devices_.size(), options_.chunks),
                                   worth_seconds);
    lock.lock();
  }
  if (const std::optional<Error> error = engine_.misfit(launch)) throw Error(*error);
  return seconds;
}

Launch Session::prepare(Launch launch) {
  Lock lock(mutex_);
  complete(lock, launch, false);
  // The program may still write its tables before it launches.
  for_each_buffer(launch, [&](const BufferArgument& argument) { versions_.forget(argument.buffer.id); });
  return launch;
}

}  // namespace clsel
