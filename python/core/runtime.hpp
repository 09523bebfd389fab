#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "array.hpp"

namespace python {

/// Raises in a forked child whose parent had started OpenCL. Any other process is noted as having started it.
void start_opencl();
bool is_forked();

/// A runtime and the arrays that are lent to it. Every wait releases the interpreter's lock, and raises at Ctrl-C.
class Runtime {
 public:
  /// Raises SystemExit on a rank that has served.
  explicit Runtime(const clsel::Options& options);
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  ~Runtime();

  /// Raises if it is closed.
  std::shared_ptr<clsel::Runtime> get() const;
  /// The array stays lent until `finish`.
  std::shared_ptr<Array> lend(nb::handle object);
  /// Call it before each launch. The library would make a launch wait for room where Ctrl-C cannot reach it.
  void make_room();
  /// Runs long work on a thread of its own. After Ctrl-C that goes on, so it must own what it uses.
  void run_apart(std::function<void(clsel::Runtime&)> work);

  void wait();
  void access(nb::handle object, clsel_access how);
  void finish();
  /// After Ctrl-C it does not wait: the work goes on unseen, and its arrays are never freed.
  void close();
  void note_interrupt() { interrupted_ = true; }
  /// Releasing a kernel would wait for all launches, so that is left to the next wait.
  void retire(clsel_kernel* kernel);

 private:
  using Key = std::tuple<void*, std::size_t, clsel_type, std::uint64_t, bool>;
  using Arrays = std::map<Key, std::shared_ptr<Array>>;

  void wait_until_at_most(std::uint64_t unfinished, double step_seconds);
  void raise_signals();
  void release_kernels();
  void drop_unreachable_arrays();

  std::shared_ptr<clsel::Runtime> runtime_;
  Arrays arrays_;
  std::unordered_map<PyObject*, std::weak_ptr<Array>> by_object_;
  std::vector<clsel_kernel*> retired_;
  std::size_t most_arrays_ = 0;
  std::uint64_t launches_ = 0;
  bool interrupted_ = false;
  bool abandoned_ = false;
};

}  // namespace python
