#pragma once

#include <functional>
#include <map>

#include "engine/engine.hpp"
#include "graph/instruction_graph.hpp"
#include "simulate/contents.hpp"

namespace clsel {

/// A device as the engine is told of it, and as it really behaves.
struct SimulatedDevice {
  Device device;
  /// For a work-item of weight 1 in a chunk that starts at the given time.
  std::function<double(double)> item_seconds = [](double) { return 1e-9; };
  double build_seconds = 0;
  /// Whether its driver calls the launch invalid.
  std::function<bool(const Launch&)> refuses = [](const Launch&) { return false; };
  enum class Fault : std::uint8_t {
    error,       ///< Before anything is written.
    late_error,  ///< After half of the chunk has run, or half of its bytes have come back.
    death,       ///< Its rank dies without a word. The head is told some seconds later.
    hang,        ///< For an hour, after which it goes on.
    cut_link,    ///< What it sends to ranks other than the head arrives an hour late.
    wrong,       ///< Its results have a flipped bit.
  } fault = Fault::error;
  std::uint64_t failing_instruction =
      0;  ///< The first of its Runs and Downloads to show the fault, from 1. 0 for none.
};

/// A plausible device whose probe time is proportional to `item_seconds`. Rank 0 is local; any other is a host of its
/// own behind a link with `link_rate` bytes a second.
SimulatedDevice simulated_device(std::size_t number, double item_seconds, std::int32_t rank, double link_rate = 1e9);

/// The real engine and the real graphs of instructions, under virtual time. Each rank's link carries one long message
/// at a time in each direction. Devices on the same cores slow each other down.
class Simulation {
 public:
  /// With a `kernel`, buffers have contents.
  Simulation(std::vector<SimulatedDevice> devices, const EngineOptions& options, Contents::Kernel kernel = {});

  /// The mean weight of a chunk's work-items.
  std::function<double(const Launch&, Chunk)> weight = [](const Launch&, Chunk) { return 1.0; };
  /// If set, it reads a real clock, and the head then takes as long in virtual time as it really does to take in
  /// events, plan, and encode its commands.
  std::function<double()> head_clock;

  BufferRef add_buffer(std::uint64_t bytes, bool blank = false, Home home = Home::head);
  /// A kernel that takes any `parameter_count` arguments. Returns once it is built.
  KernelId add_kernel(std::size_t parameter_count, KernelHistory history = {});
  void launch(Launch launch, Completion* completion = nullptr);
  void submit(Task task, Completion* completion = nullptr);
  void read(BufferRef buffer);
  /// The buffer as the program sees it.
  std::span<std::byte> program(BufferRef buffer) { return contents_->program(buffer); }

  /// The head notices a little later.
  void kill(std::int32_t rank);

  /// Runs until `done`, or else until nothing is left to happen. Returns whether it is done.
  bool run_until(const std::function<bool()>& done);
  bool run() {
    return run_until([&] { return engine_.idle(); });
  }

  Engine& engine() { return engine_; }
  double now() const { return now_; }
  /// What the head has taken by `head_clock`.
  double head_seconds() const { return head_seconds_; }

 private:
  using Node = InstructionGraph::Node;
  using Transfer = std::pair<BatchId, std::uint32_t>;

  struct Job {
    Node* node = nullptr;  // Null once nobody waits for it.
    Batch batch;
    const Instruction* instruction = nullptr;
    double received = 0;
    bool skipped = false;
  };
  struct Lane {
    std::deque<Job> jobs;  // The first is under way.
    double free_at = 0;
    std::uint64_t started = 0;
    std::uint64_t ended = 0;
    bool stopped = false;
    bool overdue = false;
  };
  struct Process {
    InstructionGraph graph;
    std::map<Transfer, std::string> early;
    std::map<Transfer, Node*> receiving;
    BatchId first_batch = 0;
    bool dead = false;
    double ordered_at = 0;
    double answered_at = 0;
  };
  struct Link {
    double out_free = 0;
    double in_free = 0;
  };

  template <class Work>
  void on_head(Work&& work);
  double over_link(ExecutorId from, ExecutorId to, std::uint64_t bytes, double start);
  void answer(ExecutorId executor, Event event);
  void carry_out(ExecutorId executor, Command command);
  void build(const Build& build);
  void halt(ExecutorId executor, const Halt& command);
  void dispatch(ExecutorId executor);
  void send(ExecutorId executor, Node& node, const Send& instruction);
  void receive(ExecutorId executor, Node& node, const std::string& bytes);
  void start_job(DeviceId device);
  void end_job(DeviceId device, ChunkTiming timing);
  ChunkTiming time_job(DeviceId device, const Job& job);
  ExecutorId disk_of(ExecutorId executor) const { return shares_folder_ ? head_executor : executor; }
  bool shows(DeviceId device, SimulatedDevice::Fault fault) const;

  std::vector<SimulatedDevice> devices_;
  Engine engine_;
  bool shares_folder_;
  std::vector<Lane> lanes_;
  std::deque<Process> processes_;
  std::map<std::size_t, std::vector<DeviceId>> pools_;
  std::map<std::int32_t, Link> links_;
  std::unique_ptr<Contents> contents_;
  std::map<KernelId, std::size_t> parameter_counts_;
  std::multimap<double, std::function<void()>> agenda_;
  double now_ = 0;
  double next_tick_ = 0;
  double head_free_at_ = 0;
  double head_seconds_ = 0;
  std::uint64_t last_id_ = 0;
};

}  // namespace clsel
