#include "api/inference.hpp"

#include <algorithm>

#include "api/translator.hpp"
#include "model/error.hpp"
#include "model/text.hpp"
#include "model/version.hpp"
#include "opencl/clock.hpp"
#include "store/store.hpp"
#include "transport/child.hpp"

namespace clsel {
namespace {

constexpr std::size_t most_launches = 4096;

ProgramOutline outline_program(const KernelSource& source, const std::string& name) {
  const store::Key key{name, fmt::format("clsel {}, outlines {}", version(), outline_version)};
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
  std::erase_if(programs_, [](const auto& entry) { return entry.second.expired(); });
  Kernel kernel{programs_[name].lock()};
  if (!kernel.program)
    programs_[name] = kernel.program = std::make_shared<ProgramOutline>(outline_program(source, name));
  const ProgramOutline& program = *kernel.program;
  const auto found = std::ranges::find(program.kernels, source.name, &KernelOutline::name);
  kernel.outline =
      found != program.kernels.end()
          ? *found
          : KernelOutline{source.name,
                          {{program.obstacle.empty() ? "Clang does not find the kernel" : program.obstacle}}};
  return kernel;
}

void Inferences::complete(Launch& launch, const KernelSource& source, std::uint64_t parts, double worth_seconds) {
  auto known = kernels_.find(launch.kernel);
  if (known == kernels_.end()) known = kernels_.emplace(launch.kernel, outline(source)).first;
  Kernel& kernel = known->second;
  if (worth_seconds == 0) return apply(infer_coarsely(kernel.outline, launch), launch);
  if (kernel.launches.size() >= most_launches) kernel.launches.clear();
  const std::string key = inference_key(kernel.outline, launch);
  auto inferred = kernel.launches.find(key);
  if (inferred == kernel.launches.end()) {
    if (kernel.seconds > worth_seconds) return apply(infer_coarsely(kernel.outline, launch), launch);
    const double start = now();
    inferred = kernel.launches.emplace(key, infer(kernel.outline, launch, parts)).first;
    kernel.seconds = now() - start;
  }
  apply(inferred->second, launch);
}

}  // namespace clsel
