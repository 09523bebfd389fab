#pragma once

#include "executor/in_flight_chunk.hpp"
#include "opencl/copier.hpp"

namespace clsel {

/// The part of a Run that concerns its partial places. One thread at a time may begin, while one ends.
class PrivateCopies {
 public:
  /// A CPU's copies are compared with the RAM. Any other device finds the changes itself, so that only they travel.
  PrivateCopies(const cl::Context& context, HostMemory& host, Copier& copier, bool is_cpu)
      : context_(context), host_(host), copier_(copier), is_cpu_(is_cpu), queue_(context.queue()) {}

  /// The Run's uploads must have ended.
  void begin(const BoundRun& run, InFlightChunk& flight);
  /// Fills in the flight's partials and marks. Its kernel must have ended.
  void end(const BoundRun& run, InFlightChunk& flight);

 private:
  std::string read(const Allocation& copy, const Region& region);
  void compare_with_ram(const BufferArgument& argument, const Allocation& copy, ByteRange range, std::string& changes);
  void compare_on_device(cl_mem before, const Allocation& copy, ByteRange range, std::uint64_t unit,
                         std::string& changes);

  const cl::Context& context_;
  HostMemory& host_;
  Copier& copier_;
  bool is_cpu_;
  cl::Queue queue_;
  std::map<std::uint64_t, cl::Owned<cl_kernel>> finders_;  // By their units.
};

}  // namespace clsel
