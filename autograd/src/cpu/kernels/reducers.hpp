#pragma once

// The ways to combine elements, and the loop that combines consecutive ones.

#include <algorithm>

#include "cpu/kernels/vec.hpp"

namespace gradtape::detail::cpu {

struct Sum {
  template <class T>
  static constexpr T identity = 0;
  auto operator()(auto a, auto b) const { return a + b; }
};
struct Product {
  template <class T>
  static constexpr T identity = 1;
  auto operator()(auto a, auto b) const { return a * b; }
};
struct Maximum {
  template <class T, class Limits = std::numeric_limits<T>>
  static constexpr T identity = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  auto operator()(auto a, auto b) const { return maximum(a, b); }
};
struct Minimum {
  template <class T, class Limits = std::numeric_limits<T>>
  static constexpr T identity = Limits::has_infinity ? Limits::infinity() : Limits::max();
  auto operator()(auto a, auto b) const { return minimum(a, b); }
};

struct SumOfSquares : Sum {};

/// The terms that `Combine` takes from a whole vector, or from a part of one, as `Vec::load` has them.
template <class Combine, class T, class... Part>
GRADTAPE_INLINE Vec<T> load_terms(const T* x, Part... part) {
  const Vec<T> elements = Vec<T>::load(x, part...);
  if constexpr (std::is_same_v<Combine, SumOfSquares>) return elements * elements;
  return elements;
}

/// Consecutive elements, in four independent vectors to hide the latency of each addition. Each takes at most
/// 32 terms in a row, so that narrow vectors are as accurate as wide ones.
template <class Combine, class T>
GRADTAPE_INLINE T reduce_run(const T* x, Index count) {
  constexpr Index width = lanes<T>;
  const Combine combine;
  const Vec<T> identity = Combine::template identity<T>;
  Vec<T> total = identity;
  Index i = 0;
  while (i + 4 * width <= count) {
    std::array<Vec<T>, 4> totals{identity, identity, identity, identity};
    for (const Index end = std::min(count, i + 128 * width); i + 4 * width <= end; i += 4 * width) {
      for (Index k = 0; k < 4; ++k) totals[k] = combine(totals[k], load_terms<Combine>(x + i + k * width));
    }
    total = combine(total, combine(combine(totals[0], totals[1]), combine(totals[2], totals[3])));
  }
  for (; i + width <= count; i += width) total = combine(total, load_terms<Combine>(x + i));
  if (i < count) total = combine(total, load_terms<Combine>(x + i, count - i, identity));
  return fold(total, combine)[0];
}

/// The columns that are taken at a time, so that their totals stay in the L1 cache.
inline constexpr Index column_chunk = 512;

}  // namespace gradtape::detail::cpu
