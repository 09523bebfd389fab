#include <cmath>
#include <mutex>

#include "api/c/boundary.hpp"
#include "opencl/facts.hpp"
#include "schedule/learner.hpp"
#include "store/store.hpp"

using namespace clsel;
using c::guarded;
using c::required;

struct clsel_share {
  std::mutex turn;
  std::string key;
  std::vector<std::string> device_keys;
  KernelHistory history;
  std::uint64_t round = 0;
};

clsel_status clsel_share_open(const char* name, const cl_device_id* devices, size_t count, clsel_share** share) {
  return guarded([&] {
    required(share, "share") = nullptr;
    if (count == 0) reject("a share needs at least one device");
    const std::span handles(&required(devices, "devices"), count);
    for (cl_device_id device : handles) required(device, "a device");
    auto made = std::make_unique<clsel_share>();
    made->key = "share-" + fingerprint(&required(name, "name"));
    for (const DeviceFacts& facts : describe_devices(handles, "")) made->device_keys.push_back(state_key(facts));
    made->history = store::load_history(made->key);
    *share = made.release();
  });
}

clsel_status clsel_share_split(clsel_share* share, uint64_t items, uint64_t granule, uint64_t* counts) {
  return guarded([&] {
    const std::lock_guard lock(required(share, "share").turn);
    if (granule == 0) reject("the granule is 0; use 1 for none");
    std::vector<double> rates;
    for (const std::string& key : share->device_keys) rates.push_back(learned_rate(share->history[key]));
    std::vector<std::uint64_t> parts = shares(rates, items / granule, share->round);
    for (std::uint64_t& part : parts) part *= granule;
    // The remainder goes last, so that every part starts on a granule.
    const auto last = std::find_if(parts.rbegin(), parts.rend() - 1, [](std::uint64_t part) { return part > 0; });
    *last += items % granule;
    std::ranges::copy(parts, &required(counts, "counts"));
  });
}

clsel_status clsel_share_report(clsel_share* share, const uint64_t* counts, const double* seconds) {
  return guarded([&] {
    const std::lock_guard lock(required(share, "share").turn);
    required(counts, "counts");
    required(seconds, "seconds");
    const std::size_t devices = share->device_keys.size();
    for (std::size_t i = 0; i < devices; ++i) {
      if (counts[i] > 0 && !(seconds[i] > 0 && std::isfinite(seconds[i])))
        reject("device {} cannot have taken {} s", i, seconds[i]);
    }
    for (std::size_t i = 0; i < devices; ++i)
      record(share->history[share->device_keys[i]], {static_cast<double>(counts[i]), seconds[i]});
    // Saving after rounds 1, 2, 4 and so on keeps most of the history of a program that never closes the share.
    if (++share->round; (share->round & (share->round - 1)) == 0) store::save_history(share->key, share->history);
  });
}

void clsel_share_close(clsel_share* share) {
  const std::unique_ptr<clsel_share> owner(share);
  if (share != nullptr && share->round > 0) guarded([&] { store::save_history(share->key, share->history); });
}
