#pragma once

// Arithmetic on whole rows, for the kernels of the decompositions.

#include "cpu/kernels/spans.hpp"

namespace gradtape::detail::cpu {

/// The work of a kernel that threads cannot share.
inline Work in_one_piece(const Launch& /*launch*/) { return {}; }

template <class T>
[[gnu::noinline]] T dot_product(const T* x, const T* y, Index count) {
  return sum_row<T>(count, [&](auto piece) { return piece(x) * piece(y); });
}

/// `y += factor x`.
template <class T>
[[gnu::noinline]] void add_multiple(T* y, std::type_identity_t<T> factor, const T* x, Index count) {
  for_each_piece<T>(count, [=](auto piece) { piece.store(y, multiply_add(factor, piece(x), piece(y))); });
}

/// Replaces `x` with the `u` for which `(1 - u uᵀ) x` is zero but for its first element, and returns that.
/// The matrix that `x` comes from has its largest element near 1.
inline double make_reflection(double* x, Index count) {
  const double first = x[0];
  const double rest = dot_product(x + 1, x + 1, count - 1);
  if (rest < 0x1p-800) {
    std::fill_n(x, count, 0.0);
    return first;
  }
  const double length = std::sqrt(first * first + rest);
  const double scale = 1 / std::sqrt(length * (length + std::abs(first)));
  x[0] += std::copysign(length, first);
  for (Index i = 0; i < count; ++i) x[i] *= scale;
  return -std::copysign(length, first);
}

}  // namespace gradtape::detail::cpu
