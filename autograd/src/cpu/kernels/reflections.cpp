// The steps by which ops/eigendecomposition.cpp makes a large symmetric float64 matrix tridiagonal.
//
// Reflecting both sides by `1 - u uᵀ` subtracts `u wᵀ + w uᵀ`. Several such *pairs* are put off, as the rows
// u, w, u, w, ... of a matrix, so a step must allow for them. Its attribute is the place of the diagonal in
// the row that is being reflected.

#include "cpu/elimination_blocks.hpp"
#include "cpu/kernels/families.hpp"
#include "cpu/kernels/row_arithmetic.hpp"

namespace gradtape::detail::cpu {
namespace {

double* row_of(const View& matrix, Index i) { return matrix.as<double>() + i * matrix.stride(0); }

/// Brings a row up to date, and replaces it with its reflection. Operands: the pairs. Results: the row, and
/// the diagonal element and the one beside it.
void reflect_row(const Launch& launch, Range /*rows*/) {
  const View& pairs = launch.in[0];
  const Index place = launch.attributes[0];
  const Index length = launch.out[0].size();
  auto* row = launch.out[0].as<double>();
  for (Index i = 0; i < pairs.shape(0); ++i)
    add_multiple(row, -row_of(pairs, i ^ 1)[place], row_of(pairs, i), length);
  *launch.out[1].as<double>() = row[place];
  std::fill_n(row, place + 1, 0.0);
  *launch.out[2].as<double>() = make_reflection(row + place + 1, length - place - 1);
}

Work symmetric_work(const Launch& launch) { return {.rows = launch.out[0].shape(0)}; }

/// Adds to `y` what one block of rows gives: each element right of the diagonal block counts twice, in its
/// own place and in its mirror image's.
void add_block_product(const View& a, Index top, const double* u, double* y) {
  using Doubles = Vec<double>;
  const double* rows = row_of(a, top);
  const Index stride = a.stride(0);
  const Index length = a.shape(1);
  std::array<Doubles, symmetric_block> sums;     // NOLINT(*-member-init)
  std::array<Doubles, symmetric_block> factors;  // NOLINT(*-member-init)
#pragma GCC unroll 8
  for (Index i = 0; i < symmetric_block; ++i) {
    factors[i] = u[top + i];
    sums[i] = 0;
    for (Index j = top; j < top + symmetric_block; j += lanes<double>)
      sums[i] = multiply_add(Doubles::load(rows + i * stride + j), Doubles::load(u + j), sums[i]);
  }
  for (Index j = top + symmetric_block; j < length; j += lanes<double>) {
    const Doubles across = Doubles::load(u + j);
    Doubles mirrored = Doubles::load(y + j);
#pragma GCC unroll 8
    for (Index i = 0; i < symmetric_block; ++i) {
      const Doubles elements = Doubles::load(rows + i * stride + j);
      sums[i] = multiply_add(elements, across, sums[i]);
      mirrored = multiply_add(elements, factors[i], mirrored);
    }
    mirrored.store(y + j);
  }
#pragma GCC unroll 8
  for (Index i = 0; i < symmetric_block; ++i) y[top + i] += sum_lanes(sums[i]);
}

/// The rows of the result add up to `a u`. Each comes from a band of `a`, and all bands have the same area on
/// and above the diagonal, which is all that is read. Operands: `a`, `u`.
void symmetric_product(const Launch& launch, Range bands) {
  const View& terms = launch.out[0];
  const Index blocks = terms.shape(1) / symmetric_block;
  const auto first_block = [&](Index band) {
    const double area_below = 1 - static_cast<double>(band) / static_cast<double>(terms.shape(0));
    return blocks - std::lround(static_cast<double>(blocks) * std::sqrt(area_below));
  };
  for (Index band = bands.begin; band < bands.end; ++band) {
    std::fill_n(row_of(terms, band), terms.shape(1), 0.0);
    for (Index block = first_block(band), end = first_block(band + 1); block < end; ++block)
      add_block_product(launch.in[0], block * symmetric_block, launch.in[1].as<double>(),
                        row_of(terms, band));
  }
}

/// Makes the next pair. Operands: the earlier pairs, `u`, and the result of "symmetric_product".
void pair_reflection(const Launch& launch, Range /*rows*/) {
  const View& pairs = launch.in[0];
  const View& terms = launch.in[2];
  const Index length = terms.shape(1);
  const auto* u = launch.in[1].as<double>();
  double* w = row_of(launch.out[0], 1);
  std::copy_n(u, length, row_of(launch.out[0], 0));
  std::copy_n(row_of(terms, 0), length, w);
  for (Index i = 1; i < terms.shape(0); ++i) add_multiple(w, 1, row_of(terms, i), length);
  for (Index i = 0; i < pairs.shape(0); ++i)
    add_multiple(w, -dot_product(row_of(pairs, i ^ 1), u, length), row_of(pairs, i), length);
  std::fill_n(w, launch.attributes[0] + 1, 0.0);
  add_multiple(w, -0.5 * dot_product(w, u, length), u, length);
}

constexpr std::array reflection_kernels{
    Kernel{"reflect_row", in_one_piece, reflect_row},
    Kernel{"symmetric_product", symmetric_work, symmetric_product},
    Kernel{"pair_reflection", in_one_piece, pair_reflection},
};

}  // namespace

extern constinit Family reflection_family{reflection_kernels};

}  // namespace gradtape::detail::cpu
