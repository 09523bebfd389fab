#include "lu/panel.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <thread>
#include <vector>

#include "lu/lapack.hpp"

namespace lu {
namespace {

// With fewer rows, a thread would mostly wait for the others.
constexpr std::size_t least_rows_a_thread = 1024;

// LAPACK's recursive factorisation, with each thread at its own rows. LAPACK itself leaves a tall panel's narrow parts
// to one thread, and they take most of the time.
class PanelTeam {
 public:
  PanelTeam(std::span<double> panel, std::span<int> swaps, int threads)
      : panel_(panel),
        swaps_(swaps),
        rows_(static_cast<int>(panel.size() / swaps.size())),
        candidates_(static_cast<std::size_t>(threads)) {}

  bool factorise() {
    std::vector<std::jthread> others;
    for (std::size_t thread = 1; thread < candidates_.size(); ++thread) {
      others.emplace_back([=, this](const std::stop_token& stop) {
        // If a later thread cannot start, nobody would come to the first meeting.
        while (!all_started_ && !stop.stop_requested()) std::this_thread::yield();
        if (all_started_) factorise(thread, 0, static_cast<int>(swaps_.size()));
      });
    }
    all_started_ = true;
    factorise(0, 0, static_cast<int>(swaps_.size()));
    return regular_;
  }

 private:
  double* at(int row, int column) { return panel_.data() + std::ptrdiff_t{column} * rows_ + row; }
  int first_row(std::size_t thread) const {
    return static_cast<int>(static_cast<std::size_t>(rows_) * thread / candidates_.size());
  }

  // The last to arrive does the work. They meet twice for each column, which is too often for sleeping.
  template <class Work>
  void meet(Work&& work) {
    const std::size_t meeting = meetings_;
    if (++arrived_ == candidates_.size()) {
      work();
      arrived_ = 0;
      ++meetings_;
    }
    while (meetings_ == meeting) std::this_thread::yield();
  }

  void take_pivot(int column) {
    const int row = std::ranges::max(candidates_, {}, [&](int candidate) { return std::abs(*at(candidate, column)); });
    swaps_[static_cast<std::size_t>(column)] = row + 1;
    for (int other = 0; other < std::ssize(swaps_); ++other) std::swap(*at(column, other), *at(row, other));
    regular_ = regular_ && *at(column, column) != 0;
  }

  // The first thread has all rows of the diagonal block.
  void factorise(std::size_t thread, int first, int count) {
    const int end = first_row(thread + 1);
    const auto from = [&](int row) { return std::max(row, first_row(thread)); };
    if (count == 1) {
      candidates_[thread] = from(first) + lapack::largest(end - from(first), at(from(first), first));
      meet([&] { take_pivot(first); });
      const double pivot = *at(first, first);
      if (pivot != 0) std::for_each(at(from(first + 1), first), at(end, first), [pivot](double& x) { x /= pivot; });
      return;
    }
    const int left = count / 2;
    const int middle = first + left;
    factorise(thread, first, left);
    meet([&] { lapack::trsm("LLNU", left, count - left, at(first, first), rows_, at(first, middle), rows_); });
    lapack::subtract_product(end - from(middle), count - left, left, at(from(middle), first), at(first, middle),
                             at(from(middle), middle), rows_);
    factorise(thread, middle, count - left);
  }

  std::span<double> panel_;
  std::span<int> swaps_;
  int rows_;
  std::atomic<bool> all_started_ = false;
  std::vector<int> candidates_;
  bool regular_ = true;
  std::atomic<std::size_t> arrived_ = 0;
  std::atomic<std::size_t> meetings_ = 0;
};

}  // namespace

bool factorise_panel(std::span<double> panel, std::size_t block, std::span<std::uint32_t> moves, std::size_t threads) {
  const std::size_t rows = panel.size() / block;
  threads = std::min(threads, rows / std::max(least_rows_a_thread, block));
  std::vector<int> swaps(block);
  const bool regular = threads > 1
                           ? PanelTeam(panel, swaps, static_cast<int>(threads)).factorise()
                           : lapack::getrf(static_cast<int>(rows), static_cast<int>(block), panel.data(), swaps.data());

  // Which of the panel's rows each place holds after all swaps.
  std::map<std::uint32_t, std::uint32_t> held;
  const auto at = [&](std::uint32_t place) -> std::uint32_t& { return held.try_emplace(place, place).first->second; };
  for (std::uint32_t i = 0; i < block; ++i) std::swap(at(i), at(static_cast<std::uint32_t>(swaps[i] - 1)));
  for (std::uint32_t i = 0; i < block; ++i) {
    moves[std::size_t{2} * i] = at(i);
    moves[std::size_t{2} * i + 1] = at(at(i));
  }
  return regular;
}

void invert_lower(std::span<double> diagonal, std::size_t block) {
  lapack::invert_unit_lower(static_cast<int>(block), diagonal.data());
  for (std::size_t column = 0; column < block; ++column) {
    std::fill_n(&diagonal[column * block], column, 0);
    diagonal[column * block + column] = 1;
  }
}

// To Fortran, `x` is its transpose.
void solve_diagonal(std::span<const double> diagonal, std::size_t block, std::span<double> x) {
  const auto order = static_cast<int>(block);
  const auto sides = static_cast<int>(x.size() / block);
  for (const char* form : {"RLTU", "RUTN"}) lapack::trsm(form, sides, order, diagonal.data(), order, x.data(), sides);
}

}  // namespace lu
