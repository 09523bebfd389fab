#include "graph/instruction_graph.hpp"

#include <algorithm>
#include <bit>
#include <climits>
#include <utility>

namespace clsel {
namespace {

// Timings steer the head only if they are fresh. But each report costs it a few microseconds, so the gap between two of
// an executor's grows with the number of executors.
constexpr double least_report_gap_seconds = 0.01;
constexpr double report_gap_seconds_an_executor = 50e-6;
// Overlapping a smaller upload with kernels gains less than the threads for that cost.
constexpr std::uint64_t most_streamed_upload_bytes = 1 << 20;

}  // namespace

InstructionGraph::InstructionGraph(std::size_t executors)
    : report_gap_seconds_(
          std::max(least_report_gap_seconds, report_gap_seconds_an_executor * static_cast<double>(executors))) {}

bool InstructionGraph::Node::streams() const {
  const auto* run = std::get_if<Run>(instruction_);
  if (run == nullptr || batch().timed || !run->downloads.empty()) return false;
  return run->uploads.empty() ||
         (total_bytes(run->uploads) <= most_streamed_upload_bytes &&
          std::ranges::count(run->places, Residence::resident, &Place::residence) == std::ssize(run->places));
}

void InstructionGraph::expand(Batch& batch) {
  if (batch.instructions) {
    plans_[batch.plan] = batch;
    return;
  }
  const Batch& kept = plans_.at(batch.plan);
  batch.instructions = kept.instructions;
  batch.launch = kept.launch;
  if (batch.scalars == scalars_of(*kept.launch)) return;
  const auto launch = std::make_shared<Launch>(*kept.launch);
  std::size_t taken = 0;
  for (Argument& argument : launch->arguments) {
    if (auto* scalar = std::get_if<ScalarArgument>(&argument))
      taken += batch.scalars.copy(scalar->bytes.data(), scalar->bytes.size(), taken);
  }
  batch.launch = launch;
}

void InstructionGraph::add(Batch batch) {
  if (batch.plan != 0) expand(batch);
  const bool first = entries_.empty();
  if (spare_.empty()) spare_.emplace_back();
  entries_.splice(entries_.end(), spare_, spare_.begin());
  Entry& entry = entries_.back();
  entry.batch = std::move(batch);
  entry.unfinished = entry.batch.instructions->size();
  entry.nodes.resize(entry.unfinished);
  for (std::size_t i = 0; i < entry.nodes.size(); ++i) {
    entry.nodes[i].entry_ = std::prev(entries_.end());
    entry.nodes[i].instruction_ = &(*entry.batch.instructions)[i];
  }

  Node& front = entry.nodes.front();
  if (entry.nodes.size() == 1 && front.streams() && (first || lone_queue_ == *device_of(front.instruction()))) {
    lone_queue_ = *device_of(front.instruction());
    return ready_.push(&front);
  }
  if (std::exchange(lone_queue_, std::nullopt)) {
    for (auto earlier = entries_.begin(); &*earlier != &entry; ++earlier) link(earlier->nodes.front());
  }
  for (Node& node : entry.nodes) {
    link(node);
    if (node.waits_ == 0) ready_.push(&node);
  }
}

void InstructionGraph::link(Node& node) {
  for (MemoryAccess& access : accesses_of(node.instruction(), node.batch().launch.get())) {
    const ByteRange hull = access.region.hull();
    const UseKey own{access.memory, access.buffer, !access.writes, static_cast<int>(std::bit_width(hull.size())),
                     hull.begin};
    const UseKey last{own.memory, own.buffer, access.writes, INT_MAX, 0};
    auto use = uses_.lower_bound({own.memory, own.buffer, false, 0, 0});
    while (use != uses_.end() && use->first < last) {
      UseKey key = use->first;
      const std::uint64_t first = hull.begin - std::min(hull.begin, std::uint64_t{1} << key.length_bits);
      if (key.begin < first || key.begin >= hull.end) {
        key.length_bits += key.begin < first ? 0 : 1;
        key.begin = key.begin < first ? first : 0;
        use = uses_.lower_bound(key);
        continue;
      }
      Use& earlier = use->second;
      if (overlap(earlier.region, access.region)) {
        if (earlier.node != &node) depend(node, access.step, earlier);
        // Whoever comes later meets a write in place of the uses that it covers.
        if (access.writes) earlier.region = subtract(earlier.region, access.region);
        earlier.overwritten = earlier.overwritten || access.writes;
      }
      use = earlier.region.empty() ? uses_.erase(use) : std::next(use);
    }
    if (!access.writes) replace_read(node, own, access);
    node.uses_.push_back(own);
    uses_.emplace(own, Use{&node, std::move(access.region), access.step});
  }
}

// A loop may read more than it ever writes, as a stencil reads its rim. Those reads would pile up, and each later write
// would go through them all. So such a read takes the place of its device's previous one.
void InstructionGraph::replace_read(Node& node, const UseKey& key, const MemoryAccess& access) {
  auto use = uses_.upper_bound(key);
  if (use == uses_.begin() || (--use)->first != key) return;
  Use& earlier = use->second;
  if (!earlier.overwritten || earlier.node == &node || !in_order(earlier, node, access.step)) return;
  depend(node, access.step, earlier);
  earlier.region = subtract(earlier.region, access.region);
  if (earlier.region.empty()) uses_.erase(use);
}

bool InstructionGraph::in_order(const Use& earlier, const Node& node, PipelineStep step) {
  return earlier.step <= step && step != PipelineStep::none &&
         *device_of(earlier.node->instruction()) == *device_of(node.instruction());
}

void InstructionGraph::depend(Node& node, PipelineStep step, const Use& earlier) {
  // A Run of the lone queue is linked late, and is in order as it is.
  if (node.entry_ != std::prev(entries_.end())) return;
  Node& other = *earlier.node;
  const bool follows = in_order(earlier, node, step);
  if (follows && other.state_ == Node::State::started) return;
  auto& followers = follows ? other.after_start_ : other.after_end_;
  if (!followers.empty() && followers.back() == &node) return;
  if (!follows && other.state_ == Node::State::started && other.streams())
    awaited_.push_back(*device_of(other.instruction()));
  followers.push_back(&node);
  ++node.waits_;
}

void InstructionGraph::release(boost::container::small_vector_base<Node*>& followers) {
  for (Node* follower : followers) {
    if (--follower->waits_ == 0) ready_.push(follower);
  }
  followers.clear();
}

InstructionGraph::Node* InstructionGraph::next_ready() {
  if (ready_.empty() || halting()) return nullptr;
  Node* node = ready_.top();
  ready_.pop();
  node->state_ = Node::State::started;
  ++started_;
  release(node->after_start_);
  return node;
}

void InstructionGraph::finish(Node& node, Finished result) {
  node.state_ = Node::State::finished;
  --started_;
  release(node.after_end_);
  for (const UseKey& key : node.uses_) {
    // A table has as many readers as there are batches under way, and the oldest tends to end first.
    auto use = uses_.lower_bound(key);
    while (use != uses_.end() && use->first == key && use->second.node != &node) ++use;
    if (use != uses_.end() && use->first == key) uses_.erase(use);
  }

  const auto entry = node.entry_;
  if (const auto* run = std::get_if<Run>(node.instruction_); run != nullptr && entry->batch.timed) {
    result.batch = entry->batch.id;
    result.number = run->number;
    report_.runs.push_back(std::move(result));
  }
  if (--entry->unfinished == 0) {
    report_.batches.push_back(entry->batch.id);
    report_due_ = report_due_ || entry->batch.urgent;
    entry->nodes.clear();
    entry->batch = {};
    spare_.splice(spare_.begin(), entries_, entry);
  }
  end_halt();
}

void InstructionGraph::stop(Node& node, bool wrote, bool ongoing) {
  node.state_ = Node::State::stopped;
  --started_;
  const DeviceId* device = device_of(node.instruction());
  if (!wrote || device == nullptr) return end_halt();
  for (MemoryAccess& access : accesses_of(node.instruction(), node.batch().launch.get())) {
    if (access.writes && access.memory == MemoryAccess::ram && access.step != PipelineStep::none)
      report_.spoiled.push_back({node.batch().id, *device, {{access.buffer}, std::move(access.region)}, ongoing});
  }
  end_halt();
}

void InstructionGraph::halt(BatchId next_batch) {
  halt_ = next_batch;
  end_halt();
}

void InstructionGraph::end_halt() {
  if (!halting() || started_ > 0) return;
  for (const Entry& entry : entries_) {
    bool host_work_done = true;
    for (const Node& node : entry.nodes) {
      const bool finished = node.state_ == Node::State::finished;
      if (const auto* run = std::get_if<Run>(node.instruction_); run != nullptr && finished && !entry.batch.timed)
        report_.runs.push_back({entry.batch.id, run->number});
      host_work_done = host_work_done && (finished || !is_host_work(node.instruction()));
    }
    if (host_work_done) report_.host_work_done.push_back(entry.batch.id);
  }
  entries_.clear();
  uses_.clear();
  ready_ = {};
  report_.halted = std::exchange(halt_, 0);
}

void InstructionGraph::add_stream_seconds(DeviceId device, double seconds) {
  const auto known = std::ranges::find(report_.streams, device, &Streamed::device);
  (known != report_.streams.end() ? *known : report_.streams.emplace_back(Streamed{device})).seconds += seconds;
}

bool InstructionGraph::pressing() const {
  return report_due_ || report_.answers_ping || report_.halted != 0 || !report_.failures.empty() ||
         !report_.awake.empty() || !report_.error.empty();
}

std::optional<Report> InstructionGraph::take_report(double now) {
  const std::size_t done = report_.batches.size();
  if (!pressing() && (done == 0 || (done < entries_.size() && now < reported_at_ + report_gap_seconds_)))
    return std::nullopt;
  report_due_ = false;
  reported_at_ = now;
  return std::exchange(report_, {});
}

}  // namespace clsel
