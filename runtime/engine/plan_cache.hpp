#pragma once

#include <unordered_map>

#include "memory/batch_builder.hpp"
#include "schedule/placement.hpp"

namespace clsel {

/// Plans of launches that keep coming back. A plan holds whenever the launch is the same but for its scalars, and its
/// buffers lie as they did, so a loop is planned once for each of its launches.
class PlanCache {
 public:
  using States = boost::container::small_vector<std::pair<BufferId, MemoryTable::State>, 4>;

  struct Entry {
    LaunchPtr launch;
    std::shared_ptr<const Placement> placement;
    std::shared_ptr<const Plan> plan;
    States before;
    States after;
    std::uint32_t number = 0;  ///< Under which executors keep it.
    std::uint32_t repeats_left = 0;
    std::string scalars;  ///< Of `launch`.
  };

  explicit PlanCache(const MemoryTable& table) : table_(table) {}

  /// Forgets all plans when `epoch` has changed.
  Entry* find(const Launch& launch, std::uint64_t epoch);
  /// Whether the launch of the last `find` has come before, and is worth remembering.
  bool worth_adding(const Launch& launch) const;
  States states_of(const Launch& launch) const;
  /// For the launch of the last `find`. Sets the entry's number and scalars.
  Entry& add(Entry entry);

 private:
  const MemoryTable& table_;
  std::unordered_map<std::uint64_t, std::vector<Entry>> entries_;  // By a hash of the launch.
  std::vector<Entry>* bucket_ = nullptr;
  bool seen_ = false;
  std::uint32_t numbers_ = 0;
  std::uint64_t epoch_ = 0;
};

}  // namespace clsel
