#include <random>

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
    const std::vector<Reason> reasons = reasons_whole(launch_of(std::move(arguments)));
    return reasons.empty() ? "split" : reasons.front().cause;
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
    for (std::size_t i = 0; i < 3; ++i) REQUIRE((launch.range.global[i] % launch.range.local[i] == 0 || !sees_groups));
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
  const Launch launch =
      launch_of({floats(1, Access::read, 2, 3), ScalarArgument{ElementType::int32, "abcd"}, LocalArgument{64}});
  const Region column(StridedBox{8, 4, 64, 9});
  const Instructions instructions{Run{.chunk = {3, 4}}, Receive{1, {{}, column}}};
  const Batch batch{.launch = std::make_shared<Launch>(launch),
                    .instructions = std::make_shared<Instructions>(instructions)};
  const std::string bytes = encode(ToExecutor{.command = Batches{{batch}}});
  const Batch back = std::get<Batches>(std::get<ToExecutor>(decode(bytes)).command).batches.at(0);
  CHECK(std::get<Run>(back.instructions->at(0)).chunk == Chunk{3, 4});
  CHECK(std::get<Receive>(back.instructions->at(1)).extent.region == column);
  CHECK(scalars_of(*back.launch) == "abcd");
  CHECK(encode(decode(bytes)) == bytes);
  for (std::size_t size = 0; size < bytes.size(); ++size) CHECK_THROWS(decode(bytes.substr(0, size)));
  check_says(refusal([] { decode("clsel 99.0 protocol 7\n"); }), "its peer is clsel 99.0");
}
