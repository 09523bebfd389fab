#pragma once

#include <list>
#include <map>
#include <optional>
#include <queue>
#include <unordered_map>
#include <utility>

#include "graph/accesses.hpp"
#include "protocol/messages.hpp"

namespace clsel {

/// The unfinished instructions of one executor, ordered by their bytes, and the news for the head. It decides what may
/// start; real and simulated executors do the starting. Not thread-safe.
///
/// An instruction is ready once those that it conflicts with have ended. One that it cannot overtake in its device's
/// pipeline need only have started.
class InstructionGraph {
  struct Entry;
  // Uses of similar length lie together, by their first bytes, so that a search meets few that do not overlap.
  struct UseKey {
    MemoryId memory;
    BufferId buffer;
    bool reads;
    int length_bits;
    std::uint64_t begin;
    auto operator<=>(const UseKey&) const = default;  // NOLINT(modernize-use-nullptr)
  };

 public:
  class Node {
   public:
    const Batch& batch() const;
    const Instruction& instruction() const { return *instruction_; }
    /// Whether it is a Run that needs no clock and at most a small upload, and so may be queued right behind others.
    bool streams() const;
    /// Whether another instruction, or the head, waits for its end.
    bool awaited() const { return !after_end_.empty() || batch().urgent; }
    /// Whether another executor does.
    bool holds_up_a_send() const {
      return std::ranges::any_of(after_end_,
                                 [](const Node* next) { return std::holds_alternative<Send>(next->instruction()); });
    }

   private:
    friend class InstructionGraph;
    enum class State : std::uint8_t { waiting, started, finished, stopped };

    std::list<Entry>::iterator entry_;
    const Instruction* instruction_ = nullptr;
    State state_ = State::waiting;
    std::uint32_t waits_ = 0;
    boost::container::small_vector<Node*, 2> after_start_;
    boost::container::small_vector<Node*, 2> after_end_;
    boost::container::small_vector<UseKey, 4> uses_;
  };

  /// So many `executors` report to the same head.
  explicit InstructionGraph(std::size_t executors = 1);

  void add(Batch batch);
  /// The next instruction to start, or null. The caller starts them in this order, and ends each with `finish` or
  /// `stop`, after which the node is gone.
  Node* next_ready();
  /// The devices that have got an instruction waiting for the end of a streamed Run since the last call.
  std::vector<DeviceId> take_awaited() { return std::exchange(awaited_, {}); }

  /// `result` is a Run's, without its batch and number.
  void finish(Node& node, Finished result = {});
  /// It has failed or was cancelled, so what depends on it never starts. It may have written to the RAM, if it `wrote`.
  /// One that is `ongoing` may write there yet.
  void stop(Node& node, bool wrote, bool ongoing = false);

  /// Starts nothing more. Once all that has started has ended, the graph is emptied, and the report says so.
  void halt(BatchId next_batch);
  bool halting() const { return halt_ != 0; }
  /// The device, if all unfinished instructions are streamed Runs of one.
  std::optional<DeviceId> lone_queue() const { return entries_.empty() ? std::nullopt : lone_queue_; }

  void add_stream_seconds(DeviceId device, double seconds);
  /// For what the graph does not see itself.
  Report& news() { return report_; }
  bool has_news() const { return pressing() || !report_.batches.empty(); }
  /// Reports go in batches: when the head waits for one, half of the work is done, or the last one is old.
  std::optional<Report> take_report(double now);

 private:
  struct Entry {
    Batch batch;
    boost::container::small_vector<Node, 1> nodes;
    std::size_t unfinished = 0;
  };
  struct Use {
    Node* node;
    Region region;
    PipelineStep step;
    bool overwritten = false;  // In part.
  };

  // What the program has asked for first is the likeliest to hold others up.
  struct PlannedLater {
    bool operator()(const Node* a, const Node* b) const {
      return a->entry_ == b->entry_ ? a > b : a->batch().id > b->batch().id;
    }
  };

  void expand(Batch& batch);
  void link(Node& node);
  void replace_read(Node& node, const UseKey& key, const MemoryAccess& access);
  static bool in_order(const Use& earlier, const Node& node, PipelineStep step);
  void depend(Node& node, PipelineStep step, const Use& earlier);
  void release(boost::container::small_vector_base<Node*>& followers);
  void end_halt();
  bool pressing() const;

  std::list<Entry> entries_;
  std::list<Entry> spare_;
  std::multimap<UseKey, Use> uses_;
  std::priority_queue<Node*, std::vector<Node*>, PlannedLater> ready_;
  std::size_t started_ = 0;
  // While the graph holds only streamed Runs of this device, their order is the queue's, and they are not linked.
  std::optional<DeviceId> lone_queue_;
  std::vector<DeviceId> awaited_;
  std::unordered_map<std::uint32_t, Batch> plans_;
  BatchId halt_ = 0;
  Report report_;
  bool report_due_ = false;
  double report_gap_seconds_;
  double reported_at_ = 0;
};

inline const Batch& InstructionGraph::Node::batch() const { return entry_->batch; }

}  // namespace clsel
