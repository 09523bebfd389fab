#include "compiler/translate.hpp"

#include <algorithm>

#include "compiler/preprocess.hpp"
#include "compiler/rewrite.hpp"
#include "model/error.hpp"
#include "model/text.hpp"

namespace clsel::compiler {
namespace {

void append_task_loop(const KernelSource& source, SourceUnit& unit, UnitSyntax& syntax) {
  const auto is_it = [&](const Function& function) { return function.name == source.name && function.body; };
  const auto found = std::ranges::find_if(syntax.functions, is_it);
  const std::optional<TaskFunction> task = found != syntax.functions.end() ? found->task : std::nullopt;
  if (!task) reject("the source must have a function `void {}(ulong index, Record record, ...)`", source.name);
  unit.source += task_loop(*task, source.tasks.record_bytes, unused_prefix({unit}));
  syntax = read_functions(unit);
}

// With just these macros, so that the text depends on no others.
Translation translate_with(const KernelSource& source, const std::vector<Macro>& macros) {
  Translation result{.macros = macros};
  std::string tokens;
  std::set<std::string> names;
  for (const SourceUnit& unit : units_of(source)) {
    Preprocessed done = preprocess(unit, source.label, macros);
    result.questions.insert(result.questions.end(), done.questions.begin(), done.questions.end());
    result.uses_disk = result.uses_disk || done.looks_for_files || !done.unit.includes.files.empty();
    result.error += done.errors;
    result.units.push_back(std::move(done.unit));
    tokens += done.tokens;
    names.merge(done.names);
  }
  if (!result.questions.empty() || !result.error.empty())
    return {.questions = result.questions, .macros = macros, .error = result.error};
  result.code_fingerprint = fingerprint(tokens);

  try {
    std::vector<UnitSyntax> syntax;
    for (const SourceUnit& unit : result.units) syntax.push_back(read_functions(unit));
    for (const UnitSyntax& unit : syntax) result.variable = std::max(result.variable, unit.variable);
    for (const std::string& name : syntax.front().predefined) {
      const Macro question{name, true};
      if (names.contains(name) && std::ranges::none_of(macros, [&](const Macro& own) { return own.answers(question); }))
        result.questions.push_back(question);
    }
    const bool for_tasks = source.tasks.record_bytes > 0;
    if (for_tasks) append_task_loop(source, result.units.front(), syntax.front());
    Rewritten rewritten = rewrite(result.units, syntax, for_tasks ? task_kernel_name(source.name) : "");
    result.kernels = std::move(rewritten.kernels);
    if (!source.unlinked) result.rewritten = std::move(rewritten.units);
  } catch (const Error& error) {
    result.error = error.what();
  }
  return result;
}

}  // namespace

Translation translate(const Translate& request) {
  // An answer can lead into a branch that asks more.
  for (std::vector<Macro> used;;) {
    Translation result = translate_with(request.source, used);
    if (result.questions.empty()) return result;
    std::vector<Macro> open;
    for (const Macro& question : result.questions) {
      const auto answers = [&](const Macro& macro) { return macro.answers(question); };
      const auto known = std::ranges::find_if(request.macros, answers);
      if (known == request.macros.end()) {
        if (std::ranges::count(open, question) == 0) open.push_back(question);
      } else if (std::ranges::none_of(used, answers)) {
        std::erase_if(used, [&](const Macro& macro) { return macro.name == question.name; });
        used.push_back(question.evaluated ? *known : Macro{known->name, false, known->defined});
      }
    }
    if (!open.empty()) return {.questions = open};
  }
}

}  // namespace clsel::compiler
