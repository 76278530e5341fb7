#pragma once

// Linear algebra on the last two axes. Leading axes are batches, and broadcast.
//
// `solve` and the functions after it work in float64 and round the result, but most float32 systems of
// over 32 rows stay in float32; docs/ops.md says which. Integers give float32. An infinity or a NaN in
// what they read is an `Error`. A matrix counts as singular if elimination leaves a pivot that is all
// rounding error. A "symmetric" one is read as `(a + aᵀ) / 2`, and is an `Error` if an element differs
// from its mirror image by more than 1% of the largest element.

#include <gradtape/tensor.hpp>
#include <string_view>

namespace gradtape {

/// NumPy's matrix product, from [..., m, k] and [..., k, n] to [..., m, n]. A vector is a row on the
/// left and a column on the right. An `Error` if the inner sizes differ.
[[nodiscard]] Tensor matmul(const Tensor& a, const Tensor& b);

/// `x · weightᵀ + bias`, for `x` of [..., in], `weight` of [out, in] and an optional `bias` of [out].
[[nodiscard]] Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// A sum of products in NumPy's notation, with `...`, repeated letters and an optional `->`:
/// `einsum("bij,bjk->bik", {a, b})`.
[[nodiscard]] Tensor einsum(std::string_view equation, const Tensors& operands);
template <std::convertible_to<Tensor>... Rest>
[[nodiscard]] Tensor einsum(std::string_view equation, const Tensor& first, const Rest&... rest) {
  return einsum(equation, Tensors{first, rest...});
}

/// The `x` with `a · x = b`, for `b` of [..., n, k] or [n]. An `Error` if `a` is singular.
///
///     solve(tensor({{2, 1}, {1, 3}}), tensor({4, 7}));  // [1, 2]
[[nodiscard]] Tensor solve(const Tensor& a, const Tensor& b);

struct TriangularOptions {
  bool upper = false;
};
/// As `solve`, reading only the lower (or upper) triangle of `a`.
[[nodiscard]] Tensor solve_triangular(const Tensor& a, const Tensor& b, TriangularOptions options = {});

/// The lower triangular `l` with `l · lᵀ = a`, for symmetric `a`. An `Error` unless it is positive
/// definite.
[[nodiscard]] Tensor cholesky(const Tensor& a);

/// The inverse. An `Error` if `a` is singular.
[[nodiscard]] Tensor inv(const Tensor& a);

struct SignedLogDeterminant {
  Tensor sign;
  Tensor logabsdet;
};
/// The determinant as `sign * exp(logabsdet)`. An `Error` if `a` is singular.
[[nodiscard]] SignedLogDeterminant slogdet(const Tensor& a);

struct Eigendecomposition {
  Tensor eigenvalues;   ///< ascending
  Tensor eigenvectors;  ///< in columns
};
/// The `w` [..., n] and orthonormal `v` [..., n, n] with `a = v · diag(w) · vᵀ`, for symmetric `a`.
/// Equal eigenvalues share their gradient equally. Their eigenvectors are arbitrary, so every other
/// derivative is an `Error` there: a gradient by the eigenvectors, forward mode and higher orders.
///
///     auto [w, v] = eigh(tensor({{2, 1}, {1, 2}}));  // w is [1, 3]
[[nodiscard]] Eigendecomposition eigh(const Tensor& a);

}  // namespace gradtape
