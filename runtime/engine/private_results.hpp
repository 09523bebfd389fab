#pragma once

#include "protocol/messages.hpp"

namespace clsel {

/// Adds what a Run with these places has left in its private copies to the deposits. The head gets one deposit for
/// each shared result, however many chunks there are.
void add_deposits(const Launch& launch, Chunk chunk, const std::vector<Place>& places,
                  std::vector<std::string> partials, std::vector<Deposit>& deposits);

/// Whether a chunk of a speculative launch has done what only one may do.
bool claims_launch(const Launch& launch, const Finished& result);

}  // namespace clsel
