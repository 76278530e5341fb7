#pragma once

// Dense decompositions of one finite matrix, in place. `T` is float or double.

#include "ops/matrix_blocks.hpp"

namespace gradtape::detail::decompositions {

/// Gaussian elimination with partial pivoting. It replaces `a` with L, less its diagonal of ones, and U.
/// Step `k` swapped row `k` with row `pivots[k]`.
template <class T>
void eliminate(Matrix<T> a, std::span<Index> pivots);

/// The least share of a pivot that survived the subtractions which made it. It does not depend on how rows
/// and columns are scaled, and is at rounding level for a singular matrix.
double weakest_pivot(Matrix<double> factors);

/// An estimate of the largest pivot over the least singular value. It is not finite if a factor is not.
double condition_of(Matrix<float> factors, std::span<const Index> pivots);

/// Replaces `b` with `a⁻¹ b`, from what `eliminate` left of `a`.
template <class T>
void solve_factored(Matrix<T> factors, std::span<const Index> pivots, Matrix<T> b);

/// Replaces `b` with `a⁻ᵀ b`, from the transpose of what `eliminate` left.
template <class T>
void solve_transposed(Matrix<T> transposed_factors, std::span<const Index> pivots, Matrix<T> b);

struct Triangle {
  bool is_upper = false;
  bool has_ones = false;  ///< in place of the diagonal
};

/// Replaces `b` with `a⁻¹ b`, reading one triangle of `a`. If `b` is one column, `a` is read as quickly
/// when it is transposed.
template <class T>
void substitute(Matrix<T> a, Triangle triangle, Matrix<T> b);

/// Replaces the symmetric `a` with its lower Cholesky factor. False unless it is positive definite.
bool factor_cholesky(Matrix<double> a);

}  // namespace gradtape::detail::decompositions
