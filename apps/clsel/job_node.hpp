#pragma once

#include <optional>

#include "model/error.hpp"
#include "store/json.hpp"

namespace clsel::command {

/// A value in a job file that knows where it stands, so that every refusal can say so.
class JobNode {
 public:
  JobNode(const Json& json, std::string place) : json_(&json), place_(std::move(place)) {}

  [[noreturn]] void refuse(std::string_view problem) const;
  const Json& json() const { return *json_; }

  /// Requires an object, and refuses any other key with the nearest of these as a suggestion.
  void allow_keys(const std::vector<std::string>& keys) const;
  std::optional<JobNode> find(const std::string& key) const;
  JobNode at(const std::string& key) const;
  std::vector<std::pair<std::string, JobNode>> members() const;
  std::vector<JobNode> items() const;

  std::string text() const;
  bool flag() const;
  /// A whole number from `least` on.
  std::uint64_t count(std::uint64_t least) const;
  /// A list of them, or a single one.
  std::vector<std::uint64_t> counts(std::uint64_t least) const;
  /// The position of its text among `names`.
  std::size_t choice(std::string_view kind, const std::vector<std::string>& names) const;

 private:
  const Json* json_;
  std::string place_;
};

}  // namespace clsel::command
