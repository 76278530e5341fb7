// Reflections make a large symmetric matrix tridiagonal, ops/tridiagonal.cpp finds the eigenvectors of that,
// and the reflections bring them back. They are applied in blocks, so that matrix products do most of the
// work.

#include "ops/eigendecomposition.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "ops/decompositions.hpp"
#include "ops/tridiagonal.hpp"

namespace gradtape::detail::decompositions {
namespace {

/// Up to this size, one kernel does it all.
constexpr Index largest_small_matrix = 40;

/// `a = Q T Qᵀ`, where T is tridiagonal and Q is the product of the reflections `1 - u uᵀ`.
class Tridiagonalization {
 public:
  /// Fills the diagonal of T and the elements beside it.
  Tridiagonalization(Matrix<double> a, std::span<double> diagonal, std::span<double> beside)
      : n_(a.rows), size_(round_up(n_ + 1, cpu::symmetric_block)), matrix_(size_, size_) {
    for (Index i = 0; i < size_; ++i) {
      double* padding = i < n_ ? std::copy_n(&a(i, 0), n_, &matrix_(i, 0)) : &matrix_(i, 0);
      std::fill(padding, &matrix_(i, size_), 0.0);
    }
    const Workspace pairs(2 * panel_rows, size_);
    const Workspace terms(most_bands, size_);
    for (Index first = 0; first < n_; first += panel_rows) {
      const Index end = std::min(first + panel_rows, n_);
      for (Index k = first; k < end; ++k)
        reflect(k, pairs.block({0, 2 * (k - first + 1)}, {0, size_}), terms, diagonal, beside);
      if (end < n_) apply_pairs(pairs, {end, size_});
    }
  }

  /// Turns rows that are eigenvectors of T into those of `a`. For a block of reflections, the rows of U, the
  /// product from the last to the first is `1 - Uᵀ L⁻¹ U`, where L is the lower triangle of `U Uᵀ` with ones
  /// on its diagonal.
  void reflect_back(Matrix<double> basis) const {
    constexpr Index block_rows = 96;
    const Workspace overlaps(block_rows, block_rows);
    const Workspace solved(block_rows, n_);
    const Workspace shares(n_, block_rows);
    for (Index first = (n_ - 1) / block_rows * block_rows; first >= 0; first -= block_rows) {
      const Range block{0, std::min(block_rows, n_ - first)};
      const Matrix u = matrix_.block({first, first + block.end}, {first, n_});
      const Matrix l = overlaps.block(block, block);
      const Matrix w = solved.block(block, {0, u.columns});
      update_product(l, cpu::Update::replace, u, u.transposed());
      for (Index i = 0; i < u.rows; ++i) std::copy_n(&u(i, 0), u.columns, &w(i, 0));
      substitute(l, {.has_ones = true}, w);

      const Matrix vectors = basis.block({0, n_}, {first, n_});
      update_product(shares.block({0, n_}, block), cpu::Update::replace, vectors, u.transposed());
      update_product(vectors, cpu::Update::subtract, shares.block({0, n_}, block), w);
    }
  }

 private:
  /// This many reflections are applied to the rest of the matrix together.
  static constexpr Index panel_rows = 16;
  static constexpr Index most_bands = 16;

