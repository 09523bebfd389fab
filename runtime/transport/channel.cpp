#include "transport/channel.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

namespace clsel {
namespace {

template <class Call>
bool transfer(std::span<std::byte> bytes, Call&& call) {
  while (!bytes.empty()) {
    const ssize_t done = call(bytes.data(), bytes.size());
    if (done == 0 || (done < 0 && errno != EINTR)) return false;
    bytes = bytes.subspan(static_cast<std::size_t>(std::max<ssize_t>(done, 0)));
  }
  return true;
}

}  // namespace

bool send_message(int socket, const Message& message, const std::vector<std::span<std::byte>>& bytes) {
  std::string frame = encode(message);
  const std::uint64_t size = frame.size();
  frame.insert(0, reinterpret_cast<const char*>(&size), sizeof size);
  const auto send_all = [&](std::span<std::byte> part) {
    return transfer(part, [&](std::byte* data, std::size_t count) { return send(socket, data, count, MSG_NOSIGNAL); });
  };
  return send_all(std::as_writable_bytes(std::span(frame))) && std::ranges::all_of(bytes, send_all);
}

bool receive_bytes(int socket, const std::vector<std::span<std::byte>>& into) {
  return std::ranges::all_of(into, [&](std::span<std::byte> part) {
    return transfer(part, [&](std::byte* data, std::size_t count) { return recv(socket, data, count, MSG_WAITALL); });
  });
}

std::optional<Message> receive_message(int socket) {
  std::uint64_t size = 0;
  if (!receive_bytes(socket, {std::as_writable_bytes(std::span(&size, 1))})) return std::nullopt;
  std::string frame(size, '\0');
  if (!receive_bytes(socket, {std::as_writable_bytes(std::span(frame))})) return std::nullopt;
  return decode(frame);
}

}  // namespace clsel
