#include "graph/accesses.hpp"

namespace clsel {
namespace {

class Collector {
 public:
  explicit Collector(const Launch* launch) : launch_(launch) {}

  void operator()(const Run& run) {
    // An allocation for one chunk is nobody else's.
    const auto copy = [&](const Extent& extent, PipelineStep step) {
      in_ram(extent, step == PipelineStep::download, step);
      if (run.places[position_of(run.places, extent.buffer.id)].residence == Residence::resident)
        add(card_of(run.device), extent, step == PipelineStep::upload, step);
    };
    for (const Extent& extent : run.uploads) copy(extent, PipelineStep::upload);
    for_each_buffer(*launch_, [&](const BufferArgument& argument) {
      const Residence residence = run.places[position_of(run.places, argument.buffer.id)].residence;
      // A CPU's private copy is compared with the RAM.
      if (residence == Residence::partial && argument.merges())
        in_ram({argument.buffer, footprint(argument, launch_->range, run.chunk).writes}, false, PipelineStep::download);
      if (residence != Residence::in_place && residence != Residence::resident) return;
      Footprint bytes = footprint(argument, launch_->range, run.chunk);
      add(residence == Residence::in_place ? MemoryAccess::ram : card_of(run.device),
          {argument.buffer, std::move(argument.writes() ? bytes.writes : bytes.needs)}, argument.writes(),
          PipelineStep::kernel);
    });
    for (const Extent& extent : run.downloads) copy(extent, PipelineStep::download);
  }
  void operator()(const Download& download) {
    add(card_of(download.device), download.extent, false, PipelineStep::download);
    const auto address = reinterpret_cast<std::uintptr_t>(download.destination);
    in_ram(address == 0 ? download.extent : Extent{{}, {address, address + download.extent.region.size()}}, true,
           PipelineStep::download);
  }
  void operator()(const Send& send) { in_ram(send.extent, false); }
  void operator()(const Receive& receive) { in_ram(receive.extent, true); }
  void operator()(const Pin& pin) { all_of(pin.buffer); }
  void operator()(const Free& free) {
    add(card_of(free.device), {free.buffer, free.buffer.whole()}, true, PipelineStep::none);
    all_of(free.buffer);
  }
  void operator()(const Forget& forget) { all_of(forget.buffer); }
  void operator()(const Discard& discard) { in_ram(discard.extent, true); }
  void operator()(const StorePiece& store) { in_ram(store.extent, false); }
  void operator()(const LoadPiece& load) { in_ram(load.extent, true); }
  void operator()(const HostWork& host) { std::visit(*this, host.work); }

  void operator()(const HostTaskPtr& task) {
    for (const HostAccess& access : task->accesses) in_ram(access.extent, access.writes);
    in_ram({{}, task->reads_addresses}, false);
    in_ram({{}, task->writes_addresses}, true);
  }
  void operator()(const std::shared_ptr<const Deposit>& result) {
    in_ram({result->argument.buffer, result->region}, true);
  }
  void operator()(const Save& save) { in_ram(save.snapshot->extent, false); }
  void operator()(const Restore& restore) { in_ram(restore.snapshot->extent, true); }
  void operator()(const Relocate& relocate) { all_of(relocate.buffer); }

  MemoryAccesses found;

 private:
  void add(MemoryId memory, Extent extent, bool writes, PipelineStep step) {
    if (!extent.region.empty()) found.push_back({memory, extent.buffer.id, std::move(extent.region), writes, step});
  }
  void in_ram(const Extent& extent, bool writes, PipelineStep step = PipelineStep::none) {
    add(MemoryAccess::ram, extent, writes, step);
  }
  void all_of(BufferRef buffer) { in_ram({buffer, buffer.whole()}, true); }

  const Launch* launch_;
};

}  // namespace

MemoryAccesses accesses_of(const Instruction& instruction, const Launch* launch) {
  Collector collector(launch);
  std::visit(collector, instruction);
  return std::move(collector.found);
}

bool is_host_work(const Instruction& instruction) {
  const auto* download = std::get_if<Download>(&instruction);
  return download != nullptr ? download->destination != nullptr : std::holds_alternative<HostWork>(instruction);
}

const DeviceId* device_of(const Instruction& instruction) {
  const auto device = [](const auto& held) -> const DeviceId* {
    if constexpr (requires { held.device; }) return &held.device;
    return nullptr;
  };
  return std::visit(device, instruction);
}

}  // namespace clsel
