#pragma once

// The functions of <cmath> on vectors, with its special values.
//
// Those that networks spend their time in (exp, log, tanh, sigmoid and float32 erf) are written here,
// so that they inline into a kernel and have no slow path for the -inf of a mask.
// The others come from glibc's libmvec, or lane by lane from the C library where that is missing.

#include "cpu/kernels/vec.hpp"

namespace gradtape::detail::cpu {

template <class T>
inline constexpr T infinity = std::numeric_limits<T>::infinity();
template <class T>
inline constexpr int fraction_bits = std::numeric_limits<T>::digits - 1;

template <class T>
GRADTAPE_INLINE Vec<T> abs(Vec<T> x) {
  if constexpr (Vec<T>::is_real) {
    return Vec<T>::from_bits(x.bits() & std::numeric_limits<Bits<T>>::max());
  } else {
    return where(x < 0, -x, x);
  }
}

/// `magnitude`, which is not negative, with the sign of `x`.
template <class T>
GRADTAPE_INLINE Vec<T> with_sign_of(Vec<T> magnitude, Vec<T> x) {
  return Vec<T>::from_bits(magnitude.bits() | (x.bits() & std::numeric_limits<Bits<T>>::min()));
}

template <class T>
GRADTAPE_INLINE Vec<T> sign(Vec<T> x) {
  return where(x > 0, 1, where(x < 0, -1, x));
}

template <class T>
GRADTAPE_INLINE Vec<T> square(Vec<T> x) {
  return x * x;
}

template <class T>
GRADTAPE_INLINE Vec<T> one_minus_square(Vec<T> x) {
  return multiply_add(-x, x, 1);
}

/// `x` where `keep` is true, and otherwise 0.
template <class T>
GRADTAPE_INLINE Vec<T> only_where(Mask<T> keep, Vec<T> x) {
  return Vec<T>::from_bits(x.bits() & keep.bits);
}

/// A product in which an exact zero wins over an infinity or a NaN.
template <class T>
GRADTAPE_INLINE Vec<T> chain(Vec<T> a, Vec<T> b) {
  return only_where(a != 0 && b != 0, a * b);
}

template <class T>
GRADTAPE_INLINE Vec<T> flush_subnormal(Vec<T> x) {
  return only_where(!(abs(x) < std::numeric_limits<T>::min()), x);
}

template <class T>
GRADTAPE_INLINE Vec<T> sqrt(Vec<T> x) {
#ifdef GRADTAPE_X86
  if constexpr (Vec<T>::is_float) {
    return GRADTAPE_X86(sqrt_ps)(x.raw);
  } else {
    return GRADTAPE_X86(sqrt_pd)(x.raw);
  }
#else
  return by_lane([](T value) { return std::sqrt(value); }, x);
#endif
}

enum class Rounding : unsigned char { to_even, down, up, to_zero };  // as x86 numbers them

template <Rounding Way, class T>
GRADTAPE_INLINE Vec<T> to_whole(Vec<T> x) {
  [[maybe_unused]] constexpr int mode = static_cast<int>(Way) | 8;  // and raise no exception
  if constexpr (!Vec<T>::is_real) {
    return x;
#if defined(__AVX512F__)
  } else if constexpr (Vec<T>::is_float) {
    return _mm512_mask_roundscale_ps(x.raw, -1, x.raw, mode);
  } else {
    return _mm512_mask_roundscale_pd(x.raw, -1, x.raw, mode);
#elif defined(__AVX2__)
  } else if constexpr (Vec<T>::is_float) {
    return _mm256_round_ps(x.raw, mode);
  } else {
    return _mm256_round_pd(x.raw, mode);
#else
  } else {
    // Adding a number with no bits below 1 pushes the fraction out, rounding halves to even.
    constexpr auto whole = static_cast<T>(Bits<T>{1} << fraction_bits<T>);
    Vec<T> nearest = where(abs(x) < whole, with_sign_of(abs(x) + whole - whole, x), x);
    if (Way == Rounding::down) nearest = where(nearest > x, nearest - 1, nearest);
    if (Way == Rounding::up) nearest = where(nearest < x, nearest + 1, nearest);
    if (Way == Rounding::to_zero) nearest = where(abs(nearest) > abs(x), abs(nearest) - 1, nearest);
    return with_sign_of(abs(nearest), x);
#endif
  }
}

template <class T>
GRADTAPE_INLINE Vec<T> round(Vec<T> x) {
  return to_whole<Rounding::to_even>(x);
}

template <class T>
GRADTAPE_INLINE Vec<T> floor(Vec<T> x) {
  return to_whole<Rounding::down>(x);
}

template <class T>
GRADTAPE_INLINE Vec<T> ceil(Vec<T> x) {
  return to_whole<Rounding::up>(x);
}

template <class T>
GRADTAPE_INLINE Vec<T> trunc(Vec<T> x) {
  return to_whole<Rounding::to_zero>(x);
}

/// Horner's rule; the constant term is first.
template <class T, std::size_t Count>
GRADTAPE_INLINE Vec<T> polynomial(Vec<T> x, const std::array<double, Count>& coefficients) {
  Vec<T> sum = coefficients[Count - 1];
#pragma GCC unroll 16
  for (std::size_t i = 2; i <= Count; ++i) sum = multiply_add(sum, x, coefficients[Count - i]);
  return sum;
}

// ln 2 in two parts, the first so short that its product with an exponent is exact.
template <class T>
inline constexpr double ln2_high = std::is_same_v<T, float> ? 0x1.62e4p-1 : 0x1.62e42fee00000p-1;
template <class T>
inline constexpr double ln2_low = std::is_same_v<T, float> ? 0x1.7f7d1cf79abcap-20 : 0x1.a39ef35793c76p-33;

/// `exp(x)` as `2^exponent * (1 + fraction)`, for an `x` whose result is near the type's range.
template <class T>
struct Exponential {
  GRADTAPE_INLINE explicit Exponential(Vec<T> x) {
    // Once this is added, the lowest bits of the sum are the nearest integer.
    constexpr auto shifter = static_cast<T>(Bits<T>{3} << (fraction_bits<T> - 1));
    // Taylor's series of (exp(r) - 1 - r) / r², which for |r| ≤ ln 2 / 2 is soon below rounding.
    constexpr auto series = [] {
      std::array<double, Vec<T>::is_float ? 6 : 12> terms{0.5};
      for (std::size_t i = 1; i < terms.size(); ++i) terms[i] = terms[i - 1] / static_cast<double>(i + 2);
      return terms;
    }();
    const Vec<T> shifted = multiply_add(x, 1.442695040888963407360, shifter);
    whole = shifted - shifter;
    const Vec<T> r = multiply_add(whole, -ln2_low<T>, multiply_add(whole, -ln2_high<T>, x));
    exponent = shifted.bits() << fraction_bits<T>;
    fraction = multiply_add(r * r, polynomial(r, series), r);
  }

