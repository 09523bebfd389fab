#include "api/buffer_versions.hpp"

#include <utility>

namespace clsel {

void BufferVersions::note(const Task& task) {
  const auto write = [&](BufferId buffer, bool by_launch) {
    Version& version = versions_[buffer];
    version.number = ++last_;
    version.by_launch = by_launch;
  };
  if (const auto* release = std::get_if<Release>(&task)) forget(release->buffer.id);
  if (const auto* launch = std::get_if<LaunchPtr>(&task)) {
    for_each_buffer(**launch, [&](const BufferArgument& argument) {
      if (argument.writes()) write(argument.buffer.id, true);
    });
  }
  if (const auto* host = std::get_if<HostTaskPtr>(&task)) {
    for (const HostAccess& access : (*host)->accesses) {
      if (access.writes) write(access.extent.buffer.id, false);
    }
  }
}

std::uint64_t BufferVersions::current(BufferId buffer) {
  std::uint64_t& number = versions_[buffer].number;
  return number != 0 ? number : number = ++last_;
}

std::optional<std::uint64_t> BufferVersions::worth_a_look(BufferId buffer) {
  current(buffer);
  Version& version = versions_[buffer];
  const std::uint64_t asked = std::exchange(version.asked, version.number);
  return asked == version.number || (asked == 0 && !version.by_launch) ? std::optional(version.number) : std::nullopt;
}

}  // namespace clsel
