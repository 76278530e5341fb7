#pragma once

// Linear systems, for the rules of other ops.

#include <gradtape/tensor.hpp>

namespace gradtape::detail {

/// The part of a matrix that is read.
enum class Part { whole, lower, upper };

/// Who solves. A derivative's matrix has been checked before, and an infinity may pass through it.
enum class Solver { solve, solve_triangular, inv, derivative };

/// The `x` with `a · x = b`, for matrices of one dtype.
Tensor solution(const Tensor& a, const Tensor& b, Part part, Solver solver = Solver::derivative);

/// One identity matrix with the size, dtype and device of those in `a`.
Tensor identity_for(const Tensor& a);

}  // namespace gradtape::detail
