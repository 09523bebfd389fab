#include "api/macro_probe.hpp"

#include <fmt/core.h>

#include <set>

namespace clsel {
namespace {

// Beside the 64 bits of a value.
constexpr int defined_bit = 64;
constexpr int negative_bit = 65;

std::string answer_name(std::size_t question, int bit) { return fmt::format("clsel_macro_{}_{}", question, bit); }

// It has the type that OpenCL gives its own limits, such as UINT_MAX and INT_MIN.
std::string literal(std::uint64_t bits, bool negative) {
  return negative            ? fmt::format("(-{} - 1)", ~bits)
         : bits <= INT32_MAX ? std::to_string(bits)
                             : fmt::format("{:#x}", bits);
}

}  // namespace

std::string macro_probe(const std::vector<Macro>& questions) {
  const auto kernel = [](const std::string& name) {
    return fmt::format("__kernel void {}(__global int* p) {{}}\n", name);
  };
  std::string text = kernel("clsel_macros");
  for (std::size_t i = 0; i < questions.size(); ++i) {
    const std::string& name = questions[i].name;
    text += fmt::format("#ifdef {}\n{}", name, kernel(answer_name(i, defined_bit)));
    for (int bit = 0; bit < 64 && questions[i].evaluated; ++bit)
      text += fmt::format("#if ({} + 0) >> {} & 1\n{}#endif\n", name, bit, kernel(answer_name(i, bit)));
    if (questions[i].evaluated)
      text += fmt::format("#if ({} + 0) < 0\n{}#endif\n", name, kernel(answer_name(i, negative_bit)));
    text += "#endif\n";
  }
  return text;
}

std::vector<Macro> read_macro_probe(std::vector<Macro> questions, const std::vector<std::string>& kernel_names) {
  const std::set<std::string> built(kernel_names.begin(), kernel_names.end());
  for (std::size_t i = 0; i < questions.size(); ++i) {
    const auto has = [&](int bit) { return built.contains(answer_name(i, bit)); };
    questions[i].defined = has(defined_bit);
    if (!questions[i].defined || !questions[i].evaluated) continue;
    std::uint64_t bits = 0;
    for (int bit = 0; bit < 64; ++bit) bits |= std::uint64_t{has(bit)} << bit;
    questions[i].value = literal(bits, has(negative_bit));
  }
  return questions;
}

std::string macro_checks(const std::vector<Macro>& macros) {
  std::string text;
  for (const Macro& macro : macros) {
    text += fmt::format("#if {}defined({})", macro.defined ? "!" : "", macro.name);
    if (macro.defined && macro.evaluated) text += fmt::format(" || ({} + 0) != {}", macro.name, macro.value);
    text += fmt::format("\n#error the macro {} is not what this compiler said earlier\n#endif\n", macro.name);
  }
  return text;
}

}  // namespace clsel
