// A kernel first runs as the program gave it, and is promoted to its rewritten form while it does.

#include <algorithm>

#include "api/session.hpp"
#include "model/tuning.hpp"
#include "store/store.hpp"

namespace clsel {
namespace {

std::uint64_t alignment_of(const DeviceFacts& device) {
  return std::max<std::uint64_t>(device.limits.alignment_bits / 8, 1);
}

std::shared_ptr<const Launch::Findings> findings_with(const KernelSource& verbatim, Reason reason) {
  return std::make_shared<const Launch::Findings>(Launch::Findings{
      .obstacles = {std::move(reason)}, .draws_tickets = program_text(verbatim).find("atom") != std::string::npos});
}

KernelSource verbatim_form(KernelSource source) {
  source.verbatim = true;
  source.traits = {.prints = program_text(source).find("printf") != std::string::npos};
  return source;
}

}  // namespace

void Session::open_best_device() {
  const Lock lock(mutex_);
  if (opening_) return;
  engine_.add_kernel(opening_.emplace(KernelId{new_id()}), KernelSource{.label = "a context", .verbatim = true}, {});
  pump();
}

bool Session::has_peers() const {
  const Profile& best = devices_.front().profile;
  return std::any_of(devices_.begin() + 1, devices_.end(), [&](const Device& device) {
    return !best.measured() || device.profile.t_kernel <= tuning::peer_ratio * best.t_kernel;
  });
}

std::optional<KernelId> Session::add_verbatim(const KernelSource& source, bool of_verbatim_program) {
  const bool has_headers = !source.includes.files.empty();
  const bool forced = options_.scheduler != Scheduler::adaptive || options_.chunks > 0;
  const bool reads_own_disk = devices_.front().facts.rank == 0 && !options_.isolate;
  if (forced || !source.units.empty() || source.source.empty() || (has_headers && !reads_own_disk)) return std::nullopt;
  const KernelSource verbatim = verbatim_form(source);
  KernelId id{};
  try {
    if (!of_verbatim_program && store::was_prepared(translator_.program_key(source))) return std::nullopt;
    // Another device may have to take over, and the headers may have changed by then.
    auto sources = has_headers ? translator_.translate(source).sources : decltype(KernelSources::by_device){};
    if (!sources.empty()) sources.front() = std::make_shared<const KernelSource>(verbatim);
    id = build(sources.empty() ? KernelSources(verbatim) : KernelSources(std::move(sources), 0), std::nullopt);
  } catch (const Error&) {
    return std::nullopt;
  }
  const Reason reason = devices_.size() == 1 ? Reason{lone_device_reason}
                        : has_peers()        ? Reason{"its analysis and builds had not ended", "run the program again"}
                                      : Reason{"the other devices are too slow to gain from analysing so short a run"};
  const Lock lock(mutex_);
  const auto& promotion = promotions_[id] =
      std::make_shared<Promotion>(Promotion{source, findings_with(verbatim, reason)});
  if (has_peers()) start(promotion);
  return id;
}

bool Session::needs_promotion(const Launch& launch) const {
  const DeviceFacts& best = devices_.front().facts;
  std::uint64_t bytes = 0;
  bool aligned = true;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    bytes += argument.buffer.bytes;
    aligned = aligned && argument.bounds.begin % alignment_of(best) == 0;
  });
  return aliases_.any() || !aligned || bytes > std::min(best.max_allocation_bytes, best.memory_bytes / 2);
}

void Session::choose_build(Lock& lock, Launch& launch) {
  const auto found = promotions_.find(launch.kernel);
  if (found == promotions_.end()) return;
  Promotion& promotion = *found->second;
  const auto has_ended = [&] { return promotion.stage == Promotion::Stage::ended; };
  if (!promotion.in_force && needs_promotion(launch)) {
    promotion.urgent = promoter_.may_build = true;
    start(found->second);
    await(lock, has_ended);
  } else if (engine_.worked_seconds() > tuning::work_before_analysis_seconds && worth_inferring(launch)) {
    start(found->second);
  }
  if (!promotion.in_force && promotion.stage != Promotion::Stage::unwanted) {
    const KernelState& kernel = engine_.kernel(launch.kernel);
    const double seconds = engine_.costs().kernel_seconds(launch, kernel, device_at(0));
    // A launch that is queued stays whole, so the device gets no more than keeps it busy.
    const double enough = seconds > 0 ? std::max(tuning::horizon_seconds / seconds, 2.0) : 2;
    if (has_peers()) await(lock, [&] { return has_ended() || static_cast<double>(engine_.unfinished()) < enough; });
    // Some drivers compile again at a build's first launch.
    const bool repays = !kernel.has_run_on(device_at(0)) ||
                        engine_.worked_seconds() + seconds * static_cast<double>(engine_.unfinished() + 1) >
                            tuning::cold_compile_seconds;
    promotion.in_force = promotion.prepared && (repays || promotion.urgent);
  }
  if (promotion.in_force && promotion.prepared) {
    launch.kernel = *promotion.prepared;
  } else {
    launch.findings = promotion.findings;
  }
}

void Session::start(const std::shared_ptr<Promotion>& promotion) {
  if (promotion->stage != Promotion::Stage::unwanted) return;
  promotion->stage = Promotion::Stage::under_way;
  promoter_.queue.push_back(promotion);
  if (promoter_.thread.joinable()) return pump();
  promoter_.thread = std::thread([this] {
    promoter_.id = std::this_thread::get_id();
    for (Lock lock(mutex_);; promoter_.queue.pop_front()) {
      await_quietly(lock, [&] { return promoter_.ending || (promoter_.may_build && !promoter_.queue.empty()); });
      if (promoter_.ending) return;
      Promotion& next = *promoter_.queue.front();
      if (!next.dropped) promote(lock, next);
      next.stage = Promotion::Stage::ended;
      pump();
    }
  });
}

void Session::promote(Lock& lock, Promotion& promotion) {
  std::optional<KernelId> prepared;
  lock.unlock();
  try {
    // This refuses a program whose builds would each have their own variables.
    KernelSource source = translator_.with_included_files(promotion.source);
    source.expects_chunks = true;
    prepared = add_kernel(source);
    lock.lock();
    const KernelSource& built = engine_.kernel(*prepared).source();
    lock.unlock();
    inferences_.prepare(*prepared, built);
    store::save_prepared(translator_.program_key(promotion.source));
    lock.lock();
  } catch (const std::exception& error) {
    lock.lock();
    const std::string_view cause = error.what();
    promotion.findings =
        findings_with(verbatim_form(promotion.source), {std::string(cause.substr(0, cause.find('\n')))});
  }
  promotion.prepared = prepared;
  if (prepared && promotion.dropped) remove_kernel(lock, *prepared);
}

void Session::end_promoter(Lock& lock) {
  if (!promoter_.thread.joinable()) return;
  promoter_.ending = true;
  pump();
  lock.unlock();
  promoter_.thread.join();
  lock.lock();
}

}  // namespace clsel
