#pragma once

// What softmax and its cross-entropy both do with a row.

#include "cpu/kernels/spans.hpp"

namespace gradtape::detail::cpu {

/// Consecutive elements that are either one row or, side by side, a row in each lane. What a row comes to is
/// left in all its lanes.
template <class T, bool IsSideBySide>
struct Rows {
  Index size;

  template <class Term, class Combine>
  GRADTAPE_INLINE Vec<T> combined(Vec<T> start, Term term, Combine combine) const {
    const Vec<T> parts = fold_pieces<T>(size, start, term, combine);
    return IsSideBySide ? parts : Vec<T>(fold(parts, combine)[0]);
  }
  template <class Term>
  GRADTAPE_INLINE Vec<T> sum(Term term) const {
    return combined(0, term, std::plus<>());
  }
  template <class Term>
  GRADTAPE_INLINE void fill(T* out, Term term) const {
    for_each_piece<T>(size, [&](auto piece) { piece.store(out, term(piece)); });
  }
};

/// A row's softmax is `exp(x - shift) / total`. Where all of it is -inf, `total` is 0.
template <class T>
struct SoftmaxScale {
  Vec<T> shift;
  Vec<T> total;
  [[nodiscard]] Vec<T> inverse() const { return where(total == 0, 0, 1 / total); }
  [[nodiscard]] Vec<T> log_total() const { return where(total == 0, 0, log(total)); }
};

/// Also writes `exp(x - shift)` to `exponentials`, unless that is null.
template <class T, bool IsSideBySide>
[[gnu::flatten]] SoftmaxScale<T> exponentiate(Rows<T, IsSideBySide> rows, const T* x,
                                              std::type_identity_t<T*> exponentials) {
  const Vec<T> lowest = -infinity<T>;
  const Vec<T> largest = rows.combined(
      lowest, [&](auto piece) { return piece(x, lowest); }, [](Vec<T> a, Vec<T> b) { return larger(a, b); });
  const Vec<T> shift = where(largest == lowest, 0, largest);
  return {shift, rows.sum([&](auto piece) {
            const Vec<T> e = exp_of_negative(piece(x, lowest) - shift);
            if (exponentials != nullptr) piece.store(exponentials, e);
            return e;
          })};
}

}  // namespace gradtape::detail::cpu
