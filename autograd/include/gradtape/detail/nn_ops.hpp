#pragma once

// Ops that only the layers and losses of nn need.

#include <gradtape/tensor.hpp>

namespace gradtape::detail {

/// `x² / 2` up to a magnitude of `delta`, and `delta (|x| - delta / 2)` beyond.
[[nodiscard]] Tensor huber(const Tensor& x, double delta);

/// `a * b`, but 0 wherever either is 0, even if the other is infinite.
[[nodiscard]] Tensor zero_safe_product(const Tensor& a, const Tensor& b);

/// Normalises each group of channels of each sample of `x` [batch, channels, ...]. The weight and the bias
/// are [channels], and optional.
[[nodiscard]] Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight,
                                const Tensor& bias, double epsilon);

/// The values of `x`, lying in memory as those of `model` do, which has the same shape. Pointwise ops on the
/// two then read both in order.
[[nodiscard]] Tensor laid_like(const Tensor& x, const Tensor& model);

}  // namespace gradtape::detail
