#pragma once

#include "core/array.hpp"
#include "core/kernel.hpp"

namespace gradtape::detail {

/// A view of `count` places along `axis`, `step` apart.
Array sliced(const Array& x, int axis, Index start, Index count, Index step = 1);

/// `diagonal`, for an `offset` from minus the rows to the columns.
Tensor diagonal_within(const Tensor& x, Index offset);

/// The attributes of a slice: `count` of the `length` places along `axis`.
struct Stretch {
  static Stretch from(const Attributes& a) { return {static_cast<int>(a[0]), a[1], a[2], a[3], a[4]}; }
  operator Attributes() const { return {axis, length, start, count, step}; }

  int axis;
  Index length;
  Index start;
  Index count;
  Index step;
};

/// `x`, or zeros if it is an empty handle, with `part` added to that stretch of it.
Tensor added_to_slice(const Tensor& x, const Stretch& stretch, const Tensor& part);

}  // namespace gradtape::detail
