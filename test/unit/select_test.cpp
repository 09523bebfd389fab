#include "select/select.hpp"

#include "refusal.hpp"

using namespace clsel;

namespace {

std::vector<Device> with_p(const std::vector<double>& ps) {
  std::vector<Device> devices;
  for (const double p : ps) {
    const std::string number = std::to_string(devices.size());
    devices.push_back({{.id = "id-" + number, .name = "Card (model " + number + ", rev 2)", .type = DeviceType::gpu},
                       {.t_kernel = p / 100}});
  }
  return devices;
}

std::string kept(const std::vector<Device>& devices, const SelectionOptions& options) {
  std::string flags;
  for (const Verdict& verdict : select(devices, options).verdicts) flags += verdict.selected ? 'y' : 'n';
  return flags;
}

}  // namespace

TEST_CASE("the isCalc rules") {
  const std::vector<std::tuple<std::vector<double>, std::string, std::string>> cases{{{10}, "n", "y"},
                                                                                     {{10, 10.1}, "nn", "yy"},
                                                                                     {{10, 11, 13}, "ynn", "yyn"},
                                                                                     {{10, 11, 50}, "yyn", "yyn"},
                                                                                     {{10, 50, 1000}, "yyn", "yyn"},
                                                                                     {{8, 10}, "yn", "yy"}};
  for (const auto& [ps, strict, lenient] : cases) {
    CHECK(kept(with_p(ps), {.rule = Rule::iscalc_strict}) == strict);
    CHECK(kept(with_p(ps), {}) == lenient);
  }
  const Selection selection = select(with_p({50, 10, 11}), {});
  CHECK(selection.threshold == doctest::Approx(40));
  CHECK(selection.ranked == std::vector<std::size_t>{1, 2});
  CHECK(selection.capacity_given_up == doctest::Approx(0.02 / (0.02 + 0.1 + 1 / 11.0)));
}

TEST_CASE("stored rates keep a device that the probe drops, and put a clearly better one first") {
  std::vector<Device> devices = with_p({10, 50, 50, 50});
  devices[0].workload_time = 2;
  devices[1].workload_time = 4;
  devices[2].workload_time = 1.9;
  CHECK(select(devices, {}).ranked == std::vector<std::size_t>{0, 2});
  devices[2].workload_time = 1;
  CHECK(select(devices, {}).ranked == std::vector<std::size_t>{2, 0});
}

TEST_CASE("the gain rule counts speed, links and shared cores") {
  CHECK(kept(with_p({10, 400, 1000}), {.rule = Rule::gain}) == "yyn");
  std::vector<Device> devices = with_p({1, 1, 1.5, 2});
  devices[1].link.bytes_per_second = 1e5;
  for (const std::size_t i : {2, 3}) {
    devices[i].facts.type = DeviceType::cpu;
    devices[i].facts.cores = {0};
  }
  CHECK(kept(devices, {.rule = Rule::gain}) == "ynyn");
}

TEST_CASE("failed devices never count, and limited ones only on request") {
  std::vector<Device> devices = with_p({10, 20, 1000, 5});
  devices[2].profile.failure = "it crashed";
  devices[3].profile.limit = "short loops";
  CHECK(kept(devices, {}) == "ynnn");
  CHECK(kept(devices, {.rule = Rule::all}) == "yyny");
  CHECK(kept(devices, {.devices = "3"}) == "nnny");
  check_says(select(devices, {.devices = "3"}).verdicts[3].warning, "short loops");
  const SelectionOptions broken{.devices = "0,2"};
  check_says(refusal([&] { require_usable(select(devices, broken), devices, {}, broken); }), "it crashed");
}

TEST_CASE("requirements apply before ranking, and a named device stands") {
  std::vector<Device> devices = with_p({1, 10, 20});
  for (const std::size_t i : {1, 2}) {
    devices[i].facts.fp64 = true;
    devices[i].facts.memory_bytes = std::uint64_t{i} << 30;
    devices[i].facts.vendor = "Advanced Micro Devices, Inc.";
  }
  devices[2].facts.extensions = {"cl_khr_fp16"};
  const auto requiring = [&](const char* list) { return kept(devices, {.requirements = parse_requirements(list)}); };
  CHECK(requiring("fp64") == "nyn");
  CHECK(requiring("memory>=1.5G") == "nny");
  CHECK(requiring("extension=cl_khr_fp16, type=gpu") == "nny");
  CHECK(requiring("vendor=amd") == "nyn");
  CHECK(requiring("cpu") == "nnn");
  check_says(refusal([] { parse_requirements("memory=4X"); }), "not a size");
  check_says(refusal([] { parse_requirements("fast"); }), "unknown requirement");

  CHECK(kept(devices, {.requirements = {.fp64 = true}, .devices = "id-0,card (model 2, rev 2)"}) == "yny");
  CHECK(kept(devices, {.devices = "model 1"}) == "nyn");
  check_says(refusal([&] { kept(with_p({1, 2}), {.devices = "2"}); }), "no device has");
}

TEST_CASE("a device that is slower than its twins stands out") {
  std::vector<Device> devices = with_p({10, 10.5, 15, 9.8, 99});
  for (const std::size_t i : {0, 1, 2, 3}) devices[i].facts.name = "Twin";
  CHECK(slow_twins(devices, select(devices, {})) == std::vector<double>{0, 0, 1.5, 0, 0});
}
