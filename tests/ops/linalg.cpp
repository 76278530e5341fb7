// What the table does not show of the linear algebra: hard matrices, and errors.

#include <gradtape/eigen.hpp>
#include <numbers>

#include "testing.hpp"

namespace gradtape::testing {
namespace {

template <class T>
concept ViewableAsEigen = requires(T&& x) {
  as_eigen<float>(std::forward<T>(x));
};

Tensor beside_diagonal(int n) {
  return astype(abs(arange(n) - expand_dims(arange(n), 1)) == 1, DType::float64);
}

/// A dense matrix with the eigenvalues of the symmetric `a`.
Tensor reflected(Tensor a) {
  for (int turn = 0; turn < 2; ++turn) {
    const Tensor u = randn({a.shape(0), 1}, DType::float64);
    const Tensor mirror = eye(a.shape(0), DType::float64) - 2 * u * transpose(u) / sum(square(u));
    a = matmul(matmul(mirror, a), mirror);
  }
  return a;
}

Tensors hard_symmetric_matrices(int n) {
  const Tensor identity = eye(n, DType::float64);
  const Tensor noise = randn({n, n}, DType::float64);
  const Tensor dense = noise + transpose(noise);
  const Tensor steps = arange(n, DType::float64);
  const Tensor grades = pow(10, -2 * steps);
  const Tensor graded = dense * grades * expand_dims(grades, 1);
  // Wilkinson's matrix, whose largest eigenvalues come in pairs that rounding cannot tell apart.
  const Tensor pairs = identity * abs(steps - n / 2) + beside_diagonal(n);
  // Copies of his matrix of 21 rows, joined by weak links, have clusters of such pairs.
  const Tensor copy = floor(steps / 21);
  const Tensor glued = identity * abs(remainder(steps, 21) - 10) +
                       beside_diagonal(n) * (1e-9 + astype(copy == expand_dims(copy, 1), DType::float64));
  return {dense,
          graded,
          flip(graded),
          pairs,
          glued,
          0 * dense,
          0 * dense + 1,
          identity + 1e-15 * dense,
          identity + 1e-8 * beside_diagonal(n),
          beside_diagonal(n),
          reflected(identity * remainder(steps, 3)),
          reflected(identity * (remainder(steps, 4) + 1e-14 * steps)),
          reflected(identity * pow(10, -16 * steps / n))};
}

void check_eigenpairs(const Tensor& a, double scale) {
  const auto [values, vectors] = eigh(a * scale);
  CHECK(max(abs(matmul(transpose(vectors), vectors) - eye(a.shape(0)))).item() < 1e-13);
  CHECK(max(abs(matmul(vectors * (values / scale), transpose(vectors)) - a)).item() <=
        1e-13 * max(abs(values / scale)).item());
  CHECK_SAME_BITS(values, sort(values));
}

}  // namespace

TEST_CASE("a singular matrix is an Error, though rounding hides its zero pivot") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  for (const Tensor& a : {tensor({{1, 2, 3}, {4, 5, 6}, {7, 8, 9}}, dtype), zeros({3, 3}, dtype),
                          tensor({{0.1, 0.2, 0.3}, {0.4, 0.5, 0.6}, {0.7, 0.8, 0.9}}, dtype)}) {
    CHECK_ERROR(solve(a, ones({3})), "solve: the matrix is singular");
    CHECK_ERROR(inv(a), "inv: the matrix is singular");
    CHECK_ERROR(slogdet(a), "slogdet: the matrix is singular");
    CHECK_ERROR(inv(stack({eye(3), a})), "inv: matrix 1 of the 2 in [2, 3, 3] is singular");
    CHECK_ERROR(vmap([](const Tensor& m) { return inv(m); })(stack({eye(3), a})), "singular");
    CHECK_ERROR(compile([](const Tensor& m) { return inv(2 * m); })(a), "singular");
  }
  CHECK_ERROR(solve_triangular(tensor({{1, 5}, {2, 0}}, dtype), ones({2})), "singular: [1, 1] is 0");
}

