#include "md/field.hpp"

#include "embedded/md_cl.hpp"

namespace md {
namespace {

constexpr std::size_t patch_results = 4 * patch_atoms;

// With room to spare, since the number of patches changes from step to step.
template <class T>
clsel::Buffer<T>& holding(std::size_t count, std::optional<clsel::Buffer<T>>& buffer, clsel::Runtime& runtime) {
  if (!buffer || buffer->size() < count) buffer = runtime.zeros<T>(count + count / 4);
  return *buffer;
}

}  // namespace

std::span<const float> Field::compute(const Cells& cells, Form form) {
  const std::size_t count = cells.patches.size();
  if (!positions_ || positions_->size() != cells.positions.size())
    positions_ = runtime_.zeros<std::uint32_t>(cells.positions.size());
  std::copy_n(cells.positions.data(), cells.positions.size(), positions_->write().data());
  auto& results = holding(count * patch_results, results_, runtime_);
  const auto unit = static_cast<float>(cells.unit);
  if (form == Form::queue) {
    if (!queue_) queue_ = runtime_.tasks<Patch>(embedded::md_cl, "forces", patch_atoms);
    queue_->begin(clsel::read(*positions_), clsel::write(results).slice(patch_results), unit, cutoff_);
    queue_->add(cells.patches);
    queue_->end();
  } else {
    if (!launch_) launch_ = runtime_.kernel(embedded::md_cl, "forces_launch");
    auto& patches = holding(count, patches_, runtime_);
    std::copy_n(cells.patches.data(), count, patches.write(0, count).data());
    launch_->launch({count * patch_atoms, patch_atoms}, clsel::read(patches).group_slice(1), clsel::read(*positions_),
                    clsel::write(results).group_slice(patch_results), unit, cutoff_);
  }
  return results.read(0, count * patch_results);
}

Forces gather(const Cells& cells, std::span<const float> results) {
  Forces forces{std::vector<Vector>(cells.atoms.size())};
  for (std::size_t i = 0; i < cells.patches.size(); ++i) {
    for (std::size_t lane = 0; lane < cells.patches[i].count; ++lane) {
      const std::span result = results.subspan(i * patch_results + 4 * lane, 4);
      forces.on_atoms[cells.atoms[cells.patches[i].first + lane]] = {result[0], result[1], result[2]};
      forces.energy += result[3];
    }
  }
  return forces;
}

}  // namespace md
