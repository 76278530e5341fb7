#pragma once

// Winograd's F(2, 3), as Lavin and Gray applied it to convolutions (arXiv:1509.09308). Two neighbouring
// outputs of a filter with three taps take four products instead of six:
//
//     outputs = outputs_from(points_of_inputs(inputs) * points_of_taps(taps))
//
// Down and across, a tile of 2 × 2 outputs takes 16 instead of 36. No output touches an input that its
// window does not cover.

#include "cpu/kernels/vec.hpp"

namespace gradtape::detail::cpu::winograd {

/// Each lane is a channel.
template <std::size_t Side>
using Line = std::array<Vec<float>, Side>;

GRADTAPE_INLINE Line<4> points_of_inputs(const Line<4>& x) {
  return {x[0] - x[2], x[1] + x[2], x[2] - x[1], x[1] - x[3]};
}
GRADTAPE_INLINE Line<4> points_of_taps(const Line<3>& w) {
  return {w[0], (w[0] + w[2] + w[1]) * 0.5, (w[0] + w[2] - w[1]) * 0.5, w[2]};
}
GRADTAPE_INLINE Line<2> outputs_from(const Line<4>& p) { return {p[0] + p[1] + p[2], p[1] - p[2] - p[3]}; }

// The transposes of the last two, for the gradient by the filters.
GRADTAPE_INLINE Line<4> points_of_outputs(const Line<2>& y) {
  return {y[0], y[0] + y[1], y[0] - y[1], -y[1]};
}
GRADTAPE_INLINE Line<3> taps_from(const Line<4>& p) {
  return {p[0] + (p[1] + p[2]) * 0.5, (p[1] - p[2]) * 0.5, p[3] + (p[1] + p[2]) * 0.5};
}

/// Transforms the square of `read(i, j)` across and then down, and calls `write(i, j, value)`.
template <std::size_t From, auto OfLine, class Read, class Write>
GRADTAPE_INLINE void transform(Read read, Write write) {
  constexpr std::size_t side = std::tuple_size_v<decltype(OfLine({}))>;
  std::array<Line<From>, side> columns;  // NOLINT(*-member-init)
#pragma GCC unroll 4
  for (Index i = 0; i < Index{From}; ++i) {
    Line<From> row;
#pragma GCC unroll 4
    for (Index j = 0; j < Index{From}; ++j) row[j] = read(i, j);
    const Line<side> turned = OfLine(row);
#pragma GCC unroll 4
    for (Index j = 0; j < Index{side}; ++j) columns[j][i] = turned[j];
  }
#pragma GCC unroll 4
  for (Index j = 0; j < Index{side}; ++j) {
    const Line<side> column = OfLine(columns[j]);
#pragma GCC unroll 4
    for (Index i = 0; i < Index{side}; ++i) write(i, j, column[i]);
  }
}

}  // namespace gradtape::detail::cpu::winograd
