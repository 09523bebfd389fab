#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/fields.hpp"

namespace clsel {

/// One measured figure: the best of its repeats, and how far the median repeat fell short, as a share of the best.
struct Figure {
  std::string name;  ///< Ends in its unit, as in "fp32_gflops".
  double value = 0;
  double spread = 0;
  std::string note;  ///< How it was reached, or why the value is 0.
  CLSEL_FIELDS(name, value, spread, note)
};

/// Copies of one size between the host and a device.
struct TransferRate {
  std::uint64_t bytes = 0;
  bool pinned = false;
  bool to_device = false;
  double gbs = 0;
  double spread = 0;
  CLSEL_FIELDS(bytes, pinned, to_device, gbs, spread)
};

/// What to find out about a device.
enum class ProbeDepth : std::uint8_t {
  open,     ///< Whether it gives a context.
  test,     ///< Whether it passes the self-test.
  times,    ///< That, and what selection and scheduling need.
  figures,  ///< Only the rest of what a report shows.
};

/// What probing has measured of a device. Times are 0 for a device that was not probed.
struct Profile {
  double t_kernel = 0;    ///< T: one iteration of the probe kernel.
  double t_exchange = 0;  ///< T': one exchange of the probe's data, there and back.
  double t_kernel_spread = 0;
  double t_exchange_spread = 0;
  double launch_seconds = 0;  ///< Launch and finish of a kernel that does next to nothing.
  double start_seconds = 0;   ///< A context and a first program.
  double busy_cores = 0;      ///< Host cores that a running kernel keeps busy.
  std::string failure;        ///< Why the device cannot be used at all.
  bool unavailable = false;   ///< That is no fault of its own, as when another process has it to itself.
  bool tested = false;        ///< It has passed the self-test, as any with times has.
  std::string limit;          ///< Where an otherwise right device gives wrong results.
  std::vector<Figure> figures;
  std::vector<TransferRate> transfers;
  CLSEL_FIELDS(t_kernel, t_exchange, t_kernel_spread, t_exchange_spread, launch_seconds, start_seconds, busy_cores,
               failure, unavailable, tested, limit, figures, transfers)

  bool measured() const { return t_kernel > 0; }
  /// Whether it has failed by its own fault.
  bool faulty() const { return !failure.empty() && !unavailable; }
};

/// Stored profiles of another version are measured again.
constexpr int probe_version = 1;

/// The one limit that is known: that of Mesa's llvmpipe.
constexpr std::string_view loop_limit = "loops stop silently after 65,535 iterations";

/// The bytes that T' moves in each direction.
constexpr std::uint64_t exchange_bytes = std::uint64_t{16} << 20;

}  // namespace clsel
