#include "api/c/handles.hpp"
#include "api/task_stream.hpp"

using namespace clsel;

static_assert(static_cast<int>(QueueForm::refilled) == CLSEL_QUEUE_REFILLED);

struct clsel_tasks {
  std::shared_ptr<c::Shared> shared;
  TaskStream stream;
};

namespace {

template <class Call>
clsel_status with_stream(clsel_tasks* tasks, Call&& call) {
  return c::guarded([&] { with_session(*c::required(tasks, "tasks").shared, [&](Session&) { call(tasks->stream); }); });
}

}  // namespace

clsel_status clsel_tasks_create(clsel_runtime* runtime, const clsel_task_function* function, clsel_tasks** tasks) {
  return c::guarded([&] {
    c::required(tasks, "tasks") = nullptr;
    const clsel_task_function given = c::sized(function, "function");
    KernelSource source = c::kernel_source(given.source, given.build_options, given.name);
    source.tasks = {given.record_bytes, std::max<std::uint64_t>(given.group_size, 1),
                    c::enumerated<QueueForm>(given.form, CLSEL_QUEUE_REFILLED, "clsel_queue_form")};
    with_session(*c::required(runtime, "runtime").shared, [&](Session& session) {
      *tasks = new clsel_tasks{runtime->shared, {session, source}};
    });
  });
}

clsel_status clsel_tasks_begin(clsel_tasks* tasks, const clsel_arg* args, size_t arg_count) {
  return with_stream(tasks, [&](TaskStream& stream) {
    stream.begin(
        c::to_arguments(args, arg_count, [&](const clsel_arg& arg) { return buffer_of(arg, *tasks->shared); }));
  });
}

clsel_status clsel_tasks_add(clsel_tasks* tasks, const void* records, uint64_t count) {
  return with_stream(tasks, [&](TaskStream& stream) {
    if (count > 0) c::required(static_cast<const std::byte*>(records), "records");
    stream.add(static_cast<const std::byte*>(records), count);
  });
}

clsel_status clsel_tasks_end(clsel_tasks* tasks) {
  return with_stream(tasks, [](TaskStream& stream) { stream.end(); });
}

void clsel_tasks_release(clsel_tasks* tasks) {
  c::release(tasks, [tasks](Session&) { tasks->stream.release(); });
}
