#include "api/leasing.hpp"

#include <unistd.h>

#include <cmath>
#include <thread>

#include "model/error.hpp"
#include "model/text.hpp"
#include "opencl/clock.hpp"

namespace clsel {
namespace {

bool is_cpu(const Device& device) { return device.facts.type == DeviceType::cpu; }

// They were selected when the allocation was made.
Choice choose_within(const node::Lease& allocation, Survey& survey, SelectionOptions options) {
  options.rule = Rule::all;
  // Its maker may have had another driver.
  Cluster alone(nullptr);
  test_contenders(alone, survey, options);
  Choice choice = choose(survey, options);
  std::erase_if(choice.devices, [&](const Device& device) { return !allocation.has(device.facts.id); });
  std::ranges::sort(choice.devices, {},
                    [&](const Device& device) { return std::ranges::find(allocation.devices, device.facts.id); });
  if (choice.devices.empty()) {
    const std::string causes = choice.warnings.empty() ? "" : "\n  " + join(choice.warnings, "\n  ");
    fail(Fault::no_device, "the lease of {} has no such device{}", holder_of(allocation), causes);
  }
  return choice;
}

Choice choose_on_node(const Survey& survey, SelectionOptions options, std::size_t count) {
  Choice choice = choose(survey, options);
  if (!options.devices.empty() || options.rule == Rule::all) return choice;
  // A card that another user holds cannot be probed, and would most likely have beaten the host's own cores.
  const auto unprobed_card = [](const Device& device) {
    return !is_cpu(device) && !device.facts.leased.empty() && !device.profile.measured();
  };
  if (std::ranges::any_of(choice.devices, unprobed_card)) std::erase_if(choice.devices, is_cpu);
  if (choice.devices.size() >= count) return choice;
  // The count outranks the rule.
  options.rule = Rule::all;
  choice = choose(survey, options);
  std::erase_if(choice.devices, [](const Device& device) { return !device.profile.limit.empty(); });
  choice.devices.resize(std::min(count, choice.devices.size()));
  return choice;
}

Leased lease_from(const Choice& choice, const node::LeaseRequest& request) {
  Leased leased{node::acquire(choice.devices, request), {}, choice.warnings};
  for (const std::string& id : leased.held.lease().devices) {
    if (const Device* found = find_device(choice.devices, id)) leased.devices.push_back(*found);
  }
  return leased;
}

// A device that others held has not been tested, and a program without a lease may have a card to itself. Notes such
// failures in the survey.
bool are_usable(Leased& leased, Cluster& alone, Survey& survey, const SelectionOptions& options, bool can_wait) {
  bool usable = true;
  for (Device& device : leased.devices) device.facts.leased.clear();
  const bool has_other_way = can_wait || has_spare_card(survey, options, leased.devices);
  for (const ProbeDepth depth : {ProbeDepth::test, ProbeDepth::open}) {
    std::vector<const DeviceFacts*> doubtful;
    for (const Device& device : leased.devices) {
      const bool tested = device.profile.tested || device.profile.measured();
      if (depth == ProbeDepth::test ? !tested : tested && has_other_way && !is_cpu(device))
        doubtful.push_back(&device.facts);
    }
    const std::vector<Profile> found = probe_together(alone, doubtful, depth, depth == ProbeDepth::open ? HUGE_VAL : 0);
    for (std::size_t i = 0; i < found.size(); ++i) {
      if (found[i].failure.empty() && found[i].limit.empty()) continue;
      find_device(survey.devices, doubtful[i]->id)->profile = found[i];
      usable = false;
    }
  }
  return usable;
}

// With `all`, as many as are selected.
Leased lease_usable(const Inventory& inventory, const SelectionOptions& options, node::LeaseRequest request,
                    const std::string& workload, bool all) {
  const double end = now() + request.wait_seconds;
  const bool can_wait = request.wait_seconds > 0;
  Cluster alone(nullptr);
  Survey survey;
  while (true) {
    if (survey.devices.empty()) {
      survey = survey_of(inventory);
      measure(alone, survey, options, Measuring::when_needed);
      add_stored_rates(survey, workload);
    }
    try {
      const Choice choice = all ? choose(survey, options) : choose_on_node(survey, options, request.count);
      if (all) request.count = choice.devices.size();
      if (choice.devices.size() < request.count) {
        fail(any_unavailable(survey) ? Fault::busy : Fault::no_device,
             "{} devices were asked for, but this node has only {} that can be used", request.count,
             choice.devices.size());
      }
      // A busy card may come free before any lease ends.
      if (any_unavailable(survey)) request.wait_seconds = 0;
      Leased leased = lease_from(choice, request);
      if (are_usable(leased, alone, survey, options, can_wait)) return leased;
    } catch (const Error& error) {
      if (error.fault() != Fault::busy || !any_unavailable(survey) || now() >= end) throw;
      std::this_thread::sleep_for(std::chrono::duration<double>(std::min(end - now(), 1.0)));
      survey = {};
    }
    request.wait_seconds = std::max(0.0, std::ceil(end - now()));
  }
}

void check_wait(const node::LeaseRequest& request) {
  if (!(request.wait_seconds >= 0)) reject("the wait is 0 seconds or more, not {}", request.wait_seconds);
}

}  // namespace

Leased lease_devices(Inventory inventory, SelectionOptions options, const node::LeaseRequest& request,
                     const std::string& workload) {
  check_wait(request);
  options.leased_too = true;
  const node::Leases leases(node::Folder::as_found(), request.job.empty() ? node::current_job() : request.job);
  const std::optional<node::Lease>& allocation = leases.allocation();
  if (!allocation || (!request.job.empty() && allocation->owner != geteuid()))
    return lease_usable(inventory, options, request, workload, false);
  Survey survey = survey_of(std::move(inventory));
  // A job's lease is renewed on the devices that it has.
  if (!request.job.empty()) return lease_from({survey.devices}, request);
  const Choice choice = choose_within(*allocation, survey, options);
  if (choice.devices.size() < request.count) {
    fail(Fault::no_device, "{} devices were asked for, but the lease of {} has only {} that can be used", request.count,
         holder_of(*allocation), choice.devices.size());
  }
  return lease_from(choice, request);
}

Leased lease_selected(Inventory inventory, SelectionOptions options, const node::LeaseRequest& request,
                      const std::string& workload) {
  if (request.count > 0 || node::Leases().allocation())
    return lease_devices(std::move(inventory), std::move(options), request, workload);
  check_wait(request);
  options.leased_too = request.wait_seconds > 0 || std::ranges::all_of(inventory.devices, off_limits);
  return lease_usable(inventory, options, request, workload, true);
}

}  // namespace clsel
