#include "api/c/handles.hpp"
#include "api/choice.hpp"
#include "api/summary_text.hpp"
#include "model/gemm.hpp"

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
    const EngineOptions engine{
        .scheduler = scheduler,
        .chunks = given.chunks,
        .isolate = given.isolate != 0,
        .patience_seconds = given.patience_seconds != 0 ? given.patience_seconds : EngineOptions{}.patience_seconds,
        .spot_share = given.spot_check,
        .tolerance = given.tolerance,
        .launch_timeout_seconds = given.launch_timeout_seconds,
        .keep_going = given.keep_going != 0,
        .workload = own_workload_name()};
    check(engine);
    cluster.set_patience(engine.patience_seconds);
    Survey survey = discover(cluster);
    measure(cluster, survey, selection, Measuring::when_needed);
    Choice choice = choose_for(engine.workload, cluster, survey, selection);
    opened->warnings = std::move(choice.warnings);
    opened->shared->session.emplace(cluster, std::move(choice.devices), engine);
    *runtime = opened.release();
  });
  if (status != CLSEL_OK || *runtime != nullptr) return status;
  c::set_message("this rank has served the head, which is done");
  return CLSEL_SERVED;
}

void clsel_close(clsel_runtime* runtime) {
  c::release(runtime, [&](Session&) {
    runtime->shared->session.reset();
    runtime->shared->cluster.reset();
  });
}

clsel_status clsel_buffer_create(clsel_runtime* runtime, clsel_type type, uint64_t count, void* data,
                                 clsel_buffer** buffer) {
  return guarded([&] {
    required(buffer, "buffer") = nullptr;
    auto made = std::make_unique<clsel_buffer>();
    made->shared = required(runtime, "runtime").shared;
    made->type = c::element_type(type);
    if (count == 0 || count > std::uint64_t{1} << 50) reject("a buffer has 1 to 2^50 elements, not {}", count);
    const std::uint64_t bytes = count * std::max<std::uint64_t>(size_of(made->type), 1);
    with_session(*made->shared, [&](Session& session) {
      if (data == nullptr) made->owned = session.allocate(bytes);
      made->data = data != nullptr ? static_cast<std::byte*>(data) : made->owned.get();
      made->ref = session.add_buffer(made->data, bytes, made->owned, {.pinned = data == nullptr});
    });
    *buffer = made.release();
  });
}

void* clsel_buffer_data(const clsel_buffer* buffer) { return buffer != nullptr ? buffer->data : nullptr; }

clsel_status clsel_buffer_access(clsel_buffer* buffer, clsel_access access, uint64_t first, uint64_t count) {
  return guarded([&] {
    const std::uint64_t element_bytes = std::max<std::uint64_t>(size_of(required(buffer, "buffer").type), 1);
    const std::uint64_t elements = buffer->ref.bytes / element_bytes;
    if (first > elements || count > elements - first) {
      reject("{} elements from {} on reach beyond the buffer's {}", count, first, elements);
    }
    const auto how = c::enumerated<Access>(access, CLSEL_MAX, "clsel_access");
    if (how < Access::read || how > Access::update) reject("the program may only read, write or update a buffer");
    with_session(*buffer->shared, [&](Session& session) {
      session.request({{buffer->ref, {first * element_bytes, (first + count) * element_bytes}},
                       how != Access::write,
                       how != Access::read});
      session.wait_for_requests();
    });
  });
}

void clsel_buffer_release(clsel_buffer* buffer) {
  c::release(buffer, [&](Session& session) {
    session.remove_buffer(buffer->ref.id);
    session.drain();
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
    });
    *kernel = made.release();
  });
}

void clsel_kernel_release(clsel_kernel* kernel) {
  c::release(kernel, [&](Session& session) {
    session.drain();
    session.remove_kernel(kernel->id);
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

clsel_status clsel_gemm(uint64_t m, uint64_t n, uint64_t k, double alpha, clsel_buffer* a, clsel_buffer* b, double beta,
                        clsel_buffer* c) {
  return guarded([&] {
    Shared& shared = *required(c, "c").shared;
    if (required(a, "a").shared != c->shared || required(b, "b").shared != c->shared)
      reject("the matrices belong to different runtimes");
    if (a->type != c->type || b->type != c->type) reject("the matrices have different types");
    const Gemm gemm{c->type, m, n, k, alpha, beta, a->ref, b->ref, c->ref};
    Launch launch = gemm_launch(gemm);
    with_session(shared, [&](Session& session) {
      const KernelSource source = gemm_source(gemm);
      auto kernel = shared.gemm_kernels.find(source.name + source.options);
      if (kernel == shared.gemm_kernels.end())
        kernel = shared.gemm_kernels.emplace(source.name + source.options, session.add_kernel(source)).first;
      launch.kernel = kernel->second;
      session.launch(std::move(launch));
    });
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