  /// `2^(exponent + shift)`.
  [[nodiscard]] GRADTAPE_INLINE Vec<T> power(int shift = 0) const {
    const Bits<T> bias = std::numeric_limits<T>::max_exponent - 1 + shift;
    return Vec<T>::from_bits(exponent + (bias << fraction_bits<T>));
  }

  Vec<T> whole;              ///< the exponent as a number
  Native<Bits<T>> exponent;  ///< where a floating number has it
  Vec<T> fraction;
};

/// Below this, `exp` is subnormal.
template <class T>
inline constexpr T least_normal_exponent = static_cast<T>(std::is_same_v<T, float> ? -87.33 : -708.39);

/// `exp(x)` for `x ≤ 0`, as a softmax needs it. A result too small to be normal is 0.
template <class T>
GRADTAPE_INLINE Vec<T> exp_of_negative(Vec<T> x) {
  const Exponential<T> e(larger(Vec<T>(least_normal_exponent<T>), x));
  const Vec<T> power = only_where(!(x < least_normal_exponent<T>), e.power());
  return multiply_add(e.fraction, power, power);
}

template <class T>
GRADTAPE_INLINE Vec<T> exp(Vec<T> x) {
  constexpr T low = Vec<T>::is_float ? -104 : -746;
  constexpr T high = Vec<T>::is_float ? 89 : 710;
  const Exponential<T> e(smaller(Vec<T>(high), larger(Vec<T>(low), x)));
#ifdef __AVX512F__
  const Vec<T> significand = where(x < low, 0, 1 + e.fraction);
  if constexpr (Vec<T>::is_float) {
    return _mm512_scalef_ps(significand.raw, e.whole.raw);
  } else {
    return _mm512_scalef_pd(significand.raw, e.whole.raw);
  }
#else
  // The power is applied in two steps, since near either end it does not fit in one number.
  const Mask<T> is_negative = x < 0;
  const Vec<T> first = where(is_negative, e.power(64), e.power(-64));
  const Vec<T> second = only_where(!(x < low), where(is_negative, 0x1p-64, 0x1p64));
  return (1 + e.fraction) * first * second;
#endif
}

/// `exp(x) - 1`, for `x` well within the type's range.
template <class T>
GRADTAPE_INLINE Vec<T> expm1_in_range(Vec<T> x) {
  const Exponential<T> e(x);
  return multiply_add(e.fraction, e.power(), e.power() - 1);
}

template <class T>
GRADTAPE_INLINE Vec<T> tanh(Vec<T> x) {
  const Vec<T> t = expm1_in_range(smaller(Vec<T>(40), abs(x + x)));
  return with_sign_of(t / (t + 2), x);
}

template <class T>
GRADTAPE_INLINE Vec<T> sigmoid(Vec<T> x) {
  const Vec<T> e = exp_of_negative(-abs(x));
  return where(x < 0, e, 1) / (1 + e);
}

/// Taylor's series of (2 atanh(s) - 2 s) / s³, in s².
template <std::size_t Terms>
inline constexpr auto atanh_series = [] {
  std::array<double, Terms> terms{};
  for (std::size_t i = 0; i < Terms; ++i) terms[i] = 2 / static_cast<double>(2 * i + 3);
  return terms;
}();

/// With `x = 2^n (1 + f)` and `s = f / (2 + f)`, it is `n ln 2 + 2 atanh(s)`.
template <class T>
GRADTAPE_INLINE Vec<T> log(Vec<T> x) {
  using Unsigned = Native<std::make_unsigned_t<Bits<T>>>;
  constexpr Bits<T> unit = Bits<T>{1} << fraction_bits<T>;
  constexpr auto least = std::bit_cast<Bits<T>>(static_cast<T>(0.707106781186547524401));  // of 1 + f
  constexpr auto offset = static_cast<T>(unit + std::numeric_limits<T>::max_exponent - 1);
  const Mask<T> is_subnormal = x < std::numeric_limits<T>::min();
  const auto bits = where(is_subnormal, x * 0x1p64, x).bits() + (std::bit_cast<Bits<T>>(T{1}) - least);
  const auto exponent = std::bit_cast<Native<Bits<T>>>(std::bit_cast<Unsigned>(bits) >> fraction_bits<T>);
  const Vec<T> n =
      Vec<T>::from_bits(exponent | Vec<T>(unit).bits()) - where(is_subnormal, offset + 64, offset);
  const Vec<T> f = Vec<T>::from_bits((bits & (unit - 1)) + least) - 1;
  const Vec<T> s = f / (2 + f);
  const Vec<T> rest =
      multiply_add(s, multiply_add(s * s, polynomial(s * s, atanh_series < Vec<T>::is_float ? 4 : 10 >), -f),
                   n * ln2_low<T>);
  const Vec<T> special = where(x == 0, -infinity<T>, where(x < 0, std::numeric_limits<T>::quiet_NaN(), x));
  return where(x > 0 && x < infinity<T>, multiply_add(n, ln2_high<T>, f + rest), special);
}

/// The second term makes up for what rounding took from `1 + x`.
template <class T>
GRADTAPE_INLINE Vec<T> log1p(Vec<T> x) {
  const Vec<T> u = 1 + x;
  return where(u == 1, x, log(u) + only_where(u > 0 && u < infinity<T>, (x - (u - 1)) / u));
}

/// `log1p(f)` for `f = exp(-|x|)`. That is at most 1, so a longer series does without the exponent.
template <class T>
GRADTAPE_INLINE Vec<T> softplus_tail(Vec<T> x) {
  const Vec<T> f = exp(-abs(x));
  const Vec<T> s = f / (2 + f);
  return multiply_add(
      s, multiply_add(s * s, polynomial(s * s, atanh_series < Vec<T>::is_float ? 7 : 15 >), -f), f);
}

#ifdef GRADTAPE_LIBMVEC
// The x86-64 vector ABI spells out the instruction set, the lanes and the operands in the name.
#if defined(__AVX512F__)
#define GRADTAPE_FLOATS(name) _ZGVeN16##name##f
#define GRADTAPE_DOUBLES(name) _ZGVeN8##name
#elif defined(__AVX2__)
#define GRADTAPE_FLOATS(name) _ZGVdN8##name##f
#define GRADTAPE_DOUBLES(name) _ZGVdN4##name
#else
#define GRADTAPE_FLOATS(name) _ZGVbN4##name##f
#define GRADTAPE_DOUBLES(name) _ZGVbN2##name
#endif
#define GRADTAPE_UNARY(name)                                            \
  extern "C" Native<float> GRADTAPE_FLOATS(v_##name)(Native<float>);    \
  extern "C" Native<double> GRADTAPE_DOUBLES(v_##name)(Native<double>); \
  template <class T>                                                    \
  GRADTAPE_INLINE Vec<T> name(Vec<T> x) {                               \
    if constexpr (Vec<T>::is_float)                                     \
      return GRADTAPE_FLOATS(v_##name)(x.raw);                          \
    else                                                                \
      return GRADTAPE_DOUBLES(v_##name)(x.raw);                         \
  }
#define GRADTAPE_BINARY(name)                                                            \
  extern "C" Native<float> GRADTAPE_FLOATS(vv_##name)(Native<float>, Native<float>);     \
  extern "C" Native<double> GRADTAPE_DOUBLES(vv_##name)(Native<double>, Native<double>); \
  template <std::floating_point T>                                                       \
  GRADTAPE_INLINE Vec<T> name(Vec<T> a, Vec<T> b) {                                      \
    if constexpr (Vec<T>::is_float)                                                      \
      return GRADTAPE_FLOATS(vv_##name)(a.raw, b.raw);                                   \
    else                                                                                 \
      return GRADTAPE_DOUBLES(vv_##name)(a.raw, b.raw);                                  \
  }
#else
#define GRADTAPE_UNARY(name)                                     \
  template <class T>                                             \
  Vec<T> name(Vec<T> x) {                                        \
    return by_lane([](T value) { return std::name(value); }, x); \
  }
#define GRADTAPE_BINARY(name)                                       \
  template <std::floating_point T>                                  \
  Vec<T> name(Vec<T> a, Vec<T> b) {                                 \
    return by_lane([](T x, T y) { return std::name(x, y); }, a, b); \
  }
#endif

GRADTAPE_UNARY(expm1)
GRADTAPE_UNARY(log2)
GRADTAPE_UNARY(log10)
GRADTAPE_UNARY(erf)
GRADTAPE_UNARY(erfc)
GRADTAPE_UNARY(sin)
GRADTAPE_UNARY(cos)
GRADTAPE_UNARY(tan)
GRADTAPE_UNARY(asin)
GRADTAPE_UNARY(acos)
GRADTAPE_UNARY(atan)
GRADTAPE_UNARY(sinh)
GRADTAPE_UNARY(cosh)
GRADTAPE_UNARY(asinh)
GRADTAPE_UNARY(acosh)
GRADTAPE_UNARY(atanh)
GRADTAPE_BINARY(atan2)

// The library would take a negative number through this one lane at a time.
namespace of_positive {
GRADTAPE_BINARY(pow)
}  // namespace of_positive

template <std::floating_point T>
GRADTAPE_INLINE Vec<T> pow(Vec<T> base, Vec<T> exponent) {
  const Mask<T> is_whole = round(exponent) == exponent;
  const Mask<T> is_odd = is_whole && round(0.5 * exponent) != 0.5 * exponent;
  const Mask<T> has_no_root = !is_whole && base < 0 && base > -infinity<T>;
  const Vec<T> factor = where(has_no_root, std::numeric_limits<T>::quiet_NaN(),
                              where(is_odd, with_sign_of(Vec<T>(1), base), 1));
  return of_positive::pow(abs(base), exponent) * factor;
}

GRADTAPE_INLINE Vec<float> erf(Vec<float> x) {
  // A minimax fit of `log(erfc(a)) / a` for `a` in [0, 4], beyond which erf rounds to 1. Its share of erf's
  // relative error is under 4e-8.
  constexpr std::array fit{-1.128379207e+00, -6.366164968e-01, -1.028144104e-01, 1.932171526e-02,
                           -2.057150383e-04, -1.251747320e-03, 3.810008729e-04,  -4.070795575e-05};
  const Vec<float> a = smaller(Vec<float>(4), abs(x));
  return with_sign_of(abs(expm1_in_range(a * polynomial(a, fit))), x);
}

/// Through erfc, since `1 + erf` would round its lower tail into steps.
GRADTAPE_INLINE Vec<double> normal_cdf(Vec<double> x) { return 0.5 * erfc(x * -std::sqrt(0.5)); }

/// The tail is the density times a minimax fit in `t`, whose error is under 1.6e-8, and under 1.6e-5 of the
/// tail. The exponential is written as in gelu's derivative, so that it is computed once for both.
GRADTAPE_INLINE Vec<float> normal_cdf(Vec<float> x) {
  constexpr std::array fit{1.37335965e-1, 1.33438981e-1,  1.47450492e-1, -7.70575406e-3,
                           2.35874011e-1, -1.90206019e-1, 4.38123406e-2};
  const Vec<float> t = 1 / multiply_add(abs(x), 0.34375, 1);
  const Vec<float> tail = exp(-0.5 * square(x)) * (t * polynomial(t, fit));
  return where(x < 0, tail, 1 - tail);
}

/// By repeated squaring. A negative exponent gives the truncated quotient.
template <std::integral T>
Vec<T> pow(Vec<T> bases, Vec<T> exponents) {
  return by_lane(
      [](std::int64_t base, std::int64_t exponent) -> std::int64_t {
        if (exponent < 0 && base != 1 && base != -1) return 0;
        std::int64_t result = 1;
        for (auto rest = static_cast<std::uint64_t>(exponent); rest != 0; rest /= 2, base *= base) {
          if (rest % 2 != 0) result *= base;
        }
        return result;
      },
      bases, exponents);
}

}  // namespace gradtape::detail::cpu