  /// Replaces row `k` with its reflection, and fills the last two rows of `pairs`.
  void reflect(Index k, Matrix<double> pairs, Matrix<double> terms, std::span<double> diagonal,
               std::span<double> beside) const {
    static constinit cpu::NamedKernel reflect_row("reflect_row");
    static constinit cpu::NamedKernel symmetric_product("symmetric_product");
    static constinit cpu::NamedKernel pair_reflection("pair_reflection");
    const Range rest{k / cpu::symmetric_block * cpu::symmetric_block, size_};
    // Threads share the bands, whose number follows from the size alone.
    const auto bands = static_cast<Index>(std::bit_floor(static_cast<std::size_t>(size_ - rest.begin) / 192));
    const Viewed product(terms.block({0, std::clamp<Index>(bands, 2, most_bands)}, rest));
    const Viewed earlier(pairs.block({0, pairs.rows - 2}, rest));
    const Viewed u(matrix_.block({k, k + 1}, rest));
    const Attributes place{k - rest.begin};
    std::fill_n(&matrix_(k, 0), rest.begin, 0.0);
    run_now(reflect_row, {earlier}, {u, Viewed(diagonal.subspan(k, 1)), Viewed(beside.subspan(k, 1))}, place);
    run_now(symmetric_product, {Viewed(matrix_.block(rest, rest)), u}, {product});
    run_now(pair_reflection, {earlier, u, product}, {Viewed(pairs.block({pairs.rows - 2, pairs.rows}, rest))},
            place);
  }

  /// Subtracts each pair's `u wᵀ + w uᵀ`.
  void apply_pairs(Matrix<double> all_pairs, Range rest) const {
    const Matrix pairs = all_pairs.block({0, all_pairs.rows}, rest);
    const Workspace swapped(pairs.rows, pairs.columns);
    for (Index i = 0; i < pairs.rows; ++i) std::copy_n(&pairs(i ^ 1, 0), pairs.columns, &swapped(i, 0));
    update_product<double>(matrix_.block(rest, rest), cpu::Update::subtract_upper, pairs.transposed(),
                           swapped);
  }

  Index n_;
  Index size_;        ///< with the zeros that pad the matrix
  Workspace matrix_;  ///< row `k` becomes reflection `k`
};

bool diagonalize_large(Matrix<double> a, std::span<double> eigenvalues, Matrix<double> basis) {
  PoolVector<double> beside(eigenvalues.size());
  const Tridiagonalization reflections(a, eigenvalues, beside);
  if (!diagonalize_tridiagonal(eigenvalues, beside, basis, /*spare=*/a)) return false;
  reflections.reflect_back(basis);
  return true;
}

/// Sorts `eigenvalues`, and writes the rows of `basis` to `sorted` in the same order.
void put_in_order(std::span<double> eigenvalues, Matrix<double> basis, Matrix<double> sorted) {
  const Index n = basis.rows;
  PoolVector<std::pair<double, Index>> order(eigenvalues.size());
  // A sign is chosen by a direction that no tidy matrix singles out, so that nudging one flips none.
  PoolVector<double> direction(eigenvalues.size());
  for (Index i = 0; i < n; ++i) {
    order[i] = {eigenvalues[i], i};
    direction[i] = 1 / (static_cast<double>(i) + std::numbers::egamma);
  }
  std::sort(order.begin(), order.end());
  for (Index i = 0; i < n; ++i) {
    eigenvalues[i] = order[i].first;
    const std::span vector = basis.row(order[i].second);
    const double sign =
        std::transform_reduce(vector.begin(), vector.end(), direction.begin(), 0.0) < 0 ? -1 : 1;
    std::transform(vector.begin(), vector.end(), &sorted(i, 0), [sign](double x) { return sign * x; });
  }
}

}  // namespace

bool diagonalize(Matrix<double> a, std::span<double> eigenvalues) {
  // Once the largest element is near 1, no square overflows, and one that underflows is negligible.
  int exponent = 0;
  std::frexp(largest_magnitude(a), &exponent);
  exponent = std::max(exponent, -1000);
  const double scale = std::ldexp(1.0, -exponent);
  for (Index i = 0; i < a.rows * a.columns; ++i) a.data[i] *= scale;

  const Workspace basis(a.rows, a.rows);
  if (!(a.rows <= largest_small_matrix ? diagonalize_small : diagonalize_large)(a, eigenvalues, basis))
    return false;
  put_in_order(eigenvalues, basis, a);
  for (double& value : eigenvalues) value = std::ldexp(value, exponent);
  return true;
}

}  // namespace gradtape::detail::decompositions
