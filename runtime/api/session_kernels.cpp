// A session's kernels come and go.

#include "api/session.hpp"
#include "model/text.hpp"
#include "store/store.hpp"

namespace clsel {

// Returns once the first builds have ended.
const KernelState& Session::build_first(Lock& lock, KernelId id, KernelSources sources, KernelHistory history,
                                        bool everywhere) {
  const bool in_background = sources.in_background = promoter_.is_current();
  if (in_background && !promoter_.may_build) fail(Fault::failed, "the program is ending");
  const KernelState& kernel = engine_.add_kernel(id, std::move(sources), std::move(history), everywhere);
  pump();
  const auto built = [&] { return !kernel.pending(); };
  if (!in_background) {
    await(lock, built);
    return kernel;
  }
  promoter_.building = true;
  await_quietly(lock, built);
  promoter_.building = false;
  pump();
  return kernel;
}

std::vector<std::vector<std::string>> Session::kernel_names_everywhere(KernelSource program) {
  const KernelId id{new_id()};
  Lock lock(mutex_);
  const KernelState& kernel = build_first(lock, id, std::move(program), {}, true);
  std::vector<std::vector<std::string>> names(devices_.size());
  for (const DeviceId device : engine_.devices().ids()) {
    if (kernel.stage(device) == KernelState::Stage::built) names[index(device)] = kernel.signature(device).kernel_names;
  }
  engine_.remove_kernel(id);
  pump();
  return names;
}

KernelId Session::add_kernel(const KernelSource& source) {
  if (source.builtin != Builtin::none) return build(source, std::nullopt);
  Translator::Kernel kernel = translator_.translate(source);
  const bool for_tasks = source.tasks.record_bytes > 0;
  const std::string clangs_error =
      fmt::format("cannot build {}: {}", source.label,
                  kernel.error.empty() && kernel.obstacle ? kernel.obstacle->cause : kernel.error);
  if (for_tasks && (kernel.sources.empty() || !kernel.error.empty())) throw Error(Fault::bad_input, clangs_error);
  std::optional<Error> first_error;
  if (kernel.sources.empty() && !kernel.error.empty()) first_error = Error(Fault::bad_input, clangs_error);
  try {
    if (!kernel.sources.empty()) return build({std::move(kernel.sources), kernel.lead}, kernel.obstacle);
  } catch (const Error& error) {
    if (for_tasks || error.fault() != Fault::bad_input) throw;
    first_error = error;
  }
  // A driver may take what Clang has misread. If it does not, it may only have lacked the headers.
  try {
    return build(untouched(source), kernel.obstacle.value_or(Reason{"the drivers refuse its preprocessed source"}));
  } catch (const Error& error) {
    throw first_error && error.fault() == Fault::bad_input ? *first_error : error;
  }
}

KernelId Session::build(KernelSources sources, std::optional<Reason> obstacle) {
  const KernelId id{new_id()};
  const bool verbatim = sources.usual->verbatim;
  const std::string key = verbatim ? "" : fingerprint(sources.usual->name + "\n" + program_text(*sources.usual));
  KernelHistory history = verbatim ? KernelHistory{} : store::load_history(key);
  Lock lock(mutex_);
  if (!promoter_.is_current()) throw_failure(false);
  const KernelState& kernel = build_first(lock, id, std::move(sources), std::move(history));
  try {
    kernel.require_built();
  } catch (const Error&) {
    engine_.remove_kernel(id);
    pump();
    throw;
  }
  if (verbatim) return id;
  kernel_keys_[id] = key;
  if (!obstacle && !kernel.signature().shiftable)
    obstacle = {"its source could not be rewritten", "declare the accesses"};
  if (obstacle) inferences_.refuse(id, kernel.source(), std::move(*obstacle));
  return id;
}

void Session::remove_kernel(KernelId kernel) {
  Lock lock(mutex_);
  if (const auto promotion = promotions_.extract(kernel)) {
    promotion.mapped()->dropped = true;
    if (const std::optional<KernelId> prepared = promotion.mapped()->prepared) remove_kernel(lock, *prepared);
  }
  remove_kernel(lock, kernel);
}

void Session::remove_kernel(Lock& lock, KernelId kernel) {
  await(lock, [&] { return engine_.idle(kernel); });
  if (kernel_keys_.contains(kernel)) store_history(kernel);
  engine_.remove_kernel(kernel);
  pump();
  kernel_keys_.erase(kernel);
  inferences_.forget(kernel);
  checker_.forget(kernel);
}

void Session::store_history(KernelId kernel) {
  const KernelHistory& history = engine_.kernel(kernel).history();
  if (!options_.learns || history.empty()) return;
  store::save_history(kernel_keys_.at(kernel), history);
  stored_keys_.insert(kernel_keys_.at(kernel));
}

KernelSignature Session::signature(KernelId kernel) {
  const Lock lock(mutex_);
  KernelSignature signature = engine_.kernel(kernel).signature();
  // A launch that needs it waits for the promotion.
  signature.shiftable = signature.shiftable || promotions_.contains(kernel);
  return signature;
}

}  // namespace clsel
