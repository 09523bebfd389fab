#include "compiler/rewrite.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "model/text.hpp"

namespace clsel::compiler {
namespace {

// A work-item function that must describe the launch and not the chunk, and the body that takes its place. `$` stands
// for the prefix of added names. The three values for the bit b of the geometry are $b_0, $b_1 and $b_2.
struct Replacement {
  std::string_view name;
  std::uint8_t geometry;
  std::string_view value;
};

constexpr std::array<Replacement, 5> replacements{{
    {"get_group_id", first_groups, "get_group_id($d) + ($d == 0 ? $1_0 : $d == 1 ? $1_1 : $d == 2 ? $1_2 : 0)"},
    {"get_num_groups", group_counts, "$d == 0 ? $2_0 : $d == 1 ? $2_1 : $d == 2 ? $2_2 : 1"},
    {"get_global_size", global_sizes, "$d == 0 ? $4_0 : $d == 1 ? $4_1 : $d == 2 ? $4_2 : 1"},
    {"get_global_offset", global_offsets, "$d == 0 ? $8_0 : $d == 1 ? $8_1 : $d == 2 ? $8_2 : 0"},
    {"get_global_linear_id", global_sizes | global_offsets,
     "((get_global_id(2) - $8_2) * $4_1 + get_global_id(1) - $8_1) * $4_0 + get_global_id(0) - $8_0"},
}};

const Replacement* replacement_of(const Call& call) {
  const auto* found = std::ranges::find(replacements, call.name, &Replacement::name);
  return found != replacements.end() ? found : nullptr;
}

bool is_marked(const Call& call) { return call.on_global && call.name.starts_with("atom"); }

// Each place may be met twice, where a macro of OpenCL uses its argument twice.
class Edits {
 public:
  void replace(std::size_t offset, std::size_t size, std::string text) { edits_[{offset, size}] = std::move(text); }
  /// Behind what was inserted there before.
  void insert(std::size_t offset, const std::string& text) {
    if (seen_.emplace(offset, text).second) edits_[{offset, 0}] += text;
  }

  std::string applied_to(const std::string& text) const {
    std::string result;
    std::size_t done = 0;
    for (const auto& [place, own] : edits_) {
      result.append(text, done, place.first - done).append(own);
      done = place.first + place.second;
    }
    return result.append(text, done);
  }

 private:
  std::map<std::pair<std::size_t, std::size_t>, std::string> edits_;
  std::set<std::pair<std::size_t, std::string>> seen_;
};

class Rewriter {
 public:
  Rewriter(const std::vector<SourceUnit>& units, const std::vector<UnitSyntax>& syntax, const std::string& task_kernel)
      : prefix_(unused_prefix(units)) {
    for_each_definition(syntax, [&](const Function& function) {
      KernelTraits& own = traits_.try_emplace(function.name, KernelTraits{function.name, 0, false, 16}).first->second;
      own.sees_groups = own.sees_groups || function.sees_groups;
      if (function.alignment > own.alignment) own.alignment = KernelTraits{}.alignment;
      if (function.is_kernel && (task_kernel.empty() || function.name == task_kernel))
        own.buffers = static_cast<std::uint32_t>(function.buffers.size());
    });
    for (bool changed = true; std::exchange(changed, false);) {
      for_each_definition(syntax, [&](const Function& function) {
        KernelTraits& own = traits_.at(function.name);
        const KernelTraits before = own;
        for (const Call& call : function.calls) add(own, traits_of(call), task_kernel.empty());
        changed = changed || own.fields() != before.fields();
      });
    }
  }

  const KernelTraits& traits(const std::string& name) const { return traits_.at(name); }

  std::string rewrite(const std::string& text, const UnitSyntax& syntax, std::size_t unit) {
    edits_ = {};
    helpers_.clear();
    unit_ = unit;
    for (const Function& function : syntax.functions) {
      const auto own = traits_.find(function.name);
      if (own == traits_.end()) continue;
      declare(function, own->second, text);
      if (function.body && own->second.buffers > 0) shift_pointers(function, *function.body);
      for (const Call& call : function.calls) pass_on(call, own->second);
    }
    std::string helpers;
    for (const auto& [head, body] : helpers_) helpers += fmt::format("{0};\n{0} {{ {1} }}\n", head, body);
    return helpers + edits_.applied_to(text);
  }

 private:
  template <class Visit>
  static void for_each_definition(const std::vector<UnitSyntax>& syntax, Visit&& visit) {
    for (const UnitSyntax& unit : syntax) {
      for (const Function& function : unit.functions) {
        if (function.body) visit(function);
      }
    }
  }

  static void add(KernelTraits& caller, const KernelTraits& callee, bool with_parameters) {
    caller.sees_groups = caller.sees_groups || callee.sees_groups;
    caller.alignment = std::max(caller.alignment, callee.alignment);
    caller.prints = caller.prints || callee.prints;
    if (!with_parameters) return;
    caller.geometry |= callee.geometry;
    caller.marks_atomics = caller.marks_atomics || callee.marks_atomics;
  }

  bool is_own(const Call& call) const { return call.declared && traits_.contains(call.name); }

