#include "losses/loss_parts.hpp"

#include <gradtape/detail/nn_ops.hpp>
#include <gradtape/format.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>

namespace gradtape::nn {

bool is_column_of(const Shape& a, const Shape& b) { return !a.empty() && a[-1] == 1 && a.without(-1) == b; }

void expect_floating(const char* call, const Tensor& prediction) {
  if (is_floating(prediction.dtype())) return;
  throw Error(
      fmt::format("{}: the prediction must be floating, got {}; it comes first, and the target second", call,
                  prediction.dtype()));
}

Tensor like_prediction(const Tensor& target, const Tensor& prediction) {
  return astype(gradtape::detail::laid_like(target, prediction), prediction.dtype());
}

Tensor matching_target(const char* call, const Tensor& prediction, const Tensor& target) {
  expect_floating(call, prediction);
  const Shape wanted = prediction.shape();
  const Shape given = target.shape();
  if (wanted == given) return like_prediction(target, prediction);
  if (!is_column_of(wanted, given) && !is_column_of(given, wanted)) {
    throw Error(
        fmt::format("{}: the prediction and the target differ in shape: {} and {}", call, wanted, given));
  }
  return like_prediction(reshape(target, wanted), prediction);
}

Tensor reduced(const Tensor& losses, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  return reduction == Reduction::mean ? mean(losses) : sum(losses);
}

Tensor reduced_rows(const Tensor& terms, Reduction reduction) {
  if (reduction == Reduction::none) return sum(terms, -1);
  return reduction == Reduction::mean ? sum(terms) / terms.shape().without(-1).elements() : sum(terms);
}

Tensor floored_log(const Tensor& probability) { return log(clip(probability, 1e-15, 1)); }

}  // namespace gradtape::nn
