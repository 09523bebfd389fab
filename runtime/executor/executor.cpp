#include "executor/executor.hpp"

#include "opencl/clock.hpp"

namespace clsel {
namespace {

// Up to here a copy is quicker than waking the thread for it.
constexpr std::uint64_t most_inline_copy_bytes = 512 << 10;
// Up to here bytes travel within their message, which saves a second one.
constexpr std::uint64_t most_inline_data_bytes = 48 << 10;

std::shared_ptr<std::byte> share(std::string text) {
  const auto held = std::make_shared<std::string>(std::move(text));
  return {held, reinterpret_cast<std::byte*>(held->data())};
}

}  // namespace

Executor::Executor(const Open& open, std::optional<HostMemory> memory, Links links)
    : is_head_(memory.has_value()),
      memory_(std::move(memory).value_or(HostMemory(paging_for(open.devices)))),
      links_(std::move(links)),
      pieces_(open.shared_folder),
      graph_(open.executors),
      first_batch_(open.first_batch) {
  for (std::size_t i = 0; i < open.ids.size(); ++i) lanes_[open.ids[i]].facts = open.devices[i];
}

void Executor::abandon() {
  const Lock lock(mutex_);
  if (std::exchange(closed_, true)) return;
  for (auto& [id, lane] : lanes_) {
    if (lane.worker) lane.worker->abandon();
  }
}

void Executor::close() {
  Lock lock(mutex_);
  closed_ = true;
  lock.unlock();
  send_gate_->close();
  receive_gate_->close();
  host_thread_.reset();
  function_thread_.reset();
  for (auto& [id, lane] : lanes_) lane.worker.reset();
  output_.reset();
}

template <class Change>
void Executor::react(Change&& change) {
  Lock lock(mutex_);
  if (closed_) return;
  change();
  dispatch();
  const bool news = !events_.empty();
  lock.unlock();
  if (news) links_.news();
}

Worker& Executor::worker_of(DeviceId device) {
  Lane& lane = lanes_.at(device);
  if (lane.worker) return *lane.worker;
  Worker::Listener listener{[this](Built built) { react([&] { events_.emplace_back(std::move(built)); }); },
                            [this, device](std::span<Worker::Outcome> outcomes, double seconds) {
                              react([&] { ended(device, outcomes, seconds); });
                            },
                            links_.poll,
                            [this] {
                              const Lock lock(mutex_);
                              return !receiving_.empty();
                            }};
  return *(lane.worker = std::make_unique<Worker>(device, lane.facts, memory_, std::move(listener)));
}

void Executor::submit(Command command, bool caller_starts) {
  const Lock lock(mutex_);
  if (closed_) return;
  const auto add = [&](Batches& given) {
    // Behind a closed gate a Send delivers other bytes, which no kernel may see. By now all executors have halted.
    if (std::exchange(sends_are_stale_, false)) std::exchange(send_gate_, std::make_shared<Gate>())->close();
    for (Batch& batch : given.batches) graph_.add(std::move(batch));
  };
  const auto drop = [&](DropKernel kernel) {
    for (auto& [id, lane] : lanes_) {
      if (lane.worker) lane.worker->push({kernel});
    }
  };
  const auto drop_pieces = [&](const DropPieces& wish) {
    for (const PieceId piece : wish.pieces) pieces_.drop(piece);
  };
  const auto build = [&](Build& wish) {
    if (!is_head_ && wish.source.traits.prints && !output_) output_.emplace();
    Worker& worker = worker_of(wish.device);
    worker.push({std::make_unique<Build>(std::move(wish))});
  };
  std::visit(Overloaded{add, drop, drop_pieces, build, [&](const Halt& wish) { halt(wish); },
                        [&](const Ping&) { answer_ping(); },
                        [&](Data& data) {
                          arrived({data.batch, data.tag}, share(std::move(data.bytes)));
                        },
                        [](const Open&) {}, [](const Close&) {}},
             command);
  dispatch(caller_starts);
}

void Executor::take_events(std::vector<Event>& events) {
  const Lock lock(mutex_);
  std::ranges::move(events_, std::back_inserter(events));
  events_.clear();
}

void Executor::dispatch(bool caller_starts) {
  while (Node* node = graph_.next_ready()) {
    try {
      start(*node, caller_starts);
    } catch (const std::exception& error) {
      graph_.news().error = error.what();
      graph_.stop(*node, false);
    }
  }
  for (const DeviceId device : graph_.take_awaited()) worker_of(device).hurry();
  if (!graph_.has_news()) return;
  if (!graph_.halting()) {
    for (const auto& [id, buffer] : std::exchange(haunted_, {})) memory_.relocate(buffer);
  }
  if (std::optional<Report> report = graph_.take_report(now())) events_.emplace_back(std::move(*report));
}

void Executor::start(Node& node, bool caller_starts) {
  const Instruction& instruction = node.instruction();
  if (const DeviceId* device = device_of(instruction)) return start_on_device(node, *device, caller_starts);
  if (const auto* wish = std::get_if<Send>(&instruction)) return send(node, *wish);
  if (const auto* wish = std::get_if<Receive>(&instruction)) {
    const Transfer transfer{node.batch().id, wish->tag};
    if (auto early = early_.extract(transfer)) return receive(node, *wish, std::move(early.mapped()));
    receiving_[transfer] = &node;
    return;
  }
  if (const auto* wish = std::get_if<Forget>(&instruction))
    return on_host(node, wish->buffer.bytes / 16, [this, wish] { memory_.forget(wish->buffer.id); });
  if (!std::holds_alternative<HostWork>(instruction))
    return on_thread(host_thread_, node, [this, &instruction] { work_on_ram(instruction); });
  const auto& work = std::get<HostWork>(instruction);
  const auto* task = std::get_if<HostTaskPtr>(&work.work);
  if (task != nullptr && (*task)->lengthy)
    return on_thread(function_thread_, node, [this, &work] { work_on_host(work); });
  std::uint64_t bytes = 0;
  for (const MemoryAccess& access : accesses_of(instruction, nullptr)) {
    if (task == nullptr || (*task)->function || memory_.relocated(access.buffer))
      bytes = std::max(bytes, access.region.size());
  }
  on_host(node, bytes, [this, &work] { work_on_host(work); });
}

void Executor::start_on_device(Node& node, DeviceId device, bool caller_starts) {
  Lane& lane = lanes_.at(device);
  Worker& worker = worker_of(device);
  const bool quietly = caller_starts && graph_.lone_queue() && !node.awaited();
  if (quietly) to_start_ = &worker;
  worker.push({&node.instruction(), node.batch(), node.streams(), node.awaited(), node.holds_up_a_send()}, quietly);
  // An overdue device gets only Frees, which it may do when it wakes.
  lane.started.push_back(lane.overdue ? nullptr : &node);
  if (lane.overdue) graph_.finish(node);
}

void Executor::ended(DeviceId device, std::span<Worker::Outcome> outcomes, double stream_seconds) {
  Lane& lane = lanes_.at(device);
  Report& news = graph_.news();
  if (stream_seconds > 0 && !lane.overdue) graph_.add_stream_seconds(device, stream_seconds);
  for (Worker::Outcome& outcome : outcomes) {
    Node* node = lane.started.front();
    lane.started.pop_front();
    ++lane.ended;
    if (output_) outcome.result.printed = output_->take();
    if (node == nullptr) continue;
    if (outcome.done) {
      graph_.finish(*node, std::move(outcome.result));
      continue;
    }
    if (const std::optional<Error>& error = outcome.error)
      news.failures.push_back({device, node->batch().id, error->what(), error->fault() == Fault::bad_input});
    graph_.stop(*node, outcome.wrote_ram);
  }
  if (lane.started.empty() && std::exchange(lane.overdue, false)) news.awake.push_back(device);
}

void Executor::on_host(Node& node, std::uint64_t bytes, std::function<void()> work) {
  if (bytes > most_inline_copy_bytes) return on_thread(host_thread_, node, std::move(work));
  work();
  graph_.finish(node);
}

void Executor::on_thread(HostThread& thread, Node& node, std::function<void()> work) {
  if (!thread) thread.emplace([](const std::function<void()>& job) { job(); });
  ++host_jobs_;
  thread->push([this, &node, work = std::move(work)] {
    std::string failure;
    try {
      work();
    } catch (const std::exception& error) {
      failure = error.what();
    }
    react([&] {
      --host_jobs_;
      if (!failure.empty()) graph_.news().error = failure;
      failure.empty() ? graph_.finish(node) : graph_.stop(node, false);
    });
  });
}

void Executor::work_on_ram(const Instruction& instruction) {
  const auto bytes_of = [&](const Extent& extent) {
    return std::span(memory_.find(extent.buffer) + extent.region.hull().begin, extent.region.size());
  };
  const auto load = [&](const LoadPiece& wish) {
    pieces_.load(wish.piece, wish.extent.region.hull().begin - wish.first, bytes_of(wish.extent));
  };
  std::visit(Overloaded{[&](const Discard& wish) { memory_.discard(wish.extent); },
                        [&](const StorePiece& wish) { pieces_.store(wish.piece, bytes_of(wish.extent)); }, load,
                        [](const auto&) {}},
             instruction);
}

void Executor::work_on_host(const HostWork& work) {
  const auto call = [&](const HostTaskPtr& task) {
    for (const HostAccess& access : task->accesses) {
      if (access.reads) memory_.mirror(access.extent, true);
    }
    if (task->function) task->function();
    for (const HostAccess& access : task->accesses) {
      if (access.writes) memory_.mirror(access.extent, false);
    }
  };
  const auto put = [&](const std::shared_ptr<const Deposit>& result) {
    deposit(*result, memory_.find(result->argument.buffer));
  };
  std::visit(
      Overloaded{
          call, put, [&](const Relocate& wish) { memory_.relocate(wish.buffer); },
          [&](const Save& wish) { snapshots_.save(*wish.snapshot, memory_.find(wish.snapshot->extent.buffer)); },
          [&](const Restore& wish) { snapshots_.restore(*wish.snapshot, memory_.find(wish.snapshot->extent.buffer)); }},
      work.work);
}

void Executor::send(Node& node, const Send& instruction) {
  const auto& [buffer, region] = instruction.extent;
  const std::shared_ptr<std::byte> pages = memory_.hold(buffer);
  const BatchId batch = node.batch().id;
  const std::uint64_t size = region.size();
  if (size <= most_inline_data_bytes) {
    links_.send(instruction.rank, instruction.to, {batch, instruction.tag, pack(pages.get(), region)}, {});
    return graph_.finish(node);
  }
  if (!region.contiguous()) {
    return on_host(node, size, [this, &instruction, pages, batch, size] {
      const std::shared_ptr<std::byte> packed = share(pack(pages.get(), instruction.extent.region));
      links_.send(instruction.rank, instruction.to, {batch, instruction.tag, {}, size}, {{packed.get(), size}, packed});
    });
  }
  const Transfer transfer{batch, instruction.tag};
  travelling_[transfer] = &node;
  // The program may free its own memory while a dead rank's transfer still points there.
  links_.send(instruction.rank, instruction.to, {batch, instruction.tag, {}, size},
              {{pages.get() + region.hull().begin, size},
               pages,
               memory_.borrowed(buffer.id) ? send_gate_ : nullptr,
               end_of(transfer)});
}

std::function<void()> Executor::end_of(Transfer transfer) {
  return [weak = weak_from_this(), transfer] {
    const std::shared_ptr<Executor> self = weak.lock();
    if (!self) return;
    self->react([&] {
      if (const auto travelled = self->travelling_.extract(transfer)) self->graph_.finish(*travelled.mapped());
    });
  };
}

Payload Executor::expect(const Data& data) {
  const Transfer transfer{data.batch, data.tag};
  const Lock lock(mutex_);
  if (const auto ready = receiving_.find(transfer); ready != receiving_.end()) {
    if (const auto& [buffer, region] = std::get<Receive>(ready->second->instruction()).extent; region.contiguous()) {
      const std::shared_ptr<std::byte> pages = memory_.hold(buffer);
      travelling_.insert(receiving_.extract(ready));
      return {{pages.get() + region.hull().begin, data.following},
              pages,
              is_head_ ? receive_gate_ : nullptr,
              end_of(transfer)};
    }
  }
  const std::shared_ptr<std::byte> bytes(static_cast<std::byte*>(::operator new(data.following)),
                                         [](std::byte* held) { ::operator delete(held); });
  return {{bytes.get(), data.following}, bytes, nullptr, [weak = weak_from_this(), transfer, bytes] {
            if (const std::shared_ptr<Executor> self = weak.lock())
              self->react([&] { self->arrived(transfer, bytes); });
          }};
}

void Executor::arrived(Transfer transfer, Bytes bytes) {
  if (transfer.first < first_batch_) return;
  const auto ready = receiving_.extract(transfer);
  if (!ready) return void(early_[transfer] = std::move(bytes));
  receive(*ready.mapped(), std::get<Receive>(ready.mapped()->instruction()), std::move(bytes));
}

void Executor::receive(Node& node, const Receive& instruction, Bytes bytes) {
  on_host(node, instruction.extent.region.size(), [this, &instruction, bytes = std::move(bytes)] {
    unpack(bytes.get(), memory_.find(instruction.extent.buffer), instruction.extent.region);
  });
}

void Executor::halt(const Halt& command) {
  first_batch_ = command.next_batch;
  std::exchange(receive_gate_, std::make_shared<Gate>())->close();
  sends_are_stale_ = true;
  early_.clear();
  std::map<BufferId, BufferRef> haunted;
  for (const auto& [transfer, node] : std::exchange(receiving_, {})) graph_.stop(*node, false);
  for (const auto& [transfer, node] : std::exchange(travelling_, {})) {
    if (const auto* wish = std::get_if<Receive>(&node->instruction()))
      haunted[wish->extent.buffer.id] = wish->extent.buffer;
    graph_.stop(*node, false);
  }
  for (auto& [device, lane] : lanes_) {
    if (std::ranges::count(command.overdue, device) == 0) {
      if (lane.worker) lane.worker->cancel();
      continue;
    }
    lane.overdue = !lane.started.empty();
    if (!lane.overdue) graph_.news().awake.push_back(device);
    const std::uint64_t downloading = lane.overdue ? lane.worker->abandon() : 0;
    for (std::size_t i = 0; i < lane.started.size(); ++i) {
      Node* node = std::exchange(lane.started[i], nullptr);
      if (node == nullptr) continue;
      const auto* run = std::get_if<Run>(&node->instruction());
      const bool writes =
          lane.ended + i < downloading ||
          (run != nullptr && std::ranges::count(run->places, Residence::in_place, &Place::residence) > 0);
      for (std::size_t k = 0; writes && run != nullptr && k < run->places.size(); ++k)
        haunted[run->places[k].buffer.id] = run->places[k].buffer;
      if (const auto* wish = std::get_if<Download>(&node->instruction()); wish != nullptr && writes)
        haunted[wish->extent.buffer.id] = wish->extent.buffer;
      graph_.stop(*node, writes, writes);
    }
  }
  graph_.halt(command.next_batch);
  // The head decides that for its own buffers.
  if (!is_head_) haunted_.merge(haunted);
}

void Executor::answer_ping() {
  Report& news = graph_.news();
  news.answers_ping = true;
  news.host_busy = host_jobs_ > 0;
  for (auto& [device, lane] : lanes_) {
    if (lane.started.empty() || lane.started.front() == nullptr) continue;
    news.activities.push_back({device, lane.started.front()->batch().id, lane.ended});
    lane.worker->hurry();
  }
}

void Executor::start_here() {
  if (Worker* worker = to_start_.exchange(nullptr)) worker->start_here();
}

void Executor::finish_here(std::optional<double> most_seconds) {
  Lock lock(mutex_);
  const std::optional<DeviceId> device = graph_.lone_queue();
  lock.unlock();
  device ? lanes_.at(*device).worker->finish_here(most_seconds) : hurry();
}

bool Executor::resting() {
  const Lock lock(mutex_);
  return host_jobs_ == 0 && std::ranges::all_of(lanes_, [](const auto& entry) { return entry.second.started.empty(); });
}

bool Executor::only_cards_work() {
  const Lock lock(mutex_);
  bool any = false;
  for (const auto& [device, lane] : lanes_) {
    if (lane.started.empty()) continue;
    if (lane.facts.type == DeviceType::cpu) return false;
    any = true;
  }
  return any;
}

void Executor::keep_moving() {
  const Lock lock(mutex_);
  for (auto& [device, lane] : lanes_) {
    if (!lane.started.empty()) lane.worker->keep_moving();
  }
}

void Executor::hurry() {
  const Lock lock(mutex_);
  for (auto& [device, lane] : lanes_) {
    if (!lane.started.empty()) lane.worker->hurry();
  }
}

}  // namespace clsel
