#include "ops/prod_rules.hpp"

#include <gradtape/creation.hpp>
#include <gradtape/reductions.hpp>

#include "ops/arrays.hpp"
#include "ops/pointwise.hpp"
#include "ops/reduced_axes.hpp"

namespace gradtape::detail {
namespace {

/// The gradient by `x` of its product along `axes`, which are taken one at a time from the first.
Tensor gradient_of_product(const Tensor& x, unsigned axes, const Tensor& incoming) {
  static constinit NamedKernel kernel("other_products");
  if (axes == 0) return incoming;
  const int axis = std::countr_zero(axes);
  const unsigned later = axes & (axes - 1);
  const Tensor outer = later == 0 ? incoming : gradient_of_product(prod(x, axis, true), later, incoming);
  const AboutAxis about(x.shape(), axis);
  const Tensor others(launch(kernel, {contiguous(x)}, Layout(x.shape(), x.dtype()),
                             {about.outer, about.length, about.inner}));
  return chain(outer, others);
}

}  // namespace

void product_by_halves(const Call& call) {
  Tensor x = call.in[0];
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if (!has_axis(call.attributes[0], axis)) continue;
    if (x.shape(axis) == 0) x = sum(x, axis, true) + 1;
    while (x.shape(axis) > 1) {
      if (x.shape(axis) % 2 != 0) x = concat({x, ones(x.shape().with(axis, 1), x.dtype(), x.device())}, axis);
      const Tensors halves = split(x, 2, axis);
      x = halves[0] * halves[1];
    }
  }
  call.out[0] = reshape(x, reduced_shape(call.layout(0).shape, call.attributes[0], call.attributes[1] != 0));
}

void reverse_product(const Reverse& r) {
  r.give(0, gradient_of_product(r.input(0), r.attributes[0], with_axes_kept(r, r.grad())));
}

}  // namespace gradtape::detail
