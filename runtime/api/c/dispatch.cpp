#include "api/c/handles.hpp"
#include "api/choice.hpp"
#include "api/summary_text.hpp"
#include "model/validate.hpp"

using namespace clsel;
using c::guarded;
using c::required;
using c::Shared;

namespace {

FabricOptions fabric_options(const clsel_options& options) {
  using Use = FabricOptions::Use;
  const auto mpi = c::enumerated<clsel_mpi>(options.mpi, CLSEL_MPI_COMMUNICATOR, "clsel_mpi");
  return {mpi == CLSEL_MPI_AUTO    ? Use::under_launcher
          : mpi == CLSEL_MPI_NEVER ? Use::never
                                   : Use::always,
          mpi == CLSEL_MPI_COMMUNICATOR ? std::optional(options.communicator) : std::nullopt};
}

}  // namespace

struct clsel_kernel {
  std::shared_ptr<Shared> shared;
  KernelId id{};
  std::vector<Parameter> parameters;
};

clsel_status clsel_open(const clsel_options* options, clsel_runtime** runtime) {
  const clsel_status status = guarded([&] {
    required(runtime, "runtime") = nullptr;
    const clsel_options given = c::options_or_default(options);
    std::unique_ptr<Fabric> fabric = connect(fabric_options(given));
    if (fabric && fabric->rank() != 0) return serve(std::move(fabric));

    auto opened = std::make_unique<clsel_runtime>();
    Cluster& cluster = opened->shared->cluster.emplace(std::move(fabric));
    const SelectionOptions selection = c::selection_options(given);
    const Scheduler scheduler =
        parse_scheduler(setting(given.scheduler != nullptr ? given.scheduler : "", "CLSEL_SCHEDULER", "adaptive"));
    const Checking checking = checking_from_environment();
    const EngineOptions engine{
        .scheduler = scheduler,
        .chunks = given.chunks,
        .learns = checking != Checking::full,
        .isolate = given.isolate != 0,
        .patience_seconds = given.patience_seconds != 0 ? given.patience_seconds : EngineOptions{}.patience_seconds,
        .spot_share = given.spot_check,
        .tolerance = given.tolerance,
        .checking = checking,
        .launch_timeout_seconds = given.launch_timeout_seconds,
        .keep_going = given.keep_going != 0,
        .shared_folder =
            opened->shared->folder.emplace(given.shared_folder != nullptr ? given.shared_folder : "").path(),
        .workload = own_workload_name()};
    check(engine);
    cluster.set_patience(engine.patience_seconds);
    Survey survey = discover(cluster);
    measure(cluster, survey, selection, Measuring::when_needed);
    Choice choice = choose_for(engine.workload, cluster, survey, selection);
    opened->warnings = std::move(choice.warnings);
    opened->devices = choice.devices;
    opened->shared->session.emplace(cluster, std::move(choice.devices), engine);
    *runtime = opened.release();
  });
  if (status != CLSEL_OK || *runtime != nullptr) return status;
  c::set_message("this rank has served the head, which is done");
  return CLSEL_SERVED;
}

void clsel_close(clsel_runtime* runtime) {
  if (runtime == nullptr) return;
  c::release(runtime, [shared = runtime->shared.get()](Session& session) {
    if (const std::string checked = check_text(session.summary().check); !checked.empty())
      fmt::print(stderr, "clsel: {}", checked);
    shared->session.reset();
    shared->cluster.reset();
    shared->folder.reset();
  });
}

size_t clsel_device_count(const clsel_runtime* runtime) { return runtime != nullptr ? runtime->devices.size() : 0; }

clsel_status clsel_device_describe(clsel_runtime* runtime, size_t device, clsel_device_info* info) {
  return guarded([&] {
    const std::vector<Device>& devices = required(runtime, "runtime").devices;
    const std::size_t size = required(info, "info").size;
    if (size < sizeof *info) reject("info.size is {}; set it to the size of the struct", size);
    const DeviceFacts& facts = devices[index(c::device_of(*runtime, device))].facts;
    const auto first = std::ranges::find_if(devices, [&](const Device& other) { return alike(other.facts, facts); });
    constexpr std::array<cl_device_type, 3> types{CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR};
    with_session(*runtime->shared, [&](Session& session) {
      *info = {size,
               facts.id.c_str(),
               facts.name.c_str(),
               types.at(static_cast<std::size_t>(facts.type)),
               facts.rank,
               static_cast<std::uint64_t>(first - devices.begin()),
               facts.compute_units,
               facts.memory_bytes,
               static_cast<std::uint64_t>(session.capacity_bytes(device_at(device))),
               facts.tunings.sgemm.gflops,
               facts.tunings.dgemm.gflops};
    });
  });
}

