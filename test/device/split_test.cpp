// Split launches against whole ones, on every device of every rank.

#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <numeric>
#include <random>

#include "api/workload.hpp"
#include "embedded/everything_cl.hpp"
#include "embedded/steps_cl.hpp"
#include "sequences.hpp"

using namespace clsel;

namespace {

Cluster* cluster = nullptr;
std::vector<Device> devices;

using Words = std::vector<std::uint32_t>;

ScalarArgument word(std::uint64_t value) {
  return scalar_argument(static_cast<std::uint32_t>(value), ElementType::uint32);
}

class RealRuntime final : public sequences::Runtime {
 public:
  explicit RealRuntime(Session& session) : session_(session) {}
  ~RealRuntime() override { session_.drain(); }

  BufferRef add_buffer(std::uint64_t bytes, bool blank) override {
    const std::shared_ptr<std::byte> pages = allocate_pages(bytes);
    const BufferRef buffer = session_.add_buffer(pages.get(), bytes, pages, {.blank = blank});
    const std::lock_guard lock(mutex_);
    pages_[buffer.id] = pages;
    return buffer;
  }
  void release(BufferRef buffer) override { session_.remove_buffer(buffer.id); }
  std::uint32_t* words(BufferRef buffer) override {
    const std::lock_guard lock(mutex_);
    return reinterpret_cast<std::uint32_t*>(pages_.at(buffer.id).get());
  }
  void launch(const Launch& launch) override { session_.launch(launch); }
  void run(HostTask task) override { session_.run(std::move(task)); }
  void wait() override { session_.wait(); }

 private:
  Session& session_;
  std::mutex mutex_;
  std::map<BufferId, std::shared_ptr<std::byte>> pages_;
};

BufferArgument use(std::size_t position, const std::vector<Words>& data, Access access, std::uint64_t slice,
                   std::uint64_t group_slice = 0, std::uint64_t halo = 0) {
  return {{BufferId{position}, 4 * data[position].size()}, ElementType::uint32, 4, access, slice, group_slice, halo};
}

Summary run(Workload workload, std::vector<Words>& data, const std::vector<Device>& chosen, EngineOptions options) {
  for (Words& words : data) workload.buffers.push_back(std::as_writable_bytes(std::span(words)));
  options.learns = false;
  options.checking = Checking::quick;
  Session session(*cluster, chosen, options);
  for (const Launch& launch : bind(workload, session).launches) session.launch(launch);
  session.request_all();
  session.wait();
  return session.summary();
}

NdRange random_range(std::mt19937& random, std::uint32_t dimensions, std::uint32_t split) {
  NdRange range{dimensions, {1, 1, 1}, {1, 1, 1}, {}, split};
  for (std::uint32_t d = 0; d < dimensions; ++d) {
    range.local[d] = 1 + random() % (dimensions == 1 ? 24 : dimensions == 2 ? 5 : 3);
    range.global[d] = range.local[d] * (d == split ? 13 + random() % 20 : 1 + random() % 4);
    range.offset[d] = random() % 3 == 0 ? 0 : random() % 9;
  }
  return range;
}

}  // namespace

TEST_CASE("a split launch gives what the whole one gives") {
  std::mt19937 random(5);
  const std::vector<std::pair<std::uint32_t, std::uint32_t>> cuts{{1, 0}, {2, 0}, {2, 1}, {3, 0},
                                                                  {3, 1}, {3, 2}, {1, 0}, {2, 1}};
  for (const auto& cut : cuts) {
    const std::uint32_t split = cut.second;
    const NdRange range = random_range(random, cut.first, split);
    const std::uint64_t row = range.global[0] * range.global[1] * range.global[2] / range.global[split];
    for (const Scheduler scheduler : {Scheduler::even, Scheduler::greedy, Scheduler::adaptive, Scheduler::learned}) {
      const std::uint64_t halo = random() % 7;
      const std::uint64_t chunks = random() % 40;
      const std::uint64_t count = (range.offset[split] + range.global[split] + random() % 4) * row;
      std::vector<Words> whole{Words(count), Words(count), Words(range.layers())};
      for (Words& words : whole) std::ranges::generate(words, std::ref(random));

      // Each launch reads the halos that the one before wrote on other devices.
      Workload workload{{{"everything", embedded::everything_cl, "", "everything.cl"}}};
      for (const std::size_t from : {0, 1, 0}) {
        workload.launches.push_back({KernelId{},
                                     range,
                                     {use(from, whole, Access::read, row, 0, halo),
                                      use(1 - from, whole, Access::update, row), use(2, whole, Access::write, 0, 1),
                                      LocalArgument{256}, word(split), word(row), word(halo), word(count)}});
      }
      std::vector<Words> parts = whole;
      const Words before = whole[1];
      const Summary reference = run(undeclared(workload), whole, {devices[0]}, {});
      const Summary summary = run(workload, parts, devices, {scheduler, chunks});

      INFO("global ", range.global[0], "x", range.global[1], "x", range.global[2], ", split ", split, ", ",
           std::string(name_of(scheduler)), ", chunks ", chunks, ", halo ", halo);
      REQUIRE(reference.devices[0].chunks == 3);
      REQUIRE(whole[1] != before);
      CHECK(parts == whole);
      if (scheduler == Scheduler::adaptive) continue;
      for (const DeviceSummary& device : summary.devices)
        CHECK_MESSAGE(device.chunks >= 3, device.id, " ", device.note);
    }
  }
}

