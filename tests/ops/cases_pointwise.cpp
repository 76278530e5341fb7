#include <gradtape/detail/nn_ops.hpp>

#include "cases.hpp"
#include "ops/pointwise.hpp"

namespace gradtape::testing {

std::vector<OpCase> pointwise_cases(Extents extents) {
  const Argument any{extents.all()};
  const Argument wide{extents.all(), -9, 9};
  const Argument positive{extents.all(), 0.6, 4};
  const Argument unit{extents.all(), -0.95, 0.95};
  const Argument row{{extents.c}};
  const Argument column{{extents.b, 1}};
  const Argument number{{}};
  const Argument choice = mask(extents.all());
  const auto unary = [](const char* name, Tensor (*op)(const Tensor&), const Argument& operand) {
    return OpCase{name, {operand}, RESULTS(op(x[0]))};
  };

  return {
      {"add", {any, any}, RESULTS(x[0] + x[1])},
      {"add broadcast", {row, column}, RESULTS(x[0] + x[1])},
      {"subtract", {any, row}, RESULTS(x[0] - x[1])},
      {"negative", {any}, RESULTS(-x[0])},
      {"multiply", {any, any}, RESULTS(x[0] * x[1])},
      {"multiply broadcast", {column, any, number}, RESULTS(x[0] * x[1], x[2] * x[1])},
      {"chain", {any, any}, RESULTS(chain(x[0], x[1]))},
      {"divide", {any, positive}, RESULTS(x[0] / x[1])},
      {"arithmetic with numbers", {positive}, RESULTS(2.5 - x[0], 3 / x[0], x[0] * 0.1 + 1)},
      {"multiply_add", {any, row, column}, RESULTS(multiply_add(x[0], x[1], x[2]))},
      {"decay_add", {number, any, row, any}, RESULTS(decay_add(x[0], x[1], x[2], x[3]))},
      {"decay_add_square", {number, any, row, any}, RESULTS(decay_add_square(x[0], x[1], x[2], x[3]))},
      {"add_over_root",
       {any, number, any, positive, positive},
       RESULTS(add_over_root(x[0], x[1], x[2], x[3], x[4]))},
      unary("one_minus_square", one_minus_square, any),
      {"pow", {positive, any}, RESULTS(pow(x[0], x[1])), reals_only},
      {"pow with numbers", {positive}, RESULTS(pow(x[0], 2), pow(-x[0], 3), pow(x[0], -0.5), pow(2.5, x[0]))},
      {"floor_divide",
       {wide, positive},
       RESULTS(floor_divide(x[0], x[1]), floor_divide(x[0], -x[1])),
       reals_only},
      {"remainder", {wide, positive}, RESULTS(remainder(x[0], x[1]), remainder(x[0], -x[1])), reals_only},
      {"atan2", {any, any}, RESULTS(atan2(x[0], x[1]))},

      {"compare", {any, row}, RESULTS(x[0]<x[1], x[0] <= x[1], x[0]> x[1], x[0] >= x[1])},
      {"equal", {any, any}, RESULTS(round(x[0]) == round(x[1]), round(x[0]) != round(x[1]))},
      {"logic",
       {choice, mask({extents.c})},
       RESULTS(x[0] && x[1], x[0] || x[1], logical_xor(x[0], x[1]), !x[0])},
      {"classify", {any}, RESULTS(isnan(log(x[0])), isinf(1 / round(x[0])), isfinite(log(x[0])))},
      {"where", {choice, any, row}, RESULTS(where(x[0], x[1], x[2]))},
      {"where with numbers",
       {mask({extents.b, 1}), any},
       RESULTS(where(x[0], x[1], 0.5), where(x[0], 3, x[1]))},
      {"maximum", {any, any}, RESULTS(maximum(x[0], x[1]))},
      {"minimum", {any, row}, RESULTS(minimum(x[0], x[1]))},
      {"clip", {any, {{extents.c}, -1.5, -0.1}, {{}, 0.1, 1.5}}, RESULTS(clip(x[0], x[1], x[2]))},
      {"huber", {any}, RESULTS(detail::huber(x[0], 0.7))},
      {"certain draws",
       {choice, indices({extents.b}, 0, 4)},
       RESULTS(bernoulli(x[0]), categorical(log(one_hot(x[1], 4))))},
      {"astype",
       {wide},
       RESULTS(astype(x[0], DType::float64), astype(x[0], DType::float32), astype(x[0], DType::int64))},

      unary("abs", abs, any),
      unary("sign", sign, any),
      unary("square", square, any),
      unary("floor", floor, wide),
      unary("ceil", ceil, wide),
      unary("round", round, wide),
      unary("trunc", trunc, wide),
      unary("exp", exp, any),
      unary("expm1", expm1, any),
      unary("log", log, positive),
      unary("log1p", log1p, positive),
      unary("log2", log2, positive),
      unary("log10", log10, positive),
      unary("sqrt", sqrt, positive),
      unary("rsqrt", rsqrt, positive),
      unary("reciprocal", reciprocal, positive),
      unary("sin", sin, wide),
      unary("cos", cos, wide),
      unary("tan", tan, unit),
      unary("asin", asin, unit),
      unary("acos", acos, unit),
      unary("atan", atan, wide),
      unary("sinh", sinh, any),
      unary("cosh", cosh, any),
      unary("tanh", tanh, any),
      unary("asinh", asinh, wide),
      unary("acosh", acosh, {extents.all(), 1.1, 9}),
      unary("atanh", atanh, unit),
      unary("erf", erf, any),
      unary("relu", relu, any),
      unary("sigmoid", sigmoid, wide),
      unary("softplus", softplus, wide),
      unary("log_sigmoid", log_sigmoid, wide),
      unary("silu", silu, wide),
      unary("normal_cdf", normal_cdf, any),
      unary("gelu", gelu, wide),
      unary("gelu_tanh", gelu_tanh, wide),
      {"leaky_relu", {any}, RESULTS(leaky_relu(x[0]), leaky_relu(x[0], 0.3))},
      {"elu", {any}, RESULTS(elu(x[0]), elu(x[0], 0.7))},
  };
}

}  // namespace gradtape::testing
