// Matrix products and triangular systems become launches.

#include "api/session.hpp"

namespace clsel {
namespace {

// A product is cut in two dimensions to suit the devices that are at least this fast, relative to the best.
constexpr double least_equal_speed = 0.5;

}  // namespace

KernelId Session::blas_kernel(const KernelSource& source) {
  const std::string key = source.name + source.options;
  if (source.name.starts_with('d') &&
      std::ranges::none_of(devices_, [](const Device& device) { return device.facts.fp64; }))
    fail(Fault::no_device, "no selected device has fp64; use float32, or select one that has (see --require fp64)");
  if (!blas_kernels_.contains(key)) blas_kernels_.emplace(key, add_kernel(source));
  return blas_kernels_.at(key);
}

void Session::multiply(const Gemm& gemm, ElementType type) {
  check(gemm, type);
  std::uint64_t parts = 0;
  std::uint64_t part_bytes = UINT64_MAX;
  for (const Device& device : devices_) {
    parts += least_equal_speed * device.profile.t_kernel <= devices_.front().profile.t_kernel ? 1 : 0;
    part_bytes = std::min(part_bytes, device.facts.max_allocation_bytes);
  }
  const auto travels = [&](BufferRef operand) {
    return operand.home == Home::spread || (operand.distributed() && operand.home != gemm.c.buffer.home);
  };
  // Where all of an operand would not fit beside a device's own bytes, the sums are made a few terms at a time.
  std::uint64_t terms = gemm.depth();
  if (travels(gemm.a.buffer) || travels(gemm.b.buffer)) {
    const Lock lock(mutex_);
    const auto room = static_cast<std::uint64_t>(engine_.homes().least_spare_bytes() / 2);
    terms = std::max<std::uint64_t>(room / size_of(type) / (gemm.c.rows + gemm.c.columns) / blas_tile, 1) * blas_tile;
  }
  if (gemm.a.buffer.distributed() || gemm.b.buffer.distributed() || gemm.c.buffer.distributed()) parts = 1;
  const KernelId kernel = blas_kernel(blas_source(Builtin::gemm, type, std::min(terms, gemm.depth())));
  for (std::uint64_t first = 0; first < gemm.depth(); first += terms) {
    Launch part = gemm_launch(gemm.terms_from(first, terms), type, parts, part_bytes);
    part.kernel = kernel;
    launch(std::move(part));
  }
}

void Session::solve(const Trsm& trsm, ElementType type) {
  check(trsm, type);
  Launch whole = trsm_launch(trsm, type);
  whole.kernel = blas_kernel(blas_source(Builtin::trsm, type, trsm.a.rows));
  launch(std::move(whole));
}

}  // namespace clsel