TEST_CASE("random launches, reads and writes give what one device gives") {
  for (unsigned seed = 0; seed < 12; ++seed) {
    std::mt19937 random(seed);
    const sequences::Shape shape{512, 1 + static_cast<std::uint32_t>(random() % 60), seed % 3 == 0 ? 300'000U : 100U};
    // Told that devices are small, the engine gives them windows, evicts and streams.
    std::vector<Device> chosen = devices;
    for (std::size_t i = 1; i < chosen.size() && seed >= 4; ++i) {
      chosen[i].facts.max_allocation_bytes = 8192 + shape.count() * (1 + random() % 8);
      chosen[i].facts.memory_bytes = 65536 + shape.count() * (1 + random() % 12);
    }
    Session session(*cluster, chosen, {.scheduler = static_cast<Scheduler>(seed % 4), .learns = false});
    std::vector<KernelId> kernels;
    for (const char* name : sequences::kernel_names)
      kernels.push_back(session.add_kernel({name, embedded::steps_cl, "", "steps.cl"}));
    RealRuntime runtime(session);
    INFO("seed ", seed);
    CHECK(sequences::Sequence(runtime, shape, kernels, random).run(30));
    for (const DeviceSummary& device : session.summary().devices) CHECK_MESSAGE(!device.failed, device.note);
  }
}

TEST_CASE("without a local size, awkward global sizes are still covered exactly once") {
  const KernelSource kernel{
      "visit",
      "__kernel void visit(__global uint* v) { v[get_global_id(1) * get_global_size(0) + get_global_id(0)] += 1; }"};
  for (const Sizes& global : {Sizes{1, 1009, 1}, Sizes{263, 37, 1}}) {
    std::vector<Words> data{Words(global[0] * global[1])};
    const Launch launch{KernelId{}, {2, global, {}, {}, 1}, {use(0, data, Access::update, global[0])}};
    run({{kernel}, {}, {launch, launch}}, data, devices, {Scheduler::greedy, 7});
    run({{kernel}, {}, {launch, launch}}, data, {devices[0]}, {});
    CHECK(data[0] == Words(data[0].size(), 4));
  }
}

TEST_CASE("transfers larger than the staging memory arrive whole") {
  std::vector<Words> data{Words(15 << 20), Words(15 << 20)};
  std::iota(data[0].begin(), data[0].end(), 1);
  const KernelSource kernel{
      "copy",
      "__kernel void copy(__global const uint* a, __global uint* b) { b[get_global_id(0)] = a[get_global_id(0)]; }"};
  const Launch launch{KernelId{},
                      {1, {data[0].size(), 1, 1}, {64, 1, 1}, {}, 0},
                      {use(0, data, Access::read, 1), use(1, data, Access::write, 1)}};
  for (const Device& device : devices) {
    if (device.facts.type == DeviceType::cpu && &device != &devices.back()) continue;
    for (const Scheduler scheduler : {Scheduler::even, Scheduler::adaptive}) {
      std::ranges::fill(data[1], 0);
      run({{kernel}, {}, {launch}}, data, {device}, {scheduler});
      CHECK(data[0] == data[1]);
    }
  }
}

int main(int argc, char** argv) try {
  std::unique_ptr<Fabric> fabric = connect({});
  if (fabric && fabric->rank() != 0) {
    serve(std::move(fabric));
    return 0;
  }
  Cluster head(std::move(fabric));
  cluster = &head;
  devices = discover(head).devices;
  for (const Device& device : devices) fmt::print("rank {}: {}\n", device.facts.rank, device.facts.name);
  return devices.empty() ? 1 : doctest::Context(argc, argv).run();
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
