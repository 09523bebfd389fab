#include "command/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "command/commands.hpp"
#include "model/text.hpp"

namespace clsel::command {

void ProbeProgress::show(const std::string& line) {
  // The terminal is told not to wrap, so that the next line replaces all of this one.
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "{}\033[?7l{}\033[?7h", clear_line, printable(line));
}

void ProbeProgress::update() const {
  if (under_way_.empty()) return show({});
  const auto [device, depth] = *under_way_.begin();
  const char* activity = depth == ProbeDepth::test ? "testing" : depth == ProbeDepth::times ? "timing" : "measuring";
  const std::string others = under_way_.size() > 1 ? fmt::format(" and {} more", under_way_.size() - 1) : "";
  show(fmt::format("{} device {} of {}{}: {}", activity, device + 1, survey_.devices.size(), others,
                   full_name(survey_.devices[device].facts)));
}

ProbeListener ProbeProgress::listener(std::function<void(std::size_t device)> ended) {
  return {[this](std::size_t device, ProbeDepth depth) {
            under_way_[device] = depth;
            update();
          },
          [this, ended = std::move(ended)](std::size_t device, ProbeDepth) {
            under_way_.erase(device);
            show({});
            if (ended) ended(device);
            update();
          }};
}

}  // namespace clsel::command
