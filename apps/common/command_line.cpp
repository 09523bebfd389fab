#include "common/command_line.hpp"

#include <boost/program_options.hpp>
#include <charconv>
#include <cmath>
#include <cstring>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "files/io.hpp"

namespace common {

namespace po = boost::program_options;

namespace {

// A rank that starts late must not spoil what the head has written.
bool is_first_rank() {
  return std::ranges::all_of(std::array{"PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK"}, [](const char* name) {
    const char* rank = std::getenv(name);
    return rank == nullptr || std::string_view(rank) == "0";
  });
}

bool is_summary(const std::string& path) {
  const auto json = nlohmann::json::parse(std::ifstream(path), nullptr, false);
  return json.is_object() && json.contains("status");
}

void void_earlier_summary(const std::vector<std::string>& arguments) {
  if (!is_first_rank() || std::ranges::count(arguments, "--help") + std::ranges::count(arguments, "-h") > 0) return;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const std::string path = arguments[i] == "--summary" && i + 1 < arguments.size() ? arguments[i + 1]
                             : arguments[i].starts_with("--summary=") ? arguments[i].substr(std::strlen("--summary="))
                                                                      : "";
    // After a slip on the command line, it may be some other file.
    std::error_code ignored;
    if (std::filesystem::is_regular_file(path, ignored) && is_summary(path))
      write_failed_summary(path, "the run has failed to start");
  }
}

}  // namespace

void write_failed_summary(const std::string& path, const std::string& error) {
  if (path.empty() || files::is_stream(path)) return;
  const nlohmann::ordered_json summary{{"format", 1}, {"status", "failed"}, {"error", error}};
  files::write_text(path, summary.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n");
}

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
  bool has_summary = false;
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

void CommandLine::summary_option(std::string& path, const char* help) {
  option("summary", path, "FILE", help);
  parser_->has_summary = true;
}

void CommandLine::operand(const char* placeholder, std::string& value, bool required) {
  parser_->operands.push_back({placeholder, &value, required});
}

bool CommandLine::parse(const std::vector<std::string>& arguments) {
  if (parser_->has_summary) void_earlier_summary(arguments);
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
