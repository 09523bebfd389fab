// The MPI plug-in. One thread at a time makes MPI calls. It polls, because Open MPI's blocking calls burn a core, and
// never return when a rank has died.

#include <fmt/core.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <future>
#include <map>
#include <set>
#include <thread>
#include <utility>

#include "transport/mpi_stream.hpp"

namespace clsel {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr int header_tag = 1;
constexpr int payload_tag = 2;
// A header of this size is a heartbeat, and holds the head's patience.
constexpr std::size_t heartbeat_bytes = sizeof(double);
constexpr auto heartbeat_period = 400ms;
constexpr auto farewell_patience = 5s;
constexpr auto eager_time = 300us;
// Open MPI sends a message of this size eagerly on all its transports, so it arrives without the sender's further help.
constexpr std::size_t most_unattended_bytes = 3 << 10;

struct Header {
  std::string bytes;
  MPI_Request request = MPI_REQUEST_NULL;
};

// All that is under way to and from one rank.
struct Traffic {
  Traffic(MPI_Comm communicator, int rank)
      : out(communicator, rank, payload_tag, true), in(communicator, rank, payload_tag, false) {}
  bool idle() const { return headers_out.empty() && headers_in.empty() && out.empty() && in.empty(); }
  bool needs_polling() const {
    return !headers_in.empty() || !out.empty() || !in.empty() ||
           std::ranges::any_of(headers_out, [](const Header& one) { return one.bytes.size() > most_unattended_bytes; });
  }

