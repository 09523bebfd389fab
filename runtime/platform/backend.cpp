#include "platform/backend.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "api/choice.hpp"
#include "api/local_node.hpp"
#include "api/summary_text.hpp"
#include "api/trace.hpp"
#include "opencl/confinement.hpp"
#include "platform/pixels.hpp"
#include "store/store.hpp"

namespace clsel::icd {
namespace {

std::atomic<Backend*> open_backend = nullptr;

// The dynamic linker calls this after all of the program's exit handlers and destructors.
__attribute__((destructor)) void unload() { Backend::close(); }

// A link, a pipe or a terminal is written where it is.
void write_or_warn(const std::string& path, const std::string& text) {
  std::error_code error;
  const bool written = std::filesystem::is_regular_file(std::filesystem::symlink_status(path, error))
                           ? store::replace_file(path, text)
                           : static_cast<bool>(std::ofstream(path) << text << std::flush);
  if (!written) fmt::print(stderr, "clsel: cannot write {}\n", path);
}

}  // namespace

Backend::Backend() : settings_(find_split_settings()), process_(getpid()) {
  const bool has_ranks = take_token(settings_);
  Cluster& cluster = cluster_.emplace(has_ranks ? connect({}) : nullptr);
  const SelectionOptions selection = settings_.selection();
  const bool leased = settings_.token.empty() && !settings_.isolate && find_confinement();
  Survey survey = leased ? survey_of(list_leased_devices()) : discover(cluster);
  measure(cluster, survey, selection, Measuring::when_needed);
  Choice choice = choose_for(settings_.workload, cluster, survey, selection);
  warnings_ = std::move(choice.warnings);
  // Without mpirun, the command has selected already, and has said these.
  for (std::size_t i = 0; i < warnings_.size() && has_ranks; ++i)
    fmt::print(stderr, "clsel: warning: {}\n", warnings_[i]);
  device = VirtualDevice(choice.devices);
  for (const Device& member : choice.devices) members_.push_back(member.facts);
  paging = paging_for(members_);
  const EngineOptions options{.scheduler = parse_scheduler(settings_.scheduler),
                              .chunks = settings_.chunks,
                              .trace = !settings_.trace.empty(),
                              .isolate = settings_.isolate,
                              .launch_timeout_seconds = settings_.launch_timeout_seconds,
                              .keep_going = true,
                              .workload = settings_.workload};
  sequencer.open(session_.emplace(cluster, std::move(choice.devices), options,
                                  [](const std::string& text) { fmt::print(stderr, "clsel: warning: {}\n", text); }));
}

Backend* Backend::find() {
  thread_local bool opening = false;
  if (opening) return nullptr;
  // Programs make OpenCL calls from their exit handlers, so it is never destroyed.
  static Backend* const backend = []() -> Backend* {
    opening = true;
    Backend* opened = nullptr;
    try {
      open_backend = opened = new Backend;
      rest_at_exit();
    } catch (const std::exception& error) {
      // OpenCL has no other way to say why there is no device.
      fmt::print(stderr, "clsel: {}\n", error.what());
      if (const auto* own = dynamic_cast<const Error*>(&error)) tell_fault(find_split_settings(), own->fault());
    }
    opening = false;
    return opened;
  }();
  return backend;
}

Backend& Backend::get() {
  Backend* backend = find();
  require(backend != nullptr, CL_INVALID_DEVICE);
  return *backend;
}

bool Backend::offer_as(cl_device_type wanted) {
  const bool has_cpu = std::ranges::count(members_, DeviceType::cpu, &DeviceFacts::type) > 0;
  const bool wants_gpu = (wanted & CL_DEVICE_TYPE_GPU) != 0;
  const bool gets_cpu = (wanted & CL_DEVICE_TYPE_CPU) != 0 && has_cpu;
  if (wants_gpu != gets_cpu) type = wants_gpu ? CL_DEVICE_TYPE_GPU : CL_DEVICE_TYPE_CPU;
  return wants_gpu || gets_cpu || (wanted & CL_DEVICE_TYPE_DEFAULT) != 0;
}

const std::vector<ImageFormat>& Backend::image_formats() {
  std::call_once(formats_asked_, [&] {
    std::set<std::string> kinds;
    for (std::size_t i = 0; i < members_.size() && device.has_images() && cluster_; ++i) {
      const DeviceFacts& member = members_[i];
      if (!kinds.insert(join({member.platform, member.name, member.driver_version}, "\n")).second) continue;
      const ImageFormats own = member.rank == 0
                                   ? local_image_formats(member)
                                   : std::get<ImageFormats>(cluster_->ask(member.rank, ListImageFormats{member}).get());
      if (i == 0) formats_ = own.formats;
      std::erase_if(formats_, [&](const ImageFormat& format) {
        return pixel_bytes({format.channel_order, format.channel_type}) == 0 ||
               !std::ranges::binary_search(own.formats, format);
      });
    }
  });
  return formats_;
}

void Backend::rest_at_exit() {
  struct Rest {
    ~Rest() { find()->rest(); }
  };
  // The main thread's objects end before any exit handler, also one that a build in the background adds.
  if (gettid() == getpid()) thread_local const Rest first;
  static std::atomic<int> handlers = 0;
  if (handlers < 16 && ++handlers > 0) on_exit([](int, void*) { find()->rest(); }, nullptr);
}

void Backend::write_reports() {
  if (settings_.summary.empty() && settings_.trace.empty()) return;
  sequencer.if_open([&](Session& session) {
    if (!settings_.summary.empty())
      write_or_warn(settings_.summary, summary_json(session.summary(), warnings_, session.failure()));
    if (!settings_.trace.empty()) write_or_warn(settings_.trace, trace_json(session.trace(), session.devices()));
  });
}

void Backend::rest() {
  // A forked child has none of the threads.
  if (getpid() == process_) sequencer.if_open([](Session& session) { session.drain(); });
}

void Backend::close() {
  Backend* backend = open_backend;
  if (backend == nullptr || getpid() != backend->process_) return;
  backend->sequencer.if_open([&](Session& session) {
    session.wind_down();
    backend->write_reports();
    // Only other processes need to hear of the end. Giving a card's memory back would just take time.
    if (backend->cluster_->ranks() == 1 && !backend->settings_.isolate) return;
    backend->sequencer.close();
    backend->session_.reset();
    backend->cluster_.reset();
  });
}

}  // namespace clsel::icd
