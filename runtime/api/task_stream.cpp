#include "api/task_stream.hpp"

#include <algorithm>
#include <atomic>

#include "opencl/task_source.hpp"

namespace clsel {
namespace {

constexpr std::uint64_t most_record_bytes = 4096;
constexpr std::uint64_t most_group_size = 1 << 16;
constexpr std::uint64_t most_batch_bytes = 16 << 20;

}  // namespace

TaskStream::TaskStream(Session& session, const KernelSource& function) : session_(session), shape_(function.tasks) {
  if (shape_.record_bytes == 0 || shape_.record_bytes > most_record_bytes)
    reject("a task's record has 1 to {} bytes, not {}", most_record_bytes, shape_.record_bytes);
  if (shape_.group_size > most_group_size) reject("no device has work-groups of {}", shape_.group_size);
  try {
    kernel_ = session.add_kernel(function);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(record_size_symptom) == std::string_view::npos) throw;
    reject("the program's records have {} bytes, but those of {} have another size", shape_.record_bytes,
           function.name);
  }
  parameters_ = session.signature(kernel_).parameters.size() - 1;
  const std::uint64_t bytes = most_batch_bytes / shape_.record_bytes * shape_.record_bytes;
  memory_ = allocate_pages(bytes);
  records_ = session.add_buffer(memory_.get(), bytes, memory_, {.pinned = true});
}

void TaskStream::begin(std::vector<Argument> arguments) {
  static std::atomic<std::uint64_t> streams = 0;
  if (next_) reject("a stream of tasks is open; end it first");
  if (arguments.size() != parameters_)
    reject("the task function takes {} arguments after the record, but the stream gives {}", parameters_,
           arguments.size());
  Launch launch{kernel_, {2, {shape_.group_size, 1, 1}, {shape_.group_size, 1, 1}, {}, 1}, std::move(arguments)};
  for_each_buffer(launch, [](const BufferArgument& argument) {
    if (argument.group_slice != 0) reject("a task owns a slice, not a group_slice");
    if (argument.rows.given()) reject("a task owns a slice, not rows");
  });
  launch.arguments.emplace_back(
      BufferArgument{.buffer = records_, .access = Access::read, .group_slice = shape_.record_bytes});
  launch.stream = ++streams;
  session_.prepare(launch);
  next_ = std::move(launch);
}

void TaskStream::require_open() const {
  if (!next_) reject("no stream of tasks is open; begin one first");
}

void TaskStream::start(std::span<const std::byte> records) {
  if (records.empty()) return;
  session_.request({{records_, {0, records.size()}}, false, true});
  session_.wait_for_requests();
  // The std::ranges::copy of g++ 12 and 13 takes constant elements one by one, ten times slower.
  std::copy_n(records.data(), records.size(), memory_.get());
  NdRange& range = next_->range;
  range.global[1] = records.size() / shape_.record_bytes;
  session_.launch(*next_);
  range.offset[1] += range.global[1];
  waiting_.clear();
}

void TaskStream::add(const std::byte* records, std::uint64_t count) {
  require_open();
  if (count > std::uint64_t{1} << 48U) reject("{} records cannot be in memory", count);
  for (std::span rest(records, count * shape_.record_bytes); !rest.empty();) {
    const std::span part = rest.first(std::min(rest.size(), records_.bytes - waiting_.size()));
    rest = rest.subspan(part.size());
    const bool due = waiting_.size() + part.size() == records_.bytes || session_.idle();
    if (due && waiting_.empty()) {
      start(part);
      continue;
    }
    waiting_.insert(waiting_.end(), part.begin(), part.end());
    if (due) start(waiting_);
  }
}

void TaskStream::end() {
  require_open();
  std::exception_ptr failure;
  try {
    start(waiting_);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  waiting_.clear();
  next_.reset();
  if (failure) std::rethrow_exception(failure);
}

void TaskStream::release() {
  try {
    if (next_) end();
  } catch (const Error&) {
    // The session keeps a failure for its next call.
  }
  session_.remove_kernel(kernel_);
  session_.remove_buffer(records_.id);
}

}  // namespace clsel
