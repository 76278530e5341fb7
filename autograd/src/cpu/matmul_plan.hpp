#pragma once

// How a matrix product is computed. It follows from the layouts alone, never from the thread count.

#include <algorithm>

#include "core/kernel.hpp"

namespace gradtape::detail::cpu {

/// The columns that a packed operand has room for: whole vectors, of any instruction set.
constexpr Index packed_width(Index columns) { return round_up(columns, 16); }

/// Whether `count` rows that lie `stride_bytes` apart are too slow to read where they are. A narrow panel,
/// of one line a row, must stay in L1, and such rows crowd into too few of its sets. A wide one streams from
/// L2 at full speed, unless each row is in a page of its own.
inline bool are_far_apart(Index stride_bytes, Index count, Index panel_bytes) {
  const Index bytes = std::abs(stride_bytes);
  return bytes > (panel_bytes > 64 ? 4095 : 128) && bytes * count > 32768;
}

/// Whether B is worth a copy, where its rows are consecutive and `m` rows of A pass by it: if they are far
/// apart, or if it is large and each vector of it lies across two cache lines.
inline bool is_slow_in_place(Index row_bytes, Index depth, Index m, Index panel_bytes) {
  if (m >= 192 && row_bytes % 64 != 0 && row_bytes > 256 && row_bytes * depth > 256 << 10) return true;
  return m > 12 && are_far_apart(row_bytes, std::min<Index>(depth, 256), panel_bytes);
}

/// A product `op(a) · op(b)` over the last two axes. The first two attributes say which are transposed.
struct MatmulPlan {
  MatmulPlan(const Layout& a, const Layout& b, const Attributes& transposed)
      : m(a.shape[transposed[0] != 0 ? -1 : -2]),
        k(a.shape[transposed[0] != 0 ? -2 : -1]),
        n(b.shape[transposed[1] != 0 ? -2 : -1]),
        a_row(a.stride(transposed[0] != 0 ? -1 : -2)),
        a_column(a.stride(transposed[0] != 0 ? -2 : -1)),
        b_row(b.stride(transposed[1] != 0 ? -1 : -2)),
        b_column(b.stride(transposed[1] != 0 ? -2 : -1)),
        element_bytes(static_cast<Index>(size_of(b.dtype))) {}

  /// So small that setting anything up would take longer than plain loops.
  [[nodiscard]] bool is_tiny() const { return m <= 64 && n <= 64 && k <= 64 && m * n * k <= 64; }

  /// With few rows or columns, and both operands consecutive along the depth, each element is best
  /// taken as a dot product.
  [[nodiscard]] bool is_dots() const { return a_column == 1 && b_row == 1 && (m <= 3 || (n <= 2 && k >= 8)); }

  /// Whether B is best packed once by a kernel of its own, for all threads and for every product that uses
  /// it: if it stays in each core's cache, or if that lets a large weight's gradient be used as it is made.
  [[nodiscard]] bool shares_packed_b(Index panel_bytes) const {
    const bool is_awkward =
        (b_column != 1 && n > 1) || is_slow_in_place(b_row * element_bytes, k, m, panel_bytes);
    const bool is_near = k * n * element_bytes <= (is_weight_gradient() ? 4 << 20 : 256 << 10);
    return is_awkward && is_near && 4 * m >= n && !is_tiny() && !is_dots();
  }

  /// Such a product goes by rows, since the optimizer will go through it that way.
  [[nodiscard]] bool is_weight_gradient() const { return a_row == 1 && a_column != 1 && m >= 128; }

  /// For a result that is small beside its depth, as a weight's gradient is: how much of the depth to take
  /// at a time, so that threads divide that instead and each reads only its own rows. Otherwise 0.
  [[nodiscard]] Index depth_block() const {
    const Index block = k <= 512
                            ? batch_block(k, k * (m + n))
                            : divide_up(k, static_cast<Index>(std::clamp<std::size_t>(
                                               std::bit_floor(static_cast<std::size_t>(k / 512)), 2, 16)));
    return block != 0 && m * n <= block * (m + n) ? block : 0;
  }

  Index m, k, n;
  Index a_row, a_column, b_row, b_column;
  Index element_bytes;
};

}  // namespace gradtape::detail::cpu
