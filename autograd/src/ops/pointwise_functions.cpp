// The public names of the pointwise ops.

#include <gradtape/detail/fused.hpp>
#include <gradtape/detail/nn_ops.hpp>
#include <gradtape/tape.hpp>
#include <limits>

#include "core/array.hpp"
#include "ops/pointwise.hpp"

namespace gradtape {

using detail::pointwise;

Tensor operator+(const Operand& a, const Operand& b) { return pointwise("add", a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return pointwise("subtract", a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return pointwise("multiply", a, b); }
Tensor operator/(const Operand& a, const Operand& b) { return pointwise("divide", a, b); }
Tensor chain(const Operand& a, const Operand& b) { return pointwise("chain", a, b); }
Tensor floor_divide(const Operand& a, const Operand& b) { return pointwise("floor_divide", a, b); }
Tensor remainder(const Operand& a, const Operand& b) { return pointwise("remainder", a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return pointwise("maximum", a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return pointwise("minimum", a, b); }
Tensor operator==(const Operand& a, const Operand& b) { return pointwise("equal", a, b); }
Tensor operator!=(const Operand& a, const Operand& b) { return pointwise("not_equal", a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return pointwise("less", a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return pointwise("less_equal", a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return b < a; }
Tensor operator>=(const Operand& a, const Operand& b) { return b <= a; }
Tensor atan2(const Operand& y, const Operand& x) { return pointwise("atan2", y, x); }

Tensor operator-(const Tensor& x) { return pointwise("negative", x); }
Tensor abs(const Tensor& x) { return pointwise("abs", x); }
Tensor sign(const Tensor& x) { return pointwise("sign", x); }
Tensor square(const Tensor& x) { return pointwise("square", x); }
Tensor floor(const Tensor& x) { return pointwise("floor", x); }
Tensor ceil(const Tensor& x) { return pointwise("ceil", x); }
Tensor round(const Tensor& x) { return pointwise("round", x); }
Tensor trunc(const Tensor& x) { return pointwise("trunc", x); }
Tensor exp(const Tensor& x) { return pointwise("exp", x); }
Tensor expm1(const Tensor& x) { return pointwise("expm1", x); }
Tensor log(const Tensor& x) { return pointwise("log", x); }
Tensor log1p(const Tensor& x) { return pointwise("log1p", x); }
Tensor log2(const Tensor& x) { return pointwise("log2", x); }
Tensor log10(const Tensor& x) { return pointwise("log10", x); }
Tensor sqrt(const Tensor& x) { return pointwise("sqrt", x); }
Tensor rsqrt(const Tensor& x) { return pointwise("rsqrt", x); }
Tensor one_minus_square(const Tensor& x) { return pointwise("one_minus_square", x); }
Tensor reciprocal(const Tensor& x) { return pointwise("reciprocal", x); }
Tensor sin(const Tensor& x) { return pointwise("sin", x); }
Tensor cos(const Tensor& x) { return pointwise("cos", x); }
Tensor tan(const Tensor& x) { return pointwise("tan", x); }
Tensor asin(const Tensor& x) { return pointwise("asin", x); }
Tensor acos(const Tensor& x) { return pointwise("acos", x); }
Tensor atan(const Tensor& x) { return pointwise("atan", x); }
Tensor sinh(const Tensor& x) { return pointwise("sinh", x); }
Tensor cosh(const Tensor& x) { return pointwise("cosh", x); }
Tensor tanh(const Tensor& x) { return pointwise("tanh", x); }
Tensor asinh(const Tensor& x) { return pointwise("asinh", x); }
Tensor acosh(const Tensor& x) { return pointwise("acosh", x); }
Tensor atanh(const Tensor& x) { return pointwise("atanh", x); }
Tensor erf(const Tensor& x) { return pointwise("erf", x); }
Tensor relu(const Tensor& x) { return pointwise("relu", x); }
Tensor sigmoid(const Tensor& x) { return pointwise("sigmoid", x); }
Tensor softplus(const Tensor& x) { return pointwise("softplus", x); }
Tensor log_sigmoid(const Tensor& x) { return pointwise("log_sigmoid", x); }
Tensor silu(const Tensor& x) { return pointwise("silu", x); }
Tensor normal_cdf(const Tensor& x) { return pointwise("normal_cdf", x); }
Tensor gelu(const Tensor& x) { return pointwise("gelu", x); }
Tensor gelu_tanh(const Tensor& x) { return pointwise("gelu_tanh", x); }
Tensor leaky_relu(const Tensor& x, double slope) { return pointwise("leaky_relu", x, slope); }
Tensor elu(const Tensor& x, double alpha) { return pointwise("elu", x, alpha); }
Tensor detail::zero_safe_product(const Tensor& a, const Tensor& b) { return chain(a, b); }
Tensor detail::huber(const Tensor& x, double delta) { return pointwise("huber", x, delta); }

Tensor pow(const Operand& base, const Operand& exponent) {
  const Tensor* x = base.tensor();
  if (x != nullptr && exponent.tensor() == nullptr && is_floating(detail::layout_of(*x, "pow").dtype)) {
    if (exponent.real() == 2) return square(*x);
    if (exponent.real() == 3) return fused(*x, detail::Saved::recomputed, [&] { return square(*x) * *x; });
    if (exponent.real() == -1) return reciprocal(*x);
    if (exponent.real() == 0.5) return sqrt(*x);
    if (exponent.real() == -0.5) return rsqrt(*x);
  }
  return pointwise("pow", base, exponent);
}

Tensor multiply_add(const Operand& a, const Operand& b, const Operand& c) {
  return pointwise("multiply_add", a, b, c);
}

Tensor decay_add(const Operand& decay, const Operand& state, const Operand& weight, const Operand& x) {
  return pointwise("decay_add", decay, state, weight, x);
}

Tensor decay_add_square(const Operand& decay, const Operand& state, const Operand& weight, const Operand& x) {
  return pointwise("decay_add_square", decay, state, weight, x);
}

Tensor add_over_root(const Operand& x, const Operand& scale, const Operand& a, const Operand& b,
                     const Operand& epsilon) {
  return pointwise("add_over_root", x, scale, a, b, epsilon);
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  return pointwise("where", condition, a, b);
}

Tensor clip(const Operand& x, const Operand& low, const Operand& high) {
  return pointwise("clip", x, low, high);
}

Tensor logical_and(const Tensor& a, const Tensor& b) {
  return minimum(astype(a, DType::boolean), astype(b, DType::boolean));
}
Tensor logical_or(const Tensor& a, const Tensor& b) {
  return maximum(astype(a, DType::boolean), astype(b, DType::boolean));
}
Tensor logical_xor(const Tensor& a, const Tensor& b) {
  return astype(a, DType::boolean) != astype(b, DType::boolean);
}
Tensor logical_not(const Tensor& x) { return x == false; }  // NOLINT(readability-simplify-boolean-expr)

Tensor isnan(const Tensor& x) { return x != x; }  // NOLINT(misc-redundant-expression)

Tensor isinf(const Tensor& x) {
  return fused(x, detail::Saved::kept,
               [&] { return abs(stop_gradient(x)) == std::numeric_limits<double>::infinity(); });
}

Tensor isfinite(const Tensor& x) {
  return fused(x, detail::Saved::kept,
               [&] { return abs(stop_gradient(x)) < std::numeric_limits<double>::infinity(); });
}

}  // namespace gradtape
