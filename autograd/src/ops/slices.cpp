// Taking evenly spaced parts of an axis, and putting them back.

#include "ops/slices.hpp"

#include <algorithm>
#include <gradtape/creation.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/shaping.hpp>

#include "core/fail.hpp"
#include "ops/indexing.hpp"
#include "ops/reordering.hpp"
#include "ops/terms.hpp"
#include "tape/recorder.hpp"
#include "tape/rules.hpp"

namespace gradtape {
namespace detail {

Array sliced(const Array& x, int axis, Index start, Index count, Index step) {
  const Layout& layout = x->layout;
  // Whole rows, as in a batch, lie as they did. That spares working out a layout, which is half the cost.
  if (axis == 0 && step == 1 && layout.contiguous && count > 0 && layout.strides[0] > 0) {
    Array rows = view_of(x, layout, start * layout.strides[0]);
    rows->layout.shape[0] = count;
    rows->layout.size = count * layout.strides[0];
    if (count == 1) rows->layout.strides[0] = 0;
    return rows;
  }
  Strides strides = layout.strides;
  strides[axis] *= step;
  const Shape shape = layout.shape.with(axis, count);
  return view_of(x, Layout(shape, strides, layout.dtype), start * layout.strides[axis]);
}

namespace {

/// The attributes of both ops: `count` of the `length` places along `axis`.
struct Stretch {
  static Stretch from(const Attributes& a) { return {static_cast<int>(a[0]), a[1], a[2], a[3], a[4]}; }
  operator Attributes() const { return {axis, length, start, count, step}; }

