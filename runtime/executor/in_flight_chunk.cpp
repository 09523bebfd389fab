#include "executor/in_flight_chunk.hpp"

#include <algorithm>

namespace clsel {

void ChunkTimer::amend(const InFlightChunk& flight, double now, ChunkTiming& timing) {
  const cl::Stamps upload = cl::stamps_of(flight.uploads);
  cl::Stamps kernel = cl::stamps_of(flight.kernels);
  const cl::Stamps download = cl::stamps_of(flight.downloads);
  // The clocks are matched at the last command, which ended when the host saw that, or earlier.
  const double offset = download.end > 0 ? now - download.end
                        : kernel.end > 0 ? timing.download.begin - kernel.end
                                         : timing.kernel.begin - upload.end;
  if (kernel.end > 0) {
    // What it has shared with the previous chunk's tail counts for that one.
    kernel.begin = std::clamp(last_kernel_end_, kernel.begin, kernel.end);
    last_kernel_end_ = std::max(last_kernel_end_, kernel.end);
    timing.on_device_clock = true;
    // Like a kernel that was waited for, it costs its launch too.
    timing.busy_seconds = timing.kernel.seconds() + kernel.seconds();
  }
  for (const auto& [stamps, interval] :
       {std::pair(upload, &timing.upload), {kernel, &timing.kernel}, {download, &timing.download}}) {
    if (stamps.end > 0) *interval = {stamps.begin + offset, stamps.end + offset};
    timing.busy_seconds = std::max(timing.busy_seconds, interval->seconds());
  }
}

}  // namespace clsel
