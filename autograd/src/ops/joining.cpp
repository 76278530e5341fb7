// Joining tensors and cutting them up. Each is the other's transpose.

#include "ops/joining.hpp"

#include <algorithm>
#include <gradtape/pointwise.hpp>
#include <gradtape/shaping.hpp>

#include "core/fail.hpp"
#include "cpu/execute.hpp"
#include "ops/reordering.hpp"
#include "ops/slices.hpp"
#include "tape/rules.hpp"

namespace gradtape {
namespace detail {
namespace {

constinit NamedKernel concat_kernel("concat");

Layout joined_layout(std::span<const Input> parts, int axis) {
  Shape shape = parts[0].node->layout.shape.with(axis, 0);
  for (const Input part : parts) shape[axis] += part.node->layout.shape[axis];
  return {shape, parts[0].node->layout.dtype};
}

/// Outside a trace, the kernel can be given any number of operands.
Array joined_at_once(std::span<const Input> parts, int axis, const Layout& layout) {
  PoolVector<View> views;
  for (const Input part : parts) views.push_back({&part.node->layout, part.node->data()});
  Array result = unfilled(layout);
  const View out{&result->layout, result->memory()};
  cpu::execute_in_rows(concat_kernel, {views, std::span(&out, 1), {axis}});
  return result;
}

Array joined(std::span<const Input> parts, int axis) {
  const Layout layout = joined_layout(parts, axis);
  constexpr std::size_t most_parts = Launch::most_views - 1;
  if (parts.size() <= most_parts) return launch(concat_kernel, parts, layout, {axis});
  if (launcher.trace == nullptr && launcher.is_direct(layout.size))
    return joined_at_once(parts, axis, layout);
  // A launch has only so many operands, so a long list is joined in rounds.
  std::array<Array, most_parts> pieces;
  std::array<Input, most_parts> inputs;
  const auto per_piece =
      static_cast<std::size_t>(round_up(divide_up(std::ssize(parts), most_parts), most_parts));
  std::size_t count = 0;
  for (std::size_t first = 0; first < parts.size(); first += per_piece, ++count)
    inputs[count] = pieces[count] =
        joined(parts.subspan(first, std::min(per_piece, parts.size() - first)), axis);
  return joined(std::span(inputs).first(count), axis);
}

/// The result lies in memory as the largest part does, leaving aside those that are one number repeated.
void evaluate_concat(const Call& call) {
  const Layout* largest = nullptr;
  for (int i = 0; i < call.in.size(); ++i) {
    const Layout& part = call.layout(i);
    if ((largest == nullptr || part.size > largest->size) && part.strides != Strides{}) largest = &part;
  }
  const Reordering reordered(largest);
  PoolVector<Array> views;
  PoolVector<Input> parts;
  parts.reserve(static_cast<std::size_t>(call.in.size()));
  for (int i = 0; i < call.in.size(); ++i) {
    const Array& part = call.in[i].array();
    parts.emplace_back(reordered.changes_nothing() ? part : views.emplace_back(reordered(part)));
  }
  call.give(reordered.undo(joined(parts, reordered(call.attributes[0]))));
}

extern Op split_op;

/// The sizes of the pieces, for `split_op`.
template <class SizeOf>
Tensor piece_sizes(Index count, SizeOf size_of_piece) {
  Array sizes = unfilled(Layout({count}, DType::int64));
  for (Index i = 0; i < count; ++i)
    reinterpret_cast<Index*>(sizes->memory())[i] = size_of_piece(static_cast<int>(i));
  return Tensor(std::move(sizes));
}

/// Its attribute is the axis.
constinit Op concat_op{
    .name = "concat",
    .evaluate = evaluate_concat,
    .reverse =
        [](const Reverse& r) {
          const auto axis = static_cast<int>(r.attributes[0]);
          const Tensor sizes = piece_sizes(r.input_count(), [&](int i) { return r.input_shape(i)[axis]; });
          PoolVector<Tensor> pieces(r.inputs().size());
          detail::apply(split_op, {r.grad(), sizes}, {axis}, pieces);
          for (int i = 0; i < r.input_count(); ++i) r.give(i, std::move(pieces[i]));
        },
    .reads = each_reads(reads_constants),
    .forward = linear_forward,
    .batch = batch_about_axis,
};

/// Its attribute is the axis, and its second operand holds the sizes of the pieces.
constinit Op split_op{
    .name = "split",
    .evaluate =
        [](const Call& call) {
          const auto* sizes = reinterpret_cast<const Index*>(call.in[1].array()->data());
          Index start = 0;
          for (std::size_t k = 0; k < call.out.size(); start += sizes[k++]) {
            call.give(sliced(call.in[0].array(), static_cast<int>(call.attributes[0]), start, sizes[k]), k);
          }
        },
    .reverse =
        [](const Reverse& r) {
          PoolVector<Tensor> pieces;
          for (int k = 0; k < r.output_count(); ++k) pieces.push_back(r.grad_or_zeros(k));
          r.give(0, detail::apply(concat_op, refs_to(pieces), r.attributes));
        },
    .reads = each_reads(reads_constants),
    .forward = linear_forward,
    .batch =
        [](const BatchCall& call) { detail::apply(call.op, call.in, {call.attributes[0] + 1}, call.out); },
};

const Registration joining_ops{&concat_op, &split_op};

Tensors cut(const Tensor& x, int axis, const Tensor& sizes) {
  Tensors pieces(static_cast<std::size_t>(sizes.size()));
  if (!pieces.empty()) detail::apply(split_op, {x, sizes}, {axis}, pieces);
  return pieces;
}

/// `parts` in their common dtype. Their shapes must agree, apart from `free_axis`, which may be -1.
PoolVector<Tensor> matching_parts(const char* call, std::span<const Tensor> parts, int free_axis) {
  DType dtype = DType::boolean;
  for (const Tensor& part : parts) {
    const Layout& layout = layout_of(part, call);
    const Shape& first = parts[0].array()->layout.shape;
    if (free_axis < 0 && layout.shape != first)
      fail("{}: the shapes differ: {} and {}", call, first, layout.shape);
    if (free_axis >= 0 &&
        (layout.rank() != first.size() || layout.shape.with(free_axis, first[free_axis]) != first)) {
      fail("{}: the shapes differ other than along axis {}: {} and {}", call, free_axis, first, layout.shape);
    }
    dtype = std::max(dtype, layout.dtype);
  }
  PoolVector<Tensor> converted;
  converted.reserve(parts.size());
  for (const Tensor& part : parts) converted.push_back(astype(part, dtype));
  return converted;
}

Tensor stacked_up(std::span<const Tensor> parts, Axis axis) {
  if (parts.empty()) fail("stack: there is nothing to join");
  PoolVector<Tensor> slabs = matching_parts("stack", parts, -1);
  const int position = resolve_axis("stack", axis, parts[0].shape().inserting(0, std::ssize(parts)));
  for (Tensor& slab : slabs) slab = expand_dims(slab, position);
  return detail::apply(concat_op, refs_to(slabs), {position});
}

}  // namespace

Tensor concatenated(std::span<const Tensor> parts, Axis axis) {
  if (parts.empty()) fail("concat: there is nothing to join");
  const int position = resolve_axis("concat", axis, layout_of(parts[0], "concat").shape);
  if (parts.size() == 1) return parts[0];
  return detail::apply(concat_op, refs_to(matching_parts("concat", parts, position)), {position});
}

}  // namespace detail

using namespace detail;

Tensor concat(const Tensors& parts, Axis axis) { return concatenated(parts, axis); }
Tensor concat(std::initializer_list<Tensor> parts, Axis axis) { return concatenated(parts, axis); }
Tensor stack(const Tensors& parts, Axis axis) { return stacked_up(parts, axis); }
Tensor stack(std::initializer_list<Tensor> parts, Axis axis) { return stacked_up(parts, axis); }

Tensors split(const Tensor& x, std::int64_t parts, Axis axis) {
  const int position = resolve_axis("split", axis, layout_of(x, "split").shape);
  if (parts < 1 || x.shape(position) % parts != 0)
    fail("split: axis {} of {} does not divide into {} equal parts", position, x.shape(), parts);
  return cut(x, position, piece_sizes(parts, [&](int) { return x.shape(position) / parts; }));
}

Tensors split_sizes(const Tensor& x, const std::vector<std::int64_t>& sizes, Axis axis) {
  const int position = resolve_axis("split_sizes", axis, layout_of(x, "split_sizes").shape);
  Index left = x.shape(position);
  for (const Index size : sizes) left = size < 0 || size > left ? -1 : left - size;
  if (left != 0)
    fail("split_sizes: the sizes must be at least 0, and add up to axis {} of {}", position, x.shape());
  return cut(x, position,
             piece_sizes(std::ssize(sizes), [&](int i) { return sizes[static_cast<std::size_t>(i)]; }));
}

Tensors unstack(const Tensor& x, Axis axis) {
  const int position = resolve_axis("unstack", axis, layout_of(x, "unstack").shape);
  Tensors pieces = cut(x, position, piece_sizes(x.shape(position), [](int) { return 1; }));
  for (Tensor& piece : pieces) piece = squeeze(piece, position);
  return pieces;
}

}  // namespace gradtape
