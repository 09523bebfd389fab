#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace clsel {

/// What one device would cost for the rest of a launch.
struct DeviceCost {
  double layer_seconds = 0;       ///< One layer in a stream of chunks, copies to and from the device included.
  double guard_seconds = 0;       ///< More for each layer once a second device takes part.
  double link_seconds = 0;        ///< One layer on the head's link, which all other ranks share.
  double link_setup_seconds = 0;  ///< What every chunk needs, sent once over that link for all ranks.
  double ready_seconds = 0;       ///< Until it could start a further layer: work in hand, start-up, compiling.
  double least_seconds = 0;       ///< From then until the result of its smallest chunk is back.
  std::size_t core_pool = 0;      ///< Devices with the same pool compete for the same host cores.
  double core_share = 0;          ///< The part of that pool which it keeps busy.
};

enum class Bottleneck { compute, link, start };

struct Forecast {
  double seconds = 0;
  std::vector<std::size_t> devices;  ///< Positions in the list of costs, most useful first.
  std::vector<double> rates;         ///< Layers a second for each of `devices`, after they have shared the link.
  Bottleneck bottleneck = Bottleneck::compute;
};

/// The time in which all of `costs` finish `layers` together, with work as a fluid. `costs` is not empty.
Forecast forecast_all(std::span<const DeviceCost> costs, double layers);

/// Picks the devices that are worth starting, in O(n log n): it adds them by usefulness while each shortens the run.
Forecast forecast_best(std::span<const DeviceCost> costs, double layers);

}  // namespace clsel
