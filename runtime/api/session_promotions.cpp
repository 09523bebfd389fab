// A kernel first runs as the program gave it, and is promoted to its rewritten form while it does.

#include <algorithm>

#include "api/session.hpp"
#include "model/tuning.hpp"
#include "store/store.hpp"
#include "transport/process.hpp"

namespace clsel {
namespace {

// Without Clang, only the names tell, in any kernel and in comments too.
bool may_use_atomics(std::string_view text) {
  for (std::size_t at = text.find("atom"); at != std::string_view::npos; at = text.find("atom", at + 1)) {
    const std::string_view name = text.substr(at);
    if (name.starts_with("atomic_")) return true;
    for (const char* operation : {"add", "sub", "inc", "dec", "xchg", "cmpxchg", "min", "max", "and", "or", "xor"}) {
      if (name.starts_with(std::string("atom_") + operation)) return true;
    }
  }
  return false;
}

// A driver's cache may overlook that a header has changed, so it gets their text.
KernelSources with_headers_pasted(Translator::Kernel kernel) {
  if (kernel.sources.empty()) reject("{}", kernel.error);
  for (std::shared_ptr<const KernelSource>& own : kernel.sources) {
    own = std::make_shared<const KernelSource>(KernelSource{.name = own->name,
                                                            .source = own->macro_checks + own->source,
                                                            .options = own->options,
                                                            .label = own->label,
                                                            .traits = {.prints = own->traits.prints},
                                                            .verbatim = true});
  }
  return {std::move(kernel.sources), kernel.lead};
}

KernelSource as_it_is(KernelSource source) {
  source.verbatim = true;
  source.traits = {.prints = program_text(source).find("printf") != std::string::npos};
  return source;
}

// While a parameter's kind is unknown, a null buffer passes for local memory or a scalar.
void recognise_null_buffers(Launch& launch, const std::vector<Parameter>& parameters) {
  for (std::size_t i = 0; i < std::min(parameters.size(), launch.arguments.size()); ++i) {
    Argument& argument = launch.arguments[i];
    const auto* scalar = std::get_if<ScalarArgument>(&argument);
    if (parameters[i].kind == ParameterKind::buffer &&
        (scalar != nullptr ? scalar->bytes == std::string(sizeof(void*), '\0')
                           : std::holds_alternative<LocalArgument>(argument)))
      argument = NullArgument{};
  }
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
  const bool forced = options_.scheduler != Scheduler::adaptive || options_.chunks > 0;
  if (forced || !source.units.empty() || source.source.empty()) return std::nullopt;
  KernelId id{};
  bool draws_tickets = false;
  try {
    if (!of_verbatim_program && store::was_prepared(translator_.program_key(source))) return std::nullopt;
    KernelSources sources =
        source.includes.files.empty() ? as_it_is(source) : with_headers_pasted(translator_.translate(source));
    draws_tickets = may_use_atomics(program_text(*sources.usual));
    id = build(std::move(sources), std::nullopt);
  } catch (const Error&) {
    return std::nullopt;
  }
  const Reason reason = devices_.size() == 1 ? Reason{lone_device_reason}
                        : has_peers()        ? Reason{"its analysis and builds had not ended", "run the program again"}
                                      : Reason{"the other devices are too slow to gain from analysing so short a run"};
  const Lock lock(mutex_);
  const auto& promotion = promotions_[id] =
      std::make_shared<Promotion>(Promotion{source, std::make_shared<const Launch::Findings>(Launch::Findings{
                                                        .obstacles = {reason}, .draws_tickets = draws_tickets})});
  if (has_peers()) start(promotion);
  return id;
}

// Any device may have to take the launch over.
bool Session::needs_promotion(const Launch& launch) const {
  std::uint64_t bytes = 0;
  std::uint64_t offsets = 0;
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    bytes += argument.buffer.bytes;
    offsets |= argument.bounds.begin;
  });
  return aliases_.any() || std::ranges::any_of(devices_, [&](const Device& device) {
           const DeviceFacts& facts = device.facts;
           // NVIDIA's driver crashes when it releases many overlapping sub-buffers that kernels have used.
           const bool takes_sub_buffers = facts.platform != nvidia_platform &&
                                          offsets % std::max<std::uint64_t>(facts.limits.alignment_bits / 8, 1) == 0;
           return (offsets != 0 && !takes_sub_buffers) ||
                  bytes > std::min(facts.max_allocation_bytes, facts.memory_bytes / 2);
         });
}

// The program has seen the verbatim kernel's limit, and perhaps a local size that its driver picked.
bool Session::would_notice(const Launch& launch, KernelId prepared) {
  const KernelSignature& before = engine_.kernel(launch.kernel).signature();
  const KernelSignature& after = engine_.kernel(prepared).signature();
  if (!launch.range.has_local()) return after.sees_groups && !has_peers();
  return after.max_group_size < std::min(before.max_group_size, launch.range.group_size());
}

void Session::choose_build(Lock& lock, Launch& launch) {
  const auto found = promotions_.find(launch.kernel);
  if (found == promotions_.end()) return;
  Promotion& promotion = *found->second;
  const auto has_ended = [&] { return promotion.stage == Promotion::Stage::ended; };
  const bool needed = needs_promotion(launch);
  if (needed && !has_ended()) {
    promotion.urgent = promoter_.may_build = true;
    start(found->second);
    std::ranges::stable_sort(promoter_.queue, std::greater(), &Promotion::urgent);
    pump();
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
    promotion.in_force = promotion.prepared && repays;
  }
  if (promotion.prepared && (needed || (promotion.in_force && !would_notice(launch, *promotion.prepared)))) {
    launch.kernel = *promotion.prepared;
    recognise_null_buffers(launch, engine_.kernel(launch.kernel).signature().parameters);
  } else {
    launch.findings = promotion.findings;
    // With peers, it soon gets clsel's local size, and so has that from the start.
    launch.driver_picks_local = !launch.range.has_local() && !has_peers();
  }
}

void Session::start(const std::shared_ptr<Promotion>& promotion) {
  if (promotion->stage != Promotion::Stage::unwanted) return;
  promotion->stage = Promotion::Stage::under_way;
  promoter_.queue.push_back(promotion);
  if (promoter_.thread.joinable()) return pump();
  promoter_.thread = std::thread([this] {
    promoter_.id = std::this_thread::get_id();
    for (Lock lock(mutex_);;) {
      await_quietly(lock, [&] { return promoter_.ending || (promoter_.may_build && !promoter_.queue.empty()); });
      if (promoter_.ending) return;
      const std::shared_ptr<Promotion> next = promoter_.queue.front();
      promoter_.queue.pop_front();
      detach_children = !next->urgent;
      if (!next->dropped) promote(lock, *next);
      next->stage = Promotion::Stage::ended;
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
    Launch::Findings findings = *promotion.findings;
    findings.obstacles = {{std::string(cause.substr(0, cause.find('\n')))}};
    promotion.findings = std::make_shared<const Launch::Findings>(std::move(findings));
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