TEST_CASE("a badly scaled or ill-conditioned matrix is not a singular one") {
  CHECK_CLOSE(solve(tensor({{1e20, 2e20}, {3e-20, 1e-20}}), tensor({5e20, 5e-20})), {1, 2});
  const Tensor hilbert = 1 / (arange(8, DType::float64) + expand_dims(arange(8), 1) + 1);
  CHECK_CLOSE(solve(hilbert, sum(hilbert, 1)), ones({8}), 1e-5);
  const SignedLogDeterminant huge = slogdet(-1e30 * eye(51));
  CHECK_CLOSE(huge.sign, -1);
  CHECK_CLOSE(huge.logabsdet, 51 * std::log(1e30));
}

TEST_CASE("dense random matrices, which pivot in every block, are factored to rounding") {
  manual_seed(0);
  for (const int n : {9, 17, 64, 203}) {
    CAPTURE(n);
    const Tensor a = randn({n, n}, DType::float64);
    const Tensor gram = matmul(a, transpose(a));
    const Tensor l = cholesky(gram);
    CHECK_CLOSE(matmul(a, inv(a)), eye(n, DType::float64));
    CHECK_CLOSE(matmul(l, transpose(l)), gram);
    CHECK_SAME_BITS(l, tril(l));
    CHECK_CLOSE(slogdet(a).logabsdet, sum(log(diagonal(l))));
    CHECK_CLOSE(slogdet(roll(l, 1, 0)).sign, n % 2 == 0 ? -1 : 1);
    CHECK_ERROR(inv(with_slice(a, 0, n - 1, n, select(a, 0, 1))), "singular");
    CHECK_ERROR(cholesky(gram - eye(n)), "not positive definite");
  }
}

TEST_CASE("large float32 systems have the residuals of a stable elimination, and so do their gradients") {
  manual_seed(0);
  // The residual of `a x = b`, in units of what rounding `x` alone could cause.
  const auto roundings = [](const Tensor& a, const Tensor& x, const Tensor& b) {
    const Tensor wide = astype(a, DType::float64);
    return max(abs(matmul(wide, x) - b)).item() / max(matmul(abs(wide), abs(x))).item() / 0x1p-23;
  };
  for (const auto& [n, columns] : {std::pair{33, 1}, {150, 1}, {150, 70}, {1030, 3}}) {
    CAPTURE(n, columns);
    const Tensor a = randn({n, n});
    const Tensor b = randn({n, columns});
    const auto [x, pullback] = vjp([&](const Tensor& right) { return solve(a, right); }, b);
    CHECK(roundings(a, x, b) < std::sqrt(n));
    CHECK(roundings(transpose(a), pullback(b), b) < std::sqrt(n));
    const Tensor l = tril(a) + n * eye(n);
    CHECK(roundings(l, solve_triangular(l, b), b) < std::sqrt(n));
    CHECK(roundings(transpose(l), solve_triangular(transpose(l), b, {.upper = true}), b) < std::sqrt(n));
  }
}

TEST_CASE("where float32 has too few digits or too little range, a large system is solved in float64") {
  manual_seed(0);
  for (int trial = 0; trial < 100; ++trial) {
    const int n = 33 + trial % 100;
    const Tensor narrow = astype(randint(-9, 10, {2, n, n - 1}), DType::float32);
    CHECK_ERROR(solve(matmul(select(narrow, 0, 0), transpose(select(narrow, 0, 1))), ones({n})), "singular");
  }
  const Tensor a = astype(randint(-9, 10, {50, 50}), DType::float32);
  const Tensor others = sum(slice(a, 0, 1, 50), 0);
  CHECK_ERROR(slogdet(stack({a, with_slice(a, 0, 0, 1, others)})), "matrix 1 of the 2");

  const Tensor nearly_singular = with_slice(a, 0, 0, 1, others + 0x1p-13 * select(a, 0, 0));
  const Tensor badly_scaled = a * expand_dims(pow(10, linspace(-25, 25, 50)), 1);
  for (const Tensor& hard : {nearly_singular, badly_scaled}) {
    const Tensor wide = astype(hard, DType::float64);
    const Tensor b = astype(sum(wide, 1), DType::float32);
    CHECK_SAME_BITS(solve(hard, b), astype(solve(wide, b), DType::float32));
    const Function logarithm = [](const Tensor& m) { return slogdet(m).logabsdet; };
    CHECK_SAME_BITS(grad(logarithm)(hard), astype(grad(logarithm)(wide), DType::float32));
  }
}

