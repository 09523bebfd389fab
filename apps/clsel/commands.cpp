// What the subcommands share.

#include "command/commands.hpp"

#include "files/io.hpp"

namespace clsel::command {

SelectionFlags::SelectionFlags(common::CommandLine& command_line) {
  command_line.option("devices", numbers_.devices, "LIST", "use these: ids, indices, PCI addresses or parts of names");
  command_line.option("require", require_, "LIST",
                      "fp64, memory=SIZE, extension=NAME, type=cpu|gpu|accelerator, vendor=NAME");
  command_line.option("rule", rule_, "NAME", "iscalc (default), iscalc-strict, gain or all");
  command_line.option("k1", numbers_.k1, "X", "the weight of kernel time in P (100)");
  command_line.option("k2", numbers_.k2, "X", "the weight of exchange time in P (2)");
  command_line.option("c,c", numbers_.c, "X", "isCalc holds when P <= c * max(P) (0.8)");
  command_line.option("expected-runtime", numbers_.expected_seconds, "SECONDS", "let probing take at most 1% of this");
}

SelectionOptions SelectionFlags::options() const {
  SelectionOptions options = numbers_;
  options.devices = setting(options.devices, "CLSEL_DEVICES");
  options.rule = parse_rule(setting(rule_, "CLSEL_RULE", "iscalc"));
  options.requirements = parse_requirements(require_);
  check(options);
  return options;
}

void SelectionFlags::pass_on(SplitSettings& settings) const {
  const SelectionOptions own = options();
  std::tie(settings.devices, settings.require, settings.k1, settings.k2, settings.c, settings.expected_seconds) =
      std::tie(own.devices, require_, own.k1, own.k2, own.c, own.expected_seconds);
  settings.rule = name_of(own.rule);
}

void refuse_same_file(const std::string& summary, const std::string& trace) {
  if (files::same_file(summary, trace)) reject("--summary and --trace both name {}; give each its own file", trace);
}

void note(std::string_view text) { fmt::print(stderr, "clsel: {}\n", text); }

void note_warnings(const std::vector<std::string>& warnings) {
  for (const std::string& warning : warnings) note("warning: " + warning);
}

}  // namespace clsel::command
