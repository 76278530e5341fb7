// Softmax, its logarithm, and the cross-entropy that is made of them.

#include <gradtape/neural.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>
#include <gradtape/tape.hpp>
#include <limits>

#include "core/fail.hpp"
#include "ops/arrays.hpp"
#include "ops/indexing.hpp"
#include "ops/pointwise.hpp"
#include "ops/promotion.hpp"
#include "tape/rules.hpp"

namespace gradtape {
namespace detail {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// Row-major or, on the CPU, as it lies, if its rows are not too long and enough of them lie side by side.
Array as_rows(const Tensor& x) {
  const Layout& layout = x.array()->layout;
  const bool lie_across = layout.dense && layout.stride(-1) >= 4 && layout.shape[-1] <= 512;
  return lie_across && x.device() == Device::cpu ? x.array() : contiguous(x);
}

Array along_rows(const Kernel& kernel, const Tensor& x) {
  const Array rows = as_rows(x);
  return launch(kernel, {rows}, rows->layout);
}

Tensor gradient_along_rows(const Kernel& kernel, const Reverse& r) {
  const Array rows = as_rows(r.output());
  return Tensor(launch(kernel, {rows, laid_out(r.grad().array(), rows->layout)}, rows->layout));
}

// These two work along the last axis.
constinit NamedKernel softmax_kernel("softmax");
constinit NamedKernel softmax_gradient_kernel("softmax'");
constinit Op softmax_op{
    .name = "softmax",
    .evaluate = [](const Call& call) { call.give(along_rows(softmax_kernel, call.in[0])); },
    .reverse =
        [](const Reverse& r) {
          if (r.is_plain()) return r.give(0, gradient_along_rows(softmax_gradient_kernel, r));
          r.give(0, chain(r.output(), r.grad() - sum(chain(r.output(), r.grad()), -1, true)));
        },
    .reads = each_reads(reads_outputs),
    .batch = batch_leading_axes,
};

constinit NamedKernel log_softmax_kernel("log_softmax");
constinit NamedKernel log_softmax_gradient_kernel("log_softmax'");
constinit Op log_softmax_op{
    .name = "log_softmax",
    .evaluate = [](const Call& call) { call.give(along_rows(log_softmax_kernel, call.in[0])); },
    .reverse =
        [](const Reverse& r) {
          if (r.is_plain()) return r.give(0, gradient_along_rows(log_softmax_gradient_kernel, r));
          const Tensor is_masked = all(r.output() == minus_infinity, -1, true);
          r.give(0, where(is_masked, 0, r.grad() - chain(exp(r.output()), sum(r.grad(), -1, true))));
        },
    .reads = each_reads(reads_outputs),
    .batch = batch_leading_axes,
};

/// Operands: logits, labels. Attributes: any ignored label. Its second result serves the gradient.
constinit Op cross_entropy_op{
    .name = "softmax_cross_entropy",
    .evaluate =
        [](const Call& call) {
          static constinit NamedKernel kernel("softmax_cross_entropy");
          const Layout losses(call.layout(1).shape, call.layout(0).dtype);
          const auto [loss, scales] =
              launch_several(kernel, {contiguous(call.in[0]), contiguous(call.in[1])}, call.attributes,
                             losses, Layout({losses.size, 2}, losses.dtype));
          call.give(loss);
          call.give(scales, 1);
        },
    .reverse =
        [](const Reverse& r) {
          static constinit NamedKernel kernel("softmax_cross_entropy'");
          const Array& grad = r.grad().array();
          const Array logits = contiguous(r.input(0));
          const bool is_one_number = grad->layout.strides == Strides{};
          r.give(0, Tensor(launch(kernel,
                                  {logits, contiguous(r.input(1)), r.output(1),
                                   is_one_number ? grad : contiguous(grad)},
                                  logits->layout)));
        },
    .definition =
        [](const Call& call) {
          const Tensor& labels = call.in[1];
          const Tensor counts = labels != (call.attributes.size() > 0 ? call.attributes[0] : -1);
          const Tensor log_probabilities = log_softmax(where(expand_dims(counts, -1), call.in[0], 0));
          const Tensor chosen =
              take_unchecked(log_probabilities, expand_dims(where(counts, labels, 0), -1), labels.ndim());
          call.out[0] = where(counts, -squeeze(chosen, -1), 0);
        },
};

const Registration softmax_ops{&softmax_op, &log_softmax_op, &cross_entropy_op};

Tensor along_axis(const Op& op, const Tensor& x, Axis axis) {
  const int position = resolve_axis(op.name, axis, layout_of(x, op.name).shape);
  const Tensor real = astype(x, common_real_dtype({&x}));
  return x.size() == 0 ? real : moveaxis(detail::apply(op, {moveaxis(real, position, -1)}), -1, position);
}

}  // namespace
}  // namespace detail

using namespace detail;

Tensor softmax(const Tensor& x, Axis axis) { return along_axis(softmax_op, x, axis); }

Tensor log_softmax(const Tensor& x, Axis axis) { return along_axis(log_softmax_op, x, axis); }

Tensor softmax_cross_entropy(const Tensor& logits, const Tensor& labels,
                             std::optional<std::int64_t> ignored) {
  const char* call = cross_entropy_op.name;
  const Shape& shape = layout_of(logits, call).shape;
  if (shape.empty() || shape[-1] == 0 || shape.without(-1) != layout_of(labels, call).shape) {
    fail("{}: expected logits of [..., classes] and one label for each row, got {} and {}", call, shape,
         labels.shape());
  }
  Tensor real = astype(logits, common_real_dtype({&logits}));
  // Copied ahead of the op, it is saved as the gradient's kernel wants it.
  const Layout& layout = real.array()->layout;
  if (layout.dense && !layout.contiguous) real = reshape(flatten(real), shape);
  return apply_several<2>(cross_entropy_op, {real, checked_labels(call, labels, shape[-1], ignored)},
                          ignored ? Attributes{*ignored} : Attributes{})[0];
}

}  // namespace gradtape
