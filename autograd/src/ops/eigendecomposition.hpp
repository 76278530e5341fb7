#pragma once

#include "ops/matrix_blocks.hpp"

namespace gradtape::detail::decompositions {

/// Replaces the finite, symmetric `a`, which has no gaps between its rows, with its eigenvectors as rows.
/// `eigenvalues` ascend. False if the iteration does not converge.
bool diagonalize(Matrix<double> a, std::span<double> eigenvalues);

}  // namespace gradtape::detail::decompositions
