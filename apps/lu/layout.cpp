#include "lu/layout.hpp"

#include <algorithm>
#include <cmath>

#include "files/io.hpp"

namespace lu {
namespace {

// Fewer would waste more work on the columns that a slab has finished, and more would need more launches.
constexpr std::uint64_t ample_slabs = 80;
// Each panel waits for its slab, so a device that is this many times slower than the best would hold all others up.
constexpr double slowest_ratio = 16;

std::uint64_t rounded_up(std::uint64_t count, std::uint64_t unit) { return (count + unit - 1) / unit * unit; }

double gibibytes(double bytes) { return std::ldexp(bytes, -30); }

}  // namespace

Layout::Layout(std::uint64_t n, std::uint64_t wanted_block, std::uint64_t wanted_sides)
    : block(std::min(wanted_block, rounded_up(n, tile))),
      order(rounded_up(n, block)),
      sides(wanted_sides),
      width(std::max(rounded_up(tile, block), order / ample_slabs / block * block)) {
  for (std::uint64_t first = 0; first < order; first += width) slabs.push_back({first, std::min(width, order - first)});
  for (std::uint64_t first = 0; first < sides; first += width)
    slabs.push_back({order + first, std::min(width, rounded_up(sides - first, tile))});
}

// The later a slab, the more steps update it. Going from the last, any run of slabs up to it is divided well.
void Layout::assign(const std::vector<DeviceOffer>& devices) {
  const double best = std::ranges::max(devices, {}, &DeviceOffer::flops).flops;
  const auto bytes_of = [](std::uint64_t elements) { return static_cast<double>(elements * sizeof(double)); };
  // Each device has the multipliers and the pivot rows too, and three panels on their way.
  const double scratch = bytes_of(block * (4 * order + 2 * width));
  std::vector<double> seconds(devices.size());
  std::vector<double> bytes(devices.size(), scratch);
  for (auto slab = slabs.rbegin(); slab != slabs.rend(); ++slab) {
    const auto columns = static_cast<double>(std::min(slab->first + slab->width, order));
    const double flop = static_cast<double>(slab->width) * columns * (2 * static_cast<double>(order) - columns);
    const double size = bytes_of(elements_of(*slab));
    const auto rating = [&](std::size_t i) {
      const DeviceOffer& device = devices[i];
      return std::tuple(bytes[i] + size > device.capacity_bytes, (device.flops * slowest_ratio < best),
                        (bytes[i] + size > device.own_bytes), device.busy_seconds + seconds[i] + flop / device.flops);
    };
    std::size_t chosen = 0;
    for (std::size_t i = 1; i < devices.size(); ++i) chosen = rating(i) < rating(chosen) ? i : chosen;
    if (std::get<0>(rating(chosen))) {
      double needed = scratch * static_cast<double>(devices.size());
      double room = 0;
      for (const Slab& one : slabs) needed += bytes_of(elements_of(one));
      for (const DeviceOffer& device : devices) room += device.capacity_bytes;
      throw TooLarge(
          fmt::format("the system needs {:.3g} GiB, and the devices have room for {:.3g} GiB; add hosts, or "
                      "give each rank more memory (see CLSEL_MEMORY)",
                      gibibytes(needed), gibibytes(room)));
    }
    slab->device = chosen;
    seconds[chosen] += flop / devices[chosen].flops;
    bytes[chosen] += size;
  }
}

}  // namespace lu
