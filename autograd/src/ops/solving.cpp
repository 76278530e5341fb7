// Linear systems and determinants. Forward mode follows from the reverse rules.
//
// The last two results of `solve` and `slogdet` are the factors and pivots of the elimination. They serve a
// plain gradient. One that is followed or batched eliminates again, by an op that has derivatives.

#include "ops/solving.hpp"

#include <gradtape/creation.hpp>
#include <gradtape/linalg.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/shaping.hpp>
#include <gradtape/tape.hpp>
#include <limits>

#include "core/fail.hpp"
#include "ops/decompositions.hpp"
#include "ops/matrix_stack.hpp"
#include "ops/promotion.hpp"
#include "tape/rules.hpp"

namespace gradtape {
namespace detail {
namespace {

const char* name_of(Solver solver) {
  return std::array{"solve", "solve_triangular", "inv", "solve"}[static_cast<std::size_t>(solver)];
}

/// Calls `attempt(float{})` for large float32 matrices, and `attempt(double{})` if that gives up or they are
/// not. For small ones the wider type costs nothing.
template <class Attempt>
void in_working_precision(const Layout& a, Attempt attempt) {
  constexpr Index largest_widened = 32;
  if (a.dtype != DType::float32 || a.shape[-1] <= largest_widened || !attempt(float{})) attempt(double{});
}

/// One column reads a transposed triangle as it lies.
MatrixUse use_of_triangle(const Tensor& b) {
  return b.shape(-1) == 1 ? MatrixUse::read_either_way : MatrixUse::read;
}

std::span<Index> pivots_of(const Array& pivots, Index matrix) {
  const Index n = pivots->layout.shape[-1];
  return {reinterpret_cast<Index*>(pivots->data()) + matrix * n, static_cast<std::size_t>(n)};
}

/// The elimination of the first operand of a call.
template <class T>
class Factoring {
 public:
  Factoring(const Call& call, Solver solver, const char* name)
      : factors(name, call.in[0]),
        pivots(unfilled(Layout(call.layout(0).shape.without(-1), DType::int64))),
        checks_(solver != Solver::derivative) {}

  /// Calls `use(i)` for each matrix, once it is factored. False if float32 did not do for one.
  template <class F>
  [[nodiscard]] bool for_each(Index columns, F use) const {
    std::atomic<bool> suffices = true;
    factors.for_each(
        [&](Index i) {
          if (!suffices) return;
          if (checks_) factors.require_finite(i);
          eliminate(factors[i], pivots_of(pivots, i));
          if (!is_sound(i)) return suffices.store(false);
          use(i);
        },
        columns);
    return suffices;
  }

  /// Fills the two results after the first `count`, if the op has them.
  void give_after(const Call& call, std::size_t count) const {
    if (call.out.size() == count) return;
    call.give(factors.values(), count);
    call.give(pivots, count + 1);
  }

  MatrixStack<T> factors;
  Array pivots;

 private:
  /// Only float64 decides that a matrix is singular. So float32 gives up well before its rounding errors,
  /// which grow as the root of the size, could hide that.
  [[nodiscard]] bool is_sound(Index i) const {
    if constexpr (std::is_same_v<T, float>) {
      const double rounding = std::sqrt(factors[i].rows) * std::numeric_limits<float>::epsilon();
      return condition_of(factors[i], pivots_of(pivots, i)) * rounding < 0.125;
    } else {
      if (checks_ && weakest_pivot(factors[i]) <= factors.rounding())
        factors.refuse(i, "is singular, to the precision of its dtype");
      return true;
    }
  }

