#include "recovery/journal.hpp"

#include "model/tuning.hpp"
#include "recovery/failed_regions.hpp"

namespace clsel {

void Journal::mark_unread(const Extent& extent, Source::State next) {
  if (exposed_ || extent.buffer.distributed()) return;
  RegionMap<Source>& sources = buffer(extent.buffer).sources;
  const Region unread =
      sources.where(extent.region, [](Source source) { return source.state == Source::State::unread; });
  sources.update(unread, [&](ByteRange, Source& source) {
    source = {next, next == Source::State::none ? 0 : source.position};
  });
}

void Journal::log(const Launch& launch) {
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (argument.buffer.distributed())
      return pieces.change(argument.buffer, footprint(argument, launch.range, launch.range.whole()).writes.hull());
    if (argument.writes()) away_.try_emplace(argument.buffer.id, argument.buffer);
    if (exposed_) return;
    const Extent needs{argument.buffer, footprint(argument, launch.range, launch.range.whole()).needs};
    if (table_.has_blanks(argument.buffer.id)) {
      buffer(argument.buffer).had_blanks = true;
      mark_unread({argument.buffer, table_.blank(needs)}, Source::State::blank);
    }
    mark_unread(needs, Source::State::needed);
  });
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (exposed_ || !argument.writes() || argument.buffer.distributed()) return;
    mark_unread({argument.buffer, footprint(argument, launch.range, launch.range.whole()).writes}, Source::State::none);
    buffer(argument.buffer).written = true;
  });
}

Journal::Guard Journal::log(Ticket ticket, const Task& task) {
  Guard guard;
  if (!enabled_) return guard;
  std::vector<Extent> written;
  const auto on_host = [&](const HostTaskPtr& host) {
    for (const HostAccess& access : host->accesses) {
      // It may be waiting still when a fault comes.
      if (access.reads) mark_unread(access.extent, Source::State::needed);
      if (access.writes) written.push_back(access.extent);
    }
  };
  const auto on_release = [&](const Release& release) {
    away_.erase(release.buffer.id);
    if (release.buffer.distributed()) pieces.release(release.buffer);
    if (buffers_.contains(release.buffer.id)) written.push_back({release.buffer, release.buffer.whole()});
  };
  std::visit(Overloaded{[&](const LaunchPtr& launch) { log(*launch); }, on_host, on_release,
                        [&](const SnapshotPtr& snapshot) { written.push_back(snapshot->extent); }},
             task);
  overwrite(written, true, guard);
  if (!exposed_) log_.push_back({ticket, task});
  if (distributed_) log_input(written, guard);
  if (exposed_) return guard;
  const bool is_source = !std::holds_alternative<Release>(task);
  for (const Extent& extent : written) {
    if (extent.buffer.distributed()) continue;
    Buffer& known = buffer(extent.buffer);
    known.written = true;
    known.sources.set(extent.region, is_source ? Source{Source::State::unread, static_cast<std::uint32_t>(log_.size())}
                                               : Source{Source::State::none});
  }
  return guard;
}

// The head will not keep these bytes.
void Journal::log_input(const std::vector<Extent>& written, Guard& guard) {
  for (const Extent& extent : written) {
    if (!extent.buffer.distributed()) continue;
    pieces.change(extent.buffer, extent.region.hull());
    if (may_expose(true) && !cheap(extent.region.size())) expose();
    if (exposed_) continue;
    input_bytes_ += extent.region.size();
    saves_[guard.saves_after.emplace_back(std::make_shared<Snapshot>(Snapshot{extent}))] =
        static_cast<std::uint32_t>(log_.size());
  }
}

bool Journal::cheap(std::uint64_t bytes) const {
  const double seconds = static_cast<double>(bytes) / tuning::saving_bytes_per_second;
  const double earned = tuning::cheap_saves_share * worked_seconds_;
  // Several devices would all have to stop for a checkpoint instead.
  if (!may_expose(true) && seconds <= tuning::cheap_save_seconds) return true;
  return bytes == 0 || (seconds <= tuning::cheap_save_seconds + earned &&
                        saving_seconds_ + seconds <= tuning::cheap_saves_seconds + earned);
}

