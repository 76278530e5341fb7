// Decompositions of symmetric matrices, which work in float64. Forward mode follows from the reverse rules.

#include <algorithm>
#include <cmath>
#include <gradtape/linalg.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>

#include "core/fail.hpp"
#include "ops/decompositions.hpp"
#include "ops/eigendecomposition.hpp"
#include "ops/matrix_stack.hpp"
#include "ops/solving.hpp"
#include "tape/rules.hpp"

namespace gradtape {
namespace detail {
namespace {

Tensor symmetric_part(const Tensor& a) { return 0.5 * (a + transpose(a)); }

constinit Op cholesky_op{
    .name = "cholesky",
    .evaluate =
        [](const Call& call) {
          const MatrixStack<double> a("cholesky", call.in[0]);
          a.for_each([&](Index i) {
            a.symmetrize(i);
            if (!decompositions::factor_cholesky(a[i])) a.refuse(i, "is not positive definite");
          });
          call.out[0] = a.result();
        },
    // From a = l lᵀ, l⁻¹ da l⁻ᵀ is l⁻¹ dl plus its transpose. So l⁻¹ dl, which is lower triangular,
    // is the lower triangle of that with half its diagonal.
    .reverse =
        [](const Reverse& r) {
          const Tensor upper = transpose(r.output());
          const Tensor half = tril(matmul(upper, tril(r.grad()))) * (1 - 0.5 * identity_for(upper));
          const Tensor once = solution(upper, half, Part::upper);
          r.give(0, symmetric_part(solution(upper, transpose(once), Part::upper)));
        },
    .reads = each_reads(reads_outputs),
    .batch = batch_leading_axes,
};

/// Refuses rows of ascending eigenvalues in which two cannot be told apart. It is an op so that it also
/// sees the rows of a vmap.
constinit Op check_distinct_op{
    .name = "check_distinct",
    .evaluate =
        [](const Call& call) {
          const MatrixStack<double> rows("eigh", call.in[0], MatrixUse::read);
          for (Index i = 0; i < rows.count(); ++i) {
            const decompositions::Matrix row = rows[i];
            for (Index k = 1; k < row.columns; ++k) {
              const double largest = std::max(-row(0, 0), row(0, row.columns - 1));
              if (row(0, k) - row(0, k - 1) > 2 * rows.rounding() * largest) continue;
              fail(
                  "eigh: the eigenvalue {:g} is repeated, so the eigenvectors have no derivative; only the "
                  "first gradient of the eigenvalues exists here",
                  row(0, k));
            }
          }
          call.give(call.in[0].array());
        },
    .batch = batch_leading_axes,
};

/// In the basis of the eigenvectors, the diagonal of `da` moves the eigenvalues, and element [i, j]
/// turns vector j towards vector i by `1 / (λⱼ − λᵢ)`.
void reverse_eigh(const Reverse& r) {
  const Tensor& values = r.output(0);
  const Tensor& vectors = r.output(1);
  const Tensor gaps = values - transpose(values);
  Tensor turned;
  if (r.grad(1).defined()) {
    detail::apply(check_distinct_op, {values});
    const Tensor turns = matmul(transpose(vectors), r.grad(1)) / gaps;
    turned = matmul(vectors, where(gaps == 0, r.grad_or_zeros(0), turns));
  } else {
    const Tensor ties = astype(gaps == 0, values.dtype());
    turned = vectors * (matmul(r.grad(0), ties) / sum(ties, -2, true));
  }
  r.give(0, symmetric_part(matmul(turned, transpose(vectors))));
}

/// Its results are the eigenvalues, as a row, and the eigenvectors.
constinit Op eigh_op{
    .name = "eigh",
    .evaluate =
        [](const Call& call) {
          const MatrixStack<double> a("eigh", call.in[0]);
          const MatrixStack<double> values(a, call.layout(0).shape.with(-2, 1));
          a.for_each([&](Index i) {
            a.symmetrize(i);
            if (!decompositions::diagonalize(a[i], values[i].row(0)))
              a.refuse(i, "could not be diagonalised");
          });
          call.out[0] = values.result();
          call.out[1] = transpose(a.result());
        },
    .reverse = reverse_eigh,
    .reads = each_reads(reads_outputs),
    .batch = batch_leading_axes,
};

const Registration linalg_ops{&cholesky_op, &eigh_op, &check_distinct_op};

}  // namespace
}  // namespace detail

using namespace detail;

Tensor cholesky(const Tensor& a) { return detail::apply(cholesky_op, {square_matrices("cholesky", a)}); }

Eigendecomposition eigh(const Tensor& a) {
  const auto [values, vectors] = apply_several<2>(eigh_op, {square_matrices("eigh", a)});
  return {squeeze(values, -2), vectors};
}

}  // namespace gradtape
