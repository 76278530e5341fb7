#pragma once

// The attributes of a reduction: one bit for each axis, and `keepdims`.

#include <gradtape/shaping.hpp>

#include "tape/rules.hpp"

namespace gradtape::detail {

inline bool has_axis(Index axes, int axis) { return (axes >> axis & 1) != 0; }

inline Shape reduced_shape(const Shape& shape, Index axes, bool keepdims) {
  Shape result;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (!has_axis(axes, axis))
      result.push_back(shape[axis]);
    else if (keepdims)
      result.push_back(1);
  }
  return result;
}

/// A result, or a gradient by it, with the reduced axes in place.
inline Tensor with_axes_kept(const Recorded& r, const Tensor& result) {
  const bool only_leading_axes = (r.attributes[0] & (r.attributes[0] + 1)) == 0;
  return only_leading_axes ? result : reshape(result, reduced_shape(r.input_shape(0), r.attributes[0], true));
}

}  // namespace gradtape::detail
