#include "lu/panel.hpp"

#include <dlfcn.h>

#include <map>

#include "files/io.hpp"

namespace lu {
namespace {

void* lapack = nullptr;

// Fortran takes every argument by its address, and the lengths of its texts behind them.
template <class... Arguments>
void call(const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<void (*)(Arguments...)>(dlsym(lapack, name));
  if (function == nullptr) files::refuse("the system's LAPACK lacks {}", name);
  function(arguments...);
}

constexpr std::size_t letter = 1;

}  // namespace

// OpenBLAS starts threads as it is loaded, so it is not linked, and only the head loads it.
void load_lapack(std::size_t threads) {
  if (lapack != nullptr) return;
  lapack = dlopen("liblapack.so.3", RTLD_LAZY | RTLD_LOCAL);
  if (lapack == nullptr) files::refuse("LAPACK is missing: {}; install OpenBLAS", dlerror());
  const auto set_threads = reinterpret_cast<void (*)(int)>(dlsym(lapack, "openblas_set_num_threads"));
  if (set_threads != nullptr && std::getenv("OPENBLAS_NUM_THREADS") == nullptr) set_threads(static_cast<int>(threads));
}

bool factorise_panel(std::span<double> panel, std::size_t block, std::span<std::uint32_t> moves) {
  const auto rows = static_cast<int>(panel.size() / block);
  const auto columns = static_cast<int>(block);
  std::vector<int> swaps(block);
  int info = 0;
  call("dgetrf_", &rows, &columns, panel.data(), &rows, swaps.data(), &info);

  // Which of the panel's rows each place holds after all swaps.
  std::map<std::uint32_t, std::uint32_t> held;
  const auto at = [&](std::uint32_t place) -> std::uint32_t& { return held.try_emplace(place, place).first->second; };
  for (std::uint32_t i = 0; i < block; ++i) std::swap(at(i), at(static_cast<std::uint32_t>(swaps[i] - 1)));
  for (std::uint32_t i = 0; i < block; ++i) {
    moves[std::size_t{2} * i] = at(i);
    moves[std::size_t{2} * i + 1] = at(at(i));
  }
  return info == 0;
}

void invert_lower(std::span<double> diagonal, std::size_t block) {
  const auto order = static_cast<int>(block);
  int info = 0;
  call("dtrtri_", "L", "U", &order, diagonal.data(), &order, &info, letter, letter);
  for (std::size_t column = 0; column < block; ++column) {
    std::fill_n(&diagonal[column * block], column, 0);
    diagonal[column * block + column] = 1;
  }
}

// To Fortran, `x` is its transpose.
void solve_diagonal(std::span<const double> diagonal, std::size_t block, std::span<double> x) {
  const auto order = static_cast<int>(block);
  const auto sides = static_cast<int>(x.size() / block);
  const double one = 1;
  for (const auto& [triangle, unit] : {std::pair("L", "U"), {"U", "N"}})
    call("dtrsm_", "R", triangle, "T", unit, &sides, &order, &one, diagonal.data(), &order, x.data(), &sides, letter,
         letter, letter, letter);
}

}  // namespace lu
