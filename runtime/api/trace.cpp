#include "api/trace.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "store/json.hpp"

namespace clsel {
namespace {

// Shorter stalls would only clutter the picture.
constexpr double least_shown_compile_seconds = 1e-3;

enum Lane { kernels = 1, uploads, downloads, link_out, link_back };
constexpr std::array lane_names{"", "kernels", "uploads", "downloads", "link to it", "link to head"};

class Trace {
 public:
  Trace(std::span<const Device> devices, double start) : start_(start) {
    for (std::size_t i = 0; i < devices.size(); ++i) {
      const DeviceFacts& facts = devices[i].facts;
      name("process_name", i, 0, fmt::format("rank {} on {}: {}", facts.rank, facts.host, describe(facts)));
      name("thread_name", i, kernels, fmt::format("{} kernels", facts.id));
      for (int lane = uploads; lane <= (facts.rank == 0 ? downloads : link_back); ++lane)
        name("thread_name", i, lane, lane_names.at(lane));
    }
  }

  // Spans in one lane must not overlap, so one that waited for its predecessor starts where that ended.
  void add(DeviceId device, Lane lane, const std::string& title, double begin, double end, const Json& details) {
    double& free_from = free_from_[{device, lane}];
    begin = std::max(microseconds(begin), free_from);
    free_from = std::max(begin, microseconds(end));
    events.push_back({{"name", title},
                      {"cat", lane_names.at(lane)},
                      {"ph", "X"},
                      {"pid", index(device) + 1},
                      {"tid", lane_id(index(device), lane)},
                      {"ts", begin},
                      {"dur", free_from - begin},
                      {"args", details}});
  }

  Json events = Json::array();

 private:
  // Eighths are exact as doubles and as nanoseconds, so spans that touch do not overlap once a viewer has rounded them.
  double microseconds(double time) const { return std::round((time - start_) * 8e6) / 8; }

  static std::size_t lane_id(std::size_t device, int lane) {
    return (device + 1) * 10 + static_cast<std::size_t>(lane);
  }

  void name(const char* what, std::size_t device, int lane, const std::string& title) {
    events.push_back({{"name", what},
                      {"ph", "M"},
                      {"pid", device + 1},
                      {"tid", lane_id(device, lane)},
                      {"args", {{"name", title}}}});
  }

  double start_;
  std::map<std::pair<DeviceId, Lane>, double> free_from_;
};

struct BatchKernels {
  double last_begin = 0;
  std::map<DeviceId, double> ends;
};

// Only a transfer's batch is timed, so the batch's kernels give the other bound.
Interval transfer_time(const TraceEntry& transfer, const BatchKernels& batch) {
  if (batch.ends.empty()) return {transfer.sent, transfer.received};
  if (!transfer.after_runs) return {transfer.sent, batch.last_begin};
  const auto own = batch.ends.find(transfer.device);
  return {own != batch.ends.end() ? own->second : transfer.sent, transfer.received};
}

}  // namespace

std::string trace_json(std::span<const TraceEntry> entries, std::span<const Device> devices) {
  Trace trace(devices, entries.empty() ? 0 : std::ranges::min(entries, {}, &TraceEntry::sent).sent);
  // A batch's chunks come before its transfers.
  std::map<std::uint64_t, BatchKernels> batches;
  for (const TraceEntry& entry : entries) {
    const bool remote = devices[index(entry.device)].facts.rank != 0;
    const Json up{{"bytes", entry.bytes_up}};
    const Json down{{"bytes", entry.bytes_down}};
    if (entry.kernel.empty()) {
      const bool load = entry.bytes_up > 0;
      const Interval span = transfer_time(entry, batches[entry.batch]);
      trace.add(entry.device,
                load     ? link_out
                : remote ? link_back
                         : downloads,
                load ? "load" : "fetch", span.begin, span.end, load ? up : down);
      continue;
    }
    // Ranks share no clock, so the time that a chunk spent on the link is divided between the two ways by their bytes.
    const ChunkTiming& timing = entry.timing;
    const double travel = std::max(0.0, entry.received - entry.sent - timing.download.end);
    const double arrived = entry.sent + travel * static_cast<double>(entry.bytes_up + 1) /
                                            static_cast<double>(entry.bytes_up + entry.bytes_down + 2);
    const auto add = [&](Lane lane, const std::string& title, Interval interval, const Json& details) {
      trace.add(entry.device, lane, title, arrived + interval.begin, arrived + interval.end, details);
    };
    if (remote) trace.add(entry.device, link_out, "chunk", entry.sent, arrived, up);
    if (entry.bytes_up > 0) add(uploads, "upload", timing.upload, up);
    if (timing.compile_seconds > least_shown_compile_seconds)
      add(kernels, "compile", {timing.kernel.begin - timing.compile_seconds, timing.kernel.begin}, Json::object());
    add(kernels, entry.kernel, timing.kernel, {{"first_layer", entry.chunk.first}, {"layers", entry.chunk.count}});
    BatchKernels& batch = batches[entry.batch];
    batch.last_begin = std::max(batch.last_begin, arrived + timing.kernel.begin);
    batch.ends[entry.device] = arrived + timing.kernel.end;
    if (entry.bytes_down > 0) add(downloads, "download", timing.download, down);
    if (remote) trace.add(entry.device, link_back, "result", arrived + timing.download.end, entry.received, down);
  }
  return to_text({{"format", json_format}, {"displayTimeUnit", "ms"}, {"traceEvents", trace.events}});
}

}  // namespace clsel
