#include "api/inference.hpp"

#include <algorithm>

#include "api/translator.hpp"
#include "model/error.hpp"
#include "model/text.hpp"
#include "opencl/clock.hpp"
#include "store/store.hpp"
#include "transport/child.hpp"

namespace clsel {
namespace {

// The footprints that are remembered for each kernel.
constexpr std::size_t most_launches = 4096;

ProgramOutline outline_program(const KernelSource& source, const std::string& name) {
  const store::Key key{name, compiler_stamp()};
  if (auto stored = store::load_outline(key)) return std::move(*stored);
  auto answer = ask_child(source, compiler_patience_seconds, compiler_patience_seconds, compiler_helper);
  if (const auto* lost = std::get_if<ChildLost>(&answer))
    return {fmt::format("{} has failed: {}", compiler_helper, lost->reason)};
  ProgramOutline program = std::get<ProgramOutline>(std::get<Message>(std::move(answer)));
  store::save_outline(key, program);
  return program;
}

}  // namespace

Inferences::Kernel Inferences::outline(const KernelSource& source) {
  const std::string name = fingerprint(program_text(source));
  std::unique_lock lock(mutex_);
  std::erase_if(programs_, [](const auto& entry) { return entry.second.expired(); });
  Kernel kernel{programs_[name].lock()};
  lock.unlock();
  if (!kernel.program) {
    kernel.program = std::make_shared<ProgramOutline>(outline_program(source, name));
    lock.lock();
    programs_[name] = kernel.program;
  }
  const ProgramOutline& program = *kernel.program;
  const auto found = std::ranges::find(program.kernels, source.name, &KernelOutline::name);
  kernel.outline =
      found != program.kernels.end()
          ? *found
          : KernelOutline{source.name,
                          {{program.obstacle.empty() ? "Clang does not find the kernel" : program.obstacle}}};
  if (!kernel.outline.obstacles.empty()) kernel.outline.prints = source.traits.prints;
  return kernel;
}

Inferences::Kernel& Inferences::find(KernelId id, const KernelSource& source) {
  std::unique_lock lock(mutex_);
  if (const auto known = kernels_.find(id); known != kernels_.end()) return known->second;
  lock.unlock();
  Kernel kernel = outline(source);
  lock.lock();
  return kernels_.emplace(id, std::move(kernel)).first->second;
}

void Inferences::refuse(KernelId kernel, const KernelSource& source, Reason reason) {
  const std::lock_guard lock(mutex_);
  kernels_[kernel].outline = {.name = source.name, .obstacles = {std::move(reason)}, .prints = source.traits.prints};
}

void Inferences::forget(KernelId kernel) {
  const std::lock_guard lock(mutex_);
  kernels_.erase(kernel);
}

double Inferences::complete(Launch& launch, const KernelSource& source, std::uint64_t parts, double worth_seconds) {
  Kernel& kernel = find(launch.kernel, source);
  if (kernel.launches.size() >= most_launches) kernel.launches.clear();
  const std::string key = worth_seconds > 0 ? inference_key(kernel.outline, launch) : "";
  auto inferred = kernel.launches.find(key);
  const bool fresh = inferred == kernel.launches.end();
  if (fresh && kernel.seconds >= worth_seconds) {
    apply(infer_coarsely(kernel.outline, launch), launch);
    return 0;
  }
  if (fresh) {
    const double start = now();
    inferred = kernel.launches.emplace(key, infer(kernel.outline, launch, parts)).first;
    kernel.seconds = now() - start;
  }
  apply(inferred->second.wanted_tables.empty() ? inferred->second : with_tables(kernel, launch, parts, key), launch);
  return fresh ? kernel.seconds : 0;
}

const Inferred& Inferences::with_tables(Kernel& kernel, const Launch& launch, std::uint64_t parts, std::string key) {
  const Inferred& without = kernel.launches.at(key);
  std::map<BufferId, std::optional<std::uint64_t>> versions;
  std::vector<std::pair<std::uint32_t, const BufferArgument*>> wanted;
  for (const std::uint32_t position : without.wanted_tables) {
    const auto& argument = std::get<BufferArgument>(launch.arguments[position]);
    const auto [version, fresh] = versions.try_emplace(argument.buffer.id);
    if (fresh && tables_.version) version->second = tables_.version(argument.buffer.id);
    if (!version->second) continue;
    key += fmt::format(" {}:{}", position, version->second.value_or(0));
    wanted.emplace_back(position, &argument);
  }
  if (const auto known = kernel.launches.find(key); known != kernel.launches.end()) return known->second;
  analysis::Tables tables;
  for (const auto& [position, argument] : wanted) {
    const ByteRange bytes = intersect(argument->bounds, argument->buffer.whole());
    if (const std::byte* data = tables_.contents(argument->buffer))
      tables[position] = {data + bytes.begin, bytes.size()};
  }
  return kernel.launches.emplace(key, infer(kernel.outline, launch, parts, tables)).first->second;
}

}  // namespace clsel
