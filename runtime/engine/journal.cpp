#include "engine/journal.hpp"

#include <boost/icl/interval_set.hpp>

#include "engine/costs.hpp"

namespace clsel {
namespace {

constexpr double saving_rate = 2e9;
// What saving may cost where it is optional: at once and in all, each beyond a part of the run so far.
constexpr double cheap_seconds = 2e-3;
constexpr double cheap_total_seconds = 20e-3;
constexpr double cheap_share = 0.01;
constexpr double checkpoint_share = 0.02;
constexpr double shortest_period_seconds = 1;
constexpr std::size_t most_operations = 1 << 14;

using Span = boost::icl::right_open_interval<std::uint64_t>;
using Bytes = boost::icl::interval_set<std::uint64_t, std::less, Span>;

Span span_of(ByteRange range) { return {range.begin, range.end}; }

struct Usage {
  Bytes touched;
  Bytes unsaved;  // Read before anything wrote them, and still as they were in the head's memory.

  void read(ByteRange range) {
    if (range.empty() || boost::icl::contains(touched, span_of(range))) return;
    unsaved += Bytes(span_of(range)) - touched;
    touched += span_of(range);
  }
  void write(ByteRange range) {
    if (!range.empty() && !boost::icl::contains(touched, span_of(range))) touched += span_of(range);
  }
};

}  // namespace

struct Journal::Buffers : std::map<BufferId, Usage> {};

Journal::Journal(Roster& roster, Coherence& coherence, bool strict)
    : roster_(roster),
      coherence_(coherence),
      strict_(strict),
      enabled_(roster.size() > 1),
      buffers_(std::make_unique<Buffers>()) {}

Journal::~Journal() = default;

void Journal::log(const Launch& launch) {
  if (!enabled_) return;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (argument.writes()) changed_.try_emplace(argument.buffer.id, argument.buffer);
    if (!exposed_) (*buffers_)[argument.buffer.id].read(footprint(argument, launch.range, launch.range.whole()).needs);
  });
  if (exposed_) return;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    (*buffers_)[argument.buffer.id].write(footprint(argument, launch.range, launch.range.whole()).writes);
  });
  log_.emplace_back(launch);
}

void Journal::log(const HostAccess& access) {
  if (log_.empty()) return;
  // A replay must leave the bytes that the program may be looking at as they are now.
  if (access.reads && changed_.contains(access.extent.buffer.id))
    log_.emplace_back(HostAccess{access.extent, true, false});
  if (!access.writes) return;
  guard(users_.empty() ? DeviceId{} : users_.begin()->first, {access.extent}, true, false);
  if (!exposed_) (*buffers_)[access.extent.buffer.id].write(access.extent.range);
}

void Journal::log(const Restore& write) {
  log(HostAccess{write.saved.extent, false, true});
  roster_.chores.emplace_back(write);
  if (log_.empty()) {
    roster_.chores.emplace_back(Discard{write.saved.id});
  } else {
    log_.emplace_back(write);
  }
}

void Journal::keep(const Extent& written) {
  if (log_.empty() || written.range.empty()) return;
  if (may_expose(true) && !cheap(written.range.size())) return expose();
  log_.emplace_back(Restore{save(written)});
}

bool Journal::cheap(std::uint64_t bytes) const {
  const double seconds = static_cast<double>(bytes) / saving_rate;
  const double earned = cheap_share * roster_.worked_seconds;
  return bytes == 0 || (seconds <= cheap_seconds + earned && saving_seconds_ + seconds <= cheap_total_seconds + earned);
}

Save Journal::save(const Extent& extent) {
  const Save saved{SaveId{++last_save_}, extent};
  saving_seconds_ += static_cast<double>(extent.range.size()) / saving_rate;
  roster_.chores.emplace_back(saved);
  return saved;
}

Journal::Guard Journal::guard(DeviceId device, const std::vector<Extent>& overwritten, bool in_place, bool complete) {
  if (!enabled_) return {};
  users_.try_emplace(device);
  any_remote_ = any_remote_ || roster_.remote(device);
  Guard made{.final = complete && log_.size() == 1 && !strict_};
  std::vector<Extent> at_risk;
  for (const auto& [buffer, range] : overwritten) {
    const auto usage = buffers_->find(buffer.id);
    if (usage == buffers_->end() || range.empty() || !boost::icl::intersects(usage->second.unsaved, span_of(range)))
      continue;
    for (const Span& span : usage->second.unsaved& span_of(range))
      at_risk.push_back({buffer, {span.lower(), span.upper()}});
  }

  if (may_expose(in_place) && !cheap(total_bytes(at_risk))) {
    if (!made.final) expose();
    made.missing = made.final;
    return made;
  }
  for (const Extent& extent : at_risk) {
    buffers_->at(extent.buffer.id).unsaved -= span_of(extent.range);
    made.saves.push_back(save(extent));
    saves_[made.saves.back().id] = made.saves.back();
  }
  return made;
}