void Journal::save_blanks(const Extent& extent, Guard& guard) {
  RegionMap<Source>& sources = buffer(extent.buffer).sources;
  Region zeros = sources.where(extent.region, [](Source source) { return source.state == Source::State::blank; });
  if (zeros.empty()) return;
  sources.set(zeros, {Source::State::none});
  guard.saves.push_back(std::make_shared<Snapshot>(Snapshot{{extent.buffer, std::move(zeros)}, true}));
  saves_[guard.saves.back()] = 0;
}

void Journal::overwrite(std::span<const Extent> extents, bool in_place, Guard& guard) {
  std::vector<Extent> at_risk;
  for (const Extent& extent : extents) {
    const auto known = buffers_.find(extent.buffer.id);
    if (known == buffers_.end()) continue;
    Region needed =
        known->second.sources.where(extent.region, [](Source source) { return source.state == Source::State::needed; });
    if (!needed.empty()) at_risk.push_back({extent.buffer, std::move(needed)});
    if (known->second.had_blanks) save_blanks(extent, guard);
  }
  if (may_expose(in_place) && !cheap(total_bytes(at_risk))) {
    if (!guard.final) expose();
    guard.missing = guard.final;
    return;
  }
  for (const Extent& extent : at_risk) {
    std::map<std::uint32_t, Region> by_position;
    buffer(extent.buffer).sources.update(extent.region, [&](ByteRange range, Source& source) {
      if (source.state == Source::State::needed) by_position[source.position].append(range);
      source = {Source::State::none};
    });
    for (auto& [position, region] : by_position) {
      saving_seconds_ += static_cast<double>(region.size()) / tuning::saving_bytes_per_second;
      guard.saves.push_back(std::make_shared<Snapshot>(Snapshot{{extent.buffer, std::move(region)}}));
      saves_[guard.saves.back()] = position;
    }
  }
}

Journal::Guard Journal::guard(const Plan& plan, bool complete) {
  if (!enabled_) return {};
  if (!plan.runs.empty()) {
    tallies_.try_emplace(plan.runs.front()->device);
    tallies_.try_emplace(plan.runs.back()->device);
  }
  any_remote_ = any_remote_ || plan.remote;
  Guard made{.final = complete && log_.size() == 1 && !strict_};
  overwrite(plan.head_writes, plan.kernel_writes_head, made);
  return made;
}

void Journal::accept(const Guard& guard, DeviceId device, Chunk chunk, std::uint64_t work_groups) {
  if (!can_replay()) return;
  // The program's reads change nothing for a replay.
  const auto only_reads = [](const Entry& entry) {
    const auto* host = std::get_if<HostTaskPtr>(&entry.task);
    return host != nullptr && std::ranges::none_of((*host)->accesses, &HostAccess::writes);
  };
  if (guard.final && std::all_of(log_.begin() + 1, log_.end(), only_reads)) {
    for (const SnapshotPtr& saved : guard.saves) saves_.erase(saved);
    return add_to_checkpoint(chunk);
  }
  if (guard.missing) return expose();
  auto& [chunks_at_stake, groups_at_stake] = tallies_[device];
  ++chunks_at_stake;
  groups_at_stake += work_groups;
}

void Journal::add_to_checkpoint(Chunk chunk) {
  const Launch& launch = *std::get<LaunchPtr>(log_.front().task);
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    buffer(argument.buffer).sources.set(footprint(argument, launch.range, chunk).writes, Source{});
  });
  done_.push_back(chunk);
}

void Journal::resume(const std::vector<Chunk>& done) {
  if (!can_replay()) return;
  for (const Chunk chunk : done) add_to_checkpoint(chunk);
}

void Journal::clear() {
  saves_.clear();
  log_.clear();
  done_.clear();
  buffers_ = {};
  input_bytes_ = 0;
}

void Journal::expose() {
  exposed_ = enabled_;
  clear();
}

double Journal::checkpoint_seconds() const {
  double seconds =
      static_cast<double>(pieces.changed_bytes()) / static_cast<double>(executors_) / tuning::storing_bytes_per_second;
  for (const auto& [id, ref] : away_) {
    for (const auto& [region, source] : table_.gaps({ref, ref.whole()}, head_memory))
      seconds += static_cast<double>(region.size()) / costs_.bytes_per_second(source);
    seconds += static_cast<double>(ref.bytes) / tuning::saving_bytes_per_second;
  }
  return seconds;
}