  KernelTraits traits_of(const Call& call) const {
    if (is_own(call)) return traits_.at(call.name);
    const auto has = [&](const char* part) { return call.name.find(part) != std::string::npos; };
    const Replacement* replacement = replacement_of(call);
    return {.geometry = replacement != nullptr ? replacement->geometry : std::uint8_t{0},
            .sees_groups = has("local") || has("group") || has("barrier"),
            .alignment = 0,
            .prints = call.name == "printf",
            .marks_atomics = is_marked(call)};
  }

  std::string prefixed(std::string_view text) const {
    std::string result;
    for (const char c : text) result += c == '$' ? prefix_ : std::string(1, c);
    return result;
  }

  // The added parameters of a function, or the arguments for them. Only the driver's call of a kernel shifts.
  std::string added(const KernelTraits& traits, bool typed) const {
    std::vector<std::string> items;
    const char* type = typed ? "ulong " : "";
    for (std::uint32_t i = 0; i < traits.buffers; ++i) items.push_back(typed ? fmt::format("ulong $shift_{}", i) : "0");
    for (const Geometry part : all_geometry) {
      for (int d = 0; d < 3 && (traits.geometry & part) != 0; ++d)
        items.push_back(fmt::format("{}${}_{}", type, static_cast<int>(part), d));
    }
    if (traits.marks_atomics) items.emplace_back(typed ? "__global uchar* $marks" : "$marks");
    return prefixed(join(items, ", "));
  }

  void extend(const List& list, const std::string& more) {
    if (!more.empty()) edits_.insert(list.close, (list.empty ? "" : ", ") + more);
  }

  void declare(const Function& function, const KernelTraits& traits, const std::string& text) {
    const List& list = function.parameters;
    const std::string more = added(traits, true);
    const std::size_t word = std::string_view(text).substr(0, list.close).find("void", list.start);
    if (list.empty && !more.empty() && word != std::string::npos) edits_.replace(word, 4, "");
    extend(list, more);
  }

  // A wrapper kernel would be simpler, but corrupts `__local` arrays on PoCL.
  void shift_pointers(const Function& function, std::size_t body) {
    for (std::size_t i = 0; i < function.buffers.size(); ++i) {
      const BufferParameter& buffer = function.buffers[i];
      if (buffer.uses.empty()) continue;
      const std::string copy = fmt::format("{}buffer_{}", prefix_, i);
      const std::string target = buffer.assignable ? buffer.name : fmt::format("__typeof__({}) {}", buffer.name, copy);
      edits_.insert(body + 1, fmt::format(" {0} = ({1} void*)(({1} char*){2} - {3}shift_{4});", target,
                                          buffer.constant ? "__constant" : "__global", buffer.name, prefix_, i));
      for (std::size_t k = 0; k < buffer.uses.size() && !buffer.assignable; ++k)
        edits_.replace(buffer.uses[k], buffer.name.size(), copy);
    }
  }

  void pass_on(const Call& call, const KernelTraits& caller) {
    const Replacement* replacement = replacement_of(call);
    if (is_own(call)) {
      extend(call.arguments, added(traits_.at(call.name), false));
    } else if (replacement != nullptr && caller.geometry != 0) {
      const KernelTraits needs{.geometry = replacement->geometry};
      const std::string name = fmt::format("{}{}_{}", prefix_, call.name, unit_);
      const std::string dimension = call.arguments.empty ? "" : prefixed("uint $d, ");
      helpers_[fmt::format("size_t {}({}{})", name, dimension, added(needs, true))] =
          fmt::format("return {};", prefixed(replacement->value));
      edits_.replace(call.arguments.start, call.name.size(), name);
      extend(call.arguments, added(needs, false));
    } else if (is_marked(call) && caller.marks_atomics) {
      const std::string name = fmt::format("{}mark_{}", prefix_, unit_);
      helpers_[prefixed(fmt::format("void {}(__global uchar* $marks, uint $at)", name))] =
          prefixed("if ($marks != 0) $marks[$at] = 1;");
      edits_.insert(call.begin, fmt::format("({}({}marks, {}), ", name, prefix_, call.line % atomic_marks));
      edits_.replace(call.arguments.close, 1, "))");
    }
  }

  std::string prefix_;
  std::map<std::string, KernelTraits> traits_;  // Of all functions that the program defines.
  std::size_t unit_ = 0;
  Edits edits_;
  std::map<std::string, std::string> helpers_;  // Bodies by their heads.
};

}  // namespace

std::string unused_prefix(const std::vector<SourceUnit>& units) {
  std::string prefix = "clsel_";
  const auto has_it = [&](const SourceUnit& unit) { return unit.source.find(prefix) != std::string::npos; };
  for (int number = 0; std::ranges::any_of(units, has_it); ++number) prefix = fmt::format("clsel{}_", number);
  return prefix;
}

Rewritten rewrite(const std::vector<SourceUnit>& units, const std::vector<UnitSyntax>& syntax,
                  const std::string& task_kernel) {
  Rewriter rewriter(units, syntax, task_kernel);
  Rewritten result;
  const bool editable = std::ranges::all_of(syntax, &UnitSyntax::editable);
  for (std::size_t i = 0; i < units.size(); ++i) {
    for (const Function& function : syntax[i].functions) {
      if (function.is_kernel && function.body) result.kernels.push_back(rewriter.traits(function.name));
    }
    if (editable) result.units.push_back(rewriter.rewrite(units[i].source, syntax[i], i));
  }
  return result;
}

}  // namespace clsel::compiler
