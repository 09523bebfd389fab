#pragma once

// Messages and the bytes that follow them, over the socket between a process and the child that drives its device.
// Each call blocks, and returns false or nothing once the other end is gone.

#include <optional>
#include <span>

#include "protocol/messages.hpp"
#include "transport/fabric.hpp"

namespace clsel {

/// Both call the payload's `done` when it has travelled.
bool send_message(int socket, const Message& message, const Payload& payload = {});
bool receive_bytes(int socket, const Payload& into);
std::optional<Message> receive_message(int socket);

}  // namespace clsel
