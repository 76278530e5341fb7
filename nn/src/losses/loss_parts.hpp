#pragma once

#include <gradtape/detail/fused.hpp>
#include <gradtape/nn/losses.hpp>

namespace gradtape::nn {

using gradtape::detail::fused;
using gradtape::detail::Saved;

/// `target`, which has the shape of `prediction`, in its dtype and lying in memory as it does.
[[nodiscard]] Tensor like_prediction(const Tensor& target, const Tensor& prediction);

/// The same, in the shape of `prediction` too. An `Error` unless the shapes differ by at most a
/// last axis of size 1, and the prediction is floating.
[[nodiscard]] Tensor matching_target(const char* call, const Tensor& prediction, const Tensor& target);

/// Whether `a` is `b` with one more axis at the end, of size 1.
[[nodiscard]] bool is_column_of(const Shape& a, const Shape& b);

void expect_floating(const char* call, const Tensor& prediction);

[[nodiscard]] Tensor reduced(const Tensor& losses, Reduction reduction);
/// The same for the losses of rows, each of which is the sum of `terms` over the last axis.
[[nodiscard]] Tensor reduced_rows(const Tensor& terms, Reduction reduction);

/// What a cross-entropy's mean divides by, where class weights or an ignored label make that differ
/// from the number of rows. Otherwise an empty handle.
[[nodiscard]] Tensor class_loss_divisor(const Tensor& prediction, const Tensor& target,
                                        const ClassOptions& options);

/// The logarithm of a probability, finite at 0 in either dtype.
[[nodiscard]] Tensor floored_log(const Tensor& probability);

}  // namespace gradtape::nn
