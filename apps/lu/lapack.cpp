#include "lu/lapack.hpp"

#include <dlfcn.h>

#include <map>

#include "files/io.hpp"

namespace lu::lapack {
namespace {

// Fortran takes every argument by its address, and the lengths of its texts behind them.
constexpr std::size_t letter = 1;
constexpr double one = 1;
constexpr double minus_one = -1;

// OpenBLAS starts threads as it is loaded, so it is not linked, and only the head loads it.
void* library() {
  static void* const handle = dlopen("liblapack.so.3", RTLD_LAZY | RTLD_LOCAL);
  return handle;
}

template <class Result = void, class... Arguments>
Result call(const char* name, Arguments... arguments) {
  // The lookup takes a lock, which the threads of a panel would meet at.
  thread_local std::map<const char*, void*> known;
  void*& function = known[name];
  if (function == nullptr) function = dlsym(library(), name);
  return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
}

}  // namespace

void load() {
  if (library() == nullptr) files::refuse("LAPACK (liblapack.so.3) is not installed; OpenBLAS provides it");
  if (const auto set_threads = reinterpret_cast<void (*)(int)>(dlsym(library(), "openblas_set_num_threads")))
    set_threads(1);
}

bool getrf(int rows, int columns, double* a, int* swaps) {
  int info = 0;
  call("dgetrf_", &rows, &columns, a, &rows, swaps, &info);
  return info == 0;
}

void invert_unit_lower(int order, double* a) {
  int info = 0;
  call("dtrtri_", "L", "U", &order, a, &order, &info, letter, letter);
}

void trsm(const char* form, int rows, int columns, const double* a, int a_pitch, double* b, int b_pitch) {
  call("dtrsm_", form, form + 1, form + 2, form + 3, &rows, &columns, &one, a, &a_pitch, b, &b_pitch, letter, letter,
       letter, letter);
}

void subtract_product(int m, int n, int k, const double* a, const double* b, double* c, int pitch) {
  call("dgemm_", "N", "N", &m, &n, &k, &minus_one, a, &pitch, b, &pitch, &one, c, &pitch, letter, letter);
}

int largest(int count, const double* x) {
  const int step = 1;
  return call<int>("idamax_", &count, x, &step) - 1;
}

}  // namespace lu::lapack
