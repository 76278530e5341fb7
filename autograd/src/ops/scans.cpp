// Ops that go along one axis in order: the places of extremes, and running sums.

#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>

#include "core/fail.hpp"
#include "ops/promotion.hpp"
#include "ops/reordering.hpp"
#include "tape/rules.hpp"

namespace gradtape {
namespace detail {
namespace {

/// Runs a kernel along the axis that is the first attribute, where its result has `length` elements.
void scan(const Kernel& kernel, const Call& call, Index length, DType dtype) {
  call.give(
      once_for_repeats(call.in[0].array(), static_cast<int>(call.attributes[0]), [&](const Array& given) {
        const Reordering reordered(&given->layout);
        const Array x = contiguous(reordered(given));
        const int axis = reordered(call.attributes[0]);
        const AboutAxis about(x->layout.shape, axis);
        return reordered.undo(launch(kernel, {x}, Layout(x->layout.shape.with(axis, length), dtype),
                                     {about.outer, about.length, about.inner}));
      }));
}

constinit NamedKernel argmax_kernel("argmax");
constinit Op argmax_op{
    .name = "argmax",
    .evaluate = [](const Call& call) { scan(argmax_kernel, call, 1, DType::int64); },
    .batch = batch_about_axis,
};

constinit NamedKernel argmin_kernel("argmin");
constinit Op argmin_op{
    .name = "argmin",
    .evaluate = [](const Call& call) { scan(argmin_kernel, call, 1, DType::int64); },
    .batch = batch_about_axis,
};

constinit NamedKernel cumulative_sum_kernel("cumulative_sum");
constinit Op cumulative_sum_op{
    .name = "cumulative_sum",
    .evaluate =
        [](const Call& call) {
          scan(cumulative_sum_kernel, call, call.in[0].shape(static_cast<int>(call.attributes[0])),
               call.layout(0).dtype);
        },
    .reverse =
        [](const Reverse& r) {
          const Index axis = r.attributes[0];
          r.give(0, flip(cumulative_sum(flip(r.grad(), axis), axis), axis));
        },
    .reads = each_reads(reads_nothing),
    .forward = linear_forward,
    .batch = batch_about_axis,
};

const Registration scan_ops{&argmax_op, &argmin_op, &cumulative_sum_op};

Tensor apply_search(const Op& op, const Tensor& x, Axis axis, bool keepdims) {
  const int position = resolve_axis(op.name, axis, layout_of(x, op.name).shape);
  if (x.shape(position) == 0)
    fail("{}: there is no element to choose along axis {} of {}", op.name, position, x.shape());
  const Tensor found = detail::apply(op, {x}, {position});
  return keepdims ? found : squeeze(found, position);
}

}  // namespace
}  // namespace detail

using namespace detail;

Tensor argmax(const Tensor& x, Axis axis, bool keepdims) {
  return apply_search(argmax_op, x, axis, keepdims);
}
Tensor argmin(const Tensor& x, Axis axis, bool keepdims) {
  return apply_search(argmin_op, x, axis, keepdims);
}
Tensor argmax(const Tensor& x) { return argmax(flatten(x), 0); }
Tensor argmin(const Tensor& x) { return argmin(flatten(x), 0); }

Tensor cumulative_sum(const Tensor& x, Axis axis) {
  const Tensor wide = widened("cumulative_sum", x);
  return detail::apply(cumulative_sum_op, {wide}, {resolve_axis("cumulative_sum", axis, x.shape())});
}

}  // namespace gradtape
