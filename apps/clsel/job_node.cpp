#include "command/job_node.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace clsel::command {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 0; j < b.size(); ++j) {
      diagonal = std::exchange(row[j + 1], std::min({row[j] + 1, row[j + 1] + 1, diagonal + (c == b[j] ? 0 : 1)}));
    }
  }
  return row.back();
}

std::string unknown(std::string_view kind, const std::string& word, const std::vector<std::string>& known) {
  if (known.empty()) return fmt::format("unknown {} \"{:.80}\"; the job has none", kind, word);
  const std::string given = lower(word.substr(0, 80));
  const auto distance = [&](const std::string& name) {
    return edit_distance(given, name) / (name.starts_with(given) ? 2 : 1);
  };
  return fmt::format("unknown {} \"{:.80}\"; did you mean \"{}\"?", kind, word, std::ranges::min(known, {}, distance));
}

std::string shown(const Json& json) { return fmt::format("{:.60}", json.dump()); }

}  // namespace

void JobNode::refuse(std::string_view problem) const { reject("{}{}{}", place_, place_.empty() ? "" : ": ", problem); }

void JobNode::allow_keys(const std::vector<std::string>& keys) const {
  for (const auto& [key, value] : members()) {
    if (std::ranges::count(keys, key) == 0) refuse(unknown("key", key, keys));
  }
}

std::optional<JobNode> JobNode::find(const std::string& key) const {
  const auto found = json_->find(key);
  if (found == json_->end()) return std::nullopt;
  return JobNode(*found, place_.empty() ? key : place_ + "." + key);
}

JobNode JobNode::at(const std::string& key) const {
  const auto found = find(key);
  if (!found) refuse(fmt::format("\"{}\" is missing", key));
  return *found;
}

std::vector<std::pair<std::string, JobNode>> JobNode::members() const {
  if (!json_->is_object()) refuse("expected an object in braces, not " + shown(*json_));
  std::vector<std::pair<std::string, JobNode>> all;
  for (const auto& member : json_->items()) all.emplace_back(member.key(), at(member.key()));
  return all;
}

std::vector<JobNode> JobNode::items() const {
  if (!json_->is_array()) refuse("expected a list in brackets, not " + shown(*json_));
  std::vector<JobNode> all;
  for (const Json& item : *json_) all.emplace_back(item, fmt::format("{}[{}]", place_, all.size()));
  return all;
}

bool JobNode::flag() const {
  if (!json_->is_boolean()) refuse("expected true or false");
  return json_->get<bool>();
}

std::string JobNode::text() const {
  if (!json_->is_string()) refuse("expected text in quotes, not " + shown(*json_));
  return json_->get<std::string>();
}

std::uint64_t JobNode::count(std::uint64_t least) const {
  // 1e6 is a whole number too.
  const double value = json_->is_number() ? json_->get<double>() : -1;
  if (value < static_cast<double>(least) || value > 0x1p62 || value != std::floor(value)) {
    refuse(fmt::format("expected a whole number from {} to 2^62, not {}", least, shown(*json_)));
  }
  return json_->get<std::uint64_t>();
}

std::vector<std::uint64_t> JobNode::counts(std::uint64_t least) const {
  if (!json_->is_array()) return {count(least)};
  std::vector<std::uint64_t> all;
  for (const JobNode& item : items()) all.push_back(item.count(least));
  return all;
}

std::size_t JobNode::choice(std::string_view kind, const std::vector<std::string>& names) const {
  const auto found = std::ranges::find(names, text());
  if (found == names.end()) refuse(unknown(kind, text(), names));
  return static_cast<std::size_t>(found - names.begin());
}

}  // namespace clsel::command