clsel_status clsel_kernel_create(clsel_runtime* runtime, const char* source, const char* build_options,
                                 const char* name, clsel_kernel** kernel) {
  return guarded([&] {
    required(kernel, "kernel") = nullptr;
    auto made = std::make_unique<clsel_kernel>();
    made->shared = required(runtime, "runtime").shared;
    with_session(*made->shared, [&](Session& session) {
      made->id = session.add_kernel(c::kernel_source(source, build_options, name));
      made->parameters = session.signature(made->id).parameters;
    });
    *kernel = made.release();
  });
}

void clsel_kernel_release(clsel_kernel* kernel) {
  c::release(kernel, [kernel](Session& session) {
    session.drain();
    session.remove_kernel(kernel->id);
  });
}

size_t clsel_parameter_count(const clsel_kernel* kernel) { return kernel != nullptr ? kernel->parameters.size() : 0; }

clsel_status clsel_parameter_describe(const clsel_kernel* kernel, size_t parameter, clsel_parameter_info* info) {
  return guarded([&] {
    const std::vector<Parameter>& all = required(kernel, "kernel").parameters;
    const std::size_t size = required(info, "info").size;
    if (size < sizeof *info) reject("info.size is {}; set it to the size of the struct", size);
    if (parameter >= all.size()) reject("there is no parameter {}; the kernel has {}", parameter, all.size());
    const Parameter& own = all[parameter];
    *info = {size,
             own.name.c_str(),
             own.type.c_str(),
             own.kind == ParameterKind::buffer  ? CLSEL_ARG_BUFFER
             : own.kind == ParameterKind::local ? CLSEL_ARG_LOCAL
                                                : CLSEL_ARG_SCALAR,
             static_cast<clsel_type>(type_of(own).lane),
             type_of(own).lanes,
             own.constant || (own.qualifiers & CL_KERNEL_ARG_TYPE_CONST) != 0};
  });
}

clsel_status clsel_enqueue(clsel_kernel* kernel, const clsel_launch* launch) {
  return guarded([&] {
    Shared& shared = *required(kernel, "kernel").shared;
    Launch converted = c::to_launch(launch, [&](const clsel_arg& arg) { return c::buffer_of(arg, shared); });
    converted.kernel = kernel->id;
    with_session(shared, [&](Session& session) { session.launch(std::move(converted)); });
  });
}

clsel_status clsel_wait(clsel_runtime* runtime) {
  return guarded([&] { with_session(*required(runtime, "runtime").shared, [](Session& session) { session.wait(); }); });
}

clsel_status clsel_finish(clsel_runtime* runtime) {
  return guarded([&] {
    with_session(*required(runtime, "runtime").shared, [](Session& session) {
      session.request_all();
      session.wait();
    });
  });
}

clsel_status clsel_prefetch(clsel_runtime* runtime) {
  return guarded(
      [&] { with_session(*required(runtime, "runtime").shared, [](Session& session) { session.request_all(); }); });
}

clsel_status clsel_poll(clsel_runtime* runtime, double seconds, uint64_t* unfinished) {
  return guarded([&] {
    if (!(seconds >= 0 && seconds <= 1e9)) reject("a poll takes 0 to 1e9 seconds, not {}", seconds);
    std::uint64_t& count = required(unfinished, "unfinished");
    with_session(*required(runtime, "runtime").shared, [&](Session& session) { count = session.poll(seconds); });
  });
}

clsel_status clsel_summary(clsel_runtime* runtime, clsel_format format, const char** text) {
  return guarded([&] {
    required(text, "text") = nullptr;
    const bool as_json = c::enumerated<clsel_format>(format, CLSEL_JSON, "clsel_format") == CLSEL_JSON;
    with_session(*required(runtime, "runtime").shared, [&](Session& session) {
      runtime->summary = as_json ? summary_json(session.summary(), runtime->warnings, session.failure())
                                 : summary_text(session.summary(), runtime->warnings);
      *text = runtime->summary.c_str();
    });
  });
}
