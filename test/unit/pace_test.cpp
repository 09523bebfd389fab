#include "schedule/pace.hpp"

#include <doctest/doctest.h>

using namespace clsel;

namespace {

constexpr KernelId paced_kernel{1};
constexpr double modelled_seconds = 1e-4;

// Each report tells of ten launches that took `ratio` times what the model says. Returns whether any called for a new
// decision.
bool report(Pace& pace, int reports, std::optional<DeviceId> device, double ratio) {
  bool changed = false;
  for (int i = 0; i < 10 * reports; ++i)
    changed |= pace.ended(paced_kernel, device, modelled_seconds, i % 10 == 0 ? 10 * ratio * modelled_seconds : 0);
  return changed;
}

double delay_ratio(const Pace& pace) { return pace.split_delay_seconds(paced_kernel) / modelled_seconds; }

}  // namespace

TEST_CASE("one stall does not make a split look slow") {
  Pace pace;
  CHECK(!report(pace, 1, std::nullopt, 50));
  CHECK(!report(pace, 200, std::nullopt, 1));
  CHECK(delay_ratio(pace) == doctest::Approx(0));
}

TEST_CASE("launches before a discarded window do not make a split look slow") {
  Pace pace;
  for (int kernels = 0; kernels < 5; ++kernels) {
    report(pace, 3, std::nullopt, 50);
    pace.discard_window();
  }
  CHECK(!report(pace, 13, std::nullopt, 1));
  CHECK(delay_ratio(pace) == doctest::Approx(0));
}

TEST_CASE("a split that stays slow is found out, and forgiven in the end") {
  Pace pace;
  CHECK(report(pace, 13, std::nullopt, 3));
  CHECK(delay_ratio(pace) == doctest::Approx(2));
  report(pace, 1000, device_at(0), 1);
  CHECK(delay_ratio(pace) > 1.5);
  report(pace, 50'000, device_at(0), 1);
  CHECK(delay_ratio(pace) < 0.05);
}

TEST_CASE("a slow split is set against what whole launches really take") {
  for (const double whole : {0.5, 2.0}) {
    Pace pace;
    report(pace, 1000, device_at(0), whole);
    report(pace, 300, std::nullopt, 3);
    CHECK(delay_ratio(pace) == doctest::Approx(3 - whole).epsilon(0.02));
  }
}
