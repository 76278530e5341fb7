#pragma once

// What softmax and its cross-entropy both do with rows.

#include "cpu/kernels/spans.hpp"

namespace gradtape::detail::cpu {

struct NoFetch {
  void operator()() const {}
};

/// One row of consecutive elements. What it comes to is left in all the lanes of a vector.
template <class T, class Fetch = NoFetch>
struct OneRow {
  using Each = Vec<T>;

  template <class Term, class Combine>
  GRADTAPE_INLINE Each combined(Vec<T> start, Term term, Combine combine) const {
    return fold_row<T>(
        length, start, [&](auto piece) { return fetch(), term(piece); }, combine);
  }
  template <class F>
  GRADTAPE_INLINE void for_each(F f) const {
    for_each_piece<T>(length, [&](auto piece) { fetch(), f(piece); });
  }
  template <class F>
  GRADTAPE_INLINE void change(Each& each, F f) const {
    each = f(each);
  }
  GRADTAPE_INLINE static Vec<T> own(const Each& each, auto /*piece*/) { return each; }

  Index length;
  Fetch fetch = {};  ///< called for each vector of each pass
};

/// Rows that lie side by side, a row in each lane, with the elements of one `stride` apart. All are taken a
/// step at a time, so that memory is read in long runs.
template <class T>
struct SideBySide {
  static constexpr Index most_rows = 2048 / sizeof(T);
  using Each = std::array<Vec<T>, most_rows / lanes<T>>;

  /// It fetches ahead, since the processor can follow only a few runs at a time.
  template <bool IsTail>
  struct Step {
    GRADTAPE_INLINE Vec<T> operator()(const T* x, auto... rest) const {
      __builtin_prefetch(x + piece.start + ahead);
      return piece(x, rest...);
    }
    GRADTAPE_INLINE void store(T* out, Vec<T> values) const {
      __builtin_prefetch(out + piece.start + ahead, 1);
      piece.store(out, values);
    }

    Piece<T, IsTail> piece;
    Index vector;  ///< of an `Each`
    Index ahead;
  };

  template <class Term, class Combine>
  GRADTAPE_INLINE Each combined(Vec<T> start, Term term, Combine combine) const {
    Each each;
    std::fill_n(each.begin(), divide_up(count, lanes<T>), start);
    for_each([&](auto piece) { each[piece.vector] = combine(each[piece.vector], term(piece)); });
    return each;
  }
  template <class F>
  GRADTAPE_INLINE void for_each(F f) const {
    const Index whole = count / lanes<T>;
    const Index rest = count % lanes<T>;
    for (Index start = 0, end = length * stride; start < end; start += stride) {
      const Index ahead = length > 8 && start + 2 * stride < end ? 2 * stride : 0;
      for (Index v = 0; v < whole; ++v) f(Step<false>{{start + v * lanes<T>, lanes<T>}, v, ahead});
      if (rest != 0) f(Step<true>{{start + whole * lanes<T>, rest}, whole, ahead});
    }
  }
  template <class F>
  GRADTAPE_INLINE void change(Each& each, F f) const {
    std::transform(each.begin(), each.begin() + divide_up(count, lanes<T>), each.begin(), f);
  }
  GRADTAPE_INLINE static Vec<T> own(const Each& each, auto piece) { return each[piece.vector]; }

  Index count, length, stride;
};

template <class T, class Rows, class Term>
GRADTAPE_INLINE auto sum_along(Rows rows, Term term) {
  return rows.combined(Vec<T>(0), term, std::plus<>());
}

/// What a softmax takes from a row before `exp`: its largest element, unless all are -inf.
template <class T, class Rows>
GRADTAPE_INLINE auto softmax_shift(Rows rows, const T* x) {
  const Vec<T> lowest = -infinity<T>;
  auto shift = rows.combined(
      lowest, [=](auto piece) { return piece(x, lowest); }, [](Vec<T> a, Vec<T> b) { return larger(a, b); });
  rows.change(shift, [=](Vec<T> largest) { return where(largest == lowest, 0, largest); });
  return shift;
}

/// The sum of `exp(x - shift)`, which is 0 if all of `x` is -inf. Its terms go to `exponentials`, unless that
/// is null.
template <class T, class Rows>
GRADTAPE_INLINE auto softmax_total(Rows rows, const T* x, const typename Rows::Each& shift,
                                   std::type_identity_t<T*> exponentials = nullptr) {
  return sum_along<T>(rows, [&](auto piece) {
    const Vec<T> e = exp_of_negative(piece(x, Vec<T>(-infinity<T>)) - rows.own(shift, piece));
    if (exponentials != nullptr) piece.store(exponentials, e);
    return e;
  });
}

}  // namespace gradtape::detail::cpu