  bool checks_;
};

template <class T>
bool solve_whole(const Call& call, Solver solver) {
  const Factoring<T> a(call, solver, name_of(solver));
  const MatrixStack<T> b(name_of(solver), call.in[1]);
  const bool suffices = a.for_each(b[0].columns, [&](Index i) {
    if (solver != Solver::derivative) b.require_finite(i, "right-hand side");
    solve_factored(a.factors[i], pivots_of(a.pivots, i), b[i]);
  });
  call.out[0] = b.result();
  a.give_after(call, 1);
  return suffices;
}

template <class T>
void solve_triangle(const Call& call, bool is_upper, Solver solver) {
  const MatrixStack<T> a(name_of(solver), call.in[0], use_of_triangle(call.in[1]));
  const MatrixStack<T> b(name_of(solver), call.in[1]);
  a.for_each(
      [&](Index i) {
        if (solver != Solver::derivative) {
          b.require_finite(i, "right-hand side");
          a.require_triangle(i, is_upper);
        }
        substitute(a[i], {.is_upper = is_upper}, b[i]);
      },
      b[0].columns);
  call.out[0] = b.result();
}

void evaluate_solve(const Call& call) {
  const auto part = static_cast<Part>(call.attributes[0]);
  const auto solver = static_cast<Solver>(call.attributes[1]);
  in_working_precision(call.layout(0), [&]<class T>(T) {
    if (part == Part::whole) return solve_whole<T>(call, solver);
    solve_triangle<T>(call, part == Part::upper, solver);
    return true;
  });
}

/// `a⁻ᵀ b`, for the whole of the first operand of a record.
Tensor transposed_solution(const Reverse& r, const Tensor& b) {
  if (r.output_count() == 1 || !r.is_plain()) return solution(transpose(r.input(0)), b, Part::whole);
  const Tensor saved(r.output(r.output_count() - 2).array());
  const Array& pivots = r.output(r.output_count() - 1).array();
  const auto solve_in = [&]<class T>(T) {
    const MatrixStack<T> factors("solve", transpose(saved), use_of_triangle(b));
    const MatrixStack<T> x("solve", broadcast_to(b, saved.shape().with(-1, b.shape(-1))));
    factors.for_each([&](Index i) { solve_transposed(factors[i], pivots_of(pivots, i), x[i]); }, b.shape(-1));
    return x.result().to(b.device());
  };
  return saved.dtype() == DType::float32 ? solve_in(float{}) : solve_in(double{});
}

Tensor gradient_by_right_side(const Reverse& r, Part part) {
  if (static_cast<Solver>(r.attributes[1]) == Solver::inv) return matmul(transpose(r.output()), r.grad());
  if (part == Part::whole) return transposed_solution(r, r.grad());
  return solution(transpose(r.input(0)), r.grad(), part == Part::lower ? Part::upper : Part::lower);
}

void reverse_solve(const Reverse& r) {
  const auto part = static_cast<Part>(r.attributes[0]);
  const Tensor by_b = gradient_by_right_side(r, part);
  r.give(1, by_b);
  if (!r.wants(0)) return;
  const Tensor by_a = matmul(-by_b, transpose(r.output()));
  r.give(0, part == Part::whole ? by_a : part == Part::lower ? tril(by_a) : triu(by_a));
}

/// Attributes: the `Part` and the `Solver`. Only `Solver::solve` has more than one result.
constinit Op solve_op{
    .name = "solve",
    .evaluate = evaluate_solve,
    .reverse = reverse_solve,
    .reads = each_reads(reads_input(0) | reads_outputs),
    .batch =
        [](const BatchCall& call) {
          call.out[0] = solution(call.in[0], call.in[1], static_cast<Part>(call.attributes[0]),
                                 static_cast<Solver>(call.attributes[1]));
          // A row's gradient is never plain, so nothing reads its factors.
          for (Tensor& unread : call.out.subspan(1)) unread = zeros({call.rows, 0});
        },
};

void evaluate_slogdet(const Call& call) {
  in_working_precision(call.layout(0), [&]<class T>(T) {
    const Factoring<T> a(call, Solver::solve, "slogdet");
    const Shape shape = call.layout(0).shape.with(-1, 1).with(-2, 1);
    const MatrixStack<T> logarithms(a.factors, shape);
    const MatrixStack<T> signs(a.factors, shape);
    std::fill_n(logarithms[0].data, signs.count(), T{0});  // as they are for empty matrices
    std::fill_n(signs[0].data, signs.count(), T{1});
    const bool suffices = a.for_each(0, [&](Index i) {
      double logarithm = 0;
      for (Index k = 0; const Index swapped : pivots_of(a.pivots, i)) {
        const double pivot = a.factors[i](k, k);
        logarithm += std::log(std::abs(pivot));
        if ((pivot < 0) != (swapped != k++)) signs[i](0, 0) *= -1;
      }
      logarithms[i](0, 0) = static_cast<T>(logarithm);
    });
    call.out[0] = logarithms.result();
    call.out[1] = signs.result();
    a.give_after(call, 2);
    return suffices;
  });
}

/// Its first results are the logarithm and the sign, each as a 1 × 1 matrix.
constinit Op slogdet_op{
    .name = "slogdet",
    .evaluate = evaluate_slogdet,
    .reverse =
        [](const Reverse& r) {
          r.give(0, r.grad_or_zeros(0) * transposed_solution(r, identity_for(r.input(0))));
        },
    .batch = batch_leading_axes,
};

const Registration solving_ops{&solve_op, &slogdet_op};

Tensor checked_solution(const Tensor& a, const Tensor& b, Part part, Solver solver) {
  const char* const call = name_of(solver);
  const Tensor matrices = square_matrices(call, astype_if_present(a, common_real_dtype({&a, &b})));
  const Layout& right = layout_of(b, call);
  if (right.rank() == 0 || right.shape[right.rank() == 1 ? 0 : -2] != a.shape(-1)) {
    fail("{0}: for a matrix of {1} the right-hand side must be [{2}] or [..., {2}, k], got {3}", call,
         a.shape(), a.shape(-1), right.shape);
  }
  const Tensor columns = astype(right.rank() == 1 ? expand_dims(b, 1) : b, matrices.dtype());
  const Tensor x = solution(matrices, columns, part, solver);
  return right.rank() == 1 ? squeeze(x, -1) : x;
}

}  // namespace

Tensor solution(const Tensor& a, const Tensor& b, Part part, Solver solver) {
  if (a.ndim() == 2 && b.ndim() > 2) {  // side by side, all the columns share one elimination
    const Tensor columns = moveaxis(b, -2, 0);
    return moveaxis(reshape(solution(a, flatten(columns, 1), part, solver), columns.shape()), 0, -2);
  }
  const auto leading = [](const Tensor& x) { return x.shape().without(-1).without(-1); };
  const Shape batch = broadcast_shapes(name_of(solver), leading(a), leading(b));
  const auto spread = [&](const Tensor& x) {
    return broadcast_to(x, batch.inserting(-1, x.shape(-2)).inserting(-1, x.shape(-1)));
  };
  const Attributes attributes{static_cast<Index>(part), static_cast<Index>(solver)};
  if (solver == Solver::solve) return apply_several<3>(solve_op, {spread(a), spread(b)}, attributes)[0];
  return detail::apply(solve_op, {spread(a), spread(b)}, attributes);
}

Tensor identity_for(const Tensor& a) { return eye(a.shape(-1), a.dtype()).to(a.device()); }

}  // namespace detail

using namespace detail;

Tensor solve(const Tensor& a, const Tensor& b) { return checked_solution(a, b, Part::whole, Solver::solve); }

Tensor solve_triangular(const Tensor& a, const Tensor& b, TriangularOptions options) {
  return checked_solution(a, b, options.upper ? Part::upper : Part::lower, Solver::solve_triangular);
}

Tensor inv(const Tensor& a) {
  const Tensor matrices = square_matrices("inv", a);
  return solution(matrices, identity_for(matrices), Part::whole, Solver::inv);
}

SignedLogDeterminant slogdet(const Tensor& a) {
  const std::array results = apply_several<4>(slogdet_op, {square_matrices("slogdet", a)});
  return {squeeze(stop_gradient(results[1]), {-2, -1}), squeeze(results[0], {-2, -1})};
}

}  // namespace gradtape
