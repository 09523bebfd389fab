#pragma once

#include "protocol/messages.hpp"

namespace clsel {

/// A Run together with what its batch says of it.
struct BoundRun {
  BoundRun(const Run& run, const Batch& batch)
      : launch(*batch.launch),
        task(batch.task),
        chunk(run.chunk),
        places(run.places),
        uploads(run.uploads),
        downloads(run.downloads) {}

  bool has_private_copies() const { return std::ranges::count(places, Residence::partial, &Place::residence) > 0; }

  const Launch& launch;
  Ticket task;
  Chunk chunk;
  const std::vector<Place>& places;
  const std::vector<Extent>& uploads;
  const std::vector<Extent>& downloads;
};

}  // namespace clsel
