#pragma once

#include <map>

#include "executor/captured_output.hpp"
#include "executor/piece_store.hpp"
#include "executor/snapshot_store.hpp"
#include "executor/stage.hpp"
#include "executor/worker.hpp"
#include "graph/instruction_graph.hpp"
#include "transport/fabric.hpp"

namespace clsel {

/// Runs the instructions of one process as their dependencies end. There is no thread for that: whichever ends an
/// instruction starts those that it frees. Thread-safe. It must be owned by a shared pointer.
class Executor : public std::enable_shared_from_this<Executor> {
 public:
  struct Links {
    /// To another executor. It must not block, or call back.
    std::function<void(std::int32_t rank, ExecutorId to, Data, Payload)> send;
    /// There may be events to take. It is called without the executor's lock, and never from `submit`.
    std::function<void()> news;
    /// Takes in messages, for a device's thread that has nothing else to do. May be empty.
    std::function<void()> poll;
  };

  /// The head's executor gets the program's `memory`. Any other has RAM of its own.
  Executor(const Open& open, std::optional<HostMemory> memory, Links links);

  /// Take the events afterwards. With `caller_starts`, call `start_here` too, without holding a lock that `news` needs.
  void submit(Command command, bool caller_starts = false);
  /// For Data whose bytes follow it.
  Payload expect(const Data& data);
  /// Appends them.
  void take_events(std::vector<Event>& events);

  /// While all unfinished instructions are streamed Runs of one device, the calling thread can enqueue them and wait
  /// for them itself, which saves it two hops between threads. Else the devices' threads do, and so they
  /// do after `most_seconds`.
  void start_here();
  void finish_here(std::optional<double> most_seconds = {});
  /// Someone waits for the streamed Runs.
  void hurry();
  /// Whether no device has an instruction.
  bool resting();
  /// Whether a card has an instruction, and no CPU device does.
  bool only_cards_work();
  /// Someone waits for room to submit more.
  void keep_moving();

  /// Starts nothing more, and takes all devices for overdue.
  void abandon();
  /// Waits for the devices and the host's work. Nothing is reported afterwards.
  void close();
  double saving_seconds() const { return snapshots_.seconds(); }

 private:
  using Node = InstructionGraph::Node;
  using Lock = std::unique_lock<std::mutex>;
  using Transfer = std::pair<BatchId, std::uint32_t>;
  using HostThread = std::optional<Stage<std::function<void()>>>;
  using Bytes = std::shared_ptr<const std::byte>;

  struct Lane {
    DeviceFacts facts;
    std::unique_ptr<Worker> worker;
    std::deque<Node*> started;  // Null for those that nobody waits for.
    std::uint64_t ended = 0;
    bool overdue = false;
  };

  template <class Change>
  void react(Change&& change);
  Worker& worker_of(DeviceId device);
  void dispatch(bool caller_starts = false);
  void start(Node& node, bool caller_starts);
  void start_on_device(Node& node, DeviceId device, bool caller_starts);
  void ended(DeviceId device, std::span<Worker::Outcome> outcomes, double stream_seconds);
  void on_host(Node& node, std::uint64_t bytes, std::function<void()> work);
  void on_thread(HostThread& thread, Node& node, std::function<void()> work);
  void work_on_ram(const Instruction& instruction);
  void work_on_host(const HostWork& work);
  void send(Node& node, const Send& instruction);
  std::function<void()> end_of(Transfer transfer);
  void receive(Node& node, const Receive& instruction, Bytes bytes);
  void arrived(Transfer transfer, Bytes bytes);
  void halt(const Halt& command);
  void answer_ping();

  bool is_head_;
  HostMemory memory_;
  std::optional<CapturedOutput> output_;
  Links links_;
  SnapshotStore snapshots_;
  PieceStore pieces_;

  std::mutex mutex_;
  InstructionGraph graph_;
  std::map<DeviceId, Lane> lanes_;
  std::vector<Event> events_;
  std::atomic<Worker*> to_start_ = nullptr;
  BatchId first_batch_;  // Data for earlier ones is out of date.
  std::shared_ptr<Gate> send_gate_ = std::make_shared<Gate>();
  std::shared_ptr<Gate> receive_gate_ = std::make_shared<Gate>();
  bool sends_are_stale_ = false;           // A Halt has come, and no batch since.
  std::map<Transfer, Bytes> early_;        // Data that has come before its Receive was ready.
  std::map<Transfer, Node*> receiving_;    // Receives that are ready, and have no data.
  std::map<Transfer, Node*> travelling_;   // Sends and Receives whose bytes are under way.
  std::map<BufferId, BufferRef> haunted_;  // To relocate once the halt is over, since late bytes may land there.
  std::size_t host_jobs_ = 0;
  bool closed_ = false;
  HostThread host_thread_;
  HostThread function_thread_;  // For the user's functions, which must not hold copies up.
};

}  // namespace clsel
