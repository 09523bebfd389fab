#include <random>

#include "coherence/coherence.hpp"
#include "model/validate.hpp"
#include "protocol/messages.hpp"
#include "refusal.hpp"

using namespace clsel;

namespace {

BufferArgument floats(std::uint64_t id, Access access, std::uint64_t slice, std::uint64_t halo = 0) {
  return {{BufferId{id}, 4000}, ElementType::float32, 4, access, slice, 0, halo};
}

Launch launch_of(std::vector<Argument> arguments) {
  return {KernelId{}, {1, {96, 1, 1}, {8, 1, 1}, {5, 0, 0}, 0}, std::move(arguments)};
}

}  // namespace

TEST_CASE("a footprint follows global ids, and stops at the buffer's ends") {
  const NdRange range = launch_of({}).range;
  CHECK(footprint(floats(1, Access::read, 10), range, {1, 2}).needs == ByteRange{520, 1160});
  CHECK(footprint(floats(1, Access::read, 10, 7), range, {0, 1}).needs == ByteRange{0, 800});
  CHECK(footprint(floats(1, Access::read, 10, 1), range, {11, 1}).needs == ByteRange{3680, 4000});
  CHECK(footprint(floats(1, Access::read, UINT64_MAX, UINT64_MAX), range, {3, 1}).needs == ByteRange{0, 4000});
  CHECK(footprint(floats(1, Access::write, 10), range, {1, 2}).needs.empty());
  CHECK(footprint(floats(1, Access::write, 0), range, {1, 2}).needs == ByteRange{0, 4000});
  BufferArgument by_group = floats(1, Access::update, 0);
  by_group.group_slice = 3;
  CHECK(footprint(by_group, range, {2, 2}).writes == ByteRange{24, 48});
}

TEST_CASE("a launch stays whole when its chunks could touch each other's writes") {
  const auto reason = [](std::vector<Argument> arguments) {
    return why_whole(launch_of(std::move(arguments))).value_or("split");
  };
  CHECK(reason({floats(1, Access::read, 0), floats(2, Access::write, 1)}) == "split");
  CHECK(reason({floats(1, Access::read, 1), floats(1, Access::write, 1)}) == "split");
  check_says(reason({floats(1, Access::read, 1, 1), floats(1, Access::write, 1)}), "same buffer");
  check_says(reason({floats(1, Access::write, 1), floats(1, Access::read, 0)}), "same buffer");
  check_says(reason({floats(1, Access::update, 0)}), "no slice");
  check_says(reason({floats(1, Access::undeclared, 0)}), "no access");
  CHECK(reason({floats(1, Access::sum, 0)}) == "split");
  check_says(reason({floats(1, Access::sum, 0), floats(1, Access::sum, 0)}), "same buffer");
  check_says(reason({BufferArgument{{BufferId{1}, most_reduced_bytes + 4}, ElementType::float32, 4, Access::max}}),
             "more than 64 MiB");
}

TEST_CASE("a chosen local size divides the global one whenever the kernel could tell") {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    Launch launch{KernelId{},
                  {3,
                   {1 + random() % 3000, 1 + random() % 300, 1 + random() % 30},
                   {},
                   {},
                   static_cast<std::uint32_t>(round % 3)}};
    const bool sees_groups = round % 2 == 0;
    settle_local_size(launch, {.sees_groups = sees_groups}, {64, 16, 4}, 128);
    REQUIRE(launch.range.group_size() <= 128);
    REQUIRE(launch.range.local[1] <= 16);
    REQUIRE((launch.range.divides_evenly() || !sees_groups));
  }
}

TEST_CASE("a GPU counts once on evidence, and a CPU once for each rank") {
  const DeviceFacts card{.id = "a-1", .name = "Card", .driver = "a", .type = DeviceType::gpu, .pci = "0000:01:00.0"};
  DeviceFacts same = card;
  same.id = "b-1";
  same.driver = "b";
  DeviceFacts elsewhere = same;
  elsewhere.host = "other";
  DeviceFacts partition = card;
  partition.id = "a-2";
  const DeviceFacts cpu{.id = "c-1", .driver = "c"};
  DeviceFacts cpu_of_rank_1 = cpu;
  cpu_of_rank_1.rank = 1;
  const Inventory all = merge({{{card, same, partition, cpu, cpu}, {}}, {{card, cpu_of_rank_1, elsewhere}, {}}});
  std::string ids;
  for (const DeviceFacts& device : all.devices) ids += device.id + " ";
  CHECK(ids == "a-1 a-2 c-1 c-1@1 b-1 ");
  CHECK(all.skipped.size() == 1);
}

TEST_CASE("messages survive encoding, and damaged or foreign ones are refused") {
  const Run run{
      AttemptId{7},
      launch_of({floats(1, Access::read, 2, 3), ScalarArgument{ElementType::int32, "abcd"}, LocalArgument{64}}),
      {3, 4}};
  const std::string bytes = encode(ToWorker{"device", run});
  CHECK(std::get<Run>(std::get<ToWorker>(decode(bytes)).command).chunk == Chunk{3, 4});
  CHECK(encode(decode(bytes)) == bytes);
  for (std::size_t size = 0; size < bytes.size(); ++size) CHECK_THROWS(decode(bytes.substr(0, size)));
  check_says(refusal([] { decode("clsel 99.0 protocol 7\n"); }), "its peer is clsel 99.0");
}

TEST_CASE("coherence agrees with a model that tracks every byte") {
  constexpr std::uint64_t bytes = 40;
  constexpr std::uint32_t memories = 12;
  const BufferRef buffer{BufferId{1}, bytes};
  std::mt19937 random(2);
  Coherence coherence;
  coherence.add(buffer);
  std::vector<std::uint32_t> holders(bytes, 1);
  for (int step = 0; step < 20000; ++step) {
    const std::uint64_t begin = random() % bytes;
    const Extent extent{buffer, {begin, begin + random() % (bytes - begin + 1)}};
    const auto number = static_cast<std::uint32_t>(random() % memories);
    const std::uint32_t bit = 1U << number;
    std::vector<int> sources(bytes, -2);
    for (const Gap& gap : coherence.gaps(extent, MemoryId{number})) {
      std::fill(&sources[gap.range.begin], sources.data() + gap.range.end,
                gap.source ? static_cast<int>(*gap.source) : -1);
    }
    const auto action = random() % 40;
    for (std::uint64_t i = 0; i < bytes; ++i) {
      const bool inside = i >= extent.range.begin && i < extent.range.end;
      REQUIRE(sources[i] == (!inside || (holders[i] & bit) != 0 ? -2
                             : holders[i] == 0                  ? -1
                                                                : __builtin_ctz(holders[i])));
      holders[i] = action == 0 ? holders[i] & ~bit : !inside ? holders[i] : action < 4 ? bit : holders[i] | bit;
    }
    action == 0  ? coherence.lose(MemoryId{number})
    : action < 4 ? coherence.wrote(extent, MemoryId{number})
                 : coherence.copied(extent, MemoryId{number});
  }
}
