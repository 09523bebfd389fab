#include "api/translator.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "api/macro_probe.hpp"
#include "model/error.hpp"
#include "model/text.hpp"
#include "model/version.hpp"
#include "opencl/task_source.hpp"
#include "store/store.hpp"
#include "transport/child.hpp"
#include "transport/helpers.hpp"

namespace clsel {
namespace {

// The translations that are kept in memory.
constexpr std::size_t most_programs = 64;

// Other threads may translate while this one waits for a compiler.
template <class Work>
auto unlocked(std::mutex& mutex, Work&& work) {
  mutex.unlock();
  const std::unique_ptr<std::mutex, decltype([](std::mutex* held) { held->lock(); })> relock(&mutex);
  return work();
}

// All kernels of a program have the same.
std::string key_of(KernelSource source) {
  if (source.tasks.record_bytes == 0) source.name.clear();
  source.expects_chunks = false;
  return fingerprint(encode(source));
}

// The options that may change a compiler's macros.
std::string language_options(const KernelSource& source) {
  std::vector<std::string> words = split(source.units.empty() ? source.options : source.units.front().options, ' ');
  std::erase_if(words, [](const std::string& word) { return !word.starts_with("-cl-"); });
  return join(words, " ");
}

bool can_be_kept(const Translation& translation) { return !translation.units.empty() && !translation.uses_disk; }

store::Key stored_as(const std::string& name, const std::string& compiler) {
  return {fingerprint(name + compiler), compiler_stamp()};
}

KernelSource source_of(KernelSource source, const Translation& translation) {
  std::vector<SourceUnit> units = units_of(source);
  for (std::size_t i = 0; i < units.size(); ++i) {
    units[i] = translation.units.empty() ? SourceUnit{fmt::format("#error {}\n", printable(translation.error))}
                                         : SourceUnit{translation.units[i].source, translation.units[i].options};
  }
  set_units(source, std::move(units));
  if (source.tasks.record_bytes > 0) source.name = task_kernel_name(source.name);
  const auto traits = std::ranges::find(translation.kernels, source.name, &KernelTraits::name);
  source.traits = traits != translation.kernels.end() ? *traits : untouched(source).traits;
  source.macro_checks = macro_checks(translation.macros);
  source.rewritten = translation.rewritten;
  return source;
}

// Drivers cut their options at every space.
void add_folder(const std::filesystem::path& folder, std::string& options) {
  const std::string path = folder.empty() ? "" : std::filesystem::absolute(folder).string();
  if (!path.empty() && path.find_first_of(" \"") == std::string::npos) options += " -I" + path;
}

Reason difference(const Translation& a, const Translation& b) {
  std::vector<std::string> names;
  for (const Macro& macro : a.macros) {
    const auto other = std::ranges::find(b.macros, macro.name, &Macro::name);
    if (other != b.macros.end() && (other->defined != macro.defined || other->value != macro.value))
      names.push_back(macro.name);
  }
  return {fmt::format("its code differs between the devices, by {}", join(names, ", ")),
          "select devices of one kind, or let all take the same branch"};
}

}  // namespace

std::string compiler_stamp() {
  static const std::string stamp = [] {
    try {
      const std::string path = helper_path(compiler_helper);
      return fmt::format("clsel {}, {} bytes of {}", version(), std::filesystem::file_size(path),
                         std::filesystem::last_write_time(path).time_since_epoch().count());
    } catch (const std::runtime_error&) {
      fail(Fault::failed, "this clsel was built without Clang, so it cannot read kernels");
    }
  }();
  return stamp;
}

Translator::Translator(const std::vector<Device>& devices, Probe probe) : probe_(std::move(probe)) {
  for (const Device& device : devices) {
    const DeviceFacts& facts = device.facts;
    const std::string name =
        join({facts.platform, facts.name, facts.driver_version, join(facts.extensions, " ")}, "\n");
    compiler_of_.push_back(static_cast<std::size_t>(std::ranges::find(compilers_, name) - compilers_.begin()));
    if (compiler_of_.back() == compilers_.size()) compilers_.push_back(name);
  }
}

std::vector<Macro>& Translator::macros_of(std::size_t compiler, const std::string& options) {
  const auto [known, fresh] = macros_.try_emplace({compiler, options});
  if (fresh) known->second = store::load_macros(stored_as(options, compilers_[compiler]));
  return known->second;
}

// All compilers are asked at once, since they will have much the same questions.
void Translator::ask(const std::vector<Macro>& questions, const std::string& options) {
  const std::vector<std::vector<std::string>> names = unlocked(mutex_, [&] {
    return probe_({.source = macro_probe(questions), .options = options, .label = "clsel's probe of macros"});
  });
  for (std::size_t compiler = 0; compiler < compilers_.size(); ++compiler) {
    std::vector<std::string> built;
    for (std::size_t device = 0; device < names.size() && built.empty(); ++device) {
      if (compiler_of_[device] == compiler) built = names[device];
    }
    // Without an answer the names count as undefined, which the checks of a later build put to the test.
    std::vector<Macro>& known = macros_of(compiler, options);
    for (const Macro& answer : read_macro_probe(questions, built)) {
      if (std::ranges::none_of(known, [&](const Macro& old) { return old.answers(answer); })) known.push_back(answer);
    }
    if (!built.empty()) store::save_macros(stored_as(options, compilers_[compiler]), known);
  }
}

Translation Translator::translate_for(std::size_t compiler, const KernelSource& source) {
  const store::Key key = stored_as(key_of(source), compilers_[compiler]);
  if (auto stored = store::load_translation(key)) return std::move(*stored);
  const std::string options = language_options(source);
  while (true) {
    const Message request = Translate{source, macros_of(compiler, options)};
    auto answer = unlocked(mutex_, [&] {
      return ask_child(request, compiler_patience_seconds, compiler_patience_seconds, compiler_helper);
    });
    if (const auto* lost = std::get_if<ChildLost>(&answer))
      fail(Fault::failed, "{}, which needs Clang's libraries, has failed: {}", compiler_helper, lost->reason);
    Translation translation = std::get<Translation>(std::get<Message>(std::move(answer)));
    if (!translation.questions.empty()) {
      ask(translation.questions, options);
      continue;
    }
    const std::vector<Macro> certain = store::load_macros(stored_as(options, compilers_[compiler]));
    const auto is_certain = [&](const Macro& macro) {
      return std::ranges::count(certain, macro.name, &Macro::name) > 0;
    };
    if (can_be_kept(translation) && std::ranges::all_of(translation.macros, is_certain))
      store::save_translation(key, translation);
    return translation;
  }
}

Translator::Program Translator::translate_program(const KernelSource& source) {
  if (const auto known = programs_.find(key_of(source)); known != programs_.end()) return known->second;
  Program program;
  for (std::size_t compiler = 0; compiler < compilers_.size(); ++compiler) {
    const auto suits = [&](const auto& other) {
      const std::vector<Macro>& own = macros_of(compiler, language_options(source));
      return std::ranges::all_of(other->macros, [&](const Macro& macro) {
        const auto same = [&](const Macro& known) {
          return known.answers(macro) && known.defined == macro.defined &&
                 (!macro.evaluated || known.value == macro.value);
        };
        return std::ranges::any_of(own, same);
      });
    };
    const auto twin = std::ranges::find_if(program, suits);
    program.push_back(twin != program.end() ? *twin
                                            : std::make_shared<const Translation>(translate_for(compiler, source)));
  }
  if (std::ranges::all_of(program, [](const auto& one) { return can_be_kept(*one); })) remember(source, program);
  return program;
}

void Translator::remember(const KernelSource& source, const Program& program) {
  if (programs_.size() >= most_programs) programs_.clear();
  programs_[key_of(source)] = program;
}

Translator::Kernel Translator::translate(const KernelSource& source) {
  const std::lock_guard lock(mutex_);
  Program program;
  try {
    program = translate_program(source);
  } catch (const Error& error) {
    return {.obstacle = Reason{error.what(), "declare the accesses"}};
  }
  const auto lead = std::ranges::find_if(program, [](const auto& one) { return !one->units.empty(); });
  const Translation& first = lead != program.end() ? **lead : *program.front();
  Kernel kernel{.error = first.error};
  if (!first.error.empty())
    kernel.obstacle = {"Clang cannot read its source: " + first.error.substr(0, first.error.find('\n')),
                       "declare the accesses"};
  if (lead == program.end()) return kernel;

  std::map<const Translation*, std::shared_ptr<const KernelSource>> made;
  for (const std::size_t compiler : compiler_of_) {
    const Translation& own = *program[compiler];
    if (&own == &first) kernel.lead = kernel.sources.size();
    if (!own.units.empty() && own.code_fingerprint != first.code_fingerprint) kernel.obstacle = difference(first, own);
    if (!made.contains(&own)) {
      KernelSource complete = source_of(source, own);
      complete.expects_chunks = source.expects_chunks || compiler_of_.size() > 1;
      made[&own] = std::make_shared<const KernelSource>(std::move(complete));
    }
    kernel.sources.push_back(made[&own]);
  }
  return kernel;
}

KernelSource Translator::with_included_files(KernelSource source) {
  const std::lock_guard lock(mutex_);
  Program program;
  try {
    program = translate_program(source);
  } catch (const Error&) {
    return source;
  }
  std::vector<SourceUnit> units = units_of(source);
  for (const auto& translation : program) {
    if (!translation->variable.empty())
      reject(
          "the variable {} is in global memory, but each device and each build would have its own; keep it in a "
          "buffer, or make it __constant",
          translation->variable);
    for (std::size_t i = 0; i < translation->units.size(); ++i) {
      Includes& includes = units[i].includes;
      for (const SourceFile& file : translation->units[i].includes.files) {
        if (std::ranges::count(includes.files, file.path, &SourceFile::path) == 0) includes.files.push_back(file);
        for (std::string* folder : {&includes.source_folder, &includes.base_folder})
          *folder = std::filesystem::absolute(folder->empty() ? "." : *folder);
      }
    }
  }
  set_units(source, std::move(units));
  if (std::ranges::none_of(program, [](const auto& one) { return one->units.empty(); })) remember(source, program);
  return source;
}

store::Key Translator::program_key(const KernelSource& source) const {
  return stored_as(key_of(source), join(compilers_, "\n"));
}

KernelSource untouched(KernelSource source) {
  std::vector<SourceUnit> units = units_of(source);
  for (SourceUnit& unit : units) {
    const std::filesystem::path base = unit.includes.base_folder;
    const std::vector<std::string> words = split(unit.options, ' ');
    for (std::size_t i = 0; i < words.size() && !base.empty(); ++i) {
      if (!words[i].starts_with("-I")) continue;
      add_folder(base / (words[i] == "-I" && i + 1 < words.size() ? words[i + 1] : words[i].substr(2)), unit.options);
    }
    add_folder(unit.includes.source_folder, unit.options);
    if (unit.source.starts_with(byte_order_mark)) unit.source.erase(0, byte_order_mark.size());
    for (const SourceFile& file : std::exchange(unit.includes, {}).files) {
      if (file.path.starts_with(given_headers))
        unit.includes.files.push_back({file.path.substr(given_headers.size() + 1), file.text});
    }
  }
  set_units(source, std::move(units));
  source.traits = {.prints = program_text(source).find("printf") != std::string::npos};
  return source;
}

}  // namespace clsel
