#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace common {

/// The options of one program or subcommand. Each call binds a variable, which keeps its value unless the option
/// is given. Bad usage is a clsel::Failure.
class CommandLine {
 public:
  CommandLine(std::string usage, std::string purpose);
  ~CommandLine();

  /// `name` is "long", or "long,s" for a short form too.
  void flag(const char* name, bool& value, const char* help);
  void option(const char* name, std::string& value, const char* placeholder, const char* help);
  void option(const char* name, double& value, const char* placeholder, const char* help);
  void option(const char* name, std::uint64_t& value, const char* placeholder, const char* help,
              std::uint64_t least = 1);
  /// `--summary FILE`. An earlier run's summary there is marked as failed before anything can be refused.
  void summary_option(std::string& path, const char* help);
  void operand(const char* placeholder, std::string& value, bool required);

  /// Returns false when it has printed the help instead.
  bool parse(const std::vector<std::string>& arguments);

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
};

/// Does nothing for an empty path or a stream.
void write_failed_summary(const std::string& path, const std::string& error);

/// Runs a program's body. It turns a failure into a message and its exit code, and notices lost output.
int guard_main(const char* program, const std::function<int()>& body);

}  // namespace common
