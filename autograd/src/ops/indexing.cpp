#include "ops/indexing.hpp"

#include <algorithm>
#include <gradtape/creation.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>

#include "core/fail.hpp"
#include "ops/arrays.hpp"
#include "ops/reordering.hpp"
#include "ops/terms.hpp"
#include "tape/recorder.hpp"
#include "tape/rules.hpp"

namespace gradtape {
namespace detail {
namespace {

enum Meaning : Index { as_indices, as_labels, as_lengths };

/// Whether an element is outside [low, high), and is not `ignored`.
bool has_outlier(const Array& indices, Index low, Index high, Index ignored) {
  static constinit NamedKernel kernel("find_outlier");
  const Array found = scalar(false);
  launch_on_cpu(kernel, std::array{Input(indices)}, std::span(&found, 1), {low, high, ignored});
  return *reinterpret_cast<const bool*>(found->memory());
}

/// Passes its int64 operand on if each element is in [low, high), or is the one that is ignored. It is
/// an op so that it also sees the rows of a vmap. Attributes: low, high, the call's name, the
/// elements' meaning, and any ignored value.
void check_range(const Call& call) {
  const Index low = call.attributes[0];
  const Index high = call.attributes[1];
  // Where nothing is ignored, a value that is in range stands in.
  const bool ignores = call.attributes.size() > 4;
  const Index ignored = ignores ? call.attributes[4] : low;
  const Array& indices = call.in[0].array();
  const bool is_sound =
      ignores || low < high ? !has_outlier(indices, low, high, ignored) : indices->layout.size == 0;
  if (is_sound) return call.give(indices);

  const Tensor plain(indices);
  const std::span values = plain.view<Index>();
  const Index value = *std::find_if(values.begin(), values.end(), [&](Index index) {
    return (index < low || index >= high) && !(ignores && index == ignored);
  });
  const auto* name = reinterpret_cast<const char*>(call.attributes[2]);  // NOLINT(performance-no-int-to-ptr)
  if (call.attributes[3] == as_lengths)
    fail("{}: length {} is out of range for {} steps", name, value, high - 1);
  if (call.attributes[3] == as_labels) fail("{}: label {} is out of range for {} classes", name, value, high);
  fail("{}: index {} is out of range for an axis of size {}", name, value, high);
}

constinit Op check_range_op{.name = "check_range", .evaluate = check_range, .batch = batch_leading_axes};

Tensor as_int64(const char* call, Meaning meaning, const Tensor& indices) {
  const DType dtype = layout_of(indices, call).dtype;
  if (dtype != DType::int64 && dtype != DType::uint8) {
    fail("{}: {} must be integers, but are {}; convert them with astype", call,
         std::array{"indices", "labels", "lengths"}.at(meaning), dtype);
  }
  return astype(indices, DType::int64);
}

Tensor in_range(const char* call, Meaning meaning, const Tensor& indices, Index low, Index high,
                std::optional<Index> ignored = {}) {
  Attributes attributes{low, high, reinterpret_cast<Index>(call), meaning};
  if (ignored) attributes.push_back(*ignored);
  return detail::apply(check_range_op, {as_int64(call, meaning, indices)}, attributes);
}

/// The indices, in the shape of the picks.
Array spread_indices(const Call& call, const Shape& picks) {
  return view_of(call.in[1].array(), broadcast(call.layout(1), picks));
}

extern Op take_op;

/// `picks` added into zeros that have `length` places along `axis`. Many picks for few places go in blocks,
/// each to a table of its own, so that a thread reads only the picks that it made.
Array scattered_sums(const Array& picks, const Array& indices, int axis, Index length) {
  static constinit NamedKernel kernel("scatter");
  constexpr Index blocks = 4;
  const Layout& given = picks->layout;
  const Shape table = given.shape.with(axis, length);
  const AboutAxis about(given.shape, axis);
  if (about.outer == 1 && given.size >= 65536 && about.length % blocks == 0 && about.length / 8 >= length) {
    const Shape apart{blocks, about.length / blocks, about.inner};
    const std::optional<Layout> own_picks = reshape(given, apart);
    const std::optional<Layout> own_indices = reshape(indices->layout, apart);
    if (own_picks && own_indices) {
      const Tensor tables(launch(kernel, {view_of(picks, *own_picks), view_of(indices, *own_indices)},
                                 Layout(apart.with(1, length), given.dtype), {1}));
      return reshaped(sum(tables, 0).array(), table);
    }
  }
  return launch(kernel, {picks, indices}, Layout(table, given.dtype), {axis});
}

/// Adds picks into zeros. Operands: the picks, the indices. Attributes: the axis, and its length in the
/// result.
constinit Op scatter_op{
    .name = "scatter_add",
    .evaluate =
        [](const Call& call) {
          const Array indices = spread_indices(call, call.layout(0).shape);
          const Layout& given = call.layout(0);
          const Reordering reordered(indices->layout.dense ? &indices->layout
                                     : given.dense         ? &given
                                                           : nullptr);
          const Array picks = readable_in_order(reordered(call.in[0].array()));
          call.give(reordered.undo(
              scattered_sums(picks, reordered(indices), reordered(call.attributes[0]), call.attributes[1])));
        },
    .reverse =
        [](const Reverse& r) {
          r.give(0, detail::apply(take_op, {r.grad(), r.input(1)}, {r.attributes[0]}));
        },
    .reads = each_reads(reads_constants),
    .forward = linear_forward,
    .batch = batch_about_axis,
};

/// Rows that look into one table are laid end to end, so that the table is not copied for each.
void batch_take(const BatchCall& call) {
  if (call.is_batched(0)) return batch_about_axis(call);
  const auto axis = static_cast<int>(call.attributes[0]);
  const Tensor picks = detail::apply(
      call.op, {call.in[0], flatten(moveaxis(call.in[1], 0, axis), axis, axis + 1)}, call.attributes);
  const Shape apart = picks.shape().with(axis, call.in[1].shape(axis + 1)).inserting(axis, call.rows);
  call.out[0] = moveaxis(reshape(picks, apart), axis, 0);
}

constinit NamedKernel take_kernel("take");

/// The picks, if they can be taken at once and the indices turn out to be in range. Otherwise nothing.
Array taken_while_checking(const Array& table, const Array& indices, const Layout& picks, int axis) {
  if (launcher.trace != nullptr || !launcher.is_direct(picks.size) ||
      std::min(picks.size, table->layout.size) == 0)
    return {};
  const std::array results{unreserved(picks), scalar(false)};
  launch_on_cpu(take_kernel, std::array{Input(table), Input(indices)}, results, {axis});
  return *reinterpret_cast<const bool*>(results[1]->memory()) ? Array() : results[0];
}

void evaluate_take(const Call& call) {
  const auto given_axis = static_cast<int>(call.attributes[0]);
  const Layout& given = call.layout(0);
  const Array indices = spread_indices(call, given.shape.with(given_axis, call.layout(1).shape[given_axis]));
  // The picks lie as the indices do, if each has its own, and otherwise as the table does, unless that makes
  // short rows. A table that lies crosswise to them is copied, unless little of it is read.
  const Index size = indices->layout.size;
  const bool follows_table = given.dense && !given.contiguous && size / 4 <= given.size &&
                             indices->layout.shape[static_cast<int>(given.memory_order()[-1])] >= 8;
  const Reordering reordered(indices->layout.dense ? &indices->layout : follows_table ? &given : nullptr);
  Array table = reordered(call.in[0].array());
  if (size > given.size / 4) table = readable_in_order(table);
  const Array places = reordered(indices);
  const Layout picks(places->layout.shape, given.dtype);
  const int axis = reordered(given_axis);
  if (call.attributes.size() > 1) {
    if (Array taken = taken_while_checking(table, places, picks, axis))
      return call.give(reordered.undo(std::move(taken)));
    const Index length = given.shape[given_axis];
    detail::apply(check_range_op, {call.in[1]}, {-length, length, call.attributes[1], as_indices});
  }
  call.give(reordered.undo(launch(take_kernel, {table, places}, picks, {axis})));
}

/// A term has the gradient by some picks, their indices, and the attributes of `scatter_op`.
Tensor add_picks(Tensor total, std::span<const Term> terms) {
  const auto axis = static_cast<int>(terms[0].attributes[0]);
  return added_to(std::move(total), detail::apply(scatter_op,
                                                  {join_terms(terms, &Term::first, axis),
                                                   join_terms(terms, &Term::second, axis)},
                                                  terms[0].attributes));
}

void reverse_take(const Reverse& r) {
  const auto axis = static_cast<int>(r.attributes[0]);
  const Index length = r.input_shape(0)[axis];
  const Index count = r.input(1).shape(axis);
  if (!is_narrow(count, length, r.input_shape(0)))
    return r.give(0, detail::apply(scatter_op, {r.grad(), r.input(1)}, {axis, length}));
  // Indices can be joined if they are broadcast along the same axes.
  int kind = axis;
  for (int i = 0; i < r.input(1).ndim(); ++i)
    kind = 2 * kind + static_cast<int>(i != axis && r.input(1).shape(i) == 1);
  const double share = static_cast<double>(count) / static_cast<double>(length);
  r.give(0, Term{add_picks, kind, share, r.grad(), r.input(1), {axis, length}});
}

/// Operands: the table, the indices. Attributes: the axis and, if the indices are yet to be checked, the
/// call's name.
constinit Op take_op{
    .name = "take",
    .evaluate = evaluate_take,
    .reverse = reverse_take,
    .reads = each_reads(reads_constants),
    .forward = linear_forward,
    .batch = batch_take,
};

const Registration indexing_ops{&take_op, &scatter_op, &check_range_op};

/// The position of `axis`, in a tensor that `indices` must match in its number of axes.
int aligned_axis(const char* call, const Tensor& x, const Tensor& indices, Axis axis) {
  if (layout_of(indices, call).rank() != layout_of(x, call).rank()) {
    fail("{}: the indices need as many axes as the tensor: {} and {}", call, indices.shape(), x.shape());
  }
  return resolve_axis(call, axis, x.shape());
}

}  // namespace

Tensor checked_labels(const char* call, const Tensor& labels, std::int64_t classes,
                      std::optional<std::int64_t> ignored) {
  return in_range(call, as_labels, labels, 0, classes, ignored);
}

Tensor checked_lengths(const char* call, const Tensor& lengths, std::int64_t steps) {
  return in_range(call, as_lengths, lengths, 0, steps + 1);
}

Tensor checked_rows(const char* call, const Tensor& indices, std::int64_t rows) {
  return in_range(call, as_indices, indices, 0, rows);
}

Tensor take_unchecked(const Tensor& x, const Tensor& indices, int axis) {
  return detail::apply(take_op, {x, indices}, {axis});
}

Tensor scatter_unchecked(const Tensor& picks, const Tensor& indices, int axis, std::int64_t length) {
  return detail::apply(scatter_op, {picks, indices}, {axis, length});
}

}  // namespace detail

using namespace detail;

Tensor take(const Tensor& x, const Tensor& indices, Axis axis) {
  const Shape& shape = layout_of(x, "take").shape;
  const int position = resolve_axis("take", axis, shape);
  const Tensor checked = in_range("take", as_indices, indices, -shape[position], shape[position]);
  // The check has read the index, so one slice can be a view.
  if (checked.ndim() == 0 && !is_batched(checked)) return select(x, position, checked.item<Index>());
  Shape along;
  Shape result;
  for (int i = 0; i < shape.size(); ++i) {
    along.push_back(i == position ? indices.size() : 1);
    for (const Index size : i == position ? indices.shape() : Shape{shape[i]}) result.push_back(size);
  }
  return reshape(take_unchecked(x, reshape(checked, along), position), result);
}

Tensor take_along_axis(const Tensor& x, const Tensor& indices, Axis axis) {
  const char* const call = "take_along_axis";
  const int position = aligned_axis(call, x, indices, axis);
  const Shape table = broadcast_shapes(call, x.shape(), indices.shape().with(position, x.shape(position)));
  return detail::apply(take_op, {broadcast_to(x, table), as_int64(call, as_indices, indices)},
                       {position, reinterpret_cast<Index>(call)});
}

Tensor scatter_add(const Tensor& x, const Tensor& indices, const Tensor& values, Axis axis) {
  const int position = aligned_axis("scatter_add", x, indices, axis);
  const Index length = x.shape(position);
  const Shape given =
      broadcast_shapes("scatter_add", indices.shape(), layout_of(values, "scatter_add").shape);
  if (given.size() != x.ndim() || !broadcasts_to(given.with(position, length), x.shape())) {
    fail("scatter_add: indices {} and values {} do not fit {} beside axis {}", indices.shape(),
         values.shape(), x.shape(), position);
  }
  const Tensor places = broadcast_to(in_range("scatter_add", as_indices, indices, -length, length),
                                     indices.shape().with(position, given[position]));
  const DType dtype =
      is_floating(x.dtype()) && values.ndim() == 0 ? x.dtype() : std::max(x.dtype(), values.dtype());
  const Tensor picks =
      broadcast_to(astype(values, std::max(dtype, DType::int64)), x.shape().with(position, given[position]));
  return astype(x + scatter_unchecked(picks, places, position, length), dtype);
}

Tensor one_hot(const Tensor& labels, std::int64_t classes, DType dtype) {
  if (classes < 1) fail("one_hot: there must be at least one class, got {}", classes);
  const Tensor columns = expand_dims(checked_labels("one_hot", labels, classes), -1);
  const Tensor picks = ones(columns.shape(), dtype < DType::int64 ? DType::float32 : dtype, columns.device());
  return astype(scatter_unchecked(picks, columns, labels.ndim(), classes), dtype);
}

}  // namespace gradtape
