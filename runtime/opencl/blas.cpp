#include "opencl/blas.hpp"

#include <dlfcn.h>

#include <mutex>
#include <utility>

namespace clsel {
namespace {

// From clblast_c.h, whose values are CBLAS's. clsel builds and runs without CLBlast until someone multiplies.
constexpr int row_major = 101;
constexpr int not_transposed = 111;
template <class T>
using Gemm = int (*)(int, int, int, std::size_t, std::size_t, std::size_t, T, cl_mem, std::size_t, std::size_t, cl_mem,
                     std::size_t, std::size_t, T, cl_mem, std::size_t, std::size_t, cl_command_queue*, cl_event*);

template <class T>
void call_clblast(const char* name, cl_command_queue queue, const GemmCall& call) {
  static const auto gemm = [name] {
    void* library = dlopen("libclblast.so.1", RTLD_LAZY | RTLD_LOCAL);
    return reinterpret_cast<Gemm<T>>(library != nullptr ? dlsym(library, name) : nullptr);
  }();
  if (gemm == nullptr) reject("CLBlast (libclblast.so.1) is not installed");
  cl::check(gemm(row_major, not_transposed, not_transposed, call.m, call.n, call.k, static_cast<T>(call.alpha), call.a,
                 call.a_offset, call.k, call.b, 0, call.n, static_cast<T>(call.beta), call.c, call.c_offset, call.n,
                 &queue, nullptr),
            name);
}

}  // namespace

void enqueue_gemm(const cl::Queue& queue, const GemmCall& call) {
  // CLBlast fills its table of tunings on first use, without a lock.
  static std::mutex mutex;
  static bool used = false;
  std::unique_lock lock(mutex);
  if (std::exchange(used, true)) lock.unlock();
  call.fp64 ? call_clblast<double>("CLBlastDgemm", queue.get(), call)
            : call_clblast<float>("CLBlastSgemm", queue.get(), call);
}

}  // namespace clsel
