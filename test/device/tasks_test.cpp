// Streams of tasks on whatever devices and ranks the test is given. TASKS_FORM is a clsel_queue_form.

#define DOCTEST_CONFIG_IMPLEMENT
#include <clsel/clsel.hpp>
#include <iostream>
#include <numeric>
#include <random>
#include <thread>

#include "refusal.hpp"

namespace {

constexpr const char* source = R"(
  typedef struct { uint value; uint rounds; } Job;
  // Counts its runs twice: in a slice of its own, and in a shared sum.
  void work(ulong index, const Job job, __global uint* const out, __global uint* runs, __global uint* total,
            __global const uint* bias, __local uint* lanes) {
    uint value = job.value + get_local_id(0);
    for (uint i = 0; i < job.rounds; ++i) value = value * 3 + 1;
    lanes[get_local_id(0)] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
      out[index] = lanes[get_local_size(0) - 1] + *bias;
      runs[index] += 1;
      atomic_inc(total);
    }
  }
  void copy(ulong index, uchar record, __global uint* out, __global const uint* bias) { out[index] = record + *bias; }
)";

struct Job {
  std::uint32_t value;
  std::uint32_t rounds;
};

clsel::Runtime* runtime = nullptr;

clsel_queue_form form() {
  const char* given = std::getenv("TASKS_FORM");
  return static_cast<clsel_queue_form>(given != nullptr ? std::stoi(given) : 0);
}

}  // namespace

TEST_CASE("each task of a seeded stream counts exactly once") {
  constexpr std::uint32_t lanes = 4;
  constexpr std::size_t most = 5000;
  auto tasks = runtime->tasks<Job>(source, "work", lanes, "", form());
  auto out = runtime->zeros<std::uint32_t>(most);
  auto runs = runtime->zeros<std::uint32_t>(most);
  auto total = runtime->zeros<std::uint32_t>(1);
  auto bias = runtime->zeros<std::uint32_t>(1);
  std::vector<std::uint32_t> expected_runs(most);
  std::mt19937 random(8);
  for (const std::size_t count : {most, std::size_t{0}, std::size_t{1}, most - 7}) {
    bias.write()[0] = static_cast<std::uint32_t>(count);
    std::vector<Job> jobs(count);
    std::vector<std::uint32_t> expected(count);
    for (std::size_t i = 0; i < count; ++i) {
      jobs[i] = {static_cast<std::uint32_t>(random()), random() % 50 == 0 ? 5000U : 3U};
      expected[i] = jobs[i].value + lanes - 1;
      for (std::uint32_t round = 0; round < jobs[i].rounds; ++round) expected[i] = expected[i] * 3 + 1;
      expected[i] += static_cast<std::uint32_t>(count);
      ++expected_runs[i];
    }
    tasks.begin(clsel::write(out).slice(1), clsel::update(runs).slice(1), clsel::sum(total), clsel::read(bias),
                clsel::Local{4 * lanes});
    for (std::span rest(jobs); !rest.empty();) {
      const std::size_t part = std::min<std::size_t>(rest.size(), random() % 2 == 0 ? 1 : random() % 700);
      tasks.add(rest.first(part));
      rest = rest.subspan(part);
      if (random() % 4 == 0) runtime->wait();
    }
    tasks.end();
    CHECK(std::ranges::equal(out.read(0, count), expected));
    CHECK(std::ranges::equal(runs.read(), expected_runs));
    CHECK(total.read()[0] == std::reduce(expected_runs.begin(), expected_runs.end()));
  }
}

TEST_CASE("a trickle of tasks outlasts the device's queues and its patience") {
  constexpr std::size_t count = 1100;
  auto tasks = runtime->tasks<std::uint8_t>(source, "copy", 1, "", form());
  auto out = runtime->zeros<std::uint32_t>(count);
  auto bias = runtime->zeros<std::uint32_t>(1);
  for (const std::uint32_t round : {1, 2}) {
    bias.write()[0] = 1000 * round;
    tasks.begin(clsel::write(out).slice(1), clsel::read(bias));
    std::vector<std::uint32_t> expected;
    for (std::size_t i = 0; i < (round == 1 ? count : 20); ++i) {
      tasks.add(static_cast<std::uint8_t>(i));
      expected.push_back(1000 * round + i % 256);
      if (form() == CLSEL_QUEUE_REFILLED) runtime->wait();
      if (i == 10) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
    tasks.end();
    CHECK(std::ranges::equal(out.read(0, expected.size()), expected));
  }
}

TEST_CASE("misuse is refused, and releasing an open stream ends it") {
  check_says(refusal([] { runtime->tasks<Job>(source, "missing"); }), "void missing(ulong index, Record record");
  check_says(refusal([] { runtime->tasks<std::uint32_t>(source, "work"); }), "records have 4 bytes");
  auto out = runtime->zeros<std::uint32_t>(3);
  {
    auto bias = runtime->zeros<std::uint32_t>(1);
    auto tasks = runtime->tasks<std::uint8_t>(source, "copy", 1, "", form());
    check_says(refusal([&] { tasks.add(1); }), "begin one first");
    check_says(refusal([&] { tasks.begin(out); }), "takes 2 arguments after the record");
    check_says(refusal([&] { tasks.begin(clsel::write(out).group_slice(1), bias); }), "not a group_slice");
    tasks.begin(out, runtime->zeros<std::uint32_t>(1));
    check_says(refusal([&] { tasks.begin(out, bias); }), "end it first");
    check_says(refusal([&] { tasks.add(1); }), "has been released");
    tasks.end();
    tasks.begin(out, bias);
    for (const std::uint8_t record : {7, 8, 9}) tasks.add(record);
  }
  CHECK(std::ranges::equal(out.read(), std::vector{7U, 8U, 9U}));
}

int main(int argc, char** argv) {
  try {
    clsel::Runtime opened;
    if (opened.served()) return 0;
    runtime = &opened;
    const int status = doctest::Context(argc, argv).run();
    std::cerr << opened.summary(CLSEL_JSON);
    return status;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
