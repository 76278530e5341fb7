// Pooling to a given size. Where the size does not divide the image's, neighbouring windows overlap.

#include <algorithm>
#include <gradtape/creation.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>

#include "core/fail.hpp"
#include "ops/promotion.hpp"
#include "ops/reordering.hpp"
#include "ops/windows.hpp"
#include "tape/rules.hpp"

namespace gradtape {

using namespace detail;

namespace {

/// Cuts an axis into equal windows, and sums the places that each touches. Touching is mutual, so its
/// transpose is the same op with the two sizes exchanged. Attributes: the axis, and the number of windows.
constinit Op window_sums_op{
    .name = "window_sums",
    .evaluate =
        [](const Call& call) {
          static constinit NamedKernel kernel("window_sums");
          const Reordering reordered(&call.layout(0));
          const Array x = contiguous(reordered(call.in[0].array()));
          const int axis = reordered(call.attributes[0]);
          const AboutAxis about(x->layout.shape, axis);
          const Layout sums(x->layout.shape.with(axis, call.attributes[1]), x->layout.dtype);
          call.give(reordered.undo(
              launch(kernel, {x}, sums, {about.outer, about.length, about.inner, call.attributes[1]})));
        },
    .reverse =
        [](const Reverse& r) {
          const Index axis = r.attributes[0];
          r.give(0, detail::apply(r.op, {r.grad()}, {axis, r.input_shape(0)[static_cast<int>(axis)]}));
        },
    .reads = each_reads(reads_nothing),
    .forward = linear_forward,
    .batch = batch_about_axis,
};

const Registration adaptive_pooling_ops{&window_sums_op};

Tensor window_sums(const Tensor& images, Size2 size) {
  return detail::apply(window_sums_op, {detail::apply(window_sums_op, {images}, {2, size.height})},
                       {3, size.width});
}

}  // namespace

Tensor adaptive_avg_pool2d(const Tensor& x, Size2 size) {
  const Shape& images = image_shape("adaptive_avg_pool2d", x);
  if (std::min({size.height, size.width, images[2], images[3]}) < 1) {
    fail("adaptive_avg_pool2d: neither the images nor the output can be empty: {} to {}", images,
         Shape{size.height, size.width});
  }
  if (size == Size2(1)) return mean(x, {2, 3}, true);
  const DType dtype = common_real_dtype({&x});
  const Tensor areas = window_sums(ones({1, 1, images[2], images[3]}, dtype, x.device()), size);
  return window_sums(astype(x, dtype), size) / areas;
}

}  // namespace gradtape
