#pragma once

// Eigenvectors, as the rows of `basis`, and their eigenvalues, in no order. The matrix has its largest
// element near 1. Both functions are false if the iteration does not converge.

#include "ops/matrix_blocks.hpp"

namespace gradtape::detail::decompositions {

/// For a small, dense `a` without gaps between its rows, which is overwritten.
bool diagonalize_small(Matrix<double> a, std::span<double> eigenvalues, Matrix<double> basis);

/// `diagonal` becomes the eigenvalues. `beside[i]` links rows `i` and `i + 1`. `spare` is as large as
/// `basis`.
bool diagonalize_tridiagonal(std::span<double> diagonal, std::span<const double> beside, Matrix<double> basis,
                             Matrix<double> spare);

}  // namespace gradtape::detail::decompositions
