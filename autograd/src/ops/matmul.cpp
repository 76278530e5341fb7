#include "ops/matmul.hpp"

#include <algorithm>
#include <gradtape/creation.hpp>
#include <gradtape/linalg.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>

#include "core/fail.hpp"
#include "cpu/matmul_plan.hpp"
#include "ops/arrays.hpp"
#include "ops/promotion.hpp"
#include "ops/terms.hpp"
#include "tape/rules.hpp"

namespace gradtape {
namespace detail {
namespace {

extern Op matmul_op;

/// `op(a) · op(b) + bias`, where `op` transposes or not. The leading axes are equal.
Tensor product(const Tensor& a, bool transpose_a, const Tensor& b, bool transpose_b,
               const Tensor& bias = {}) {
  return detail::apply(matmul_op, {a, b, bias}, {transpose_a, transpose_b});
}

void evaluate_matmul(const Call& call) {
  static constinit NamedKernel matmul_kernel("matmul");

  const cpu::MatmulPlan plan(call.layout(0), call.layout(1), call.attributes);
  const Array bias = contiguous(call.in[2]);
  if (plan.is_tiny() && call.layout(0).rank() == 2) {
    static constinit NamedKernel tiny_kernel("matmul_tiny");
    Array result = unreserved({plan.m, plan.n}, call.layout(0).dtype);
    launch(tiny_kernel, std::array<Input, 3>{call.in[0], call.in[1], bias}, std::span(&result, 1),
           call.attributes);
    return call.give(std::move(result));
  }
  Shape shape = call.layout(0).shape;
  shape[-2] = plan.m;
  shape[-1] = plan.n;
  const Layout result(shape, call.layout(0).dtype);
  const bool sums_over_rows =
      call.attributes[0] != 0 && call.attributes[1] == 0 && shape.size() == 2 && !bias && result.size != 0;
  if (const Index block = sums_over_rows ? plan.depth_block() : 0) {
    static constinit NamedKernel blocks_kernel("matmul_blocks");
    const Layout blocks(shape.inserting(0, divide_up(plan.k, block)), result.dtype);
    return call.give(
        sum(Tensor(launch(blocks_kernel, {call.in[0], call.in[1]}, blocks, {block})), 0).array());
  }
  if (shape.size() > 2 || result.size == 0 || plan.k == 0 ||
      !plan.shares_packed_b(cpu::kernels().panel_bytes)) {
    return call.give(launch(matmul_kernel, {call.in[0], call.in[1], bias}, result, call.attributes));
  }
  const Array packed = packed_columns(call.in[1].array(), call.attributes[1] != 0);
  call.give(launch(matmul_kernel, {call.in[0], packed, bias}, result, {call.attributes[0], 0, plan.n}));
}

/// A term has the operands of a product, and its attributes. Products add up by being joined along their
/// depth.
Tensor add_products(Tensor total, std::span<const Term> terms) {
  const bool ta = terms[0].attributes[0] != 0;
  const bool tb = terms[0].attributes[1] != 0;
  return added_to(std::move(total), product(join_terms(terms, &Term::first, ta ? 0 : 1), ta,
                                            join_terms(terms, &Term::second, tb ? 1 : 0), tb));
}

/// Gives operand `i` the gradient `op(a) · op(b)`. For a weight that meets a few rows at each step of a loop,
/// that is a term.
[[gnu::always_inline]] inline void give_product(const Reverse& r, int i, const Tensor& a, bool ta,
                                                const Tensor& b, bool tb) {
  constexpr Index held_depth = 256;
  const Shape& shape = r.input_shape(i);
  const Index depth = a.array()->layout.shape[ta ? -2 : -1];
  const bool is_shallow = shape.size() == 2 && shape[0] * shape[1] >= 512 && 8 * depth <= held_depth &&
                          2 * depth <= std::min(shape[0], shape[1]);
  if (!is_shallow || !r.is_source(i)) return r.give(i, product(a, ta, b, tb));
  r.give(i, Term{add_products,
                 2 * static_cast<int>(ta) + static_cast<int>(tb),
                 static_cast<double>(depth) / held_depth,
                 a,
                 b,
                 {ta, tb}});
}

void reverse_matmul(const Reverse& r) {
  const bool ta = r.attributes[0] != 0;
  const bool tb = r.attributes[1] != 0;
  const Tensor& a = r.input(0);
  const Tensor& b = r.input(1);
  if (r.wants(0))
    ta ? give_product(r, 0, b, tb, r.grad(), true) : give_product(r, 0, r.grad(), false, b, !tb);
  if (r.wants(1))
    tb ? give_product(r, 1, r.grad(), true, a, ta) : give_product(r, 1, a, !ta, r.grad(), false);
  r.give(2, r.grad());
}

void forward_matmul(const Tangent& t) {
  const bool ta = t.attributes[0] != 0;
  const bool tb = t.attributes[1] != 0;
  if (t.of(0).defined()) t.give(product(t.of(0), ta, t.input(1), tb));
  if (t.of(1).defined()) t.give(product(t.input(0), ta, t.of(1), tb));
  if (t.of(2).defined()) t.give(t.of(2));
}

/// A stack of matrices times one matrix, as one tall product.
Tensor tall_product(const Tensor& a, const Tensor& b, bool transpose_b, const Tensor& bias) {
  if (a.ndim() == 2) return product(a, false, b, transpose_b, bias);
  const Shape leading = a.shape().without(-1);
  const Tensor tall = product(reshape(a, {leading.elements(), a.shape(-1)}), false, b, transpose_b, bias);
  return reshape(tall, leading.inserting(-1, tall.shape(1)));
}

void batch_matmul(const BatchCall& call) {
  const bool ta = call.attributes[0] != 0;
  const bool tb = call.attributes[1] != 0;
  const Tensor bias = call.is_batched(2) ? Tensor() : call.in[2];
  Tensor& result = call.out[0];
  if (!call.is_batched(1) && call.layout(1).rank() == 2) {
    result = tall_product(ta ? transpose(call.with_rows(0)) : call.with_rows(0), call.in[1], tb, bias);
  } else if (!call.is_batched(0) && call.layout(0).rank() == 2 && !bias.defined() &&
             call.in[1].shape(tb ? 1 : 2) < 16) {
    // One matrix times many thin ones is the transpose of a tall product.
    result = transpose(tall_product(tb ? call.in[1] : transpose(call.in[1]), call.in[0], !ta, {}));
  } else {
    result = product(call.with_rows(0), ta, call.with_rows(1), tb, bias);
  }
  if (!call.is_batched(2)) return;
  Shape shape = call.layout(2).shape;
  while (shape.size() < result.ndim()) shape = shape.inserting(1, 1);
  result += reshape(call.in[2], shape);
}

constinit Op matmul_op{
    .name = "matmul",
    .evaluate = evaluate_matmul,
    .reverse = reverse_matmul,
    .reads = {reads_input(1), reads_input(0), reads_nothing},
    .forward = forward_matmul,
    .batch = batch_matmul,
};

const Registration matmul_ops{&matmul_op};

/// Exact, by pointwise products, over as much of the depth at a time as takes little memory.
Tensor integer_product(const Tensor& a, const Tensor& b) {
  Tensor total = zeros(a.shape().with(-1, b.shape(-1)), DType::int64, a.device());
  const Index step = std::max<Index>((1 << 20) / std::max<Index>(total.size(), 1), 1);
  for (Index k = 0; k < a.shape(-1); k += step) {
    total += sum(expand_dims(slice(a, -1, k, k + step), -1) * expand_dims(slice(b, -2, k, k + step), -3), -2);
  }
  return astype(total, a.dtype());
}

/// For operands of one dtype with at least two axes each.
Tensor matrix_product(const Tensor& a, const Tensor& b) {
  if (b.ndim() == 2 && is_floating(a.dtype())) return tall_product(a, b, false, {});
  const auto leading = [](const Tensor& x) { return x.shape().without(-1).without(-1); };
  const Shape batch = broadcast_shapes("matmul, in the axes before the last two", leading(a), leading(b));
  const auto spread = [&](const Tensor& x) {
    return broadcast_to(x, batch.inserting(-1, x.shape(-2)).inserting(-1, x.shape(-1)));
  };
  return is_floating(a.dtype()) ? product(spread(a), false, spread(b), false)
                                : integer_product(spread(a), spread(b));
}

}  // namespace

Array packed_columns(const Array& matrix, bool is_transposed) {
  static constinit NamedKernel kernel("pack");
  const Shape& shape = matrix->layout.shape;
  const Index columns = cpu::packed_width(shape[is_transposed ? 0 : 1]);
  return launch(kernel, {matrix}, Layout({shape[is_transposed ? 1 : 0], columns}, matrix->layout.dtype),
                {is_transposed});
}

Tensor transposed_product(const Tensor& a, const Tensor& b) { return product(a, true, b, false); }

}  // namespace detail

using namespace detail;

Tensor matmul(const Tensor& a, const Tensor& b) {
  const Layout& left = layout_of(a, "matmul");
  const Layout& right = layout_of(b, "matmul");
  if (left.rank() == 0 || right.rank() == 0)
    fail("matmul: each operand needs an axis: {} x {}; use * to scale", left.shape, right.shape);
  if (left.shape[-1] != right.shape[right.rank() == 1 ? 0 : -2])
    fail("matmul: inner sizes differ: {} x {}", left.shape, right.shape);
  const DType dtype = std::max(left.dtype, right.dtype);
  Tensor result = matrix_product(astype(left.rank() == 1 ? expand_dims(a, 0) : a, dtype),
                                 astype(right.rank() == 1 ? expand_dims(b, 1) : b, dtype));
  if (left.rank() == 1) result = squeeze(result, -2);
  return right.rank() == 1 ? squeeze(result, -1) : result;
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Layout& input = layout_of(x, "linear");
  const Layout& w = layout_of(weight, "linear");
  if (w.rank() != 2) fail("linear: the weight must be [out, in], got {}", w.shape);
  if (input.rank() == 0 || input.shape[-1] != w.shape[1])
    fail("linear: expected {} input features, got {}", w.shape[1], input.shape);
  if (bias.defined() && (bias.ndim() != 1 || bias.size() != w.shape[0]))
    fail("linear: the bias must be [{}], got {}", w.shape[0], bias.shape());
  const DType dtype = common_real_dtype({&x, &weight, &bias});
  if (input.dtype == dtype && w.dtype == dtype && (!bias.defined() || bias.dtype() == dtype))
    return tall_product(x, weight, true, bias);
  return linear(astype(x, dtype), astype(weight, dtype), astype_if_present(bias, dtype));
}

}  // namespace gradtape
