#include "transport/channel.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

namespace clsel {
namespace {

// It stays in the cache.
constexpr std::size_t gated_piece_bytes = 256 << 10;

template <class Call>
bool transfer(std::span<std::byte> bytes, Call&& call) {
  while (!bytes.empty()) {
    const ssize_t done = call(bytes.data(), bytes.size());
    if (done == 0 || (done < 0 && errno != EINTR)) return false;
    bytes = bytes.subspan(static_cast<std::size_t>(std::max<ssize_t>(done, 0)));
  }
  return true;
}

bool send_all(int socket, std::span<std::byte> bytes) {
  return transfer(bytes, [&](std::byte* data, std::size_t count) { return send(socket, data, count, MSG_NOSIGNAL); });
}

bool receive_all(int socket, std::span<std::byte> bytes) {
  return transfer(bytes, [&](std::byte* data, std::size_t count) { return recv(socket, data, count, MSG_WAITALL); });
}

// A call may block for good, so it must not hold the gate.
bool carry(int socket, const Payload& payload, bool sends) {
  if (!payload.gate && !(sends ? send_all(socket, payload.bytes) : receive_all(socket, payload.bytes))) return false;
  std::vector<std::byte> piece;
  for (std::span rest = payload.bytes; payload.gate && !rest.empty(); rest = rest.subspan(piece.size())) {
    piece.resize(std::min(rest.size(), gated_piece_bytes));
    if (sends) payload.gate->pass([&] { std::copy_n(rest.data(), piece.size(), piece.data()); });
    if (!(sends ? send_all(socket, piece) : receive_all(socket, piece))) return false;
    if (!sends) payload.gate->pass([&] { std::copy_n(piece.data(), piece.size(), rest.data()); });
  }
  if (payload.done) payload.done();
  return true;
}

}  // namespace

bool send_message(int socket, const Message& message, const Payload& payload) {
  std::string frame = encode(message);
  const std::uint64_t size = frame.size();
  frame.insert(0, reinterpret_cast<const char*>(&size), sizeof size);
  return send_all(socket, std::as_writable_bytes(std::span(frame))) && carry(socket, payload, true);
}

bool receive_bytes(int socket, const Payload& into) { return carry(socket, into, false); }

std::optional<Message> receive_message(int socket) {
  std::uint64_t size = 0;
  if (!receive_all(socket, std::as_writable_bytes(std::span(&size, 1)))) return std::nullopt;
  std::string frame(size, '\0');
  if (!receive_all(socket, std::as_writable_bytes(std::span(frame)))) return std::nullopt;
  return decode(frame);
}

}  // namespace clsel
