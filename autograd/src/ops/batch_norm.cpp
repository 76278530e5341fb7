// Batch normalisation, alone and with the max pooling that often follows it.

#include <gradtape/shaping.hpp>
#include <gradtape/tape.hpp>

#include "core/fail.hpp"
#include "ops/arrays.hpp"
#include "ops/norms.hpp"
#include "ops/pooling.hpp"

namespace gradtape {
namespace detail {
namespace {

/// How batch norm sees its operand: channels last, as a matrix with a column for each, in blocks of rows.
struct ChannelColumns {
  explicit ChannelColumns(const Layout& x)
      : layout(Layout::ordered(x.shape, axes_in_order(x.rank()).without(1).inserting(-1, 1), x.dtype)),
        columns(x.shape[1]),
        rows(x.size / columns) {
    // Blocks that are whole images can be chained with the layers on either side.
    const Index pixels = rows / x.shape[0];
    block = pixels >= 32 && pixels <= 4096 ? pixels : 256;
  }
  [[nodiscard]] Attributes attributes(double epsilon = 0) const {
    return {rows, columns, block, Attributes::of(epsilon)};
  }
  [[nodiscard]] Layout block_sums() const { return {{divide_up(rows, block), 2, columns}, layout.dtype}; }

  Layout layout;
  Index columns;
  Index rows;
  Index block;
};

/// The results. The last two are those of the pooled op alone.
enum BatchNormOutput : int { normalized_out, mean_out, variance_out, inverse_out, chosen_out, taps_out };

/// Gives the statistics of `x`, and then `values` normalised by them. Both are channels last.
void normalize_by_batch(const Call& call, const Array& x, const Array& values) {
  static constinit NamedKernel moments_kernel("block_moments");
  static constinit NamedKernel join_kernel("join_moments");
  static constinit NamedKernel kernel("batch_norm");
  const ChannelColumns all(x->layout);
  const Array moments = launch(moments_kernel, {x}, all.block_sums(), all.attributes());
  const Layout vector({all.columns}, all.layout.dtype);
  const auto [mean, variance, inverse] = launch_several(
      join_kernel, {moments}, all.attributes(epsilon_among(call.attributes)), vector, vector, vector);
  call.give(mean, mean_out);
  call.give(variance, variance_out);
  call.give(inverse, inverse_out);
  const ChannelColumns matrix(values->layout);
  call.give(launch(kernel, {values, mean, inverse, contiguous(call.in[1]), contiguous(call.in[2])},
                   matrix.layout, matrix.attributes()));
}

Array in_channel_columns(const Tensor& x) {
  return laid_out(x.array(), ChannelColumns(x.array()->layout).layout);
}

/// Gives the bias and the weight their gradients, and returns both, from the gradient by the normalised
/// `values`.
Tensor give_channel_sums(const Reverse& r, const Array& values, const Array& grad) {
  static constinit NamedKernel kernel("batch_norm_sums");
  const ChannelColumns matrix(values->layout);
  return give_column_sums(r, launch(kernel, {values, grad, r.output(mean_out), r.output(inverse_out)},
                                    matrix.block_sums(), matrix.attributes()));
}

void define_batch_norm(const Call& call) {
  const Shape& shape = call.layout(0).shape;
  const BatchNormalized result =
      normalize(call, axes_in_order(shape.size()).without(1), channel_vector_shape(shape));
  call.out[normalized_out] = result.output;
  call.out[mean_out] = flatten(result.mean);
  call.out[variance_out] = flatten(result.variance);
}

constinit Op batch_norm_op{
    .name = "batch_norm",
    .evaluate =
        [](const Call& call) {
          const Array x = in_channel_columns(call.in[0]);
          normalize_by_batch(call, x, x);
        },
    .reverse =
        [](const Reverse& r) {
          static constinit NamedKernel kernel("batch_norm'");
          const Array x = in_channel_columns(r.input(0));
          const Array grad = in_channel_columns(r.grad());
          const Tensor sums = give_channel_sums(r, x, grad);
          if (!r.wants(0)) return;
          const ChannelColumns matrix(x->layout);
          r.give(0, Tensor(launch(
                        kernel,
                        {x, grad, r.output(mean_out), r.output(inverse_out), contiguous(r.input(1)), sums},
                        matrix.layout, matrix.attributes())));
        },
    .definition = define_batch_norm,
};

/// Normalising keeps or reverses the order within a channel, as its weight is positive or negative. So the
/// windows' winners are chosen first, and only they are normalised. Attributes: those of pooling, and
/// epsilon.
constinit Op batch_norm_max_pool_op{
    .name = "batch_norm_max_pool2d",
    .evaluate =
        [](const Call& call) {
          static constinit NamedKernel kernel("signed_max_pool2d");
          const Array x = in_channel_columns(call.in[0]);
          const auto [chosen, taps] = launch_several(kernel, {x, contiguous(call.in[1])}, call.attributes,
                                                     pooled_layout(call), pooled_layout(call));
          call.give(chosen, chosen_out);
          call.give(taps, taps_out);
          normalize_by_batch(call, x, chosen);
        },
    .reverse =
        [](const Reverse& r) {
          static constinit NamedKernel kernel("batch_norm_max_pool2d'");
          const Array grad = in_channel_columns(r.grad());
          const Tensor sums = give_channel_sums(r, r.output(chosen_out).array(), grad);
          if (!r.wants(0)) return;
          const Array x = in_channel_columns(r.input(0));
          r.give(0, Tensor(launch(kernel,
                                  {x, grad, r.output(mean_out), r.output(inverse_out), contiguous(r.input(1)),
                                   sums, r.output(taps_out)},
                                  ChannelColumns(x->layout).layout, r.attributes)));
        },
    .definition =
        [](const Call& call) {
          define_batch_norm(call);
          call.out[normalized_out] = max_pooled(call.out[normalized_out], call.attributes);
        },
};

const Registration batch_norm_ops{&batch_norm_op, &batch_norm_max_pool_op};

/// As the CPU's kernels want it. Copied ahead of the op, it is saved for the gradient as it is needed.
Tensor with_channels_last(const Tensor& x) {
  if (x.device() != Device::cpu || x.size() == 0 ||
      x.array()->layout.matches(ChannelColumns(x.array()->layout).layout))
    return x;
  const Tensor moved = moveaxis(x, 1, -1);
  return moveaxis(reshape(flatten(moved), moved.shape()), -1, 1);
}

template <std::size_t Results>
BatchNormalized apply_batch_norm(const Op& op, const Tensor& x, const Tensor& weight, const Tensor& bias,
                                 Attributes attributes, double epsilon) {
  attributes.push_back(Attributes::of(epsilon));
  std::array<Tensor, Results> results;
  apply_norm(op, with_channels_last(x), 1, weight, bias, attributes, results);
  return {results[normalized_out], stop_gradient(results[mean_out]), stop_gradient(results[variance_out])};
}

}  // namespace
}  // namespace detail

using namespace detail;

BatchNormalized batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon) {
  if (layout_of(x, "batch_norm").rank() < 2)
    fail("batch_norm: expected [batch, channels, ...], got {}", x.shape());
  return apply_batch_norm<4>(batch_norm_op, x, weight, bias, {}, epsilon);
}

BatchNormalized batch_norm_max_pool2d(const Tensor& x, const Tensor& weight, const Tensor& bias, Size2 kernel,
                                      const Pooling& options, double epsilon) {
  return apply_batch_norm<6>(batch_norm_max_pool_op, x, weight, bias,
                             max_pooling_attributes(batch_norm_max_pool_op.name, x, kernel, options),
                             epsilon);
}

}  // namespace gradtape
