#include "api/workload.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "model/text.hpp"
#include "opencl/clock.hpp"

namespace clsel {
namespace {

// What timing a job may take on each device, and the part of a lone launch that is timed first.
constexpr double usual_patience_seconds = 0.5;
constexpr double least_sample_share = 1.0 / 256;

// The bytes that one device needs and gives back. A buffer counts once each way.
double exchanged_bytes(const Workload& workload) {
  std::map<std::pair<BufferId, bool>, std::uint64_t> moved;
  for (const Launch& launch : workload.launches) {
    for_each_buffer(launch, [&](const BufferArgument& argument) {
      const bool made_here =
          moved.contains({argument.buffer.id, false}) || (argument.access == Access::write && argument.sliced());
      if (!made_here) moved[{argument.buffer.id, true}] = argument.buffer.bytes;
      if (argument.writes()) moved[{argument.buffer.id, false}] = argument.buffer.bytes;
    });
  }
  double bytes = 0;
  for (const auto& [direction, size] : moved) bytes += static_cast<double>(size);
  return bytes;
}

struct Pass {
  std::vector<double> seconds;  // Of each launch, scaled up to the whole.
  double spent_seconds = 0;
};

Pass time_pass(Cluster& cluster, const Device& device, const Workload& workload, double sample) {
  const WorkloadCopy copy(workload);
  Session session(cluster, {device},
                  {.scheduler = Scheduler::even,
                   .trace = true,
                   .sample = sample,
                   .inferring = sample < 1 ? Inferring::always : Inferring::never,
                   .checking = std::min(checking_from_environment(), Checking::quick),
                   .workload = workload_name(workload)});
  const BoundWorkload bound = bind(copy.workload, session);
  Pass pass;
  for (const Launch& launch : bound.launches) {
    session.launch(launch);
    session.wait();
    const TraceEntry entry = session.trace().back();
    const double seconds = std::max(entry.timing.kernel.seconds(), 1e-7);
    pass.seconds.push_back(seconds * static_cast<double>(session.prepare(launch).range.layers()) /
                           static_cast<double>(entry.chunk.count));
    pass.spent_seconds += seconds;
  }
  return pass;
}

}  // namespace

std::string workload_name(const Workload& workload) {
  std::string text = "kernels";
  for (const KernelSource& kernel : workload.kernels)
    text += fmt::format("\n{}\n{}\n{}", kernel.name, kernel.options, kernel.source);
  return fingerprint(text);
}

void rebind(Launch& launch, const std::vector<BufferRef>& buffers) {
  for (Argument& argument : launch.arguments) {
    auto* buffer = std::get_if<BufferArgument>(&argument);
    if (buffer == nullptr) continue;
    buffer->buffer = buffers.at(static_cast<std::size_t>(buffer->buffer.id));
    if (buffer->rows.given()) buffer->rows.buffer = buffers.at(static_cast<std::size_t>(buffer->rows.buffer.id));
  }
  for (BufferArgument& piece : launch.pieces) piece.buffer = buffers.at(static_cast<std::size_t>(piece.buffer.id));
}

BoundWorkload bind(const Workload& workload, Session& session) {
  BoundWorkload bound{{}, workload.launches};
  std::vector<KernelId> kernels;
  kernels.reserve(workload.kernels.size());
  std::vector<std::uint64_t> sizes;
  sizes.reserve(workload.distributed.size());
  for (const auto& [position, bytes] : workload.distributed) sizes.push_back(bytes);
  // Any rank may get a copy of the other buffers.
  for (const auto bytes : workload.buffers) {
    if (!workload.distributed.empty() && !bytes.empty()) sizes.push_back(bytes.size() * session.devices().size());
  }
  session.require_room(sizes);
  for (const KernelSource& kernel : workload.kernels) kernels.push_back(session.add_kernel(kernel));
  for (const auto bytes : workload.buffers) {
    const auto size = workload.distributed.find(bound.buffers.size());
    bound.buffers.push_back(size != workload.distributed.end() ? session.add_distributed(size->second)
                                                               : session.add_buffer(bytes.data(), bytes.size()));
  }
  for (Launch& launch : bound.launches) {
    launch.kernel = kernels.at(static_cast<std::size_t>(launch.kernel));
    rebind(launch, bound.buffers);
    session.prepare(launch);
  }
  return bound;
}

Workload undeclared(Workload workload) {
  for (Launch& launch : workload.launches) launch = undeclared(std::move(launch));
  return workload;
}

WorkloadCopy::WorkloadCopy(Workload original, Copying copying) : workload(std::move(original)) {
  std::set<std::size_t> written;
  for (const Launch& launch : workload.launches) {
    for_each_buffer(launch, [&](const BufferArgument& argument) {
      if (argument.writes()) written.insert(static_cast<std::size_t>(argument.buffer.id));
    });
  }
  for (std::size_t i = 0; i < workload.buffers.size(); ++i) {
    if (copying == Copying::written && !written.contains(i)) continue;
    std::span<std::byte>& bytes = workload.buffers[i];
    std::copy_n(bytes.data(), bytes.size(), memory.emplace_back(allocate_pages(bytes.size())).get());
    bytes = {memory.back().get(), bytes.size()};
  }
}

std::vector<double> time_workload(Cluster& cluster, const Device& device, const Workload& workload,
                                  double patience_seconds) {
  // A later launch needs all that an earlier one writes, so only a lone launch can be sampled.
  Pass pass = time_pass(cluster, device, workload, workload.launches.size() == 1 ? least_sample_share : 1);
  const auto whole = [&] { return std::accumulate(pass.seconds.begin(), pass.seconds.end(), 0.0); };
  if (pass.spent_seconds > patience_seconds) return pass.seconds;
  // The first pass was cold, and perhaps too small to fill the device.
  const double sample =
      workload.launches.size() == 1 ? std::clamp(patience_seconds / 2 / whole(), least_sample_share, 1.0) : 1;
  pass = time_pass(cluster, device, workload, sample);
  const Pass again = time_pass(cluster, device, workload, sample);
  return again.spent_seconds < pass.spent_seconds ? again.seconds : pass.seconds;
}

void rank_on(const Workload& workload, Cluster& cluster, Survey& survey, const SelectionOptions& options) {
  const double start = now();
  const std::vector<std::size_t> wanted = contenders(survey.devices, options);
  const double budget =
      probing_share * options.expected_seconds / static_cast<double>(std::max<std::size_t>(wanted.size(), 1));
  const double patience = budget > 0 ? std::min(usual_patience_seconds, budget / 2) : usual_patience_seconds;
  std::optional<Error> first_error;
  bool any_ran = false;
  for (std::size_t i = 0; i < survey.devices.size(); ++i) {
    Device& device = survey.devices[i];
    Profile& profile = device.profile;
    if (!std::ranges::binary_search(wanted, i) || !profile.failure.empty()) {
      profile.t_kernel = profile.t_exchange = 0;
      continue;
    }
    try {
      const std::vector<double> seconds = time_workload(cluster, device, workload, patience);
      profile.t_kernel = std::accumulate(seconds.begin(), seconds.end(), 0.0);
      profile.t_kernel_spread = 0;
      profile.t_exchange *= exchanged_bytes(workload) / (2 * exchange_bytes);
      any_ran = true;
    } catch (const Error& error) {
      profile = {.failure = error.what()};
      if (!first_error) first_error = error;
    }
  }
  if (!any_ran && first_error) throw Error(*first_error);
  survey.probe_seconds += now() - start;
}

}  // namespace clsel
