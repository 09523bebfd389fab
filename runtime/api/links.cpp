#include "api/links.hpp"

#include <algorithm>
#include <cstring>

#include "model/error.hpp"
#include "opencl/clock.hpp"
#include "opencl/facts.hpp"
#include "store/store.hpp"

namespace clsel {
namespace {

// A link is timed with two echoes. The long one should take the given time, within the given size.
constexpr std::uint64_t short_bytes = 1 << 20;
constexpr std::uint64_t most_bytes = 32 << 20;
constexpr double long_seconds = 0.04;
// A stored rate stands while it predicts the short echo within this ratio, and this much jitter.
constexpr double agreement_ratio = 1.5;
constexpr double jitter_seconds = 2e-3;

double echo_seconds(Cluster& cluster, int rank, std::uint64_t bytes) {
  const auto pages = allocate_pages(bytes + 1);
  const std::span payload(pages.get(), bytes);
  for (std::uint64_t i = 0; i < bytes; i += 4096) std::memcpy(&payload[i], &i, sizeof i);
  const double start = now();
  const Message answer = cluster.ask(rank, Echo{bytes, 0}, {payload, pages}).get();
  const double seconds = now() - start;
  if (std::get<Echo>(answer).checksum != echo_checksum(payload))
    fail(Fault::failed, "the link to rank {} damages data", rank);
  return seconds;
}

// The best time and the median.
std::pair<double, double> repeat_echo(Cluster& cluster, int rank, std::uint64_t bytes) {
  std::array<double, 3> times{};
  for (double& seconds : times) seconds = echo_seconds(cluster, rank, bytes);
  std::ranges::sort(times);
  return {times[0], times[1]};
}

}  // namespace

LinkProfile measure_link(Cluster& cluster, int rank, const std::string& host, bool use_stored) {
  const store::Key key{fingerprint(host_name() + "\n" + host), std::to_string(probe_version)};
  const double latency = repeat_echo(cluster, rank, 0).first;
  const double short_seconds =
      std::min(echo_seconds(cluster, rank, short_bytes), echo_seconds(cluster, rank, short_bytes));
  if (const auto stored = use_stored ? store::load_link(key) : std::nullopt) {
    const double expected = latency + short_bytes / stored->bytes_per_second;
    if (short_seconds < agreement_ratio * expected + jitter_seconds &&
        expected < agreement_ratio * short_seconds + jitter_seconds)
      return {latency, stored->bytes_per_second, stored->spread, stored->same_host};
  }
  // The difference of two sizes leaves out the latency, and the burst that a shaped link allows.
  const auto factor =
      static_cast<std::uint64_t>(std::clamp(long_seconds / short_seconds, 2.0, double{most_bytes} / short_bytes));
  const auto [best, median] = repeat_echo(cluster, rank, factor * short_bytes);
  const double extra_seconds = std::max(best - short_seconds, best / 3);
  const LinkProfile link{latency, static_cast<double>((factor - 1) * short_bytes) / extra_seconds, median / best - 1,
                         host == host_name()};
  store::save_link(key, link);
  return link;
}

}  // namespace clsel
