#include <algorithm>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>

#include "core/fail.hpp"
#include "ops/indexing.hpp"
#include "ops/reordering.hpp"
#include "tape/op.hpp"

namespace gradtape {
namespace detail {
namespace {

/// The first positions of a stable sort along the last axis. Attributes: how many, and whether it descends.
constinit Op argsort_op{
    .name = "argsort",
    .evaluate =
        [](const Call& call) {
          static constinit NamedKernel kernel("argsort");
          call.give(once_for_repeats(call.in[0].array(), call.layout(0).rank() - 1, [&](const Array& x) {
            const Layout layout(x->layout.shape.with(-1, call.attributes[0]), DType::int64);
            return launch(kernel, {contiguous(x)}, layout, call.attributes);
          }));
        },
    .batch = batch_leading_axes,
};

const Registration sorting_ops{&argsort_op};

Tensor first_positions(const Tensor& x, int axis, Index count, bool descending) {
  return moveaxis(detail::apply(argsort_op, {moveaxis(x, axis, -1)}, {count, descending}), -1, axis);
}

}  // namespace
}  // namespace detail

using namespace detail;

Tensor argsort(const Tensor& x, Axis axis, bool descending) {
  const int position = resolve_axis("argsort", axis, layout_of(x, "argsort").shape);
  return first_positions(x, position, x.shape(position), descending);
}

Tensor sort(const Tensor& x, Axis axis, bool descending) {
  const int position = resolve_axis("sort", axis, layout_of(x, "sort").shape);
  return take_unchecked(x, argsort(x, position, descending), position);
}

TopK topk(const Tensor& x, std::int64_t k, Axis axis, bool largest) {
  const int position = resolve_axis("topk", axis, layout_of(x, "topk").shape);
  if (k < 0 || k > x.shape(position))
    fail("topk: cannot take {} elements along axis {} of {}", k, position, x.shape());
  const Tensor indices = first_positions(x, position, k, largest);
  return {take_unchecked(x, indices, position), indices};
}

}  // namespace gradtape
