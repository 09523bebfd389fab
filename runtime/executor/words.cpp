#include "executor/words.hpp"

#include "model/words.hpp"

namespace clsel {

KernelSignature words_signature() {
  return {.parameters = std::vector<Parameter>(2),
          .max_group_size = words_in_a_group,
          .sees_groups = false,
          .alignment = sizeof(cl_uint),
          .shiftable = true};
}

void enqueue_words_chunk(const BoundRun& run, const Views& views, const cl::Queue& queue) {
  constexpr std::uint64_t group_bytes = sizeof(cl_uint) * words_in_a_group;
  const std::uint64_t skipped = run.chunk.first * group_bytes;
  const auto locate = [&](const BufferArgument& argument) {
    const Allocation& view = *views[position_of(run.places, argument.buffer.id)];
    return std::pair(view.memory.get(), argument.bounds.begin + skipped - view.window.begin);
  };
  const auto& target = std::get<BufferArgument>(run.launch.arguments[0]);
  const std::uint64_t bytes = std::min(run.chunk.count * group_bytes, target.bounds.size() - skipped);
  const auto [to, to_offset] = locate(target);
  const cl_icd_dispatch& driver = cl::api(to);
  if (const auto* word = std::get_if<ScalarArgument>(&run.launch.arguments[1])) {
    return cl::check(driver.clEnqueueFillBuffer(queue.get(), to, word->bytes.data(), word->bytes.size(), to_offset,
                                                bytes, 0, nullptr, nullptr),
                     "clEnqueueFillBuffer");
  }
  const auto [from, from_offset] = locate(std::get<BufferArgument>(run.launch.arguments[1]));
  cl::check(driver.clEnqueueCopyBuffer(queue.get(), from, to, from_offset, to_offset, bytes, 0, nullptr, nullptr),
            "clEnqueueCopyBuffer");
}

}  // namespace clsel
