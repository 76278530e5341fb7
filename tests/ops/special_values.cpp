// Pointwise values against <cmath> in long double: at special values, and in units of the last place.

#include <cmath>
#include <limits>

#include "cases.hpp"
#include "testing.hpp"

namespace gradtape::testing {
namespace {

using Exact = long double;

struct MathFunction {
  const char* name;
  Tensor (*op)(const Tensor&);
  Exact (*exact)(Exact);
  double ulps;  ///< 0 is correctly rounded
  /// An error below `floor` times `max(|x|, 1)`, in units of epsilon, also passes.
  double floor = 0;
};

Exact exact_sigmoid(Exact x) { return 1 / (1 + std::exp(-x)); }
Exact exact_softplus(Exact x) { return std::max<Exact>(x, 0) + std::log1p(std::exp(-std::abs(x))); }
Exact gated(Exact x, Exact gate) { return gate == 0 ? 0 : x * gate; }

#define AS_IN_CMATH(name, ulps)                             \
  MathFunction {                                            \
#name, name, [](Exact x) { return std::name(x); }, ulps \
  }

const std::vector<MathFunction>& math_functions() {
  static const std::vector<MathFunction> functions{
      AS_IN_CMATH(abs, 0),
      AS_IN_CMATH(floor, 0),
      AS_IN_CMATH(ceil, 0),
      AS_IN_CMATH(trunc, 0),
      AS_IN_CMATH(sqrt, 0),
      AS_IN_CMATH(exp, 2),
      AS_IN_CMATH(expm1, 4),
      AS_IN_CMATH(log, 4),
      AS_IN_CMATH(log1p, 4),
      AS_IN_CMATH(log2, 4),
      AS_IN_CMATH(log10, 4),
      AS_IN_CMATH(sin, 4),
      AS_IN_CMATH(cos, 4),
      AS_IN_CMATH(tan, 4),
      AS_IN_CMATH(asin, 4),
      AS_IN_CMATH(acos, 4),
      AS_IN_CMATH(atan, 4),
      AS_IN_CMATH(sinh, 4),
      AS_IN_CMATH(cosh, 4),
      AS_IN_CMATH(tanh, 4),
      AS_IN_CMATH(asinh, 4),
      AS_IN_CMATH(acosh, 4),
      AS_IN_CMATH(atanh, 4),
      AS_IN_CMATH(erf, 4),
      {"round", round, [](Exact x) { return std::nearbyint(x); }, 0},
      {"square", square, [](Exact x) { return x * x; }, 0},
      {"reciprocal", reciprocal, [](Exact x) { return 1 / x; }, 0},
      {"rsqrt", rsqrt, [](Exact x) { return 1 / std::sqrt(x); }, 2},
      {"relu", relu, [](Exact x) { return x <= 0 ? 0 : x; }, 0},
      {"sigmoid", sigmoid, exact_sigmoid, 4, 1e-30},
      {"softplus", softplus, exact_softplus, 4},
      {"log_sigmoid", log_sigmoid, [](Exact x) { return -exact_softplus(-x); }, 4},
      {"silu", silu, [](Exact x) { return gated(x, exact_sigmoid(x)); }, 4, 1e-30},
      {"gelu", gelu, [](Exact x) { return gated(x, std::erfc(-x / std::sqrt(2.0L)) / 2); }, 4, 1},
      {"gelu_tanh", gelu_tanh,
       [](Exact x) {
         return gated(x, exact_sigmoid(std::sqrt(8 / std::acos(-1.0L)) * (x + 0.044715L * x * x * x)));
       },
       4, 1},
  };
  return functions;
}

template <class T>
std::vector<T> special_numbers() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> numbers{Limits::quiet_NaN()};
  for (const T x : {T{0}, Limits::denorm_min(), Limits::min() / 3, Limits::min(), Limits::epsilon(), T{0.5},
                    1 - Limits::epsilon() / 2, T{1}, T{1.5}, T{2}, T{2.5}, T{3},
                    1 / Limits::epsilon() - T{0.5}, 1 / Limits::epsilon() + 1, std::log(Limits::max()),
                    -std::log(Limits::denorm_min()), T{1e30}, Limits::max(), Limits::infinity()}) {
    numbers.insert(numbers.end(), {x, -x});
  }
  return numbers;
}

/// The special numbers; then even spreads over three ranges, and one over every magnitude.
template <class T>
std::vector<T> swept_numbers() {
  std::vector<T> numbers = special_numbers<T>();
  const double widest = std::log(std::numeric_limits<T>::max());
  for (const double u : (2 * scattered({1000}, 0) - 1).to_vector()) {
    for (const double x :
         {u, 10 * u, 1.06 * widest * u, std::copysign(std::exp(widest * (2 * std::abs(u) - 1)), u)}) {
      numbers.push_back(static_cast<T>(x));
    }
  }
  return numbers;
}

template <class T>
bool is_within_ulps(T actual, Exact exact, double ulps, double floor = 0) {
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(rounded)) return std::isnan(actual);
  if (actual == rounded) return floor > 0 || ulps > 0 || std::signbit(actual) == std::signbit(rounded);
  const T size = std::min(std::max(std::abs(rounded), std::abs(actual)), std::numeric_limits<T>::max());
  const Exact ulp = std::max(size - std::nextafter(size, T{0}), std::numeric_limits<T>::denorm_min());
  // Rounding twice, through long double, can miss by a hair.
  const Exact error = std::abs(actual - exact);
  return std::isfinite(actual) &&
         (error <= std::max(ulps, 0.501) * ulp || error <= floor * std::numeric_limits<T>::epsilon());
}

