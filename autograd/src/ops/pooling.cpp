// Pooling. The attributes are a Window, and then the height and width of the output.

#include "ops/pooling.hpp"

#include <algorithm>
#include <gradtape/creation.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>
#include <gradtape/tape.hpp>

#include "core/fail.hpp"
#include "ops/arrays.hpp"
#include "ops/promotion.hpp"
#include "ops/windows.hpp"
#include "tape/rules.hpp"

namespace gradtape {
namespace detail {
namespace {

/// The first operand's batch and channels, at another size.
Layout resized(const Call& call, Index height, Index width) {
  return cpu::channels_last(call.layout(0).shape.with(2, height).with(3, width), call.layout(0).dtype);
}

extern Op pool_spread_op;

/// Operands: images, and the tap to take from each window, or an empty handle for the sum of all.
constinit Op pool_collect_op{
    .name = "pool_collect",
    .evaluate =
        [](const Call& call) {
          static constinit NamedKernel kernel("pool_collect");
          call.give(launch(kernel, {as_channels_last(call.in[0]), as_channels_last(call.in[1])},
                           pooled_layout(call), call.attributes));
        },
    .reverse =
        [](const Reverse& r) {
          r.give(0, detail::apply(pool_spread_op, {r.grad(), r.input(1)}, r.attributes));
        },
    .reads = each_reads(reads_constants),
    .forward =
        [](const Tangent& t) {
          t.give(detail::apply(t.op, {t.of(0), t.input(1)}, t.attributes));
        },
    .batch = [](const BatchCall& call) { batch_as_more_images(call, 2); },
};

/// Its transpose.
constinit Op pool_spread_op{
    .name = "pool_spread",
    .evaluate =
        [](const Call& call) {
          static constinit NamedKernel kernel("pool_spread");
          const cpu::Window window = cpu::Window::from(call.attributes);
          call.give(launch(kernel, {as_channels_last(call.in[0]), as_channels_last(call.in[1])},
                           resized(call, window.height, window.width), call.attributes));
        },
    .reverse =
        [](const Reverse& r) {
          r.give(0, detail::apply(pool_collect_op, {r.grad(), r.input(1)}, r.attributes));
        },
    .reads = each_reads(reads_constants),
    .forward =
        [](const Tangent& t) {
          t.give(detail::apply(t.op, {t.of(0), t.input(1)}, t.attributes));
        },
    .batch = [](const BatchCall& call) { batch_as_more_images(call, 2); },
};

/// Its second result is the taps that won.
constinit Op max_pool_op{
    .name = "max_pool2d",
    .evaluate =
        [](const Call& call) {
          static constinit NamedKernel kernel("max_pool2d");
          const auto [largest, taps] = launch_several(kernel, {as_channels_last(call.in[0])}, call.attributes,
                                                      pooled_layout(call), pooled_layout(call));
          call.give(largest);
          call.give(taps, 1);
        },
    .reverse =
        [](const Reverse& r) {
          r.give(0, detail::apply(pool_spread_op, {r.grad(), stop_gradient(r.output(1))}, r.attributes));
        },
    .reads = each_reads(reads_outputs),
    .forward =
        [](const Tangent& t) {
          t.give(detail::apply(pool_collect_op, {t.of(0), stop_gradient(t.output(1))}, t.attributes));
        },
    .batch = [](const BatchCall& call) { batch_as_more_images(call, 1); },
};

const Registration pooling_ops{&pool_collect_op, &pool_spread_op, &max_pool_op};

Attributes pooling_attributes(const char* call, const Tensor& x, Size2 kernel, const Pooling& options) {
  const Shape& images = image_shape(call, x);
  const Size2 stride{options.stride.height == 0 ? kernel.height : options.stride.height,
                     options.stride.width == 0 ? kernel.width : options.stride.width};
  const cpu::Window window =
      make_window(call, {images[2], images[3]}, kernel, {.stride = stride, .padding = options.padding});
  if (2 * options.padding.height > kernel.height || 2 * options.padding.width > kernel.width) {
    fail("{}: the padding can be at most half the kernel, got {} and {}", call,
         Shape{options.padding.height, options.padding.width}, Shape{kernel.height, kernel.width});
  }
  const Size2 size = output_size(call, window, options.ceil_mode);
  Attributes attributes = window;
  attributes.push_back(size.height);
  attributes.push_back(size.width);
  return attributes;
}

/// The taps of each window along one axis that lie within the padded image.
Tensor taps_inside(const cpu::Slide& slide, Index size, Index outputs, DType dtype) {
  return minimum(size + 2 * slide.padding - arange(outputs, dtype) * slide.stride, slide.taps);
}

}  // namespace

Attributes max_pooling_attributes(const char* call, const Tensor& x, Size2 kernel, const Pooling& options) {
  const Attributes attributes = pooling_attributes(call, x, kernel, options);
  if (kernel.height * kernel.width > 1 << 24)
    fail("{}: a window has at most {} elements; use max", call, 1 << 24);
  return attributes;
}

Layout pooled_layout(const Call& call) { return resized(call, call.attributes[11], call.attributes[12]); }

Tensor max_pooled(const Tensor& x, const Attributes& attributes) {
  return apply_several<2>(max_pool_op, {x}, attributes)[0];
}

}  // namespace detail

using namespace detail;

Tensor max_pool2d(const Tensor& x, Size2 kernel, const Pooling& options) {
  const Attributes attributes = max_pooling_attributes("max_pool2d", x, kernel, options);
  const DType working = is_floating(x.dtype()) ? x.dtype() : DType::float64;
  return astype(max_pooled(astype(x, working), attributes), x.dtype());
}

Tensor avg_pool2d(const Tensor& x, Size2 kernel, const Pooling& options) {
  const Attributes attributes = pooling_attributes("avg_pool2d", x, kernel, options);
  const Tensor sums =
      detail::apply(pool_collect_op, {astype(x, common_real_dtype({&x})), Tensor()}, attributes);
  if (!options.ceil_mode) return sums / (kernel.height * kernel.width);
  const cpu::Window w = cpu::Window::from(attributes);
  return sums / (expand_dims(taps_inside(w.down, w.height, sums.shape(2), sums.dtype()), 1) *
                 taps_inside(w.across, w.width, sums.shape(3), sums.dtype()))
                    .to(x.device());
}

}  // namespace gradtape