  int axis;
  Index length;
  Index start;
  Index count;
  Index step;
};

extern Op slice_op;

/// Operands: the values, and the tensor that they go into, or an empty handle for zeros.
constinit Op with_slice_op{
    .name = "with_slice",
    .evaluate =
        [](const Call& call) {
          static constinit NamedKernel kernel("place_slice");
          const Stretch s = Stretch::from(call.attributes);
          const Reordering reordered(&call.layout(call.in[1].defined() ? 1 : 0));
          const Array values = contiguous(reordered(call.in[0].array()));
          const Array x = readable_in_order(reordered(call.in[1].array()));
          const int axis = reordered(s.axis);
          const Layout layout(values->layout.shape.with(axis, s.length), values->layout.dtype);
          call.give(reordered.undo(launch(kernel, {values, scalar(s.start), x}, layout, {axis, s.step})));
        },
    .reverse =
        [](const Reverse& r) {
          if (r.wants(0)) r.give(0, detail::apply(slice_op, {r.grad()}, r.attributes));
          if (!r.wants(1)) return;
          const Stretch s = Stretch::from(r.attributes);
          const Tensor hole =
              broadcast_to(zeros({}, r.output_dtype()), r.output_shape().with(s.axis, s.count));
          r.give(1, detail::apply(r.op, {hole, r.grad()}, r.attributes));
        },
    .reads = each_reads(reads_constants),
    .forward = linear_forward,
    .batch = batch_about_axis,
};

/// A term has the gradient by a slice, and that slice's attributes.
Tensor add_slices(Tensor total, std::span<const Term> terms) {
  const Term& front = terms[0];
  if (terms.size() == 1) {
    const Tensor part =
        total.defined() ? detail::apply(slice_op, {total}, front.attributes) + front.first : front.first;
    return detail::apply(with_slice_op, {part, total}, front.attributes);
  }
  // The places are an operand, so one compiled program serves wherever the slices start.
  const Tensor picks = join_terms(terms, &Term::first, front.kind);
  Shape along;
  for (int axis = 0; axis < picks.ndim(); ++axis) along.push_back(axis == front.kind ? picks.shape(axis) : 1);
  const Array places = unfilled(Layout(along, DType::int64));
  auto* next = reinterpret_cast<Index*>(places->memory());
  for (const Term& term : terms) {
    const Stretch s = Stretch::from(term.attributes);
    for (Index i = 0; i < s.count; ++i) *next++ = s.start + i * s.step;
  }
  const Index length = Stretch::from(front.attributes).length;
  return added_to(std::move(total), scatter_unchecked(picks, Tensor(places), front.kind, length));
}

void reverse_slice(const Reverse& r) {
  const Stretch s = Stretch::from(r.attributes);
  if (s.count == s.length) return r.give(0, detail::apply(r.op, {r.grad()}, s));  // a flip
  if (!is_narrow(s.count, s.length, r.input_shape(0)))
    return r.give(0, detail::apply(with_slice_op, {r.grad(), Tensor()}, s));
  const double share = static_cast<double>(s.count) / static_cast<double>(s.length);
  r.give(0, Term{add_slices, s.axis, share, r.grad(), {}, s});
}

constinit Op slice_op{
    .name = "slice",
    .evaluate =
        [](const Call& call) {
          const Stretch s = Stretch::from(call.attributes);
          call.give(sliced(call.in[0].array(), s.axis, s.start, s.count, s.step));
        },
    .reverse = reverse_slice,
    .reads = each_reads(reads_nothing),
    .forward = linear_forward,
    .batch = batch_about_axis,
};

/// Where a diagonal of the last two axes starts, and how long it is.
struct Diagonal {
  Diagonal(const Shape& shape, Index offset)
      : row(std::max<Index>(-offset, 0)),
        column(std::max<Index>(offset, 0)),
        count(std::min(shape[-2] - row, shape[-1] - column)) {}
  Index row;
  Index column;
  Index count;
};

/// Its attribute is the offset.
constinit Op diagonal_op{
    .name = "diagonal",
    .evaluate =
        [](const Call& call) {
          const Layout& x = call.layout(0);
          const Diagonal d(x.shape, call.attributes[0]);
          Strides strides = x.strides;
          strides[x.rank() - 2] += x.stride(-1);
          call.give(view_of(call.in[0].array(),
                            Layout(x.shape.without(-1).with(-1, d.count), strides, x.dtype),
                            d.row * x.stride(-2) + d.column * x.stride(-1)));
        },
    .reverse =
        [](const Reverse& r) {
          const Shape shape = r.input_shape(0);
          const Diagonal d(shape, r.attributes[0]);
          const Index columns = shape[-1];
          const Stretch flat{shape.size() - 2, shape[-2] * columns, d.row * columns + d.column, d.count,
                             columns + 1};
          r.give(0, reshape(detail::apply(with_slice_op, {r.grad(), Tensor()}, flat), shape));
        },
    .reads = each_reads(reads_nothing),
    .forward = linear_forward,
    .batch = batch_leading_axes,
};

const Registration slice_ops{&slice_op, &with_slice_op, &diagonal_op};

/// Python's rules for `start:stop:step`.
Stretch stretch_of(const char* call, const Tensor& x, Axis axis, Index start, Index stop, Index step) {
  const Shape& shape = layout_of(x, call).shape;
  const int position = resolve_axis(call, axis, shape);
  const Index length = shape[position];
  if (step == 1 && 0 <= start && start < stop && stop <= length)
    return {position, length, start, stop - start, 1};
  if (step == 0) fail("{}: the step cannot be 0", call);
  step = std::clamp(step, -length - 1, length + 1);
  const auto bound = [&](Index i) {
    const Index lowest = step > 0 ? 0 : -1;
    return std::clamp(i < 0 ? i + length : i, lowest, lowest + length);
  };
  const Index span = step > 0 ? bound(stop) - bound(start) : bound(start) - bound(stop);
  const Index count = span <= 0 ? 0 : divide_up(span, std::abs(step));
  return {position, length, count == 0 ? 0 : bound(start), count, count <= 1 ? 1 : step};
}

}  // namespace

Tensor diagonal_within(const Tensor& x, Index offset) { return detail::apply(diagonal_op, {x}, {offset}); }

}  // namespace detail

using namespace detail;

[[gnu::flatten]] Tensor slice(const Tensor& x, Axis axis, std::int64_t start, std::int64_t stop,
                              std::int64_t step) {
  const Stretch s = stretch_of("slice", x, axis, start, stop, step);
  if (s.count == s.length && s.step == 1) return x;
  if (is_bare(x)) return Tensor(sliced(x.array(), s.axis, s.start, s.count, s.step));
  return detail::apply(slice_op, {x}, s);
}

Tensor select(const Tensor& x, Axis axis, std::int64_t index) {
  const Shape& shape = layout_of(x, "select").shape;
  const int position = resolve_axis("select", axis, shape);
  const Index length = shape[position];
  if (index < -length || index >= length)
    fail("select: index {} is out of range for axis {} of {}", index, position, shape);
  const Index start = index < 0 ? index + length : index;
  return reshape(slice(x, position, start, start + 1), shape.without(position));
}

Tensor flip(const Tensor& x, const Axes& axes) {
  const unsigned flipped = resolve_axes("flip", axes, layout_of(x, "flip").shape);
  Tensor result = x;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    if ((flipped >> axis & 1) != 0) result = slice(result, axis, -1, -x.shape(axis) - 1, -1);
  }
  return result;
}

Tensor flip(const Tensor& x) { return flip(x, axes_in_order(layout_of(x, "flip").rank())); }

Tensor with_slice(const Tensor& x, Axis axis, std::int64_t start, std::int64_t stop, const Tensor& values,
                  std::int64_t step) {
  const Stretch stretch = stretch_of("with_slice", x, axis, start, stop, step);
  const Shape hole = x.shape().with(stretch.axis, stretch.count);
  if (!broadcasts_to(layout_of(values, "with_slice").shape, hole)) {
    fail("with_slice: values of shape {} do not fit a slice of shape {}", values.shape(), hole);
  }
  const DType dtype =
      is_floating(x.dtype()) && values.ndim() == 0 ? x.dtype() : std::max(x.dtype(), values.dtype());
  return detail::apply(with_slice_op, {broadcast_to(astype(values, dtype), hole), astype(x, dtype)}, stretch);
}

}  // namespace gradtape
