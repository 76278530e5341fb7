// Padding, rolling, tiling, triangles and diagonals. All but the triangles are made of simpler ops.

#include <algorithm>
#include <gradtape/creation.hpp>
#include <gradtape/shaping.hpp>
#include <limits>

#include "core/fail.hpp"
#include "ops/reordering.hpp"
#include "ops/slices.hpp"
#include "tape/rules.hpp"

namespace gradtape {

using namespace detail;

namespace {

/// `offset`, brought within the last two axes of `x`, where that changes nothing.
Index diagonal_offset(const char* call, const Tensor& x, Index offset) {
  if (layout_of(x, call).rank() < 2) fail("{}: expected at least 2 axes, got {}", call, x.shape());
  return std::clamp(offset, -x.shape(-2), x.shape(-1));
}

/// Zeros the elements on one side of a diagonal. Attributes: its offset, and whether the upper side is kept.
constinit Op triangle_op{
    .name = "triangle",
    .evaluate =
        [](const Call& call) {
          static constinit NamedKernel kernel("triangle");
          const Layout& layout = call.layout(0);
          const Index offset = call.attributes[0];
          const bool is_upper = call.attributes[1] != 0;
          const auto kept = [](const Tensor& x, const Attributes& attributes) {
            return Tensor(
                launch(kernel, {readable_in_order(x.array())}, Layout(x.shape(), x.dtype()), attributes));
          };
          const Tensor x(call.in[0].array());
          const bool is_transposed = layout.stride(-2) == 1 && layout.stride(-1) > 1;
          call.out[0] =
              is_transposed ? transpose(kept(transpose(x), {-offset, !is_upper})) : kept(x, call.attributes);
        },
    .reverse = [](const Reverse& r) { r.give(0, detail::apply(r.op, {r.grad()}, r.attributes)); },
    .reads = each_reads(reads_nothing),
    .forward = linear_forward,
    .batch = batch_leading_axes,
};

const Registration arranging_ops{&triangle_op};

Tensor triangle(const char* call, const Tensor& x, Index offset, bool is_upper) {
  return detail::apply(triangle_op, {x}, {diagonal_offset(call, x, offset), is_upper});
}

}  // namespace

Tensor pad(const Tensor& x, const std::vector<std::pair<std::int64_t, std::int64_t>>& widths, double value) {
  const Layout& layout = layout_of(x, "pad");
  if (std::ssize(widths) > layout.rank()) {
    fail("pad: {} pairs of widths are too many for shape {}", widths.size(), layout.shape);
  }
  const Tensor filler = full({}, value, layout.dtype);
  Tensor result = x;
  int axis = layout.rank() - static_cast<int>(widths.size());
  for (const auto& [before, after] : widths) {
    constexpr Index widest = std::numeric_limits<Index>::max() / 4;
    if (std::min(before, after) < 0 || std::max(before, after) > widest) {
      fail("pad: cannot add {} and {} elements to axis {}; use slice to remove some", before, after, axis);
    }
    const auto margin = [&](Index width) { return broadcast_to(filler, result.shape().with(axis, width)); };
    if (before + after > 0) result = concat({margin(before), result, margin(after)}, axis);
    ++axis;
  }
  return result;
}

Tensor roll(const Tensor& x, std::int64_t shift, Axis axis) {
  const int position = resolve_axis("roll", axis, layout_of(x, "roll").shape);
  const Index length = x.shape(position);
  if (length == 0 || shift % length == 0) return x;
  const Index moved = (shift % length + length) % length;
  const Tensors parts = split_sizes(x, {length - moved, moved}, position);
  return concat({parts[1], parts[0]}, position);
}

Tensor roll(const Tensor& x, std::int64_t shift) {
  const Shape& shape = layout_of(x, "roll").shape;
  return reshape(roll(flatten(x), shift, 0), shape);
}

Tensor tile(const Tensor& x, const Shape& repetitions) {
  Shape shape = layout_of(x, "tile").shape;
  while (shape.size() < repetitions.size()) shape = shape.inserting(0, 1);
  Tensor result = x;
  for (int i = 1; i <= repetitions.size(); ++i) {
    const Index times = repetitions[-i];
    if (times < 0) fail("tile: the repetitions cannot be negative, got {}", repetitions);
    if (times == 1) continue;
    // The other axes are merged only to make room for a new one, since merging those of a view may copy it.
    const bool has_room = shape.size() <= Shape::max_rank / 2;
    const Shape merged{Shape(shape.begin(), shape.end() - i).elements(),
                       Shape(shape.end() - i, shape.end()).elements()};
    const Shape& around = has_room ? shape : merged;
    const int axis = has_room ? shape.size() - i : 1;
    result = broadcast_to(reshape(result, around.inserting(axis, 1)), around.inserting(axis, times));
    shape[-i] = Shape{shape[-i], times}.elements();
  }
  return reshape(result, shape);
}

Tensor tril(const Tensor& x, std::int64_t offset) { return triangle("tril", x, offset, /*is_upper=*/false); }

Tensor triu(const Tensor& x, std::int64_t offset) { return triangle("triu", x, offset, /*is_upper=*/true); }

Tensor diagonal(const Tensor& x, std::int64_t offset) {
  return diagonal_within(x, diagonal_offset("diagonal", x, offset));
}

}  // namespace gradtape
