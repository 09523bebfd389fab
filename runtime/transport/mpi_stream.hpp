#pragma once

#include <mpi.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <vector>

#include "transport/fabric.hpp"

namespace clsel {

/// The payloads that travel to or from one rank, in order and in pieces.
class Stream {
 public:
  Stream(MPI_Comm communicator, int rank, int tag, bool sends)
      : communicator_(communicator), rank_(rank), tag_(tag), sends_(sends) {}

  void add(Payload payload) {
    if (payload.bytes.empty() && !payload.done) return;
    const auto shared = std::make_shared<Payload>(std::move(payload));
    for (std::size_t start = 0; start < shared->bytes.size(); start += piece_bytes)
      waiting_.push_back({shared->bytes.subspan(start, std::min(piece_bytes, shared->bytes.size() - start)), shared});
    if (shared->done) waiting_.push_back({{}, shared});
  }

  /// Returns whether any bytes or payloads were completed.
  bool advance() {
    for (bool completed = false;; completed = true) {
      for (; !waiting_.empty() && posted_.size() < pieces_in_flight; waiting_.pop_front())
        post(posted_.emplace_back(std::move(waiting_.front())));
      int done = 0;
      if (!posted_.empty() && !broken_)
        broken_ = MPI_Test(&posted_.front().request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS;
      if (done == 0 || broken_) return completed;
      finish(posted_.front());
      posted_.pop_front();
    }
  }

  bool empty() const { return posted_.empty() && waiting_.empty(); }
  bool broken() const { return broken_; }

 private:
  // Far below MPI's limit of 2^31, and small enough for a transfer to show its progress.
  static constexpr std::size_t piece_bytes = 1 << 20;
  // Open MPI works on all posted messages at once. A few at a time arrive in order, and keep its queues short.
  static constexpr std::size_t pieces_in_flight = 8;

  struct Piece {
    std::span<std::byte> bytes;
    std::shared_ptr<Payload> payload;
    std::vector<std::byte> copy;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void post(Piece& piece) {
    if (piece.bytes.empty()) return;
    std::byte* data = piece.bytes.data();
    if (Gate* gate = piece.payload->gate.get()) {
      if (!spare_.empty()) {
        piece.copy = std::move(spare_.back());
        spare_.pop_back();
      }
      piece.copy.resize(std::max(piece.copy.size(), piece.bytes.size()));
      data = piece.copy.data();
      if (sends_) gate->pass([&] { std::memcpy(data, piece.bytes.data(), piece.bytes.size()); });
    }
    const int size = static_cast<int>(piece.bytes.size());
    const int status = sends_ ? MPI_Isend(data, size, MPI_BYTE, rank_, tag_, communicator_, &piece.request)
                              : MPI_Irecv(data, size, MPI_BYTE, rank_, tag_, communicator_, &piece.request);
    broken_ = broken_ || status != MPI_SUCCESS;
  }

  void finish(Piece& piece) {
    if (!piece.copy.empty()) {
      if (!sends_)
        piece.payload->gate->pass([&] { std::memcpy(piece.bytes.data(), piece.copy.data(), piece.bytes.size()); });
      spare_.push_back(std::move(piece.copy));
    }
    if (piece.bytes.empty()) piece.payload->done();
  }

  MPI_Comm communicator_;
  int rank_;
  int tag_;
  bool sends_;
  bool broken_ = false;
  std::deque<Piece> waiting_;
  std::deque<Piece> posted_;
  static inline thread_local std::vector<std::vector<std::byte>> spare_;
};

}  // namespace clsel
