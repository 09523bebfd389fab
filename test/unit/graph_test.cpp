#include "graph/instruction_graph.hpp"

#include <doctest/doctest.h>

using namespace clsel;

namespace {

constexpr BufferRef plate{BufferId{1}, 100};

// A Run in place, of a launch that reads or writes these bytes of the plate. It is timed, so it never streams.
Batch run_on(BatchId id, std::size_t device, Access access, ByteRange bytes) {
  const Launch launch{KernelId{1},
                      {1, {1, 1, 1}, {1, 1, 1}, {}, 0},
                      {BufferArgument{.buffer = plate, .access = access, .bounds = bytes}}};
  const Run run{device_at(device), 0, {0, 1}, {{plate, Residence::in_place, plate.whole()}}};
  return {.id = id,
          .launch = std::make_shared<const Launch>(launch),
          .instructions = std::make_shared<const Instructions>(Instructions{run}),
          .timed = true};
}

std::map<BatchId, InstructionGraph::Node*> start_all(InstructionGraph& graph) {
  std::map<BatchId, InstructionGraph::Node*> started;
  while (InstructionGraph::Node* node = graph.next_ready()) started[node->batch().id] = node;
  return started;
}

}  // namespace

TEST_CASE("a write to a rim waits for the reads of all devices, though later reads have come") {
  InstructionGraph graph;
  graph.add(run_on(1, 0, Access::read, {0, 100}));
  graph.add(run_on(2, 0, Access::write, {10, 90}));
  graph.add(run_on(3, 0, Access::read, {0, 100}));
  graph.add(run_on(4, 0, Access::write, {10, 90}));
  graph.add(run_on(5, 1, Access::read, {0, 100}));
  graph.add(run_on(6, 1, Access::write, {0, 10}));
  const auto first = start_all(graph);
  REQUIRE(first.size() == 4);
  graph.finish(*first.at(4));
  CHECK(!start_all(graph).contains(6));
  graph.finish(*first.at(3));
  CHECK(start_all(graph).contains(6));
}