bool Journal::checkpoint_due() {
  const bool full = log_.size() >= tuning::most_logged_tasks * (distributed_ ? tuning::longer_journal_ratio : 1);
  if (away_.empty() && pieces.changed().empty() && !full) return false;
  // While the program loads its data, the head would else end up with a copy of all.
  if (input_bytes_ >= 2 * piece_bytes_ && pieces.changed_bytes() <= 2 * input_bytes_) return true;
  if ((exposed_ || full) && !may_expose(true)) return true;
  const double age = worked_seconds_ - committed_at_;
  if (!strict_ && (age >= std::max(period_, tuning::shortest_checkpoint_gap_seconds) || full)) {
    period_ = checkpoint_seconds() / tuning::checkpoint_share;
    if (age >= period_) return true;
  }
  if (full) expose();
  return false;
}

bool Journal::commit(bool even_if_strict) {
  if (!enabled_ || (strict_ && !even_if_strict) || !pieces.changed().empty()) return false;
  for (; !away_.empty(); away_.erase(away_.begin())) {
    if (const BufferRef ref = away_.begin()->second; !table_.holds({ref, ref.whole()}, head_memory)) return false;
  }
  clear();
  pieces.commit();
  tallies_.clear();
  exposed_ = any_remote_ = false;
  committed_at_ = worked_seconds_;
  period_ = 0;
  return true;
}

bool Journal::would_mix_runs(const std::vector<bool>& finished) const {
  const std::size_t retired = log_.size() - finished.size();
  std::set<BufferId> unique;  // Their contents may differ in a second run.
  for (std::size_t i = 0; i < log_.size(); ++i) {
    const auto* launch = std::get_if<LaunchPtr>(&log_[i].task);
    bool differs = launch != nullptr && (*launch)->findings && (*launch)->findings->draws_tickets;
    for_each_access(log_[i].task, [&](const HostAccess& access) {
      differs = differs || (access.reads && unique.contains(access.extent.buffer.id));
    });
    if (differs && launch == nullptr && (i < retired || finished[i - retired])) return true;
    for_each_access(log_[i].task, [&](const HostAccess& access) {
      if (differs && access.writes) unique.insert(access.extent.buffer.id);
    });
  }
  return false;
}

Journal::Replay Journal::roll_back(const std::vector<bool>& finished, DeviceTable& devices) {
  const std::size_t retired = log_.size() - finished.size();
  const auto has_ended = [&](std::size_t position) { return position <= retired || finished[position - retired - 1]; };
  Replay replay{.done = std::move(done_)};
  for (const auto& [id, known] : buffers_) {
    if (known.written) replay.written.push_back(known.ref);
    // A replay may overwrite what the program wrote, even where nothing else has.
    std::map<std::uint32_t, Region> by_position;
    known.sources.for_each(known.ref.whole(), [&](ByteRange range, Source source) {
      if (source.position > 0) by_position[source.position].append(range);
    });
    for (auto& [position, region] : by_position)
      saves_[std::make_shared<Snapshot>(Snapshot{{known.ref, std::move(region)}})] = position;
  }
  std::multimap<std::size_t, SnapshotPtr> restores;
  for (const auto& [snapshot, position] : saves_) {
    if (!has_ended(position)) continue;
    if (!snapshot->taken) replay.to_take.push_back(snapshot);
    restores.emplace(position, snapshot);
  }
  for (std::size_t position = 0; position <= log_.size(); ++position) {
    const Ticket ticket = position > 0 ? log_[position - 1].ticket : 0;
    for (auto [next, end] = restores.equal_range(position); next != end; ++next)
      replay.entries.push_back({ticket, next->second});
    if (position == 0) continue;
    const Task& task = log_[position - 1].task;
    const bool repeats = std::holds_alternative<LaunchPtr>(task) || std::holds_alternative<Release>(task);
    if (repeats || !has_ended(position)) replay.entries.push_back({ticket, task});
  }
  for (const auto& [device, at_stake] : tallies_) {
    devices[device].tally.chunks -= at_stake.first;
    devices[device].tally.work_groups -= at_stake.second;
  }
  away_.clear();
  pieces.roll_back();
  commit(true);
  return replay;
}

}  // namespace clsel