TEST_CASE("eigenvectors are orthonormal and rebuild the matrix, however it is scaled or clustered") {
  manual_seed(0);
  for (const int n : {1, 2, 3, 17, 41, 64, 130}) {
    int kind = 0;
    for (const Tensor& a : hard_symmetric_matrices(n)) {
      ++kind;
      for (const double scale : {1e-300, 1.0, 1e300}) {
        CAPTURE(n, kind, scale);
        check_eigenpairs(a, scale);
      }
    }
  }
}

TEST_CASE("the eigenvalues of a large matrix are those it was built from, with the same bits on one thread") {
  manual_seed(0);
  const int n = 300;
  // Those of the second difference are known, and two reflections fill the matrix in.
  const Tensor steps = arange(n, DType::float64);
  const Tensor expected = 2 - 2 * cos((steps + 1) * std::numbers::pi / (n + 1));
  const Tensor a = reflected(2 * eye(n, DType::float64) - beside_diagonal(n));
  const auto [values, vectors] = eigh(a);
  CHECK(max(abs(values - expected)).item() < 1e-13);
  const int usual = num_threads();
  set_num_threads(1);
  CHECK_SAME_BITS(eigh(a).eigenvectors, vectors);
  set_num_threads(usual);
}

// Too slow for every run. Name it after changing the eigensolver: test_ops [.sweep]
TEST_CASE("hard matrices are diagonalised at many other sizes", "[.sweep]") {
  manual_seed(0);
  for (const int n : {47, 48, 49, 96, 97, 191, 256, 385, 640, 1001}) {
    int kind = 0;
    for (const Tensor& a : hard_symmetric_matrices(n)) {
      CAPTURE(n, ++kind);
      check_eigenpairs(a, 1);
    }
  }
}

TEST_CASE("when threads share a stack, the Error still names its first bad matrix") {
  const Tensor good = broadcast_to(eye(40), {64, 40, 40});
  const Tensor late = with_slice(good, 0, 50, 51, tensor(0));
  CHECK_ERROR(inv(late), "matrix 50 of the 64");
  CHECK_ERROR(cholesky(with_slice(late, 0, 20, 21, tensor(0))), "matrix 20 of the 64");
}

TEST_CASE("indefinite, unsymmetric, non-finite and misshapen matrices are Errors") {
  CHECK_ERROR(cholesky(tensor({{1, 2}, {2, 1}})), "cholesky: the matrix is not positive definite");
  CHECK_ERROR(cholesky(ones({2, 2})), "not positive definite");
  CHECK_ERROR(cholesky(tensor({{2, 0}, {1, 2}})), "not symmetric: [1, 0] is 1 and [0, 1] is 0");
  CHECK_ERROR(eigh(tensor({{2, 0}, {1, 2}})), "eigh: the matrix is not symmetric");
  const Tensor broken = tensor({{1, 0}, {NAN, 1}});
  CHECK_ERROR(cholesky(broken), "holds nan at [1, 0]");
  CHECK_ERROR(eigh(broken), "holds nan");
  CHECK_ERROR(inv(broken), "holds nan");
  CHECK_ERROR(slogdet(broken), "holds nan");
  CHECK_ERROR(solve_triangular(broken, ones({2})), "holds nan");
  CHECK_CLOSE(solve_triangular(broken, ones({2}), {.upper = true}), {1, 1});
  CHECK_ERROR(solve(eye(2), tensor({1, INFINITY})), "the right-hand side holds inf");
  CHECK_ERROR(inv(ones({2, 3})), "inv: expected square matrices in the last two axes, got [2, 3]");
  CHECK_ERROR(eigh(ones({2})), "expected square matrices");
  CHECK_ERROR(solve(eye(2), ones({3})), "must be [2] or [..., 2, k], got [3]");
  CHECK_ERROR(solve(ones({2, 1, 1}), ones({3, 1, 1})), "solve: shapes do not broadcast");
}

TEST_CASE("the checker can be pointed straight at a function of a symmetric matrix") {
  const Tensor a = tensor({{2, 1, 0}, {1, 2, 0.5}, {0, 0.5, 3}});
  const CheckReport factor = gradcheck([](const Tensors& x) { return cholesky(x[0]); }, {a}, {.order = 2});
  const CheckReport vectors =
      gradcheck([](const Tensors& x) { return eigh(x[0]).eigenvectors; }, {tensor({{2, 1}, {1, 2}})});
  INFO(factor << '\n' << vectors);
  CHECK(factor.ok());
  CHECK(vectors.ok());
  CHECK(!vectors.met_kink());
}

