#pragma once

#include <string>
#include <vector>

#include "api/choice.hpp"
#include "api/split_settings.hpp"
#include "common/command_line.hpp"
#include "node/acquire.hpp"

namespace clsel::command {

using Arguments = std::vector<std::string>;

// Each returns the exit code, and runs on the head only.
int devices(const Arguments& arguments, Cluster& cluster);
int probe(const Arguments& arguments, Cluster& cluster);
int run(const Arguments& arguments, Cluster& cluster);
int plan(const Arguments& arguments, Cluster& cluster);
int tune(const Arguments& arguments, Cluster& cluster);

// These concern one node, so under mpirun each rank runs them for itself.
int exec(const Arguments& arguments);
int lease(const Arguments& arguments);
int health(const Arguments& arguments);
int scrub(const Arguments& arguments);

/// The options that `exec` and `lease acquire` share.
void add_lease_flags(common::CommandLine& command_line, node::LeaseRequest& request);

/// The options that steer selection, which several subcommands share.
class SelectionFlags {
 public:
  explicit SelectionFlags(common::CommandLine& command_line);
  /// Call after parsing. The environment fills in what the command line has left open.
  SelectionOptions options() const;
  /// The same, for the virtual device.
  void pass_on(SplitSettings& settings) const;

 private:
  SelectionOptions numbers_;
  std::string rule_;
  std::string require_;
};

/// Empties the line of a terminal, and goes to its start.
constexpr const char* clear_line = "\r\033[K";

/// Writes a line to standard error.
void note(std::string_view text);
void note_warnings(const std::vector<std::string>& warnings);

/// Either may be empty.
void refuse_same_file(const std::string& summary, const std::string& trace);

}  // namespace clsel::command
