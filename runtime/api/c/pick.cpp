#include "api/c/boundary.hpp"
#include "api/loader.hpp"
#include "api/workload.hpp"
#include "opencl/drivers.hpp"

using namespace clsel;

namespace {

// The trial's buffers are copies, since a kernel may write what it has declared as read.
Workload to_workload(const clsel_trial& trial, std::vector<std::shared_ptr<std::byte>>& memory) {
  Workload workload;
  workload.kernels.push_back(c::kernel_source(trial.source, trial.build_options, trial.kernel));
  workload.launches.push_back(c::to_launch(trial.launch, [&](const clsel_arg& arg) {
    if (arg.buffer != nullptr || arg.bytes == 0)
      reject("a trial's buffer argument gives bytes and a value, not a buffer");
    if (arg.rows != nullptr) reject("a trial's buffer argument cannot have rows; leave its slice out");
    std::byte* data = memory.emplace_back(allocate_pages(arg.bytes)).get();
    if (arg.value != nullptr) std::memcpy(data, arg.value, arg.bytes);
    workload.buffers.emplace_back(data, arg.bytes);
    return BufferArgument{{BufferId{workload.buffers.size() - 1}, arg.bytes}, c::element_type(arg.type)};
  }));
  return workload;
}

// The program is about to open the driver itself, so a child process would protect nothing.
std::vector<Profile> open_here(const std::vector<const DeviceFacts*>& cards) {
  std::vector<Profile> found(cards.size());
  for (std::size_t i = 0; i < cards.size(); ++i) {
    try {
      const cl::Context context(open_device(*cards[i]));
    } catch (const Error& error) {
      found[i] = {.failure = error.what(), .unavailable = error.fault() == Fault::busy};
    }
  }
  return found;
}

}  // namespace

clsel_status clsel_rank_devices(const clsel_options* options, const clsel_trial* trial, size_t capacity,
                                cl_device_id* devices, double* p, size_t* count) {
  return c::guarded([&] {
    c::required(count, "count") = 0;
    if (capacity > 0) c::required(devices, "devices");
    const SelectionOptions selection = c::selection_options(c::options_or_default(options));
    std::vector<std::shared_ptr<std::byte>> memory;
    const Workload workload = trial != nullptr ? to_workload(c::sized(trial, "trial"), memory) : Workload{};

    Cluster alone(nullptr);
    Survey survey = survey_of(devices_for_program());
    measure(alone, survey, selection, p != nullptr ? Measuring::unless_stored : Measuring::when_needed);
    trial != nullptr ? rank_on(workload, alone, survey, selection) : add_stored_rates(survey, own_workload_name());
    const Choice choice =
        capacity > 0 ? choose_available(survey, selection, capacity, open_here) : choose(survey, selection);
    for (std::size_t i = 0; i < std::min(capacity, choice.devices.size()); ++i) {
      devices[i] = open_device(choice.devices[i].facts);
      if (p != nullptr) p[i] = p_of(choice.devices[i].profile, selection);
    }
    *count = choice.devices.size();
    c::set_message(join(choice.warnings, "\n").c_str());
  });
}

clsel_status clsel_best_device(cl_device_id* device) {
  std::size_t count = 0;
  return clsel_rank_devices(nullptr, nullptr, 1, device, nullptr, &count);
}
