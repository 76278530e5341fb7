#pragma once

#include "core/array.hpp"

namespace gradtape::detail {

/// A view of `count` places along `axis`, `step` apart.
Array sliced(const Array& x, int axis, Index start, Index count, Index step = 1);

/// `diagonal`, for an `offset` from minus the rows to the columns.
Tensor diagonal_within(const Tensor& x, Index offset);

}  // namespace gradtape::detail
