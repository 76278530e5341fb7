#include "ops/norms.hpp"

#include <gradtape/pointwise.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>

#include "core/fail.hpp"
#include "ops/promotion.hpp"

namespace gradtape::detail {

BatchNormalized normalize(const Call& call, const Shape& axes, const Shape& vector_shape) {
  const Tensor average = mean(call.in[0], axes, true);
  const Tensor centred = call.in[0] - average;
  const Tensor variance = mean(square(centred), axes, true);
  Tensor y = centred * rsqrt(variance + epsilon_among(call.attributes));
  if (call.in[1].defined()) y *= reshape(call.in[1], vector_shape);
  if (call.in[2].defined()) y += reshape(call.in[2], vector_shape);
  return {y, average, variance};
}

Tensor give_column_sums(const Reverse& r, const Array& block_sums) {
  Tensor sums = sum(Tensor(block_sums), 0);
  if (r.wants(2)) r.give(2, select(sums, 0, 0));
  if (r.wants(1)) r.give(1, select(sums, 0, 1));
  return sums;
}

void apply_norm(const Op& op, const Tensor& x, int axis, const Tensor& weight, const Tensor& bias,
                const Attributes& attributes, std::span<Tensor> results) {
  for (const Tensor* vector : {&weight, &bias}) {
    if (vector->defined() && vector->shape() != Shape{x.shape(axis)}) {
      fail("{}: the weight and the bias must be [{}] for an input of {}, got {}", op.name, x.shape(axis),
           x.shape(), vector->shape());
    }
  }
  const double epsilon = epsilon_among(attributes);
  if (!(epsilon >= 0)) fail("{}: epsilon cannot be negative, got {}", op.name, epsilon);
  const DType dtype = common_real_dtype({&x, &weight, &bias});
  const std::array operands{astype(x, dtype), astype_if_present(weight, dtype),
                            astype_if_present(bias, dtype)};
  apply_fused(op, {operands[0], operands[1], operands[2]}, attributes, results);
}

}  // namespace gradtape::detail