  std::deque<Header> headers_out;
  std::deque<Header> headers_in;
  Stream out;
  Stream in;
  bool broken = false;
};

// Whether the oldest header has travelled.
bool has_travelled(std::deque<Header>& headers, bool& broken) {
  int done = 0;
  if (!headers.empty() && MPI_Test(&headers.front().request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS) broken = true;
  return done != 0 && !broken;
}

class MpiFabric final : public Fabric {
 public:
  MpiFabric(MPI_Comm parent, bool finalize) : finalize_(finalize) {
    MPI_Comm_dup(parent, &communicator_);
    MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN);
    MPI_Comm_rank(communicator_, &rank_);
    MPI_Comm_size(communicator_, &size_);
    for (int other = rank_ == 0 ? 1 : 0; other < (rank_ == 0 ? size_ : 1); ++other) heard_[other] = Clock::now();
  }

  ~MpiFabric() override {
    closing_ = true;
    call_thread();
    if (thread_.joinable()) thread_.join();
    std::erase_if(traffic_, [](const auto& entry) { return entry.second->idle(); });
    while (!traffic_.empty()) bury(traffic_.begin()->first);
    if (abrupt_) return;
    MPI_Comm_free(&communicator_);
    if (!finalize_) return;
    // A rank may die even now.
    std::packaged_task<int()> finalize(MPI_Finalize);
    const std::future<int> finalized = finalize.get_future();
    std::thread waiter(std::move(finalize));
    finalized.wait_for(farewell_patience + Seconds(patience_.load())) == std::future_status::ready ? waiter.join()
                                                                                                   : waiter.detach();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  void set_patience(double seconds) override { patience_ = seconds; }
  void skip_farewell() override { abrupt_ = true; }

  void listen(Listener listener) override {
    listener_ = std::move(listener);
    last_activity_ = last_beat_ = Clock::now();
    thread_ = std::thread([this] { serve(); });
  }

  void send(int rank, std::string header, Payload payload) override {
    {
      const std::lock_guard lock(mutex_);
      outbox_.push_back({rank, std::move(header), std::move(payload)});
    }
    // A small message leaves at once. The thread sees to the rest, or whoever is at MPI now.
    bool left = false;
    if (!in_mpi_.exchange(true)) {
      left = start_sends();
      in_mpi_ = false;
    }
    if (!left) call_thread();
  }

  void poll() override {
    if (in_mpi_.exchange(true)) return;
    progress();
    last_poll_ = Clock::now();
    const bool unfinished = needs_polling();
    in_mpi_ = false;
    if (unfinished && dozing_.exchange(false)) call_thread();
  }

  void set_eager(bool eager) override { eager_ = eager; }

 private:
  struct Outgoing {
    int rank = 0;
    std::string header;
    Payload payload;
  };

  void call_thread() {
    {
      const std::lock_guard lock(mutex_);
      called_ = true;
    }
    changed_.notify_one();
  }

  bool needs_polling() const {
    return std::ranges::any_of(traffic_, [](const auto& entry) { return entry.second->needs_polling(); });
  }

  // Returns whether anything has happened.
  bool progress() {
    const Clock::time_point before = last_activity_;
    start_sends();
    const bool more = start_receive();
    advance();
    // What the listener has sent meanwhile.
    start_sends();
    return more || last_activity_ != before;
  }

  void serve() {
    while (true) {
      Clock::duration nap = 200us;
      if (!in_mpi_.exchange(true)) {
        const bool active = progress();
        const Clock::time_point now = Clock::now();
        if (now - last_beat_ > heartbeat_period) beat();
        const Clock::duration quiet = now - last_activity_;
        const bool idle = closing_ ? traffic_.empty() : !needs_polling();
        // News tends to come in bursts, so the naps grow with the silence.
        nap = active || (eager_ && quiet < eager_time) ? 0us
              : now - last_poll_ < 1ms && idle         ? 1ms
                                                       : std::clamp<Clock::duration>(quiet / 2, idle ? 200us : 50us,
                                                                             quiet > 1s ? 4ms
                                                                                     : idle     ? 1ms
                                                                                                : 500us);
        dozing_ = idle;
        in_mpi_ = false;
        const std::lock_guard lock(mutex_);
        if (closing_ && outbox_.empty() && (idle || quiet > (abrupt_ ? 1s : farewell_patience))) return;
      }
      std::unique_lock lock(mutex_);
      if (nap > 0us) changed_.wait_for(lock, nap, [&] { return called_; });
      called_ = false;
    }
  }

  Traffic& traffic_with(int rank) {
    if (auto idle = idle_traffic_.extract(rank)) return *traffic_.insert(std::move(idle)).position->second;
    std::unique_ptr<Traffic>& traffic = traffic_[rank];
    if (!traffic) traffic = std::make_unique<Traffic>(communicator_, rank);
    return *traffic;
  }

  void post(Outgoing message) {
    if (lost_.contains(message.rank)) return;
    Traffic& traffic = traffic_with(message.rank);
    Header& header = traffic.headers_out.emplace_back(Header{std::move(message.header)});
    if (MPI_Isend(header.bytes.data(), static_cast<int>(header.bytes.size()), MPI_BYTE, message.rank, header_tag,
                  communicator_, &header.request) != MPI_SUCCESS) {
      traffic.broken = true;
    }
    traffic.out.add(std::move(message.payload));
  }

  // Returns whether they all get there without more polling.
  bool start_sends() {
    std::unique_lock lock(mutex_);
    if (outbox_.empty()) return true;
    leaving_.swap(outbox_);
    lock.unlock();
    last_activity_ = Clock::now();
    bool left = true;
    for (Outgoing& message : leaving_) {
      const int rank = message.rank;
      post(std::move(message));
      if (lost_.contains(rank)) continue;
      Traffic& traffic = traffic_with(rank);
      if (traffic.needs_polling()) {
        while (has_travelled(traffic.headers_out, traffic.broken)) traffic.headers_out.pop_front();
      }
      left = left && !traffic.needs_polling();
    }
    leaving_.clear();
    return left;
  }

  bool start_receive() {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    // A probe looks before it polls the network, so what has just come in shows only the second time.
    for (int i = 0; i < 2 && found == 0; ++i)
      MPI_Improbe(MPI_ANY_SOURCE, header_tag, communicator_, &found, &message, &status);
    if (found == 0 || lost_.contains(status.MPI_SOURCE)) return found != 0;
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    Header& header = traffic_with(status.MPI_SOURCE)
                         .headers_in.emplace_back(Header{std::string(static_cast<std::size_t>(bytes), '\0')});
    MPI_Imrecv(header.bytes.data(), bytes, MPI_BYTE, &message, &header.request);
    hear(status.MPI_SOURCE);
    return true;
  }

  void hear(int rank) {
    if (const auto watched = heard_.find(rank); watched != heard_.end()) watched->second = Clock::now();
  }

  void advance(int rank, Traffic& traffic) {
    while (has_travelled(traffic.headers_out, traffic.broken)) traffic.headers_out.pop_front();
    for (; has_travelled(traffic.headers_in, traffic.broken); traffic.headers_in.pop_front()) {
      const std::string& header = traffic.headers_in.front().bytes;
      if (header.size() != heartbeat_bytes) {
        traffic.in.add(listener_.receive(rank, header));
        last_activity_ = Clock::now();
      } else if (double seconds = 0; rank == 0) {
        std::memcpy(&seconds, header.data(), sizeof seconds);
        patience_ = seconds;
      }
    }
    const bool sent = traffic.out.advance();
    const bool received = traffic.in.advance();
    // Heartbeats may wait behind the bytes on a slow link.
    if (received) hear(rank);
    if (sent || received) last_activity_ = Clock::now();
  }

  void advance() {
    std::vector<int> broken;
    for (const auto& [rank, traffic] : traffic_) {
      advance(rank, *traffic);
      if (traffic->broken || traffic->in.broken() || traffic->out.broken()) broken.push_back(rank);
    }
    for (const int rank : broken) lose(rank, "MPI cannot reach it");
    for (auto next = traffic_.begin(); next != traffic_.end();) {
      if (const auto entry = next++; entry->second->idle()) idle_traffic_.insert(traffic_.extract(entry));
    }
  }

  void beat() {
    const Clock::time_point now = Clock::now();
    // If this process was stopped, so was its hearing.
    const Clock::duration deaf = now - std::exchange(last_beat_, now) - heartbeat_period;
    const double patience = patience_;
    std::vector<int> silent;
    for (auto& [rank, heard] : heard_) {
      if (deaf > heartbeat_period) heard = std::min(now, heard + deaf);
      // The head gives up first, so that a rank never leaves a head that still counts on it.
      if (Seconds(now - heard).count() > patience + (rank_ == 0 ? 0 : 1)) silent.push_back(rank);
      const bool backed_up = traffic_.contains(rank) && !traffic_.at(rank)->headers_out.empty();
      if (!backed_up && !closing_) post({rank, std::string(reinterpret_cast<const char*>(&patience), heartbeat_bytes)});
    }
    for (const int rank : silent) lose(rank, fmt::format("it was silent for {:g} s", patience));
  }

  // MPI may yet touch the memory of requests that never ended, so it stays for good.
  void bury(int rank) {
    static auto& graveyard = *new std::vector<std::unique_ptr<Traffic>>;
    if (auto traffic = traffic_.extract(rank)) graveyard.push_back(std::move(traffic.mapped()));
    abrupt_ = true;
  }

  void lose(int rank, const std::string& reason) {
    bury(rank);
    lost_.insert(rank);
    if (heard_.erase(rank) > 0 && !closing_) listener_.lost(rank, reason);
  }

  bool finalize_;
  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  Listener listener_;
  std::atomic<double> patience_ = 8;
  std::atomic<bool> abrupt_ = false;
  std::atomic<bool> closing_ = false;
  std::atomic<bool> eager_ = true;
  std::atomic<bool> dozing_ = false;
  std::atomic<bool> in_mpi_ = false;  // Whoever sets it may call MPI, and use the traffic and what follows that.
  std::mutex mutex_;
  bool called_ = false;
  std::condition_variable changed_;
  std::vector<Outgoing> outbox_;
  std::vector<Outgoing> leaving_;
  std::map<int, std::unique_ptr<Traffic>> traffic_;
  std::map<int, std::unique_ptr<Traffic>> idle_traffic_;  // It is not polled, and takes long to make anew.
  std::map<int, Clock::time_point> heard_;
  std::set<int> lost_;
  Clock::time_point last_activity_;
  Clock::time_point last_poll_;
  Clock::time_point last_beat_;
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
    error =
        "clsel calls MPI from a thread of its own; start MPI with MPI_Init_thread and MPI_THREAD_SERIALIZED or more";
    return nullptr;
  }
  MPI_Comm parent = options.communicator ? MPI_Comm_f2c(static_cast<MPI_Fint>(*options.communicator)) : MPI_COMM_WORLD;
  if (parent == MPI_COMM_NULL || parent == MPI_Comm{}) {
    error = "the communicator is not valid; pass the result of MPI_Comm_c2f";
    return nullptr;
  }
  return new clsel::MpiFabric(parent, started == 0);
}
