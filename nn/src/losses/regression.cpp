#include <gradtape/detail/nn_ops.hpp>
#include <gradtape/pointwise.hpp>

#include "checks/arguments.hpp"
#include "losses/loss_parts.hpp"

namespace gradtape::nn {
namespace {

/// `loss(prediction - target)`, reduced.
template <class F>
Tensor of_differences(const char* call, const Tensor& prediction, const Tensor& target, Reduction reduction,
                      F loss) {
  const Tensor y = matching_target(call, prediction, target);
  return fused(y, Saved::recomputed, [&] { return reduced(loss(prediction - y), reduction); });
}

}  // namespace

Tensor MSE::operator()(const Tensor& prediction, const Tensor& target) const {
  return of_differences("MSE", prediction, target, options.reduction, square);
}

Tensor L1::operator()(const Tensor& prediction, const Tensor& target) const {
  return of_differences("L1", prediction, target, options.reduction, [](const Tensor& d) { return abs(d); });
}

Tensor Huber::operator()(const Tensor& prediction, const Tensor& target) const {
  const double delta = checks::positive("Huber", "delta", options.delta);
  return of_differences("Huber", prediction, target, options.reduction,
                        [&](const Tensor& d) { return gradtape::detail::huber(d, delta); });
}

}  // namespace gradtape::nn
