#pragma once

#include "model/gemm_tuning.hpp"
#include "model/matrix.hpp"
#include "opencl/events.hpp"

namespace clsel {

/// One precision of CLBlast on one device. The library is loaded on first use. Calls throw when it is missing or
/// refuses.
class Clblast {
 public:
  Clblast(const cl::Context& context, bool fp64, const GemmParameters& parameters);

  /// It takes any sizes, although CLBlast's indices have 32 bits. Returns the event of its last kernel.
  cl::Event enqueue(const cl::Queue& queue, const Product<cl_mem>& product) const;
  /// CLBlast waits between the steps of this one.
  void enqueue(const cl::Queue& queue, const TriangularSystem<cl_mem>& system) const;

 private:
  using DeviceMatrix = MatrixView<cl_mem>;

  std::uint64_t element_bytes() const { return fp64_ ? sizeof(double) : sizeof(float); }
  std::uint64_t most_span() const;
  cl::Owned<cl_mem> rebase(DeviceMatrix& matrix) const;
  template <class T>
  cl::Event multiply(cl_command_queue queue, Product<cl_mem> tile) const;
  template <class T>
  void solve(cl_command_queue queue, TriangularSystem<cl_mem> tile) const;

  const cl::Context& context_;
  bool fp64_;
  bool is_cpu_;
  std::uint64_t alignment_elements_;
  std::uint64_t most_elements_;
};

}  // namespace clsel
