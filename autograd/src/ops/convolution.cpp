// A convolution is bilinear, and so are its two transposes. Each one's derivatives are made of the other
// two, so three ops give every order. Their attributes are a Window.

#include <algorithm>
#include <gradtape/creation.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>

#include "core/fail.hpp"
#include "cpu/convolution_plan.hpp"
#include "cpu/matmul_plan.hpp"
#include "ops/arrays.hpp"
#include "ops/promotion.hpp"
#include "ops/windows.hpp"
#include "tape/rules.hpp"

namespace gradtape {
namespace detail {
namespace {

using cpu::Window;

extern Op convolution_op;
extern Op transposed_convolution_op;
extern Op filter_gradient_op;

/// The weights in the order that the kernel reads them. For the transpose, inputs and outputs change
/// places and the taps are reversed.
Array packed_filters(const Array& weight, Index groups, bool is_transposed, bool as_points) {
  static constinit NamedKernel kernel("pack_filters");
  const Layout& w = weight->layout;
  const Shape grouped{groups, w.shape[0] / groups, w.shape[1], w.shape[2] * w.shape[3]};
  const Layout filters =
      permute(Layout(grouped, w.dtype), is_transposed ? Shape{0, 2, 1, 3} : axes_in_order(4));
  const Shape shape = as_points ? filters.shape.with(3, cpu::winograd_points) : filters.shape;
  const int across = cpu::is_depthwise(groups, groups * shape[1], groups * shape[2]) ? 0 : 1;
  return launch(kernel, {view_of(contiguous(weight), filters)},
                Layout(shape.with(across, cpu::packed_width(shape[across])), w.dtype), {is_transposed});
}

/// Operands: images, weights, an optional bias.
void convolve(const Kernel& kernel, const Call& call, Index channels, Size2 size) {
  const Layout result =
      cpu::channels_last({call.layout(0).shape[0], channels, size.height, size.width}, call.layout(0).dtype);
  if (result.size == 0) return call.give(unfilled(result));
  const Window window = Window::from(call.attributes);
  const bool is_transposed = &call.op == &transposed_convolution_op;
  const bool by_winograd = cpu::suits_winograd(window, call.layout(0), result);
  const Array filters = packed_filters(call.in[1].array(), window.groups, is_transposed, by_winograd);
  const Array bias = contiguous(call.in[2]);
  if (!by_winograd) return call.give(launch(kernel, {call.in[0], filters, bias}, result, call.attributes));

  static constinit NamedKernel winograd_kernel("winograd");
  const auto padding = [&](const cpu::Slide& s) {
    return is_transposed ? s.span() - 1 - s.padding : s.padding;
  };
  call.give(launch(winograd_kernel, {as_channels_last(call.in[0]), filters, bias}, result,
                   {padding(window.down), padding(window.across)}));
}

Tensor as_channel_vector(const Tensor& bias) { return reshape(bias, {-1, 1, 1}); }

/// Down the columns first, which can be done image by image while the gradient is in the cache.
Tensor bias_gradient(const Tensor& grad) { return sum(sum(grad, 2), {0, 2}); }

void forward_bilinear(const Tangent& t) {
  const auto product = [&](const Tensor& a, const Tensor& b) {
    return t.input_count() == 3 ? detail::apply(t.op, {a, b, Tensor()}, t.attributes)
                                : detail::apply(t.op, {a, b}, t.attributes);
  };
  if (t.of(0).defined()) t.give(product(t.of(0), t.input(1)));
  if (t.of(1).defined()) t.give(product(t.input(0), t.of(1)));
  if (t.input_count() == 3 && t.of(2).defined()) t.give(as_channel_vector(t.of(2)));
}

constexpr std::array<unsigned, 4> bilinear_reads{reads_input(1), reads_input(0), reads_nothing};

constinit Op convolution_op{
    .name = "conv2d",
    .evaluate =
        [](const Call& call) {
          static constinit NamedKernel kernel("conv2d");
          convolve(kernel, call, call.layout(1).shape[0],
                   output_size("conv2d", Window::from(call.attributes)));
        },
    .reverse =
        [](const Reverse& r) {
          if (r.wants(0))
            r.give(0,
                   detail::apply(transposed_convolution_op, {r.grad(), r.input(1), Tensor()}, r.attributes));
          if (r.wants(1)) r.give(1, detail::apply(filter_gradient_op, {r.input(0), r.grad()}, r.attributes));
          if (r.wants(2)) r.give(2, bias_gradient(r.grad()));
        },
    .reads = bilinear_reads,
    .forward = forward_bilinear,
    .batch = [](const BatchCall& call) { batch_as_more_images(call, 1); },
};

constinit Op transposed_convolution_op{
    .name = "conv_transpose2d",
    .evaluate =
        [](const Call& call) {
          static constinit NamedKernel kernel("conv_transpose2d");
          const Window window = Window::from(call.attributes);
          convolve(kernel, call, call.layout(1).shape[1] * window.groups, {window.height, window.width});
        },
    .reverse =
        [](const Reverse& r) {
          if (r.wants(0))
            r.give(0, detail::apply(convolution_op, {r.grad(), r.input(1), Tensor()}, r.attributes));
          if (r.wants(1)) r.give(1, detail::apply(filter_gradient_op, {r.grad(), r.input(0)}, r.attributes));
          if (r.wants(2)) r.give(2, bias_gradient(r.grad()));
        },
    .reads = bilinear_reads,
    .forward = forward_bilinear,
    .batch = [](const BatchCall& call) { batch_as_more_images(call, 1); },
};

/// Operands: a convolution's images, and the gradient by its result.
void evaluate_filter_gradient(const Call& call) {
  static constinit NamedKernel kernel("filter_gradient");
  static constinit NamedKernel winograd_kernel("winograd_filter_gradient");
  const Window window = Window::from(call.attributes);
  const Layout& grad = call.layout(1);
  const Shape filters{call.layout(0).shape[1] / window.groups, window.down.taps, window.across.taps,
                      grad.shape[1]};
  if (grad.size == 0)
    return call.give(zeros(filters.without(3).inserting(0, filters[3]), grad.dtype).array());
  const Index parts = cpu::filter_gradient_parts(filters.elements(), grad);
  const Layout result(filters.inserting(0, parts), grad.dtype);
  const Array rows = as_channels_last(call.in[1]);
  const Tensor sums(cpu::suits_winograd(window, call.layout(0), grad)
                        ? launch(winograd_kernel, {as_channels_last(call.in[0]), rows}, result,
                                 {window.down.padding, window.across.padding})
                        : launch(kernel, {call.in[0], rows}, result, call.attributes));
  call.give(contiguous(permute_dims(sum(sums, 0), {3, 0, 1, 2})));
}

constinit Op filter_gradient_op{
    .name = "conv2d_filter_gradient",
    .evaluate = evaluate_filter_gradient,
    .reverse =
        [](const Reverse& r) {
          if (r.wants(0))
            r.give(0,
                   detail::apply(transposed_convolution_op, {r.input(1), r.grad(), Tensor()}, r.attributes));
          if (r.wants(1))
            r.give(1, detail::apply(convolution_op, {r.input(0), r.grad(), Tensor()}, r.attributes));
        },
    .reads = bilinear_reads,
    .forward = forward_bilinear,
};

const Registration convolution_ops{&convolution_op, &transposed_convolution_op, &filter_gradient_op};

const Shape& filter_shape(const char* call, const Tensor& weight, Index groups) {
  const Shape& shape = layout_of(weight, call).shape;
  if (shape.size() != 4 || weight.size() == 0)
    fail("{}: the weight needs four axes, none of them empty, got {}", call, shape);
  if (groups > 0 && shape[0] % groups != 0)
    fail("{}: a weight of {} does not divide into {} groups", call, shape, groups);
  return shape;
}

Tensor apply_convolution(const Op& op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                         const Window& window, Index inputs, Index outputs) {
  if (x.shape(1) != inputs) fail("{}: expected {} input channels, got {}", op.name, inputs, x.shape());
  if (bias.defined() && bias.shape() != Shape{outputs})
    fail("{}: the bias must be [{}], got {}", op.name, outputs, bias.shape());
  const DType dtype = common_real_dtype({&x, &weight, &bias});
  return detail::apply(op, {astype(x, dtype), astype(weight, dtype), astype_if_present(bias, dtype)}, window);
}

}  // namespace
}  // namespace detail

using namespace detail;

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Convolution& options) {
  const Shape& images = image_shape("conv2d", x);
  const Shape& filters = filter_shape("conv2d", weight, options.groups);
  const Window window = make_window("conv2d", {images[2], images[3]}, {filters[2], filters[3]}, options);
  return apply_convolution(convolution_op, x, weight, bias, window, filters[1] * options.groups, filters[0]);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias, const Convolution& options,
                        Size2 output_padding) {
  const char* call = "conv_transpose2d";
  const Shape& images = image_shape(call, x);
  const Shape& filters = filter_shape(call, weight, options.groups);
  Window window = make_window(call, 0, {filters[2], filters[3]}, options);
  const auto grown = [&](const cpu::Slide& slide, Index size, Index extra) {
    if (extra < 0 || extra >= slide.stride)
      fail("{}: the output padding must be from 0 to below the stride, {}, got {}", call, slide.stride,
           extra);
    const Index result = (size - 1) * slide.stride + slide.span() - 2 * slide.padding + extra;
    if (size < 1 || result < 1)
      fail("{}: with padding {}, nothing is left of images of {}", call, slide.padding, images);
    return result;
  };
  window.height = grown(window.down, images[2], output_padding.height);
  window.width = grown(window.across, images[3], output_padding.width);
  return apply_convolution(transposed_convolution_op, x, weight, bias, window, filters[0],
                           filters[1] * options.groups);
}

}  // namespace gradtape
