#include "engine/private_results.hpp"

#include <algorithm>

#include "model/changes.hpp"
#include "model/reduce.hpp"

namespace clsel {

void add_deposits(const Launch& launch, Chunk chunk, const std::vector<Place>& places,
                  std::vector<std::string> partials, std::vector<Deposit>& deposits) {
  auto next = partials.begin();
  for_each_private(launch, places, [&](const BufferArgument& argument, std::size_t) {
    std::string partial = std::move(*next++);
    const Region region = argument.merges() ? changed_region(partial, argument.unit, argument.bounds)
                                            : footprint(argument, launch.range, chunk).writes;
    if (region.empty()) return;
    auto known = argument.shares_result() ? std::ranges::find(deposits, argument, &Deposit::argument) : deposits.end();
    if (known == deposits.end()) known = deposits.insert(known, {argument});
    known->region = unite(known->region, region);
    std::string& earlier = argument.merges() ? known->changes[chunk.first] : known->bytes;
    if (earlier.empty()) return void(earlier = std::move(partial));
    if (argument.merges()) return void(earlier += partial);
    combine(std::as_writable_bytes(std::span(known->bytes)), std::as_bytes(std::span(partial)), argument.type,
            argument.access);
  });
}

bool claims_launch(const Launch& launch, const Finished& result) {
  std::string marks = result.marks;
  for (const std::size_t harmless : launch.findings->harmless_marks) {
    if (harmless < marks.size()) marks[harmless] = '\0';
  }
  bool claims = marks.find_first_not_of('\0') != std::string::npos;
  auto partial = result.partials.begin();
  for_each_buffer(launch, [&](const BufferArgument& argument) {
    if (argument.writes() && !partial++->empty() && argument.access == Access::exclusive) claims = true;
  });
  return claims;
}

}  // namespace clsel
