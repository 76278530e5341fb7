#pragma once

// The mathematics of every pointwise op: its value, and one partial derivative for each operand.
//
// These generic expressions are all that is written by hand. A back end calls them on vectors to get
// its kernels, and the tape calls the partials on Tensors to get every higher order. So this header
// includes nothing, and finds `exp`, `where` and the rest beside the type that it is given.
//
// A partial takes the operands and then the result. Declare `Unused` whichever it does not need,
// and the tape will not save it.

namespace gradtape::detail::formulas {

/// The dtypes that an op works in.
enum class Domain : unsigned char {
  real,        ///< floating only: integers become float32
  number,      ///< any but bool, which becomes int64
  any,         ///< any; a bool result is true where the value is not zero
  comparison,  ///< any, giving bool
  choice,      ///< a bool, and then any
};

template <Domain D>
struct In {};
inline constexpr In<Domain::real> real;
inline constexpr In<Domain::number> number;
inline constexpr In<Domain::any> any;
inline constexpr In<Domain::comparison> comparison;
inline constexpr In<Domain::choice> choice;

struct Unused {
  template <class T>
  constexpr Unused(const T& /*value*/) {}
};

/// A partial that is the same everywhere.
template <int Value>
struct Constant {};
inline constexpr Constant<0> zero;
inline constexpr Constant<1> one;
inline constexpr Constant<-1> minus_one;

/// A rough count of the arithmetic in one element.
enum Cost : unsigned char { cheap = 1, division = 8, costly = 24 };

inline constexpr double ln2 = 0.693147180559945309417;
inline constexpr double ln10 = 2.302585092994045684018;
inline constexpr double root_half = 0.707106781186547524401;
inline constexpr double two_over_root_pi = 1.128379167095512573896;
inline constexpr double root_two_over_pi = two_over_root_pi * root_half;
inline constexpr double gelu_cubic = 0.044715;

/// `a / (a² + b²)`, and 0 at the origin. The scale cancels, and keeps the squares in range.
template <class T>
T over_squared_length(const T& a, const T& b) {
  const T scale = 1 / (abs(a) + abs(b) + 1e-37);
  return chain(chain(a, scale), scale / (square(a * scale) + square(b * scale)));
}

/// What softplus adds to relu. A back end may have a quicker overload.
template <class T>
T softplus_tail(const T& x) {
  return log1p(exp(-abs(x)));
}

// clang-format off

/// Calls `define(name, domain, cost, value, partials...)` for each op.
template <class Define>
constexpr void for_each(Define&& define) {
  using _ = Unused;

  // Arithmetic
  define("add", any, cheap, [](auto a, auto b) { return a + b; }, one, one);
  define("subtract", number, cheap, [](auto a, auto b) { return a - b; }, one, minus_one);
  define("negative", number, cheap, [](auto x) { return -x; }, minus_one);
  define("multiply", any, cheap, [](auto a, auto b) { return a * b; },
         [](_, auto b, _) { return b; },
         [](auto a, _, _) { return a; });
  // `incoming × partial`, in which an exact zero wins over an infinity or a NaN.
  define("chain", real, cheap, [](auto a, auto b) { return chain(a, b); },
         [](_, auto b, _) { return b; },
         [](auto a, _, _) { return a; });
  define("divide", real, division, [](auto a, auto b) { return a / b; },
         [](_, auto b, _) { return 1 / b; },
         [](_, auto b, auto y) { return -y / b; });
  define("multiply_add", number, cheap, [](auto a, auto b, auto c) { return multiply_add(a, b, c); },
         [](_, auto b, _, _) { return b; },
         [](auto a, _, _, _) { return a; },
         one);
  define("decay_add", real, cheap,
         [](auto decay, auto state, auto weight, auto x) { return flush_subnormal(multiply_add(weight, x, decay * state)); },
         [](_, auto state, _, _, _) { return state; },
         [](auto decay, _, _, _, _) { return decay; },
         [](_, _, _, auto x, _) { return x; },
         [](_, _, auto weight, _, _) { return weight; });
  define("decay_add_square", real, cheap,
         [](auto decay, auto state, auto weight, auto x) { return flush_subnormal(multiply_add(weight, x * x, decay * state)); },
         [](_, auto state, _, _, _) { return state; },
         [](auto decay, _, _, _, _) { return decay; },
         [](_, _, _, auto x, _) { return square(x); },
         [](_, _, auto weight, auto x, _) { return 2 * weight * x; });
  define("add_over_root", real, costly,
         [](auto x, auto scale, auto a, auto b, auto e) { return flush_subnormal(multiply_add(scale, a / (sqrt(b) + e), x)); },
         one,
         [](_, _, auto a, auto b, auto e, _) { return a / (sqrt(b) + e); },
         [](_, auto scale, _, auto b, auto e, _) { return scale / (sqrt(b) + e); },
         [](_, auto scale, auto a, auto b, auto e, _) { return chain(scale * a, -0.5 / (sqrt(b) * square(sqrt(b) + e))); },
         [](_, auto scale, auto a, auto b, auto e, _) { return -scale * a / square(sqrt(b) + e); });
  define("one_minus_square", real, cheap, [](auto x) { return one_minus_square(x); }, [](auto x, _) { return -2 * x; });
  define("square", number, cheap, [](auto x) { return x * x; }, [](auto x, _) { return 2 * x; });
  define("reciprocal", real, division, [](auto x) { return 1 / x; }, [](_, auto y) { return -square(y); });
  define("pow", number, costly, [](auto a, auto b) { return pow(a, b); },
         [](auto a, auto b, _) { return chain(b, pow(a, b - 1)); },
         [](auto a, _, auto y) { return chain(y, log(where(a == 0, 1, a))); });
  define("floor_divide", number, costly, [](auto a, auto b) { return floor_divide(a, b); }, zero, zero);
  define("remainder", number, costly, [](auto a, auto b) { return remainder(a, b); },
         one,
         [](auto a, auto b, _) { return -floor_divide(a, b); });

  // Signs and rounding
  define("abs", any, cheap, [](auto x) { return abs(x); }, [](auto x, _) { return sign(x); });
  define("sign", any, cheap, [](auto x) { return sign(x); }, zero);
  define("floor", any, cheap, [](auto x) { return floor(x); }, zero);
  define("ceil", any, cheap, [](auto x) { return ceil(x); }, zero);
  define("round", any, cheap, [](auto x) { return round(x); }, zero);
  define("trunc", any, cheap, [](auto x) { return trunc(x); }, zero);

  // Comparisons and choices
  define("equal", comparison, cheap, [](auto a, auto b) { return a == b; });
  define("not_equal", comparison, cheap, [](auto a, auto b) { return a != b; });
  define("less", comparison, cheap, [](auto a, auto b) { return a < b; });
  define("less_equal", comparison, cheap, [](auto a, auto b) { return a <= b; });
  define("where", choice, cheap, [](auto c, auto a, auto b) { return where(c != 0, a, b); },
         zero,
         [](auto c, _, _, _) { return c; },
         [](auto c, _, _, _) { return 1 - c; });
  define("maximum", any, cheap, [](auto a, auto b) { return maximum(a, b); },
         [](auto a, auto b, _) { return where(a < b, 0.0, where(a == b, 0.5, 1.0)); },
         [](auto a, auto b, _) { return where(b < a, 0.0, where(a == b, 0.5, 1.0)); });
  define("minimum", any, cheap, [](auto a, auto b) { return minimum(a, b); },
         [](auto a, auto b, _) { return where(b < a, 0.0, where(a == b, 0.5, 1.0)); },
         [](auto a, auto b, _) { return where(a < b, 0.0, where(a == b, 0.5, 1.0)); });
  define("clip", any, cheap, [](auto x, auto low, auto high) { return minimum(maximum(x, low), high); },
         [](auto x, auto low, auto high, _) { return where(low <= x && x <= high, 1.0, 0.0); },
         [](auto x, auto low, auto high, _) { return where(x < low && low <= high, 1.0, 0.0); },
         [](auto x, auto low, auto high, _) { return where(high < x || high < low, 1.0, 0.0); });
  define("huber", real, cheap,
         [](auto x, auto delta) {
           const auto slope = minimum(maximum(x, -delta), delta);
           return slope * multiply_add(-0.5, slope, x);
         },
         [](auto x, auto delta, _) { return where(x < -delta, -delta, where(x > delta, delta, x)); },
         zero);

  // Powers and logarithms
  define("sqrt", real, division, [](auto x) { return sqrt(x); }, [](_, auto y) { return 0.5 / y; });
  define("rsqrt", real, division, [](auto x) { return 1 / sqrt(x); }, [](_, auto y) { return -0.5 * y * y * y; });
  define("exp", real, costly, [](auto x) { return exp(x); }, [](_, auto y) { return y; });
  define("expm1", real, costly, [](auto x) { return expm1(x); }, [](auto x, _) { return exp(x); });
  define("log", real, costly, [](auto x) { return log(x); }, [](auto x, _) { return 1 / x; });
  define("log1p", real, costly, [](auto x) { return log1p(x); }, [](auto x, _) { return 1 / (1 + x); });
  define("log2", real, costly, [](auto x) { return log2(x); }, [](auto x, _) { return 1 / (x * ln2); });
  define("log10", real, costly, [](auto x) { return log10(x); }, [](auto x, _) { return 1 / (x * ln10); });
  define("erf", real, costly, [](auto x) { return erf(x); }, [](auto x, _) { return two_over_root_pi * exp(-square(x)); });

  // Trigonometric and hyperbolic functions
  define("sin", real, costly, [](auto x) { return sin(x); }, [](auto x, _) { return cos(x); });
  define("cos", real, costly, [](auto x) { return cos(x); }, [](auto x, _) { return -sin(x); });
  define("tan", real, costly, [](auto x) { return tan(x); }, [](_, auto y) { return 1 + square(y); });
  define("asin", real, costly, [](auto x) { return asin(x); }, [](auto x, _) { return 1 / sqrt((1 - x) * (1 + x)); });
  define("acos", real, costly, [](auto x) { return acos(x); }, [](auto x, _) { return -1 / sqrt((1 - x) * (1 + x)); });
  define("atan", real, costly, [](auto x) { return atan(x); }, [](auto x, _) { return 1 / (1 + square(x)); });
  define("atan2", real, costly, [](auto a, auto b) { return atan2(a, b); },
         [](auto a, auto b, _) { return over_squared_length(b, a); },
         [](auto a, auto b, _) { return -over_squared_length(a, b); });
  define("sinh", real, costly, [](auto x) { return sinh(x); }, [](auto x, _) { return cosh(x); });
  define("cosh", real, costly, [](auto x) { return cosh(x); }, [](auto x, _) { return sinh(x); });
  define("tanh", real, costly, [](auto x) { return tanh(x); }, [](_, auto y) { return one_minus_square(y); });
  define("asinh", real, costly, [](auto x) { return asinh(x); }, [](_, auto y) { return 1 / cosh(y); });
  define("acosh", real, costly, [](auto x) { return acosh(x); }, [](auto x, _) { return 1 / (sqrt(x - 1) * sqrt(x + 1)); });
  define("atanh", real, costly, [](auto x) { return atanh(x); }, [](auto x, _) { return 1 / ((1 - x) * (1 + x)); });

  // Activations
  define("relu", any, cheap, [](auto x) { return where(x <= 0, 0, x); }, [](_, auto y) { return where(y <= 0, 0.0, 1.0); });
  define("leaky_relu", real, cheap, [](auto x, auto slope) { return where(x > 0, x, slope * x); },
         [](auto x, auto slope, _) { return where(x > 0, 1, slope); },
         zero);
  define("elu", real, costly, [](auto x, auto alpha) { return where(x > 0, x, alpha * expm1(x)); },
         [](auto x, auto alpha, _) { return where(x > 0, 1, alpha * exp(x)); },
         zero);
  define("sigmoid", real, costly, [](auto x) { return sigmoid(x); }, [](_, auto y) { return y * (1 - y); });
  define("softplus", real, costly, [](auto x) { return maximum(x, 0) + softplus_tail(x); },
         [](auto x, _) { return sigmoid(x); });
  define("log_sigmoid", real, costly, [](auto x) { return minimum(x, 0) - softplus_tail(x); },
         [](auto x, _) { return sigmoid(-x); });
  define("silu", real, costly, [](auto x) { return chain(x, sigmoid(x)); },
         [](auto x, _) {
           const auto s = sigmoid(x);
           return s + chain(x, s * (1 - s));
         });
  define("normal_cdf", real, costly, [](auto x) { return normal_cdf(x); },
         [](auto x, _) { return 0.5 * root_two_over_pi * exp(-0.5 * square(x)); });
  define("gelu", real, costly, [](auto x) { return chain(x, normal_cdf(x)); },
         [](auto x, _) { return normal_cdf(x) + chain(x, 0.5 * root_two_over_pi * exp(-0.5 * square(x))); });
  // (1 + tanh(u)) / 2 is sigmoid(2 u).
  define("gelu_tanh", real, costly,
         [](auto x) { return chain(x, sigmoid(2 * root_two_over_pi * x * (1 + gelu_cubic * square(x)))); },
         [](auto x, _) {
           const auto scaled = 2 * root_two_over_pi * x;
           const auto s = sigmoid(scaled * (1 + gelu_cubic * square(x)));
           return s + chain(s * (1 - s), scaled * (1 + 3 * gelu_cubic * square(x)));
         });
}

// clang-format on

}  // namespace gradtape::detail::formulas
