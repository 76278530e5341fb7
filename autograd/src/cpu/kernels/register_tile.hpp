#pragma once

// The one inner loop behind every matrix product.
//
// A tile of the result stays in registers: 6 rows by 4 vectors of the 32 that AVX-512 has, or by 2 of
// the 16 that the others have. Each step along the depth loads one row of B and 6 single elements of
// A, and does a multiply-add for each register. So A may have any strides, while a row of B must be
// consecutive. Each element of the result is summed along the depth in order, whatever tile it is in.

#include <algorithm>

#include "cpu/kernels/vec.hpp"

namespace gradtape::detail::cpu {

inline constexpr int tile_rows = 6;
inline constexpr int tile_vectors = vector_registers == 32 ? 4 : 2;
template <class T>
inline constexpr Index tile_columns = Index{tile_vectors} * lanes<T>;

/// Hides a number from the optimiser, which would otherwise work out every address made from it ahead of the
/// loop, and run out of registers.
GRADTAPE_INLINE Index opaque(Index value) {
  asm volatile("" : "+r"(value));
  return value;
}

/// The elements in a row of a packed panel, when `columns` are left. Only the last panel is narrower.
template <class T>
constexpr Index panel_width(Index columns) {
  return std::min(tile_columns<T>, round_up(columns, lanes<T>));
}

/// Where one stretch of the depth starts in A and in B. A convolution has one for each kernel row.
struct Segment {
  Index a = 0;  ///< in elements
  Index b = 0;  ///< in rows
};

/// Where one row starts in A and in C, for rows that are not evenly spaced, such as an image's pixels.
struct Place {
  Index a;
  Index c;
};

/// `C = A · B`, plus `bias` on each row or plus what C held, for at most `tile_columns` columns.
/// Strides count elements.
template <class T>
struct Panel {
  const T* a;
  Index a_row;    ///< from one row of A to the next
  Index a_depth;  ///< from one step along the depth to the next
  const T* b;
  Index b_depth;
  T* c;
  Index c_row;
  Index rows;
  Index columns;
  Index depth;  ///< of each segment, if there are any
  const T* bias = nullptr;
  bool accumulate = false;
  std::span<const Segment> segments = {};  ///< only with `places`
  const Place* places = nullptr;           ///< for each row, instead of `a_row` and `c_row`
  Upcoming* upcoming = nullptr;
  bool fetches_c = false;  ///< whether each tile first asks for its lines of C, which are far away
};

void multiply_panel(const Panel<float>& panel);
void multiply_panel(const Panel<double>& panel);

}  // namespace gradtape::detail::cpu
