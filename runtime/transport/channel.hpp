#pragma once

// Messages and the bytes that follow them, over the socket between a process and the child that drives its device.
// Each call blocks, and returns false or nothing once the other end is gone.

#include <optional>
#include <span>

#include "protocol/messages.hpp"

namespace clsel {

bool send_message(int socket, const Message& message, const std::vector<std::span<std::byte>>& bytes = {});
std::optional<Message> receive_message(int socket);
bool receive_bytes(int socket, const std::vector<std::span<std::byte>>& into);

}  // namespace clsel
