// What changes from one repeat of a job to the next.

#include "command/job.hpp"

namespace clsel::command {

std::filesystem::path JobBuffer::save_path(std::uint64_t step) const {
  if (save_every == 0) return save;
  return save.parent_path() / fmt::format(fmt::runtime(save.filename().string()), fmt::arg("step", step));
}

std::size_t Job::holder_of(std::size_t name, std::uint64_t step) const {
  if (swapped.empty()) return name;
  std::uint64_t period = 1;
  for (std::size_t next = swapped[name]; next != name; next = swapped[next]) ++period;
  for (step %= period; step > 0; --step) name = swapped[name];
  return name;
}

Launch Job::launch_at(const BoundWorkload& bound, std::size_t number, std::uint64_t step) const {
  Launch launch = bound.launches[number];
  for (std::size_t i = 0; i < launch.arguments.size(); ++i) {
    if (step_arguments.contains({number, i})) {
      std::string& bytes = std::get<ScalarArgument>(launch.arguments[i]).bytes;
      bytes.assign(reinterpret_cast<const char*>(&step), bytes.size());
    }
    auto* own = std::get_if<BufferArgument>(&launch.arguments[i]);
    if (own == nullptr || swapped.empty()) continue;
    const auto& named = std::get<BufferArgument>(workload.launches[number].arguments[i]);
    const auto holder = [&](BufferRef name) {
      return bound.buffers[holder_of(static_cast<std::size_t>(name.id), step)];
    };
    own->buffer = holder(named.buffer);
    if (named.rows.given()) own->rows.buffer = holder(named.rows.buffer);
  }
  return launch;
}

}  // namespace clsel::command
