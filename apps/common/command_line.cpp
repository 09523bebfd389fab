#include "common/command_line.hpp"

#include <boost/program_options.hpp>
#include <charconv>
#include <cmath>
#include <cstring>
#include <iostream>

#include "files/io.hpp"

namespace common {

namespace po = boost::program_options;

struct CommandLine::Parser {
  struct Operand {
    std::string placeholder;
    std::string* value;
    bool required;
  };

  void add(const char* name, const char* placeholder, const char* help,
           const std::function<void(const std::string&)>& take) {
    options.add_options()(name, po::value<std::string>()->value_name(placeholder)->notifier(take), help);
  }

  template <class Number>
  void add_number(const char* name, Number& value, const char* placeholder, const char* help, const char* kind,
                  Number least) {
    add(name, placeholder, help, [=, &value](const std::string& text) {
      const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
      if (error != std::errc{} || end != text.data() + text.size() || !std::isfinite(value) || value < least) {
        files::refuse("--{} needs {} from {} on, not \"{}\"", std::string_view(name, std::strcspn(name, ",")), kind,
                      least, text);
      }
    });
  }

  std::string usage;
  std::string purpose;
  po::options_description options{"Options", 100};
  std::vector<Operand> operands;
};

CommandLine::CommandLine(std::string usage, std::string purpose)
    : parser_(new Parser{std::move(usage), std::move(purpose)}) {
  parser_->options.add_options()("help,h", "show this help");
}

CommandLine::~CommandLine() = default;

void CommandLine::flag(const char* name, bool& value, const char* help) {
  parser_->options.add_options()(name, po::bool_switch(&value), help);
}

void CommandLine::option(const char* name, std::string& value, const char* placeholder, const char* help) {
  parser_->add(name, placeholder, help, [name, &value](const std::string& text) {
    if (text.empty()) files::refuse("--{} is empty", name);
    if (text.starts_with("--")) files::refuse("--{} needs a value, and {} looks like an option", name, text);
    value = text;
  });
}

void CommandLine::option(const char* name, double& value, const char* placeholder, const char* help) {
  parser_->add_number(name, value, placeholder, help, "a number", 0.0);
}

void CommandLine::option(const char* name, std::uint64_t& value, const char* placeholder, const char* help,
                         std::uint64_t least) {
  parser_->add_number(name, value, placeholder, help, "a whole number", least);
}

void CommandLine::operand(const char* placeholder, std::string& value, bool required) {
  parser_->operands.push_back({placeholder, &value, required});
}

bool CommandLine::parse(const std::vector<std::string>& arguments) {
  std::vector<std::string> operands;
  try {
    // An abbreviation that works today could become ambiguous in a later release.
    const int style = po::command_line_style::unix_style ^ po::command_line_style::allow_guessing;
    const po::parsed_options parsed = po::command_line_parser(arguments).options(parser_->options).style(style).run();
    po::variables_map values;
    po::store(parsed, values);
    if (values.count("help") > 0) {
      std::cout << "Usage: " << parser_->usage << "\n\n" << parser_->purpose << "\n\n" << parser_->options;
      return false;
    }
    po::notify(values);
    operands = po::collect_unrecognized(parsed.options, po::include_positional);
  } catch (const po::error& error) {
    files::refuse("{}\nusage: {}", error.what(), parser_->usage);
  }
  const auto& wanted = parser_->operands;
  if (operands.size() > wanted.size())
    files::refuse("unexpected argument \"{}\"\nusage: {}", operands[wanted.size()], parser_->usage);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (i < operands.size()) {
      *wanted[i].value = operands[i];
    } else if (wanted[i].required) {
      files::refuse("{} is missing\nusage: {}", wanted[i].placeholder, parser_->usage);
    }
  }
  return true;
}

int guard_main(const char* program, const std::function<int()>& body) {
  files::clean_up_on_signals();
  try {
    const int code = body();
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return code;
    std::cerr << program << ": cannot write to standard output: " << std::strerror(errno) << '\n';
  } catch (const clsel::Failure& failure) {
    std::cerr << program << ": " << failure.what() << '\n';
    return failure.status();
  } catch (const std::exception& error) {
    std::cerr << program << ": " << error.what() << '\n';
  }
  return CLSEL_FAILED;
}

}  // namespace common
