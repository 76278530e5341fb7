// Cuppen's divide and conquer. A tridiagonal matrix is its two halves plus a matrix of rank one. So in the
// halves' eigenvectors it is `diag(d) + z zᵀ`, which cpu/kernels/secular.cpp diagonalises, and one matrix
// product joins the two bases.

#include "ops/tridiagonal.hpp"

#include <cmath>
#include <limits>

namespace gradtape::detail::decompositions {
namespace {

/// An eigenvector of one half.
struct Pole {
  /// The columns in which it is not zero.
  enum Side : std::uint8_t { left, both, right };

  double value;
  double z;
  Index row;
  Side side;
};
using Poles = PoolVector<Pole>;

class DivideAndConquer {
 public:
  DivideAndConquer(std::span<double> diagonal, std::span<const double> beside, Matrix<double> basis,
                   Matrix<double> spare)
      : values_(diagonal), beside_(beside), basis_(basis), spare_(spare), mixtures_(basis.rows, basis.rows) {
    double largest = 0;
    for (Index i = 0; i < basis.rows; ++i) {
      largest = std::max({largest, std::abs(diagonal[i]), std::abs(beside[i])});
      std::fill_n(&basis(i, 0), basis.columns, 0.0);
    }
    negligible_ = 2 * std::numeric_limits<double>::epsilon() * largest;
  }

  bool solve(Range rows) {
    constexpr Index largest_leaf = 24;
    if (rows.end - rows.begin <= largest_leaf) return solve_leaf(rows);
    const Index middle = (rows.begin + rows.end) / 2;
    values_[middle - 1] -= std::abs(beside_[middle - 1]);
    values_[middle] -= std::abs(beside_[middle - 1]);
    if (!solve({rows.begin, middle}) || !solve({middle, rows.end})) return false;
    join(basis_.block(rows, rows), &values_[rows.begin], middle - rows.begin, beside_[middle - 1]);
    return true;
  }

 private:
  bool solve_leaf(Range rows) {
    const Index n = rows.end - rows.begin;
    const Matrix<double> dense{spare_.data, n, n};
    std::fill_n(dense.data, n * n, 0.0);
    for (Index i = 0; i < n; ++i) {
      dense(i, i) = values_[rows.begin + i];
      if (i > 0) dense(i, i - 1) = dense(i - 1, i) = beside_[rows.begin + i - 1];
    }
    return diagonalize_small(dense, values_.subspan(rows.begin, n), basis_.block(rows, rows));
  }

  /// `basis` and `values` are those of the halves, which meet at `middle`, and become those of the whole.
  void join(Matrix<double> basis, double* values, Index middle, double link) const {
    const Index n = basis.rows;
    const double root = std::sqrt(std::abs(link));
    Poles poles;
    poles.reserve(n);
    for (Index i = 0; i < middle; ++i)
      poles.push_back({values[i], root * basis(i, middle - 1), i, Pole::left});
    for (Index i = middle; i < n; ++i)
      poles.push_back({values[i], std::copysign(root, link) * basis(i, middle), i, Pole::right});
    std::sort(poles.begin(), poles.end(), [](const Pole& a, const Pole& b) { return a.value < b.value; });

    const Poles settled = deflate(poles, basis, std::sqrt(2.0) * root);
    const Index count = std::ssize(poles);
    if (count > 0) find_mixtures(poles, values);
    for (Index i = 0; i < n; ++i)
      std::copy_n(&basis(i < count ? poles[i].row : settled[i - count].row, 0), n, &spare_(i, 0));
    for (Index i = count; i < n; ++i) {
      values[i] = settled[i - count].value;
      std::copy_n(&spare_(i, 0), n, &basis(i, 0));
    }
    // Each half of the columns needs only the old vectors that are not zero there.
    const auto only = [&](Pole::Side side) {
      return std::count_if(poles.begin(), poles.end(),
                           [side](const Pole& pole) { return pole.side == side; });
    };
    const auto mix = [&](Range old, Range columns) {
      update_product(basis.block({0, count}, columns), cpu::Update::replace, mixtures_.block({0, count}, old),
                     spare_.block(old, columns));
    };
    mix({0, count - only(Pole::right)}, {0, middle});
    mix({only(Pole::left), count}, {middle, n});
  }