template <class T>
Tensor vector_of(const std::vector<T>& numbers) {
  return from_vector(numbers, {numbers.size()});
}

}  // namespace

TEMPLATE_TEST_CASE("functions of one operand are accurate over the whole range", "", float, double) {
  const std::vector<TestType> numbers = swept_numbers<TestType>();
  for (const MathFunction& function : math_functions()) {
    const std::vector<TestType> values = function.op(vector_of(numbers)).template to_vector<TestType>();
    std::string faults;
    for (std::size_t i = 0; i < numbers.size() && faults.size() < 300; ++i) {
      const Exact exact = function.exact(numbers[i]);
      const double floor = function.floor * std::clamp<double>(std::abs(numbers[i]), 1, 1e3);
      if (is_within_ulps(values[i], exact, function.ulps, floor)) continue;
      faults += fmt::format("{}({}) is {}, not {}; ", function.name, numbers[i], values[i],
                            static_cast<TestType>(exact));
    }
    CHECK(Verdict{faults});
  }
}

TEMPLATE_TEST_CASE("functions of two operands have the special values of <cmath>", "", float, double) {
  struct Binary {
    const char* name;
    Tensor (*op)(const Operand&, const Operand&);
    Exact (*exact)(Exact, Exact);
  };
  const std::vector<Binary> functions{
      {"add", operator+, [](Exact a, Exact b) { return a + b; }},
      {"subtract", operator-, [](Exact a, Exact b) { return a - b; }},
      {"multiply", operator*, [](Exact a, Exact b) { return a * b; }},
      {"divide", operator/, [](Exact a, Exact b) { return a / b; }},
      {"pow", pow, [](Exact a, Exact b) { return std::pow(a, b); }},
      {"atan2", atan2, [](Exact a, Exact b) { return std::atan2(a, b); }},
      {"maximum", maximum, [](Exact a, Exact b) { return std::isunordered(a, b) ? NAN : std::max(a, b); }},
      {"minimum", minimum, [](Exact a, Exact b) { return std::isunordered(a, b) ? NAN : std::min(a, b); }},
      {"less", operator<, [](Exact a, Exact b) -> Exact { return a < b; }},
      {"greater or equal", operator>=, [](Exact a, Exact b) -> Exact { return a >= b; }},
      {"equal", operator==, [](Exact a, Exact b) -> Exact { return a == b; }},
      {"unequal", operator!=, [](Exact a, Exact b) -> Exact { return a != b; }},
  };
  const std::vector<TestType> numbers = special_numbers<TestType>();
  const Tensor row = vector_of(numbers);
  for (const Binary& function : functions) {
    const auto values = function.op(expand_dims(row, 1), row).template to_vector<TestType>();
    std::string faults;
    for (std::size_t i = 0; i < values.size() && faults.size() < 300; ++i) {
      const TestType a = numbers[i / numbers.size()];
      const TestType b = numbers[i % numbers.size()];
      if (is_within_ulps(values[i], function.exact(a, b), 4)) continue;
      faults += fmt::format("{}({}, {}) is {}; ", function.name, a, b, values[i]);
    }
    CHECK(Verdict{faults});
  }
}

TEMPLATE_TEST_CASE("an element's bits depend on neither its place nor its neighbours", "", float, double) {
  const Tensor x = slice(vector_of(swept_numbers<TestType>()), 0, 0, 120);
  const auto without_nan = [](const Tensor& y) { return where(isnan(y), 7, y); };
  for (const MathFunction& function : math_functions()) {
    INFO(function.name);
    Tensors alone;
    for (const Tensor& element : unstack(x)) alone.push_back(function.op(element));
    CHECK_SAME_BITS(without_nan(function.op(x)), without_nan(stack(alone)));
  }
}