void Journal::release(const Guard& guard) {
  for (const Save& saved : guard.saves) {
    if (saves_.erase(saved.id) == 0) continue;
    buffers_->at(saved.extent.buffer.id).unsaved += span_of(saved.extent.range);
    roster_.chores.emplace_back(Discard{saved.id});
  }
}

void Journal::accepted(DeviceId device, const Guard& guard, Chunk chunk, std::uint64_t work_groups) {
  if (!can_replay()) return;
  if (!guard.final) {
    ++users_[device].first;
    users_[device].second += work_groups;
    return;
  }
  release(guard);
  add_to_checkpoint(chunk);
}

void Journal::add_to_checkpoint(Chunk chunk) {
  const Launch& launch = std::get<Launch>(log_.front());
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    Usage& usage = buffers_->at(argument.buffer.id);
    const Span written = span_of(footprint(argument, launch.range, chunk).writes);
    usage.unsaved -= written;
    usage.touched -= written;
  });
  done_.push_back(chunk);
}

void Journal::resume(const std::vector<Chunk>& done) {
  for (const Chunk chunk : done) add_to_checkpoint(chunk);
}

bool Journal::has_lost() const {
  return std::ranges::any_of(changed_, [&](const auto& entry) {
    const std::vector<Gap> gaps = coherence_.gaps({entry.second, entry.second.whole()}, head_memory);
    return std::ranges::any_of(gaps, [](const Gap& gap) { return !gap.source; });
  });
}

bool Journal::needs(const Forget& forget) const {
  if (const auto* buffer = std::get_if<BufferId>(&forget.what)) return buffers_->contains(*buffer);
  return std::ranges::any_of(log_, [&](const Operation& operation) {
    const auto* launch = std::get_if<Launch>(&operation);
    return launch != nullptr && launch->kernel == std::get<KernelId>(forget.what);
  });
}

void Journal::clear() {
  for (const auto& [id, saved] : saves_) roster_.chores.emplace_back(Discard{id});
  for (const Operation& operation : log_) {
    if (const auto* write = std::get_if<Restore>(&operation)) roster_.chores.emplace_back(Discard{write->saved.id});
  }
  saves_.clear();
  log_.clear();
  done_.clear();
  buffers_->clear();
}

void Journal::expose() {
  exposed_ = true;
  clear();
}

std::vector<BufferRef> Journal::changed() const {
  std::vector<BufferRef> buffers;
  for (const auto& [id, buffer] : changed_) buffers.push_back(buffer);
  return buffers;
}

double Journal::checkpoint_seconds() const {
  double seconds = 0;
  for (const auto& [id, buffer] : changed_) {
    for (const Gap& gap : coherence_.gaps({buffer, buffer.whole()}, head_memory)) {
      if (gap.source)
        seconds += static_cast<double>(gap.range.size()) / rate_to_head(roster_[owner_of(*gap.source)].device);
    }
    seconds += static_cast<double>(buffer.bytes) / saving_rate;
  }
  return seconds;
}

bool Journal::checkpoint_due() {
  if (changed_.empty()) return false;
  if ((exposed_ || log_.size() >= most_operations) && !may_expose(true)) return true;
  const double age = roster_.worked_seconds - committed_at_;
  if (!strict_ && (age >= std::max(period_, shortest_period_seconds) || log_.size() >= most_operations)) {
    period_ = checkpoint_seconds() / checkpoint_share;
    if (age >= period_) return true;
  }
  if (log_.size() >= most_operations) expose();
  return false;
}

bool Journal::commit(bool even_if_strict) {
  if (!enabled_ || (strict_ && !even_if_strict)) return false;
  const auto at_head = [&](const auto& entry) {
    return coherence_.holds({entry.second, entry.second.whole()}, head_memory);
  };
  if (!std::ranges::all_of(changed_, at_head)) return false;
  clear();
  changed_.clear();
  users_.clear();
  exposed_ = any_remote_ = false;
  committed_at_ = roster_.worked_seconds;
  period_ = 0;
  return true;
}

void Journal::forget(BufferId buffer) { changed_.erase(buffer); }

Journal::Replay Journal::roll_back(std::size_t unfinished) {
  for (const auto& [id, saved] : saves_) roster_.chores.emplace_back(Restore{saved});
  for (const auto& [id, buffer] : changed_) coherence_.wrote({buffer, buffer.whole()}, head_memory);
  // Devices may hold later writes of the program's.
  for (const auto& [id, saved] : saves_) coherence_.wrote(saved.extent, head_memory);
  for (const auto& [device, at_stake] : users_) {
    roster_.tally(device).chunks -= at_stake.first;
    roster_.tally(device).work_groups -= at_stake.second;
  }
  log_.resize(log_.size() - unfinished);
  Replay replay{std::exchange(log_, {}), std::exchange(done_, {})};
  commit(true);
  return replay;
}

}  // namespace clsel
