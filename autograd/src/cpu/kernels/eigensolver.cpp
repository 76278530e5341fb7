// The eigenvectors of one small symmetric float64 matrix, whose largest element is at most about 1:
// reflections make it tridiagonal, and rotations make that diagonal (Golub and Van Loan, Matrix Computations,
// section 8.3). The basis is kept transposed, so that both work on whole rows.

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/row_arithmetic.hpp"

namespace gradtape::detail::cpu {
namespace {

class Eigensolver {
 public:
  static Index padded(Index n) { return round_up(n, lanes<double>); }
  static std::size_t scratch_for(Index n) {
    return static_cast<std::size_t>((n + 4) * padded(n)) * sizeof(double);
  }

  Eigensolver(double* matrix, Index n, std::byte* scratch)
      : a_(matrix), n_(n), rows_(reinterpret_cast<double*>(scratch)) {
    std::fill_n(rows_, (n + 4) * padded(n), 0.0);
  }

  /// The eigenvalues are NaN if the rotations do not converge.
  void solve(double* eigenvalues, double* basis, Index stride) {
    make_tridiagonal();
    multiply_reflections();
    if (!make_diagonal()) std::fill_n(diagonal_, n_, std::numeric_limits<double>::quiet_NaN());
    std::copy_n(diagonal_, n_, eigenvalues);
    for (Index i = 0; i < n_; ++i) std::copy_n(row(i), n_, basis + i * stride);
  }

 private:
  /// The first `n_` rows of the scratch are the basis.
  [[nodiscard]] double* row(Index i) const { return rows_ + i * padded(n_); }

  /// Leaves reflection `k` in row `k` of the matrix, right of the diagonal. Reflecting by `v` subtracts
  /// `v wᵀ + w vᵀ`, which is put off so that it shares a pass with the next product.
  void make_tridiagonal() {
    double* w = row(n_ + 2);
    double* product = row(n_ + 3);
    const double* v = w;  // zeros
    for (Index k = 0; k < n_; ++k) {
      double* u = a_ + k * n_;
      add_multiple(u + k, -v[k], w + k, n_ - k);
      add_multiple(u + k, -w[k], v + k, n_ - k);
      diagonal_[k] = u[k];
      const Index next = k + 1;
      const Index count = n_ - next;
      if (count == 0) return;
      beside_[k] = make_reflection(u + next, count);
      for (Index i = next; i < n_; ++i) {
        double* x = a_ + i * n_ + next;
        product[i] = sum_row<double>(count, [&, v_i = -v[i], w_i = -w[i]](auto piece) {
          const Vec<double> reflected =
              multiply_add(v_i, piece(w + next), multiply_add(w_i, piece(v + next), piece(x)));
          piece.store(x, reflected);
          return reflected * piece(u + next);
        });
      }
      add_multiple(product + next, -0.5 * dot_product(product + next, u + next, count), u + next, count);
      std::swap(w, product);
      v = u;
    }
  }

  /// From the last to the first, since each then touches only a corner of the basis.
  void multiply_reflections() {
    for (Index i = 0; i < n_; ++i) row(i)[i] = 1;
    double* shares = row(n_ + 2);
    for (Index first = n_ - 2; first > 0; --first) {
      const double* u = a_ + (first - 1) * n_ + first;
      for (Index i = first; i < n_; ++i) shares[i] = dot_product(row(i) + first, u, n_ - first);
      for (Index i = first; i < n_; ++i) add_multiple(row(i) + first, -shares[i], u, n_ - first);
    }
  }

  /// Whether the matrix falls apart after row `i`. A negligible link is set to zero.
  bool splits_after(Index i) {
    constexpr double epsilon = std::numeric_limits<double>::epsilon();
    if (std::abs(beside_[i]) <= epsilon * (std::abs(diagonal_[i]) + std::abs(diagonal_[i + 1]) + epsilon))
      beside_[i] = 0;
    return beside_[i] == 0;
  }

  bool make_diagonal() {
    Index steps_left = 30 * n_;
    for (Index last = n_ - 1; last > 0; --last) {
      while (!splits_after(last - 1)) {
        if (--steps_left < 0) return false;
        Index first = last - 1;
        while (first > 0 && !splits_after(first - 1)) --first;
        chase_bulge(first, last);
      }
    }
    return true;
  }

  /// One implicit QR step, shifted by the nearer eigenvalue of the last two rows.
  void chase_bulge(Index first, Index last) {
    const double half_gap = (diagonal_[last - 1] - diagonal_[last]) / 2;
    const double link = beside_[last - 1];
    const double shift =
        diagonal_[last] - link * link / (half_gap + std::copysign(std::hypot(half_gap, link), half_gap));
    double kept = diagonal_[first] - shift;
    double bulge = beside_[first];
    for (Index k = first; k < last; ++k) {
      double length = std::sqrt(kept * kept + bulge * bulge);
      if (length < 0x1p-400) length = std::hypot(kept, bulge);
      const bool turns = length >= std::numeric_limits<double>::min();
      const double c = turns ? kept / length : 1;
      const double s = turns ? bulge / length : 0;
      if (k > first) beside_[k - 1] = length;
      const double t = s * (diagonal_[k + 1] - diagonal_[k]) + 2 * c * beside_[k];
      diagonal_[k] += s * t;
      diagonal_[k + 1] -= s * t;
      kept = beside_[k] = c * t - beside_[k];
      if (k + 1 < last) {
        bulge = s * beside_[k + 1];
        beside_[k + 1] *= c;
      }
      rotate(row(k), padded(n_), c, s);
    }
  }

  /// A row of the basis and the one after it.
  static void rotate(double* upper, Index length, Vec<double> c, Vec<double> s) {
    for (double* at = upper; at < upper + length; at += lanes<double>) {
      const Vec<double> x = Vec<double>::load(at);
      const Vec<double> y = Vec<double>::load(at + length);
      multiply_add(c, x, s * y).store(at);
      multiply_add(-s, x, c * y).store(at + length);
    }
  }

  double* a_;
  Index n_;
  double* rows_;
  double* diagonal_ = row(n_);
  double* beside_ = row(n_ + 1);  ///< the elements next to the diagonal
};

Work eigensolver_work(const Launch& launch) {
  return {.scratch = Eigensolver::scratch_for(launch.out[0].shape(0))};
}

/// Results: the row-major matrix, which is overwritten, the eigenvalues, and the eigenvectors as rows.
void diagonalize(const Launch& launch, Range /*rows*/) {
  Eigensolver(launch.out[0].as<double>(), launch.out[0].shape(0), launch.scratch)
      .solve(launch.out[1].as<double>(), launch.out[2].as<double>(), launch.out[2].stride(0));
}

constexpr std::array eigensolver_kernels{Kernel{"diagonalize", eigensolver_work, diagonalize}};

}  // namespace

extern constinit Family eigensolver_family{eigensolver_kernels};

}  // namespace gradtape::detail::cpu