TEST_CASE("division with a floor follows Python") {
  const Tensor a = tensor({7, -7, 7, -7, 0, 6}, DType::int64);
  const Tensor b = tensor({2, 2, -2, -2, 5, 0}, DType::int64);
  CHECK_CLOSE(floor_divide(a, b), {3, -4, -4, 3, 0, 0});
  CHECK_CLOSE(remainder(a, b), {1, 1, -1, -1, 0, 0});
  CHECK_CLOSE(floor_divide(a * 1.0, b), {3, -4, -4, 3, 0, INFINITY});
  CHECK_CLOSE(remainder(a * 1.0, b), {1, 1, -1, -1, 0, NAN});
  CHECK_CLOSE(floor_divide(tensor(1, DType::float64), 0.1), 9);
  CHECK_CLOSE(floor_divide(tensor({1, -1}), INFINITY), {0, -1});
  const Tensor lowest = tensor(std::numeric_limits<std::int64_t>::min(), DType::int64);
  CHECK_SAME_BITS(floor_divide(lowest, -1), lowest);
  CHECK_CLOSE(remainder(lowest, -1), 0);
  CHECK_CLOSE(remainder(tensor({255, 7}, DType::uint8), 255), {0, 7});
}

TEST_CASE("integer powers are exact") {
  CHECK(pow(tensor(3, DType::int64), 39).item<std::int64_t>() == 4052555153018976267);
  CHECK_CLOSE(pow(tensor({-1, 1, 2, 0}, DType::int64), -3), {-1, 1, 0, 0});
  CHECK_CLOSE(pow(tensor({0, 5}, DType::int64), 0), {1, 1});
}

TEST_CASE("a NaN is not lost in a choice or a reduction, wherever it lies") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const int place = GENERATE(0, 17, 2500, 4098);
  const Tensor x = with_slice(astype(scattered({4099}, 0), dtype), 0, place, place + 1, tensor(NAN));
  for (const Tensor& y : {relu(x), clip(x, 0.2, 0.4), sign(x), leaky_relu(x), elu(x)}) {
    CHECK_SAME_BITS(isnan(y), isnan(x));
  }
  for (const Tensor& y : {max(x), min(x), sum(x), prod(x), logsumexp(x), vector_norm(x), stddev(x),
                          select(sort(x), 0, -1), topk(x, 1).values, max(stack({x, x}, 1), 0), softmax(x),
                          log_softmax(x), max_pool2d(reshape(x, {1, 1, 1, -1}), {1, 4099})}) {
    CHECK(all(isnan(y)).item<bool>());
  }
  CHECK(argmax(x).item<int>() == place);
  CHECK(argmin(x).item<int>() == place);
}

TEST_CASE("the first of equal extremes is found, however far apart they lie") {
  const Tensor places = arange(3000);
  const Tensor x = where(places == 700 || places == 701 || places == 2900, 1.0, 0.0);
  CHECK(argmax(x).item<int>() == 700);
  CHECK(argmin(-x).item<int>() == 700);
  CHECK(argmin(x).item<int>() == 0);
}

TEST_CASE("a softmax of many short rows is right, whether they lie along memory or across it") {
  const Tensor x = astype(scattered({2, 9, 1100}, 0), DType::float32) * 8;
  const Tensor rows = from_vector(moveaxis(x, 1, -1).to_vector<float>(), {2, 1100, 9});
  CHECK_CLOSE(softmax(x, 1), exp(x - logsumexp(x, 1, true)));
  CHECK_CLOSE(log_softmax(rows), rows - logsumexp(rows, -1, true));
}

TEST_CASE("exponentials over an axis survive large and infinite values") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const Tensor x = tensor({{1000, 1001}, {-INFINITY, 3}, {-INFINITY, -INFINITY}, {-3e38, 3e38}}, dtype);
  CHECK_CLOSE(softmax(x), {{0.268941, 0.731059}, {0, 1}, {0, 0}, {0, 1}}, 1e-6);
  CHECK_CLOSE(slice(log_softmax(x), 0, 0, 3),
              {{-1.313262, -0.313262}, {-INFINITY, 0}, {-INFINITY, -INFINITY}}, 1e-6);
  CHECK_CLOSE(logsumexp(x, 1), {1001.313262, 3, -INFINITY, 3e38}, 1e-6);
  CHECK_CLOSE(logsumexp(tensor({INFINITY, 1000}, dtype)), INFINITY);
  const Tensor slope = grad([](const Tensor& z) { return sum(select(softmax(z), 1, 1)); })(x);
  CHECK_CLOSE(slope, {{-0.196612, 0.196612}, {0, 0}, {0, 0}, {0, 0}}, 1e-6);
}

