#include <gradtape/detail/nn_ops.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/shaping.hpp>

#include "checks/arguments.hpp"
#include "checks/values.hpp"
#include "losses/loss_parts.hpp"

namespace gradtape::nn {
namespace {

/// `x`, times `weight` if there is one. The weight may not add axes to `x`, or lengthen them.
Tensor weighted_elements(const char* call, const Tensor& x, const Tensor& weight) {
  if (!weight.defined()) return x;
  bool fits = weight.ndim() <= x.ndim();
  for (int axis = -weight.ndim(); fits && axis < 0; ++axis) {
    fits = weight.shape(axis) == 1 || weight.shape(axis) == x.shape(axis);
  }
  if (fits) return x * astype(weight, x.dtype()).to(x.device());
  throw Error(fmt::format("{}: a weight of {} does not broadcast to the prediction's {}", call,
                          weight.shape(), x.shape()));
}

/// `y if_yes + (1 - y) if_no`, weighted and reduced. The two terms are kept apart: the shorter
/// `softplus(z) - y z` takes a small loss as the difference of two large numbers.
Tensor mixed_by_target(const char* call, const Tensor& if_yes, const Tensor& if_no, Tensor y,
                       const BinaryOptions& options) {
  const double smoothing = checks::probability(call, "label_smoothing", options.label_smoothing);
  if (smoothing > 0) y = multiply_add(y, 1 - smoothing, smoothing / 2);
  using gradtape::detail::zero_safe_product;  // a logit that is masked with an infinity may well be right
  const Tensor mixed = zero_safe_product(weighted_elements(call, y, options.positive_weight), if_yes) +
                       zero_safe_product(1 - y, if_no);
  return reduced(weighted_elements(call, mixed, options.weight), options.reduction);
}

}  // namespace

Tensor BinaryCrossEntropy::operator()(const Tensor& probability, const Tensor& target) const {
  const char* call = "BinaryCrossEntropy";
  const Tensor y =
      checks::within(matching_target(call, probability, target), {"BinaryCrossEntropy: a target", 0, 1});
  const Tensor p = checks::within(
      probability, {"BinaryCrossEntropy: a probability", 0, 1, {}, "; for logits, use SigmoidCrossEntropy"});
  return fused(p, Saved::recomputed,
               [&] { return 0 - mixed_by_target(call, floored_log(p), floored_log(1 - p), y, options); });
}

Tensor SigmoidCrossEntropy::operator()(const Tensor& logit, const Tensor& target) const {
  const char* call = "SigmoidCrossEntropy";
  const Tensor y = matching_target(call, logit, target);
  return fused(logit, Saved::recomputed,
               [&] { return mixed_by_target(call, softplus(-logit), softplus(logit), y, options); });
}

}  // namespace gradtape::nn
