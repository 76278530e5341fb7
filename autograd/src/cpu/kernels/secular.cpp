// The eigenvalues and eigenvectors of `diag(d) + z zᵀ`, for ops/tridiagonal.cpp. All is float64. The `d`, or
// *poles*, are distinct, and no `z` is zero.
//
// The eigenvalues are the roots of `1 + Σ z² / (d - λ)`, one above each pole. A root is kept as its *origin*,
// the nearer pole, and an *offset*, so that every `d - λ` can be had to full relative precision.

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/row_arithmetic.hpp"

namespace gradtape::detail::cpu {
namespace {

struct Root {
  double origin;
  double offset;

  /// `d - λ`.
  [[nodiscard]] GRADTAPE_INLINE Vec<double> gaps_to(Vec<double> poles) const {
    return (poles - origin) - offset;
  }
};

/// In the lanes beyond the last pole, where `z` is zero, it keeps the gap from being zero too.
constexpr double distant_pole = 0x1p100;

/// The terms of some poles, and their derivative.
struct PoleSum {
  double value;
  double slope;
};

[[gnu::noinline]] PoleSum sum_over_poles(const double* poles, const double* z, Index count, Root root) {
  Vec<double> value = 0;
  Vec<double> slope = 0;
  for_each_piece<double>(count, [&](auto piece) {
    const Vec<double> ratio = piece(z) / root.gaps_to(piece(poles, distant_pole));
    value = multiply_add(ratio, piece(z), value);
    slope = multiply_add(ratio, ratio, slope);
  });
  return {sum_lanes(value), sum_lanes(slope)};
}

/// The `t` between 0 and `gap` with `constant - near / t + far / (gap - t) = 0`.
double root_of_two_poles(double constant, double near, double far, double gap) {
  const double linear = constant * gap + near + far;
  const double radical = std::sqrt(std::abs(linear * linear - 4 * constant * near * gap));
  return linear > 0 ? 2 * near * gap / (linear + radical) : (linear - radical) / (2 * constant);
}

/// The root above pole `i`. Each step stands one pole in for all those on its side, with the same value and
/// slope (Li's "middle way", LAPACK Working Note 89). A step that would leave the bracket halves it instead.
Root find_root(const double* poles, const double* z, Index count, Index i) {
  constexpr int most_steps = 400;
  constexpr double epsilon = std::numeric_limits<double>::epsilon();
  const Index next = i + 1;
  const bool is_last = next == count;
  const double gap = is_last ? 2 * dot_product(z, z, count) : poles[next] - poles[i];
  Root root{poles[i], gap / 2};
  double low = 0;
  double high = gap;
  for (int step = 0; step < most_steps; ++step) {
    const PoleSum below = sum_over_poles(poles, z, next, root);
    const PoleSum above = sum_over_poles(poles + next, z + next, count - next, root);
    const double value = 1 + below.value + above.value;
    if (std::abs(value) <= 4 * epsilon * (1 - below.value + above.value)) break;
    if (step == 0 && value < 0 && !is_last) {
      root = {poles[next], -gap / 2};
      high = 0;
    }
    (value < 0 ? low : high) = root.offset;

    const double down = root.offset > 0 ? -root.offset : -gap - root.offset;
    const double up = root.offset > 0 ? gap - root.offset : -root.offset;
    const double constant = value - down * below.slope - up * above.slope;
    const double lower_weight = down * down * below.slope;
    const double upper_weight = up * up * above.slope;
    double offset = is_last           ? lower_weight / constant
                    : root.offset > 0 ? root_of_two_poles(constant, lower_weight, upper_weight, gap)
                                      : root_of_two_poles(constant, upper_weight, lower_weight, -gap);
    if (std::abs(offset - root.offset) <= epsilon * std::abs(offset)) break;
    if (!(low < offset && offset < high)) offset = (low + high) / 2;
    if (offset == low || offset == high) break;
    root.offset = offset;
  }
  return root;
}

/// The first two operands of each kernel are the poles and `z`. Rows are roots or poles.
template <int Cost>
Work secular_work(const Launch& launch) {
  const Index count = launch.in[0].size();
  return {.rows = count, .grain = lanes<double>, .flops = Cost * static_cast<double>(count * (count + 64))};
}

/// For ascending poles. The result is [roots, 2].
void secular_roots(const Launch& launch, Range rows) {
  for (Index i = rows.begin; i < rows.end; ++i)
    launch.out[0].as<Root>()[i] =
        find_root(launch.in[0].as<double>(), launch.in[1].as<double>(), launch.in[0].size(), i);
}

/// The `z` for which the roots, the third operand, are exact. With it the eigenvectors are orthogonal however
/// close the roots are (Gu and Eisenstat, 1995).
void secular_weights(const Launch& launch, Range rows) {
  const auto* poles = launch.in[0].as<double>();
  const auto* roots = launch.in[2].as<Root>();
  const Index count = launch.in[0].size();
  for_each_piece<double>(rows.end - rows.begin, [&](auto piece) {
    const Vec<double> own = piece(poles + rows.begin, distant_pole);
    Vec<double> squares = -1;
    for (Index i = 0; i < count; ++i)
      squares = squares * (roots[i].gaps_to(own) / where(own == poles[i], 1, own - poles[i]));
    const Vec<double> sizes = sqrt(abs(squares));
    piece.store(launch.out[0].as<double>() + rows.begin,
                where(piece(launch.in[1].as<double>() + rows.begin) < 0, -sizes, sizes));
  });
}

/// A row of the result for each root, the third operand. The poles may be in any order.
void secular_vectors(const Launch& launch, Range rows) {
  const auto* poles = launch.in[0].as<double>();
  const auto* z = launch.in[1].as<double>();
  const Index count = launch.in[0].size();
  for (Index i = rows.begin; i < rows.end; ++i) {
    const Root root = launch.in[2].as<Root>()[i];
    double* vector = launch.out[0].as<double>() + i * launch.out[0].stride(0);
    for_each_piece<double>(
        count, [&](auto piece) { piece.store(vector, piece(z) / root.gaps_to(piece(poles, distant_pole))); });
    const double scale = 1 / std::sqrt(dot_product(vector, vector, count));
    for (Index j = 0; j < count; ++j) vector[j] *= scale;
  }
}

constexpr std::array secular_kernels{
    Kernel{"secular_roots", secular_work<64>, secular_roots},
    Kernel{"secular_weights", secular_work<12>, secular_weights},
    Kernel{"secular_vectors", secular_work<16>, secular_vectors},
};

}  // namespace

extern constinit Family secular_family{secular_kernels};

}  // namespace gradtape::detail::cpu