TEST_CASE("a norm or a spread is right where the squares of the elements overflow or underflow") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const double unit = std::pow(dtype == DType::float32 ? 1e30 : 1e250, GENERATE(1.0, -1.0, -0.7));
  CAPTURE(to_string(dtype), unit);
  const Tolerance relative{.relative = dtype == DType::float32 ? 2e-6 : 1e-13};
  const auto in_units = [&](const Literal& values) { return tensor(values, DType::float64) * unit; };

  const Tensor x = astype(in_units({3, -4}), dtype);
  const Function norm = [](const Tensor& at) { return vector_norm(at); };
  const Function spread = [](const Tensor& at) { return stddev(at); };
  CHECK_CLOSE(norm(x), in_units(5), relative);
  CHECK_CLOSE(spread(x), in_units(3.5), relative);
  CHECK_CLOSE(grad(norm)(x), {0.6, -0.8}, relative);
  CHECK_CLOSE(grad(spread)(x), {0.5, -0.5}, relative);
  CHECK_CLOSE(jvp(norm, x, tensor({0, 1}, dtype)).second, -0.8, relative);
  CHECK_CLOSE(hessian(norm, x), tensor({{0.128, 0.096}, {0.096, 0.072}}, DType::float64) / unit, relative);
  CHECK_CLOSE(vector_norm(expand_dims(x), 0), in_units({3, 4}), relative);

  // Over many blocks, down columns beside an ordinary one, and through a broadcast view.
  const Tensor row = concat({x, ones({1}, dtype)});
  const Tensor expected = concat({in_units({300, 400}), full({1}, 100, DType::float64)});
  const Tensor repeated = broadcast_to(row, {10'000, 3});
  const Tensor copied = from_vector(repeated.to_vector(), repeated.shape());
  CHECK_CLOSE(vector_norm(repeated, 0), expected, relative);
  CHECK_CLOSE(vector_norm(astype(copied, dtype), 0), expected, relative);
  CHECK_CLOSE(vector_norm(astype(slice(copied, 1, 0, 2), dtype)), in_units(500), relative);
}

TEST_CASE("a variance is right where the sum of the squares overflows") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const double spike = dtype == DType::float32 ? 1e20 : 1e155;
  const Tensor x = concat({tensor({spike, -spike}, dtype), zeros({9998}, dtype)});
  const Tolerance relative{.relative = dtype == DType::float32 ? 1e-6 : 1e-13};
  CHECK_CLOSE(var(x), tensor(spike / 5000 * spike, DType::float64), relative);
  CHECK_CLOSE(var(stack({x, x}, 1), 0), full({2}, spike / 5000 * spike, DType::float64), relative);
  CHECK_CLOSE(grad([](const Tensor& at) { return var(at); })(x), x / 5000, relative);
}

TEST_CASE("the slope of atan2 is right where the squares of its operands overflow or underflow") {
  const double unit = GENERATE(1e30, 1e-30);
  const auto slope = grad([](const Tensor& p) { return atan2(select(p, 0, 0), select(p, 0, 1)); });
  CHECK_CLOSE(slope(tensor({3 * unit, -4 * unit})), {-0.16 / unit, -0.12 / unit}, {.relative = 1e-6});
  CHECK_CLOSE(slope(tensor({0, 0})), {0, 0});
  CHECK_CLOSE(slope(tensor({INFINITY, 1})), {0, 0});
}

TEST_CASE("a norm is infinite with an infinite element, and exact on subnormals") {
  CHECK_CLOSE(vector_norm(tensor({{1, -INFINITY}, {3e38, 3e38}}), 1), {INFINITY, INFINITY});
  const double least = std::numeric_limits<float>::denorm_min();
  CHECK_SAME_BITS(vector_norm(tensor({3 * least, 4 * least})), tensor(5 * least));
}

TEST_CASE("a norm or a spread of zero has a zero gradient") {
  const auto by_norm = grad([](const Tensor& x) { return vector_norm(x); });
  const auto by_spread = grad([](const Tensor& x) { return stddev(x); });
  CHECK_CLOSE(by_norm(zeros({2})), {0, 0});
  for (const double value : {0.1, 1e6 / 3}) CHECK_CLOSE(by_spread(full({7}, value)), zeros({7}));
}

}  // namespace gradtape::testing
