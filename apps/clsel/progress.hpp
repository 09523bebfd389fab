#pragma once

#include <map>

#include "api/survey.hpp"

namespace clsel::command {

/// Keeps one line on standard error that says what is being probed, if that is a terminal.
class ProbeProgress {
 public:
  explicit ProbeProgress(const Survey& survey) : survey_(survey) {}
  ProbeProgress(const ProbeProgress&) = delete;
  ProbeProgress& operator=(const ProbeProgress&) = delete;
  ~ProbeProgress() { show({}); }

  /// `ended` may print, since the line is gone meanwhile.
  ProbeListener listener(std::function<void(std::size_t device)> ended = {});
  static void show(const std::string& line);

 private:
  void update() const;

  const Survey& survey_;
  std::map<std::size_t, ProbeDepth> under_way_;
};

}  // namespace clsel::command
