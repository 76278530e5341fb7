// Reductions with kernels of their own. Their attributes are one bit for each axis, and `keepdims`.

#include <algorithm>
#include <cmath>
#include <gradtape/creation.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>
#include <gradtape/tape.hpp>
#include <limits>

#include "core/fail.hpp"
#include "ops/arrays.hpp"
#include "ops/pointwise.hpp"
#include "ops/prod_rules.hpp"
#include "ops/promotion.hpp"
#include "ops/reduced_axes.hpp"
#include "ops/spreads.hpp"
#include "tape/rules.hpp"

namespace gradtape {
namespace detail {
namespace {

/// Neighbours in memory that are all to be reduced: positions [begin, end) of a memory order.
struct Run {
  int begin = 0;
  int end = 0;
  Index length = 1;
};

Run longest_run(const Shape& shape, const Shape& order, Index axes) {
  Run best;
  Run run;
  for (int i = 0; i < order.size(); ++i) {
    const Index size = shape[static_cast<int>(order[i])];
    if (has_axis(axes, static_cast<int>(order[i])) || size == 1)
      run = {run.begin, i + 1, run.length * size};
    else
      run = {i + 1, i + 1, 1};
    if (run.length != 1 && (best.length == 1 || run.length >= best.length)) best = run;
  }
  return best;
}

/// What `count` equal elements reduce to.
using OfRepeats = Tensor (*)(const Tensor& element, Index count);

/// Reduces a large broadcast view without going through its repeats. False if it has none.
bool reduce_broadcast(const Call& call, OfRepeats of_repeats) {
  const Layout& layout = call.layout(0);
  if (layout.dense || layout.size < 1024) return false;
  const Index axes = call.attributes[0];
  Shape distinct = layout.shape;
  Index repeats = 1;
  for (int axis = 0; axis < layout.rank(); ++axis) {
    if (layout.stride(axis) != 0) continue;
    if (has_axis(axes, axis)) repeats *= distinct[axis];
    distinct[axis] = 1;
  }
  if (distinct == layout.shape) return false;
  const Tensor x(view_of(call.in[0].array(), Layout(distinct, layout.strides, layout.dtype)));
  Tensor result = detail::apply(call.op, {x}, {axes, 1});
  if (repeats > 1) result = of_repeats(result, repeats);
  result = broadcast_to(result, reduced_shape(layout.shape, axes, true));
  call.give(reshaped(result.array(), reduced_shape(layout.shape, axes, call.attributes[1] != 0)));
  return true;
}

Tensor sum_of_repeats(const Tensor& element, Index count) { return element * count; }
Tensor extreme_of_repeats(const Tensor& element, Index /*count*/) { return element; }

/// A large exponent would lose its last bit, and so the sign, in float32.
Tensor product_of_repeats(const Tensor& element, Index count) {
  if (element.dtype() != DType::float32) return pow(element, count);
  return astype(pow(astype(element, DType::float64), count), DType::float32);
}

/// How many elements along the middle of [outer, length, inner] go into each partial result.
Index block_length(Index outer, Index length, Index inner) {
  const Index small = outer == 1 && inner != 1 ? batch_block(length, length * inner) : 0;
  if (small != 0) return small;
  const Index usual = inner == 1 ? 2048 : 256;
  // Only equal blocks can be reduced as their elements are made, which spares a large operand a trip to
  // memory.
  if (length > usual && outer * length * inner >= Index{1} << 19) {
    for (Index block = usual; block >= usual / 8; --block) {
      if (length % block == 0) return block;
    }
  }
  return usual;
}

/// Each pass reduces one run of axes, in blocks, so long sums form a tree and lose little accuracy. The first
/// pass may have a kernel of its own, which is also told how many elements go into each final result.
void reduce(const Kernel& kernel, OfRepeats of_repeats, const Call& call,
            const Kernel* first_pass = nullptr) {
  if (reduce_broadcast(call, of_repeats)) return;
  const Index axes = call.attributes[0];
  const Shape wanted = reduced_shape(call.layout(0).shape, axes, call.attributes[1] != 0);
  const Shape order = call.layout(0).memory_order();
  Array x = call.in[0].array();
  if (!x->layout.dense) x = copy_as(x, Layout::ordered(x->layout.shape, order, x->layout.dtype));
  const bool is_row_major = x->layout.contiguous;
  for (Run run = longest_run(x->layout.shape, order, axes); run.length != 1;
       run = longest_run(x->layout.shape, order, axes)) {
    Shape shape = x->layout.shape;
    Index outer = 1;
    Index inner = 1;
    for (int i = 0; i < order.size(); ++i) {
      Index& size = shape[static_cast<int>(order[i])];
      if (i < run.begin)
        outer *= size;
      else if (i >= run.end)
        inner *= size;
      else
        size = 1;
    }
    const Index block = block_length(outer, run.length, inner);
    const Index blocks = std::max<Index>(divide_up(run.length, block), 1);
    int first = run.begin;  // the blocks go along an axis that is still to be reduced
    while (!has_axis(axes, static_cast<int>(order[first]))) ++first;
    shape[static_cast<int>(order[first])] = blocks;
    const bool is_last = shape == reduced_shape(shape, axes, true);
    const DType dtype = x->layout.dtype;
    const Layout layout =
        is_row_major ? Layout(is_last ? wanted : shape, dtype) : Layout::ordered(shape, order, dtype);
    Attributes sizes{outer, run.length, inner, block, blocks};
    if (first_pass != nullptr) sizes.push_back(call.layout(0).size / wanted.elements());
    x = launch(first_pass != nullptr ? *std::exchange(first_pass, nullptr) : kernel, {x}, layout, sizes);
    if (is_last) break;
  }
  call.give(reshaped(x, wanted));
}

void batch_reduction(const BatchCall& call) {
  detail::apply(call.op, call.in, {call.attributes[0] << 1, call.attributes[1]}, call.out);
}

constinit NamedKernel sum_kernel("sum");
constinit Op sum_op{
    .name = "sum",
    .evaluate = [](const Call& call) { reduce(sum_kernel, sum_of_repeats, call); },
    .reverse =
        [](const Reverse& r) { r.give(0, broadcast_to(with_axes_kept(r, r.grad()), r.input_shape(0))); },
    .reads = each_reads(reads_nothing),
    .forward = linear_forward,
    .batch = batch_reduction,
};

void share_among_ties(const Reverse& r) {
  const Tensor wins = r.input(0) == with_axes_kept(r, r.output()) || isnan(r.input(0));
  const Tensor ties = detail::apply(sum_op, {astype(wins, r.output_dtype())}, {r.attributes[0], 1});
  r.give(0, where(wins, with_axes_kept(r, r.grad()) / ties, 0));
}

constinit NamedKernel max_kernel("max");
constinit Op max_op{
    .name = "max",
    .evaluate = [](const Call& call) { reduce(max_kernel, extreme_of_repeats, call); },
    .reverse = share_among_ties,
    .batch = batch_reduction,
};

constinit NamedKernel min_kernel("min");
constinit Op min_op{
    .name = "min",
    .evaluate = [](const Call& call) { reduce(min_kernel, extreme_of_repeats, call); },
    .reverse = share_among_ties,
    .batch = batch_reduction,
};

constinit NamedKernel prod_kernel("prod");
constinit Op prod_op{
    .name = "prod",
    .evaluate = [](const Call& call) { reduce(prod_kernel, product_of_repeats, call); },
    .reverse = reverse_product,
    .reads = each_reads(reads_inputs),
    .batch = batch_reduction,
    .definition = product_by_halves,
};

Tensor norm_of_repeats(const Tensor& element, Index count) {
  return abs(element) * std::sqrt(static_cast<double>(count));
}

/// The nearest number that is finite and has a finite reciprocal.
template <class T>
Tensor within_normal_range(const Tensor& magnitude) {
  return clip(magnitude, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
}

/// `s ‖x / s‖` is the norm for any constant `s`. With the largest magnitude, no square leaves the range.
void norm_by_scaling(const Call& call) {
  const Tensor& x = call.in[0];
  const Index axes = call.attributes[0];
  const Tensor largest = detail::apply(max_op, {abs(stop_gradient(x))}, {axes, 1});
  const Tensor scale = x.dtype() == DType::float32 ? within_normal_range<float>(largest)
                                                   : within_normal_range<double>(largest);
  const Tensor squares = detail::apply(sum_op, {square(x / scale)}, {axes, 1});
  // relu gives the root a slope of 0 at 0.
  call.out[0] = reshape(sqrt(relu(squares)) * scale, reduced_shape(x.shape(), axes, call.attributes[1] != 0));
}

constinit NamedKernel vector_norm_kernel("vector_norm");
constinit Op vector_norm_op{
    .name = "vector_norm",
    .evaluate =
        [](const Call& call) {
          reduce(vector_norm_kernel, norm_of_repeats, call);
          // Along axes of one element, no kernel has run.
          if (call.out[0].size() == call.layout(0).size) call.out[0] = abs(call.out[0]);
        },
    .reverse =
        [](const Reverse& r) {
          const Tensor norm = with_axes_kept(r, r.output());
          r.give(0,
                 chain(where(norm == 0 || isinf(norm), 0, with_axes_kept(r, r.grad())), r.input(0) / norm));
        },
    .batch = batch_reduction,
    .definition = norm_by_scaling,
};

const Registration reduction_ops{&sum_op, &prod_op, &max_op, &min_op, &vector_norm_op};

Tensor apply_reduction(const Op& op, const Tensor& x, const Axes& axes, bool keepdims) {
  const Shape& shape = layout_of(x, op.name).shape;
  const unsigned bits = resolve_axes(op.name, axes, shape);
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (has_axis(bits, axis) && shape[axis] == 0 && (&op == &max_op || &op == &min_op)) {
      fail("{}: there is no element to choose along axis {} of {}", op.name, axis, shape);
    }
  }
  return detail::apply(op, {x}, {bits, keepdims});
}

/// Reduces `widened(x)`. A large tensor of bytes goes half by half, so that its copy, at eight times the
/// size, never exists all at once. Integers give the same result in any order.
Tensor apply_widened(const Op& op, const Tensor& x, const Axes& axes, bool keepdims) {
  constexpr Index most_at_once = Index{1} << 21;
  const Layout& layout = layout_of(x, op.name);
  // One of impossible size is to be refused, not worked through.
  const bool is_broadcast = layout.size > x.array()->owner().layout.size;
  if (layout.dtype >= DType::int64 || layout.size <= most_at_once || is_broadcast) {
    return apply_reduction(op, widened(op.name, x), axes, keepdims);
  }
  const unsigned bits = resolve_axes(op.name, axes, layout.shape);
  const Shape order = layout.memory_order();
  const auto axis = static_cast<int>(
      *std::find_if(order.begin(), order.end(), [&](Index i) { return x.shape(static_cast<int>(i)) > 1; }));
  const Index middle = x.shape(axis) / 2;
  const Tensor a = apply_widened(op, slice(x, axis, 0, middle), axes, true);
  const Tensor b = apply_widened(op, slice(x, axis, middle, x.shape(axis)), axes, true);
  const Tensor whole = !has_axis(bits, axis) ? concat({a, b}, axis) : &op == &sum_op ? a + b : a * b;
  return reshape(whole, reduced_shape(layout.shape, bits, keepdims));
}

}  // namespace

Tensor mean_of_squares(const Tensor& x, const Attributes& axes) {
  static constinit NamedKernel kernel("mean_square");
  Tensor result;
  reduce(sum_kernel, sum_of_repeats, {sum_op, {x}, axes, std::span(&result, 1)},
         &static_cast<const Kernel&>(kernel));
  // Along axes of one element, no kernel has run.
  return result.size() == x.size() ? square(result) : result;
}

}  // namespace detail

using namespace detail;

Tensor sum(const Tensor& x, const Axes& axes, bool keepdims) {
  return apply_widened(sum_op, x, axes, keepdims);
}
Tensor prod(const Tensor& x, const Axes& axes, bool keepdims) {
  return apply_widened(prod_op, x, axes, keepdims);
}
Tensor max(const Tensor& x, const Axes& axes, bool keepdims) {
  return apply_reduction(max_op, x, axes, keepdims);
}
Tensor min(const Tensor& x, const Axes& axes, bool keepdims) {
  return apply_reduction(min_op, x, axes, keepdims);
}
Tensor vector_norm(const Tensor& x, const Axes& axes, bool keepdims) {
  const Tensor real = astype(x, std::max(layout_of(x, "vector_norm").dtype, DType::float32));
  return apply_reduction(vector_norm_op, real, axes, keepdims);
}

}  // namespace gradtape
