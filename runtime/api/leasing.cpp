#include "api/leasing.hpp"

#include "model/error.hpp"

namespace clsel {
namespace {

bool is_cpu(const Device& device) { return device.facts.type == DeviceType::cpu; }

// They were selected when the allocation was made.
Choice choose_within(const node::Lease& allocation, const Survey& survey, SelectionOptions options) {
  options.rule = Rule::all;
  Choice choice = choose(survey, options);
  std::erase_if(choice.devices, [&](const Device& device) { return !allocation.has(device.facts.id); });
  std::ranges::sort(choice.devices, {},
                    [&](const Device& device) { return std::ranges::find(allocation.devices, device.facts.id); });
  if (choice.devices.empty()) fail(Fault::no_device, "the lease of {} has no such device", holder_of(allocation));
  return choice;
}

Choice choose_on_node(Survey survey, SelectionOptions options, std::size_t count) {
  Cluster alone(nullptr);
  measure(alone, survey, options, Measuring::when_needed);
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
  choice.devices = choose(survey, options).devices;
  std::erase_if(choice.devices, [](const Device& device) { return !device.profile.limit.empty(); });
  choice.devices.resize(std::min(count, choice.devices.size()));
  return choice;
}

}  // namespace

Leased lease_devices(Inventory inventory, SelectionOptions options, const node::LeaseRequest& request) {
  if (!(request.wait_seconds >= 0)) reject("the wait is 0 seconds or more, not {}", request.wait_seconds);
  options.leased_too = true;
  Survey survey = survey_of(std::move(inventory));
  const auto allocation = request.job.empty() ? node::Leases().allocation() : std::nullopt;
  const Choice choice = allocation ? choose_within(*allocation, survey, options)
                                   : choose_on_node(std::move(survey), options, request.count);
  if (choice.devices.size() < request.count) {
    fail(Fault::no_device, "{} devices were asked for, but {} has only {} that can be used", request.count,
         allocation ? "the lease of " + holder_of(*allocation) : "this node", choice.devices.size());
  }
  std::vector<std::string> ids;
  for (const Device& device : choice.devices) ids.push_back(device.facts.id);
  Leased leased{node::acquire(ids, request), {}, choice.warnings};
  for (const std::string& id : leased.held.lease().devices) {
    if (const auto found = std::ranges::find(ids, id); found != ids.end())
      leased.devices.push_back(choice.devices[static_cast<std::size_t>(found - ids.begin())]);
  }
  return leased;
}

}  // namespace clsel
