#pragma once

#include <clsel/clsel.hpp>
#include <optional>

#include "md/cells.hpp"

namespace md {

enum class Form { queue, launch };

/// Computes the forces on the runtime's devices.
class Field {
 public:
  Field(clsel::Runtime& runtime, double cutoff) : runtime_(runtime), cutoff_(static_cast<float>(cutoff)) {}

  /// Four numbers for each lane of each patch, as md.cl leaves them. Valid until the next call.
  std::span<const float> compute(const Cells& cells, Form form);

 private:
  clsel::Runtime& runtime_;
  float cutoff_;
  std::optional<clsel::Tasks<Patch>> queue_;
  std::optional<clsel::Kernel> launch_;
  std::optional<clsel::Buffer<std::uint32_t>> positions_;
  std::optional<clsel::Buffer<Patch>> patches_;
  std::optional<clsel::Buffer<float>> results_;
};

/// Turns what `compute` returns into the atoms' own order.
Forces gather(const Cells& cells, std::span<const float> results);

}  // namespace md