  /// Takes out of the ascending `poles` those that are eigenvectors of the whole already: one whose `z` is
  /// negligible, and one of two that are close, once a rotation has moved its `z` to the other.
  Poles deflate(Poles& poles, Matrix<double> basis, double length_of_z) const {
    Poles kept;
    Poles settled;
    kept.reserve(poles.size());
    for (Pole& pole : poles) {
      if (std::abs(pole.z) * length_of_z <= negligible_) {
        settled.push_back(pole);
      } else if (!kept.empty() && absorb(pole, kept.back(), basis)) {
        settled.push_back(std::exchange(kept.back(), pole));
      } else {
        kept.push_back(pole);
      }
    }
    poles = std::move(kept);
    return settled;
  }

  /// Rotates the `z` of `lower` into `upper`, if the link that this makes between them is negligible.
  bool absorb(Pole& upper, Pole& lower, Matrix<double> basis) const {
    const double length = std::sqrt(upper.z * upper.z + lower.z * lower.z);
    const double c = upper.z / length;
    const double s = lower.z / length;
    const double gap = upper.value - lower.value;
    if (std::abs(c * s * gap) > negligible_) return false;
    double* x = &basis(lower.row, 0);
    double* y = &basis(upper.row, 0);
    for (Index j = 0; j < basis.columns; ++j) y[j] = s * std::exchange(x[j], c * x[j] - s * y[j]) + c * y[j];
    upper = {std::max(upper.value - s * s * gap, lower.value), length, upper.row,
             upper.side == lower.side ? upper.side : Pole::both};
    lower.value += s * s * gap;
    return true;
  }

  /// Writes the eigenvalues of `diag(d) + z zᵀ` to `values`, and its eigenvectors to `mixtures_`. The `poles`
  /// come in ascending order. They leave in the order of their sides, which the eigenvectors' elements have.
  void find_mixtures(Poles& poles, double* values) const {
    static constinit cpu::NamedKernel find_roots("secular_roots");
    static constinit cpu::NamedKernel refit_z("secular_weights");
    static constinit cpu::NamedKernel find_vectors("secular_vectors");
    const Index count = std::ssize(poles);
    const Workspace rows(3, count);
    const std::span d = rows.row(0);
    const std::span z = rows.row(1);
    const std::span exact_z = rows.row(2);
    const auto list_poles = [&] {
      for (Index i = 0; i < count; ++i) {
        d[i] = poles[i].value;
        z[i] = poles[i].z;
      }
    };
    PoolVector<double> memory(2 * poles.size());
    const Matrix<double> roots{memory.data(), count, 2};

    list_poles();
    run_now(find_roots, {Viewed(d), Viewed(z)}, {Viewed(roots)});
    run_now(refit_z, {Viewed(d), Viewed(z), Viewed(roots)}, {Viewed(exact_z)});
    for (Index i = 0; i < count; ++i) {
      values[i] = roots(i, 0) + roots(i, 1);
      poles[i].z = exact_z[i];
    }
    std::sort(poles.begin(), poles.end(), [](const Pole& a, const Pole& b) { return a.side < b.side; });
    list_poles();
    run_now(find_vectors, {Viewed(d), Viewed(z), Viewed(roots)},
            {Viewed(mixtures_.block({0, count}, {0, count}))});
  }

  std::span<double> values_;
  std::span<const double> beside_;
  Matrix<double> basis_;
  Matrix<double> spare_;
  Workspace mixtures_;  ///< each row is a new eigenvector, in terms of the old ones
  double negligible_;
};

}  // namespace

bool diagonalize_small(Matrix<double> a, std::span<double> eigenvalues, Matrix<double> basis) {
  static constinit cpu::NamedKernel kernel("diagonalize");
  run_now(kernel, {}, {Viewed(a), Viewed(eigenvalues), Viewed(basis)});
  return !std::isnan(eigenvalues[0]);
}

bool diagonalize_tridiagonal(std::span<double> diagonal, std::span<const double> beside, Matrix<double> basis,
                             Matrix<double> spare) {
  return DivideAndConquer(diagonal, beside, basis, spare).solve({0, basis.rows});
}

}  // namespace gradtape::detail::decompositions
