#include "starpu_rival.hpp"

#include <starpu.h>

namespace bench {

struct StarPu::State {
  struct Task {
    State* state;
    cl_uint first;
  };

  static void execute(void** buffers, void* argument) {
    const Task& task = *static_cast<Task*>(argument);
    const int device = starpu_worker_get_devid(starpu_worker_get_id());
    cl_kernel& kernel = task.state->kernels[device];
    cl_command_queue queue = nullptr;
    if (kernel == nullptr)
      starpu_opencl_load_kernel(&kernel, &queue, &task.state->program, task.state->results.workload.kernel.c_str(),
                                device);
    starpu_opencl_get_queue(device, &queue);
    auto* const out =
        reinterpret_cast<cl_mem>(STARPU_VECTOR_GET_DEV_HANDLE(buffers[0]));  // NOLINT(performance-no-int-to-ptr)
    const std::size_t first = task.first;
    const std::size_t items = STARPU_VECTOR_GET_NX(buffers[0]);
    const auto base = static_cast<cl_uint>(first - STARPU_VECTOR_GET_OFFSET(buffers[0]) / 4);
    clSetKernelArg(kernel, 0, sizeof(cl_mem), &out);
    clSetKernelArg(kernel, 1, sizeof base, &base);
    clSetKernelArg(kernel, 2, sizeof(cl_uint), &task.state->results.workload.steps);
    clEnqueueNDRangeKernel(queue, kernel, 1, &first, &items, &group_size, 0, nullptr, nullptr);
    // Waiting here blocks. With an asynchronous codelet the worker would poll, on a core that a device needs.
    clFinish(queue);
  }

  Results& results;
  starpu_opencl_program program{};
  std::array<cl_kernel, STARPU_MAXOPENCLDEVS> kernels{};
  starpu_perfmodel model{};
  starpu_codelet codelet{};
};

StarPu::StarPu(const char* policy, bool asynchronous_copies, Results& results) : state_(new State{results}) {
  // A bound worker may sit on the other device's core.
  for (const char* on : {"STARPU_OPENCL_ON_CPUS", "STARPU_WORKERS_NOBIND", "STARPU_SILENT"}) setenv(on, "1", 1);
  starpu_conf configuration;
  starpu_conf_init(&configuration);
  configuration.sched_policy_name = policy;
  configuration.ncpus = 0;
  configuration.disable_asynchronous_copy = asynchronous_copies ? 0 : 1;
  require(starpu_init(&configuration) == 0 && starpu_opencl_worker_get_count() == 2, "StarPU's start on two devices");
  require(starpu_opencl_load_opencl_from_string(workload_source(), &state_->program, "") == 0, "StarPU's build");
  state_->model.type = STARPU_HISTORY_BASED;
  state_->model.symbol = results.workload.kernel.c_str();
  starpu_codelet_init(&state_->codelet);
  state_->codelet.opencl_funcs[0] = State::execute;
  state_->codelet.nbuffers = 1;
  state_->codelet.modes[0] = STARPU_W;
  state_->codelet.model = &state_->model;
  starpu_pause();
}

StarPu::~StarPu() {
  starpu_resume();
  for (cl_kernel kernel : state_->kernels) {
    if (kernel != nullptr) starpu_opencl_release_kernel(kernel);
  }
  starpu_opencl_unload_opencl(&state_->program);
  starpu_shutdown();
}

double StarPu::run(unsigned chunks) {
  std::vector<std::uint32_t>& out = state_->results.out;
  const auto size = static_cast<cl_uint>(out.size() / chunks);
  std::vector<starpu_data_handle_t> handles(chunks);
  std::vector<State::Task> tasks(chunks);
  for (unsigned i = 0; i < chunks; ++i) {
    starpu_vector_data_register(&handles[i], STARPU_MAIN_RAM,
                                reinterpret_cast<std::uintptr_t>(&out[std::size_t{i} * size]), size, 4);
    // Each result comes back when its task ends.
    starpu_data_set_wt_mask(handles[i], 1U << STARPU_MAIN_RAM);
  }
  const double seconds = state_->results.timed([&] {
    starpu_resume();
    for (unsigned i = 0; i < chunks; ++i) {
      tasks[i] = {state_.get(), i * size};
      starpu_task* task = starpu_task_create();
      task->cl = &state_->codelet;
      task->cl_arg = &tasks[i];
      task->handles[0] = handles[i];
      require(starpu_task_submit(task) == 0, "StarPU's task");
    }
    // This sleeps. Waiting for a handle would poll.
    starpu_task_wait_for_all();
    for (starpu_data_handle_t handle : handles) starpu_data_unregister(handle);
  });
  starpu_pause();
  return seconds;
}

}  // namespace bench
