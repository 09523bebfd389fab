// The MPI plug-in. One thread makes all MPI calls. It polls, because Open MPI's blocking calls burn a core.

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "transport/fabric.hpp"

namespace clsel {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int header_tag = 1;
constexpr int payload_tag = 2;
// Far below MPI's limit of 2^31, and small enough for a transfer to show its progress.
constexpr std::size_t piece_bytes = 1 << 20;
// Open MPI works on all posted messages at once. A few at a time arrive in order, and keep its queues short.
constexpr std::size_t pieces_in_flight = 8;

// The pieces that travel to or from one rank, in order.
class Stream {
 public:
  void add(std::span<std::byte> bytes) {
    for (std::size_t done = 0; done < bytes.size(); done += piece_bytes) {
      waiting_.push_back({bytes.subspan(done, std::min(piece_bytes, bytes.size() - done)), {}});
    }
  }
  // `done` runs when everything that was added before it has travelled.
  void mark(std::function<void()> done) { waiting_.push_back({{}, std::move(done)}); }

  // Returns whether anything was completed.
  template <class Post>
  bool advance(Post&& post) {
    for (bool completed = false;; completed = true) {
      for (; !waiting_.empty() && posted_.size() < pieces_in_flight; waiting_.pop_front()) {
        Piece& piece = posted_.emplace_back(std::move(waiting_.front()));
        if (!piece.bytes.empty()) post(piece.bytes.data(), static_cast<int>(piece.bytes.size()), &piece.request);
      }
      int done = 0;
      if (!posted_.empty()) MPI_Test(&posted_.front().request, &done, MPI_STATUS_IGNORE);
      if (done == 0) return completed;
      if (posted_.front().done) posted_.front().done();
      posted_.pop_front();
    }
  }

  bool empty() const { return posted_.empty() && waiting_.empty(); }

 private:
  struct Piece {
    std::span<std::byte> bytes;
    std::function<void()> done;
    MPI_Request request = MPI_REQUEST_NULL;
  };
  std::deque<Piece> waiting_;
  std::deque<Piece> posted_;
};

class MpiFabric final : public Fabric {
 public:
  MpiFabric(MPI_Comm parent, bool finalize) : finalize_(finalize) {
    MPI_Comm_dup(parent, &communicator_);
    MPI_Comm_rank(communicator_, &rank_);
    MPI_Comm_size(communicator_, &size_);
  }

  ~MpiFabric() override {
    {
      const std::lock_guard lock(mutex_);
      closing_ = true;
    }
    changed_.notify_one();
    if (thread_.joinable()) thread_.join();
    MPI_Comm_free(&communicator_);
    if (finalize_) MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void listen(Receiver receiver) override {
    receiver_ = std::move(receiver);
    thread_ = std::thread([this] { serve(); });
  }

  void send(int rank, std::string header, Payload payload) override {
    {
      const std::lock_guard lock(mutex_);
      outbox_.push_back({rank, std::move(header), std::move(payload)});
    }
    changed_.notify_one();
  }

 private:
  struct Outgoing {
    int rank = 0;
    std::string header;
    Payload payload;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void serve() {
    Clock::time_point last_activity = Clock::now();
    while (true) {
      const bool sent = start_sends();
      const bool received = start_receives();
      const bool moved = advance_streams();
      if (sent || received || moved) {
        last_activity = Clock::now();
        continue;
      }
      const bool in_transfer = !sending_.empty() || !receiving_.empty() || !headers_.empty();
      const Clock::duration quiet = Clock::now() - last_activity;
      std::unique_lock lock(mutex_);
      if (closing_ && !in_transfer && outbox_.empty()) return;
      // News tends to come in bursts, so the naps grow with the silence.
      const Clock::duration longest = in_transfer ? 500us : quiet < 1s ? 1ms : 4ms;
      changed_.wait_for(lock, std::clamp<Clock::duration>(quiet / 2, 50us, longest), [&] { return !outbox_.empty(); });
    }
  }

  bool start_sends() {
    std::list<Outgoing> fresh;
    {
      const std::lock_guard lock(mutex_);
      fresh.swap(outbox_);
    }
    const bool any = !fresh.empty();
    for (Outgoing& message : fresh) {
      MPI_Isend(message.header.data(), static_cast<int>(message.header.size()), MPI_BYTE, message.rank, header_tag,
                communicator_, &message.request);
      for (const auto part : message.payload) sending_[message.rank].add(part);
    }
    headers_.splice(headers_.end(), fresh);
    headers_.remove_if([](Outgoing& message) {
      int done = 0;
      MPI_Test(&message.request, &done, MPI_STATUS_IGNORE);
      return done != 0;
    });
    return any;
  }

  bool start_receives() {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    // A probe looks before it polls the network, so what has just come in shows only the second time.
    for (int i = 0; i < 2 && found == 0; ++i)
      MPI_Improbe(MPI_ANY_SOURCE, header_tag, communicator_, &found, &message, &status);
    if (found == 0) return false;
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    std::string header(static_cast<std::size_t>(bytes), '\0');
    MPI_Mrecv(header.data(), bytes, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    Delivery delivery = receiver_(status.MPI_SOURCE, header);
    Stream& stream = receiving_[status.MPI_SOURCE];
    for (const auto part : delivery.into) stream.add(part);
    stream.mark(std::move(delivery.arrived));
    return true;
  }

  bool advance_streams() {
    const auto advance = [&](std::map<int, Stream>& streams, auto call) {
      bool moved = false;
      for (auto& entry : streams) {
        const auto post = [&](std::byte* data, int bytes, MPI_Request* request) {
          call(data, bytes, MPI_BYTE, entry.first, payload_tag, communicator_, request);
        };
        moved = entry.second.advance(post) || moved;
      }
      std::erase_if(streams, [](const auto& entry) { return entry.second.empty(); });
      return moved;
    };
    const bool sent = advance(sending_, MPI_Isend);
    return advance(receiving_, MPI_Irecv) || sent;
  }

  bool finalize_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  Receiver receiver_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<Outgoing> outbox_;
  bool closing_ = false;
  std::list<Outgoing> headers_;
  std::map<int, Stream> sending_;
  std::map<int, Stream> receiving_;
  std::thread thread_;
};

}  // namespace
}  // namespace clsel

extern "C" __attribute__((visibility("default"))) clsel::Fabric* clsel_open_fabric(const clsel::FabricOptions& options,
                                                                                   std::string& error) {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  if (ended != 0) {
    error = "MPI has ended in this process; to open several runtimes in turn, call MPI_Init_thread before the first";
    return nullptr;
  }
  if (started == 0 && options.communicator) {
    error = "a communicator was given, but the program has not started MPI";
    return nullptr;
  }
  int level = 0;
  if (started == 0) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
  MPI_Query_thread(&level);
  if (level < MPI_THREAD_SERIALIZED) {
    error = "clsel calls MPI from a thread of its own; start MPI with MPI_Init_thread and MPI_THREAD_MULTIPLE";
    return nullptr;
  }
  MPI_Comm parent = options.communicator ? MPI_Comm_f2c(static_cast<MPI_Fint>(*options.communicator)) : MPI_COMM_WORLD;
  if (parent == MPI_COMM_NULL || parent == MPI_Comm{}) {
    error = "the communicator is not valid; pass the result of MPI_Comm_c2f";
    return nullptr;
  }
  return new clsel::MpiFabric(parent, started == 0);
}
