#pragma once

#include "api/cluster.hpp"

namespace clsel {

/// Measures the link between the head and a rank on `host`. With `use_stored`, an earlier result stands if one
/// short transfer agrees with it.
LinkProfile measure_link(Cluster& cluster, int rank, const std::string& host, bool use_stored);

}  // namespace clsel
