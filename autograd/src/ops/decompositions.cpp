// A large matrix is cut in halves, again and again, which leaves nearly all of the arithmetic to matrix
// products, and only small blocks to the other kernels.

#include "ops/decompositions.hpp"

#include <cmath>
#include <numbers>

namespace gradtape::detail::decompositions {
namespace {

using cpu::Update;

/// No more columns than this are factored without a cut.
constexpr Index widest_strip = cpu::diagonal_block;
/// A panel of this many unknowns stays in the L2 cache.
constexpr Index most_substituted_rows = 1024;

std::pair<Range, Range> halves_of(Range range) {
  const Index middle = range.begin + round_up((range.end - range.begin) / 2, widest_strip);
  return {{range.begin, middle}, {middle, range.end}};
}

template <class T>
void swap_rows(Matrix<T> m, Index i, Index j, Range columns) {
  if (i != j) std::swap_ranges(&m(i, columns.begin), &m(i, columns.end), &m(j, columns.begin));
}

/// Turns `columns` of `a`, from the diagonal down, into their part of L and U. Rows are swapped whole.
template <class T>
void factor_lu(Matrix<T> a, Range columns, std::span<Index> pivots) {
  if (columns.end - columns.begin > widest_strip) {
    const auto [left, right] = halves_of(columns);
    const Range below{right.begin, a.rows};
    factor_lu(a, left, pivots);
    substitute(a.block(left, left), {.has_ones = true}, a.block(left, right));
    update_product(a.block(below, right), Update::subtract, a.block(below, left), a.block(left, right));
    return factor_lu(a, right, pivots);
  }
  static constinit cpu::NamedKernel kernel("factor_strip");
  run_now(kernel, {},
          {Viewed(a.block({columns.begin, a.rows}, columns)), Viewed(pivots.subspan(columns.begin))});
  for (Index k = columns.begin; k < columns.end; ++k) {
    pivots[k] += columns.begin;
    swap_rows(a, k, pivots[k], {0, columns.begin});
    swap_rows(a, k, pivots[k], {columns.end, a.columns});
  }
}

bool factor_small_cholesky(Matrix<double> a) {
  for (Index i = 0; i < a.rows; ++i) {
    for (Index j = 0; j <= i; ++j) {
      double rest = a(i, j);
      for (Index k = 0; k < j; ++k) rest -= a(i, k) * a(j, k);
      if (j == i && !(rest > 0 && std::isfinite(rest))) return false;
      a(j, i) = 0;
      a(i, j) = j == i ? std::sqrt(rest) : rest / a(j, j);
    }
  }
  return true;
}

}  // namespace

template <class T>
void eliminate(Matrix<T> a, std::span<Index> pivots) {
  factor_lu(a, {0, a.columns}, pivots);
}

double weakest_pivot(Matrix<double> factors) {
  double weakest = 1;
  // A strip of pivots at a time, so that whole cache lines of U are read.
  for (Index first = 0; first < factors.rows; first += widest_strip) {
    const Index end = std::min(first + widest_strip, factors.rows);
    std::array<double, widest_strip> terms{};
    for (Index j = 0; j < end; ++j) {
      for (Index k = std::max(j + 1, first); k < end; ++k)
        terms[k - first] += std::abs(factors(k, j) * factors(j, k));
    }
    for (Index k = first; k < end; ++k) {
      const double pivot = std::abs(factors(k, k));
      weakest = std::min(weakest, pivot > 0 ? pivot / (pivot + terms[k - first]) : 0);
    }
  }
  return weakest;
}

/// One step of inverse iteration: the first solution leans towards the least singular vector, and the second
/// shows how much that one grows.
double condition_of(Matrix<float> factors, std::span<const Index> pivots) {
  PoolVector<float> x(pivots.size());
  float largest_pivot = 0;
  for (Index i = 0; i < factors.rows; ++i) {
    largest_pivot = std::max(largest_pivot, std::abs(factors(i, i)));
    x[i] = 1 / (static_cast<float>(i % 61) - 30 + std::numbers::egamma_v<float>);
  }
  const auto length = [&] {
    return std::sqrt(
        std::inner_product(x.begin(), x.end(), x.begin(), 0.0, std::plus(), std::multiplies<double>()));
  };
  const auto rescaled = [&] {
    const double scale = largest_pivot / length();
    for (float& element : x) element = static_cast<float>(element * scale);
    return Matrix<float>{x.data(), factors.rows, 1};
  };
  solve_factored(factors, pivots, rescaled());
  solve_transposed(factors.transposed(), pivots, rescaled());
  return length();
}

template <class T>
void solve_factored(Matrix<T> factors, std::span<const Index> pivots, Matrix<T> b) {
  for (Index k = 0; k < b.rows; ++k) swap_rows(b, k, pivots[k], {0, b.columns});
  substitute(factors, {.has_ones = true}, b);
  substitute(factors, {.is_upper = true}, b);
}

template <class T>
void solve_transposed(Matrix<T> transposed_factors, std::span<const Index> pivots, Matrix<T> b) {
  substitute(transposed_factors, {}, b);
  substitute(transposed_factors, {.is_upper = true, .has_ones = true}, b);
  for (Index k = b.rows - 1; k >= 0; --k) swap_rows(b, k, pivots[k], {0, b.columns});
}

template <class T>
void substitute(Matrix<T> a, Triangle triangle, Matrix<T> b) {
  static constinit cpu::NamedKernel for_vector("substitute_vector");
  static constinit cpu::NamedKernel for_panels("substitute");
  if (b.columns == 0) return;
  const bool is_vector = b.columns == 1 && b.stride == 1;
  if (is_vector || a.rows <= most_substituted_rows) {
    return run_now(is_vector ? for_vector : for_panels, {Viewed(a)}, {Viewed(b)},
                   {triangle.is_upper, triangle.has_ones});
  }
  auto [first, second] = halves_of({0, a.rows});
  if (triangle.is_upper) std::swap(first, second);
  const Range all{0, b.columns};
  substitute(a.block(first, first), triangle, b.block(first, all));
  update_product(b.block(second, all), Update::subtract, a.block(second, first), b.block(first, all));
  substitute(a.block(second, second), triangle, b.block(second, all));
}

bool factor_cholesky(Matrix<double> a) {
  if (a.rows <= widest_strip) return factor_small_cholesky(a);
  const auto [first, second] = halves_of({0, a.rows});
  const Matrix above = a.block(first, second);
  const Matrix below = a.block(second, first);
  if (!factor_cholesky(a.block(first, first))) return false;
  substitute(a.block(first, first), {}, above);
  for (Index i = 0; i < below.rows; ++i) {
    for (Index j = 0; j < below.columns; ++j) below(i, j) = above(j, i);
  }
  update_product(a.block(second, second), Update::subtract_upper, below, above);
  for (Index i = 0; i < above.rows; ++i) std::fill_n(&above(i, 0), above.columns, 0.0);
  return factor_cholesky(a.block(second, second));
}

template void eliminate(Matrix<float>, std::span<Index>);
template void eliminate(Matrix<double>, std::span<Index>);
template void solve_factored(Matrix<float>, std::span<const Index>, Matrix<float>);
template void solve_factored(Matrix<double>, std::span<const Index>, Matrix<double>);
template void solve_transposed(Matrix<float>, std::span<const Index>, Matrix<float>);
template void solve_transposed(Matrix<double>, std::span<const Index>, Matrix<double>);
template void substitute(Matrix<float>, Triangle, Matrix<float>);
template void substitute(Matrix<double>, Triangle, Matrix<double>);

}  // namespace gradtape::detail::decompositions
