#pragma once

// Ops that only the losses need.

#include <gradtape/tensor.hpp>

namespace gradtape::detail {

/// `x² / 2` up to a magnitude of `delta`, and `delta (|x| - delta / 2)` beyond.
[[nodiscard]] Tensor huber(const Tensor& x, double delta);

/// The values of `x`, lying in memory as those of `model` do, which has the same shape. Pointwise ops on the
/// two then read both in order.
[[nodiscard]] Tensor laid_like(const Tensor& x, const Tensor& model);

}  // namespace gradtape::detail
