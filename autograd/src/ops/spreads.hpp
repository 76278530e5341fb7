#pragma once

#include "tape/op.hpp"

namespace gradtape::detail {

/// For a bare `x` that is dense, floating and not empty, along the `axes` of reduced_axes.hpp. It overflows
/// only if the mean itself does.
Tensor mean_of_squares(const Tensor& x, const Attributes& axes);

}  // namespace gradtape::detail
