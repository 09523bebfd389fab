#include "executor/task_runner.hpp"

#include <algorithm>

#include "executor/arguments.hpp"

namespace clsel {
namespace {

// A smaller gain is not worth leaving the specification.
constexpr double least_refill_gain = 0.1;

std::vector<std::pair<cl_mem, ByteRange>> windows_of(const Views& views) {
  std::vector<std::pair<cl_mem, ByteRange>> windows;
  for (const auto& view : views) windows.emplace_back(view->memory.get(), view->window);
  return windows;
}

}  // namespace

KernelSource TaskRunner::with_form(const KernelSource& source) {
  if (!queue_) queue_.emplace(context_, facts_);
  const QueueForm wish = source.tasks.form;
  if (wish == QueueForm::batches || wish == QueueForm::one_each) return queue_->with_form(source, wish);
  // A waiting kernel takes cores from the host, and counts against a display's watchdog.
  if (wish == QueueForm::faster && (facts_.type == DeviceType::cpu || facts_.watchdog))
    return queue_->with_form(source, QueueForm::batches);
  if (!probe_) probe_ = probe_refilling(context_, facts_);
  const bool pays = probe_->refilled_seconds < (1 - least_refill_gain) * probe_->batches_seconds;
  const bool refills = probe_->works && (pays || wish == QueueForm::refilled);
  return queue_->with_form(source, refills ? QueueForm::refilled : QueueForm::batches);
}

bool TaskRunner::continues(const BoundRun& run, const Views& views) const {
  const BufferId records = std::get<BufferArgument>(run.launch.arguments.back()).buffer.id;
  const auto lasts = [](const Place& place) {
    return place.residence == Residence::resident || place.residence == Residence::in_place;
  };
  return run.launch.stream == stream_ && windows_of(views) == windows_ && std::ranges::all_of(run.places, lasts) &&
         std::ranges::all_of(run.uploads, [&](const Extent& upload) { return upload.buffer.id == records; });
}

bool TaskRunner::run(DeviceKernel& kernel, const BoundRun& run, const Views& views) {
  if (!continues(run, views)) stop();
  stream_ = run.launch.stream;
  windows_ = windows_of(views);
  const BoundKernel code(code_for(kernel, run, false), kernel.source(), run, views, nullptr);
  const auto given = static_cast<cl_uint>(run.launch.arguments.size());
  const TaskBatch batch{static_cast<cl_uint>(run.chunk.first), static_cast<cl_uint>(run.chunk.count),
                        run.launch.range.offset[1] + run.chunk.first};
  return queue_->run(code.get(), given, kernel.source().tasks, batch);
}

void TaskRunner::stop() {
  if (queue_) queue_->stop();
}

}  // namespace clsel
