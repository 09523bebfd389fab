#include "platform/backend.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "api/summary_text.hpp"
#include "api/survey.hpp"
#include "store/store.hpp"

namespace clsel::icd {
namespace {

// A link, a pipe or a terminal is written where it is.
bool write_text(const std::string& path, const std::string& text) {
  if (std::error_code error; std::filesystem::is_regular_file(std::filesystem::symlink_status(path, error)))
    return store::replace_file(path, text);
  return static_cast<bool>(std::ofstream(path) << text << std::flush);
}

}  // namespace

Backend::Backend() : settings_(find_split_settings()), process_(getpid()) {
  const bool has_ranks = !settings_.token.empty() && unlink(settings_.token.c_str()) == 0;
  Cluster& cluster = cluster_.emplace(has_ranks ? connect({}) : nullptr);
  const SelectionOptions selection = settings_.selection();
  Survey survey = discover(cluster);
  measure(cluster, survey, selection, Measuring::when_needed);
  Choice choice = choose(survey, selection);
  warnings_ = std::move(choice.warnings);
  // Without mpirun, the command has selected already, and has said these.
  for (std::size_t i = 0; i < warnings_.size() && has_ranks; ++i)
    fmt::print(stderr, "clsel: warning: {}\n", warnings_[i]);
  device = VirtualDevice(choice.devices);
  page_size = page_size_for({&choice.devices.front().facts, 1});
  const EngineOptions options{.scheduler = parse_scheduler(settings_.scheduler),
                              .chunks = settings_.chunks,
                              .isolate = settings_.isolate,
                              .launch_timeout_seconds = settings_.launch_timeout_seconds,
                              .keep_going = true};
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
      opened = new Backend;
      close_at_exit();
    } catch (const std::exception& error) {
      // OpenCL has no other way to say why there is no device.
      fmt::print(stderr, "clsel: {}\n", error.what());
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

void Backend::close_at_exit() {
  static std::atomic<int> handlers = 0;
  if (handlers < 16 && ++handlers > 0) std::atexit([] { find()->close(); });
}

void Backend::write_summary() {
  if (settings_.summary.empty()) return;
  sequencer.if_open([&](Session& session) {
    if (!write_text(settings_.summary, summary_json(session.summary(), warnings_, session.failure())))
      fmt::print(stderr, "clsel: cannot write {}\n", settings_.summary);
  });
}

void Backend::close() {
  // A forked child has none of the threads.
  if (getpid() != process_) return;
  sequencer.if_open([&](Session& session) {
    session.drain();
    write_summary();
    sequencer.close();
    session_.reset();
    cluster_.reset();
  });
}

}  // namespace clsel::icd
