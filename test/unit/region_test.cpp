// Regions and the table of memories, against models that track every byte.

#include <bitset>
#include <random>

#include "memory/memory_table.hpp"
#include "refusal.hpp"
#include "simulate/simulation.hpp"

using namespace clsel;

namespace {

constexpr std::uint64_t bytes = 256;
using Bits = std::bitset<bytes>;

Bits bits_of(const Region& region) {
  Bits bits;
  region.for_each_range([&](ByteRange range) {
    for (std::uint64_t i = range.begin; i < range.end; ++i) bits.set(i);
  });
  return bits;
}

Region region_of(const Bits& bits) {
  Region region;
  for (std::uint64_t i = 0; i < bytes; ++i) region.append({i, i + (bits[i] ? 1 : 0)});
  return region;
}

Region random_region(std::mt19937& random) {
  const std::uint64_t pitch = random() % 2 == 0 ? 12 : 1 + random() % 16;
  const Region box(StridedBox{random() % 60, random() % 12, pitch, random() % 12});
  return random() % 3 == 0 ? unite(box, random_region(random)) : box;
}

}  // namespace

TEST_CASE("regions behave as sets of bytes, and equal sets are equal regions") {
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    const Region a = random_region(random);
    const Region b = random_region(random);
    const Bits in_a = bits_of(a);
    const Bits in_b = bits_of(b);
    REQUIRE(a.size() == in_a.count());
    REQUIRE(unite(a, b) == region_of(in_a | in_b));
    REQUIRE(intersect(a, b) == region_of(in_a & in_b));
    REQUIRE(subtract(a, b) == region_of(in_a & ~in_b));
    REQUIRE(overlap(a, b) == (in_a & in_b).any());
  }
}

TEST_CASE("a column stays one box, however it was made") {
  const Region column(StridedBox{8, 4, 4096, 100'000});
  CHECK(subtract(Region(StridedBox{0, 12, 4096, 100'000}), Region(StridedBox{0, 8, 4096, 100'000})) == column);
  CHECK(column.boxes().size() == 1);
}

TEST_CASE("the table of memories agrees with a model that tracks every byte, and takes changes back") {
  constexpr std::size_t ranks = 5;
  std::vector<Device> devices;
  for (std::size_t i = 0; i < ranks; ++i)
    devices.push_back(simulated_device(i, 1, static_cast<std::int32_t>(i)).device);
  const DeviceTable device_table(devices, false);
  const BufferRef buffer{BufferId{1}, bytes};
  MemoryTable table(device_table);
  table.add(buffer);
  std::map<MemoryId, Bits> held{{head_memory, ~Bits()}};
  std::mt19937 random(2);
  for (int step = 0; step < 5000; ++step) {
    const Extent extent{buffer, random() % 8 == 0 ? buffer.whole() : random_region(random)};
    const MemoryId memory =
        random() % 2 == 0 ? card_of(device_at(random() % ranks)) : ram_of(executor_at(random() % ranks));
    Bits found;
    for (const auto& [region, source] : table.gaps(extent, memory)) {
      REQUIRE((bits_of(region) & (~held[source] | found)).none());
      found |= bits_of(region);
    }
    REQUIRE(found == (bits_of(extent.region) & ~held[memory]));
    for (const auto& [other, bits] : held) REQUIRE(table.holds({buffer, buffer.whole()}, other) == bits.all());

    const MemoryTable::Copies before = table.copies(buffer.id);
    MemoryTable::UndoLog log;
    const bool writes = random() % 3 == 0;
    writes ? table.wrote(extent, memory, &log) : table.copied(extent, memory, &log);
    if (random() % 4 == 0) {
      REQUIRE(table.holds(extent, memory));
      table.undo(log);
      REQUIRE(table.copies(buffer.id) == before);
      continue;
    }
    for (auto& [other, bits] : held) bits &= writes ? ~bits_of(extent.region) : bits;
    held[memory] |= bits_of(extent.region);
  }
}