TEST_CASE("repeated eigenvalues give a right derivative or an Error") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const Tensor a = eye(3, dtype) + 1;  // eigenvalues 1, 1 and 4
  const Function log_determinant = [](const Tensor& m) { return sum(log(eigh(m).eigenvalues)); };
  CHECK_CLOSE(grad(log_determinant)(a), eye(3, dtype) - 0.25);
  CHECK_CLOSE(grad([](const Tensor& m) { return select(eigh(m).eigenvalues, 0, 2); })(a),
              full({3, 3}, 1.0 / 3, dtype));
  CHECK_CLOSE(grad([](const Tensor& m) { return select(eigh(m).eigenvalues, 0, 0); })(eye(2)), 0.5 * eye(2));

  const Function by_vectors = [](const Tensor& m) { return sum(eigh(m).eigenvectors); };
  CHECK_ERROR(grad(by_vectors)(a), "eigh: the eigenvalue 1 is repeated");
  CHECK_ERROR(vmap(grad(by_vectors))(stack({a, a})), "is repeated");
  CHECK_ERROR(jvp(by_vectors, a, a), "is repeated");
  CHECK_ERROR(hessian(log_determinant, a), "is repeated");
}

TEST_CASE("einsum contracts a chain without an outer product of its ends") {
  const Tensor wide = ones({2, 3000});
  const Tensor tall = ones({3000, 2});
  reset_peak_memory();
  const std::ptrdiff_t before = memory_use().in_use;
  CHECK_CLOSE(einsum("ij,jk,kl->il", tall, wide, tall), full({3000, 2}, 6000));
  CHECK(memory_use().peak - before < 1 << 20);
}

TEST_CASE("a bad equation is an Error that says what is wrong") {
  const Tensor m = ones({2, 3});
  CHECK_ERROR(einsum("ij,jk", m), "einsum: \"ij,jk\": expected 2 operands, got 1");
  CHECK_ERROR(einsum("ij", Tensors{}), "expected 1 operand, got 0");
  CHECK_ERROR(einsum("ij,jk", m, m), "\"j\" has both size 3 and size 2");
  CHECK_ERROR(einsum("ijk", m), "\"ijk\" does not fit shape [2, 3]");
  CHECK_ERROR(einsum("...ijk", m), "does not fit shape");
  CHECK_ERROR(einsum("i1", m), "only letters");
  CHECK_ERROR(einsum("......", m), "at most one");
  CHECK_ERROR(einsum("ij->i->j", m), "only letters");
  CHECK_ERROR(einsum("ij->k", m), "\"k\" is in the result but in no operand");
  CHECK_ERROR(einsum("ij->ii", m), "repeated in the result");
  CHECK_ERROR(einsum("ii", ones({1, 3})), "repeated on axes of different sizes");
}

TEST_CASE("tensors and Eigen's matrices convert both ways") {
  const Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
  const auto view = as_eigen<float>(x);
  CHECK(view.data() == x.view<float>().data());
  CHECK(view(1, 0) == 4);
  CHECK_SAME_BITS(from_eigen(view.transpose()), transpose(x));
  CHECK_SAME_BITS(from_eigen(view.lazyProduct(view.transpose())), tensor({{14, 32}, {32, 77}}));
  CHECK_SAME_BITS(from_eigen(view.row(1).array().square()), tensor({16, 25, 36}));
  CHECK_SAME_BITS(from_eigen(Eigen::Vector2i(7, 8)), tensor({7, 8}, DType::int64));

  const Tensor strided = select(x, 1, 2);
  CHECK_SAME_BITS(from_eigen(as_eigen<float>(strided)), tensor({{3}, {6}}));
  const Tensor cube = ones({2, 2, 2});
  CHECK_ERROR(as_eigen<float>(cube), "as_eigen: expected at most 2 axes, got [2, 2, 2]");
  CHECK_ERROR(as_eigen<double>(x), "the tensor is float32");
  STATIC_REQUIRE(ViewableAsEigen<const Tensor&>);
  STATIC_REQUIRE(!ViewableAsEigen<Tensor>);
}

}  // namespace gradtape::testing
