// The variance and the standard deviation. Neither stores the deviations from the mean: each op's second
// result is the mean, from which its gradient finds them again.

#include "ops/spreads.hpp"

#include <cmath>
#include <gradtape/reductions.hpp>

#include "compile/launch.hpp"
#include "ops/pointwise.hpp"
#include "ops/reduced_axes.hpp"

namespace gradtape {
namespace detail {
namespace {

/// The attributes, as the public reductions take them.
struct SpreadAxes {
  SpreadAxes(const Shape& shape, const Attributes& attributes) : keepdims(attributes[1] != 0) {
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (!has_axis(attributes[0], axis)) continue;
      list.push_back(axis);
      count *= static_cast<double>(shape[axis]);
    }
  }
  Shape list;
  double count = 1;
  bool keepdims;
};

Tensor variance_by_ops(const Tensor& deviations, const Attributes& attributes) {
  const SpreadAxes axes(deviations.shape(), attributes);
  return mean(square(deviations), axes.list, axes.keepdims);
}

Tensor stddev_by_ops(const Tensor& deviations, const Attributes& attributes) {
  const SpreadAxes axes(deviations.shape(), attributes);
  return vector_norm(deviations, axes.list, axes.keepdims) / std::sqrt(axes.count);
}

using OfDeviations = Tensor (*)(const Tensor& deviations, const Attributes& attributes);

template <OfDeviations Spread>
void define_spread(const Call& call) {
  const Tensor& x = call.in[0];
  call.out[0] = Spread(x - mean(x, SpreadAxes(x.shape(), call.attributes).list, true), call.attributes);
}

template <OfDeviations Spread>
void evaluate_spread(const Call& call) {
  const Tensor x(call.in[0].array());
  call.out[1] = mean(x, SpreadAxes(x.shape(), call.attributes).list, true);
  Fusion fusion;
  call.out[0] = Spread(x - call.out[1], call.attributes);
  fusion.finish();
}

Tensor saved_deviations(const Reverse& r) { return r.input(0) - r.output(1); }

constinit Op variance_op{
    .name = "var",
    .evaluate = evaluate_spread<mean_of_squares>,
    .reverse =
        [](const Reverse& r) {
          const SpreadAxes axes(r.input_shape(0), r.attributes);
          r.give(0, chain(saved_deviations(r), with_axes_kept(r, r.grad()) * (2 / axes.count)));
        },
    .definition = define_spread<variance_by_ops>,
};

constinit Op stddev_op{
    .name = "stddev",
    .evaluate = evaluate_spread<stddev_by_ops>,
    .reverse =
        [](const Reverse& r) {
          const SpreadAxes axes(r.input_shape(0), r.attributes);
          // Among equal elements, the mean's rounding error is all of the spread, and must not give a slope.
          const Tensor error = mean(saved_deviations(r), axes.list, true);
          fence();  // or the deviations would be stored, to be computed only once
          const Tensor spread = with_axes_kept(r, r.output());
          const Tensor scale =
              where(spread == 0 || isinf(spread), 0, with_axes_kept(r, r.grad()) / axes.count);
          r.give(0, chain((saved_deviations(r) - error) / spread, scale));
        },
    .definition = define_spread<stddev_by_ops>,
};

const Registration spread_ops{&variance_op, &stddev_op};

Tensor apply_spread(const Op& op, const Tensor& x, const Axes& axes, bool keepdims) {
  const unsigned bits = resolve_axes(op.name, axes, layout_of(x, op.name).shape);
  std::array<Tensor, 2> results;
  apply_fused(op, {astype(x, std::max(x.dtype(), DType::float32))}, {bits, keepdims}, results);
  return results[0];
}

}  // namespace
}  // namespace detail

Tensor var(const Tensor& x, const Axes& axes, bool keepdims) {
  return detail::apply_spread(detail::variance_op, x, axes, keepdims);
}

Tensor stddev(const Tensor& x, const Axes& axes, bool keepdims) {
  return detail::apply_spread(detail::stddev_op, x, axes, keepdims);
}

}  // namespace gradtape
