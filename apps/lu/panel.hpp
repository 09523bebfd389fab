#pragma once

// The host's part of the factorisation. All matrices here lie column by column.

#include <cstdint>
#include <span>

namespace lu {

/// Factorises a panel of `block` columns in place, and gives two numbers for each pivot: see `swap_rows` in lu.cl.
/// Returns whether no pivot was zero.
bool factorise_panel(std::span<double> panel, std::size_t block, std::span<std::uint32_t> moves, std::size_t threads);

/// Turns a factorised diagonal block into the inverse of its L.
void invert_lower(std::span<double> diagonal, std::size_t block);

/// Solves with both factors of a diagonal block. `x` has `block` rows, and lies row by row.
void solve_diagonal(std::span<const double> diagonal, std::size_t block, std::span<double> x);

}  // namespace lu
