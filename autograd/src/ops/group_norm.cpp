// Group normalisation. Operands: x, and an optional weight and bias. Attributes: the groups, and epsilon.

#include <gradtape/detail/nn_ops.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/shaping.hpp>

#include "core/fail.hpp"
#include "ops/arrays.hpp"
#include "ops/norms.hpp"

namespace gradtape::detail {
namespace {

/// Row-major or, if it is channels last, as it lies. Threads then share only whole images, so there must be
/// enough of them, or little to share.
Array as_slabs(const Tensor& x) {
  const Layout& layout = x.array()->layout;
  const Shape order = axes_in_order(layout.rank()).without(1).inserting(-1, 1);
  const bool stays = (layout.shape[0] >= 4 || layout.size <= Index{1} << 16) &&
                     layout.matches(Layout::ordered(layout.shape, order, layout.dtype));
  return stays ? x.array() : contiguous(x);
}

void group_norm_by_rows(const Call& call) {
  const Shape shape = call.layout(0).shape;
  const Index groups = call.attributes[0];
  const Tensor rows = reshape(call.in[0], {shape[0], groups, shape.without(0).elements() / groups});
  const Tensor y = reshape(layer_norm(rows, {}, {}, epsilon_among(call.attributes)), shape);
  const auto vector = [&](int i) { return reshape(call.in[i], channel_vector_shape(shape)); };
  if (call.in[2].defined())
    call.out[0] = call.in[1].defined() ? multiply_add(y, vector(1), vector(2)) : y + vector(2);
  else
    call.out[0] = call.in[1].defined() ? y * vector(1) : y;
}

/// Its second result is each group's mean and inverse deviation.
constinit Op group_norm_op{
    .name = "group_norm",
    .evaluate =
        [](const Call& call) {
          static constinit NamedKernel kernel("group_norm");
          const Array x = as_slabs(call.in[0]);
          const auto [y, statistics] =
              launch_several(kernel, {x, contiguous(call.in[1]), contiguous(call.in[2])}, call.attributes,
                             x->layout, Layout({x->layout.shape[0], call.attributes[0], 2}, x->layout.dtype));
          call.give(y);
          call.give(statistics, 1);
        },
    .reverse =
        [](const Reverse& r) {
          static constinit NamedKernel kernel("group_norm'");
          const Array x = as_slabs(r.input(0));
          const Layout& layout = x->layout;
          const auto [grad, sums] = launch_several(
              kernel, {x, laid_out(r.grad().array(), layout), r.output(1), contiguous(r.input(1))},
              r.attributes, layout, Layout({layout.shape[0], 2, layout.shape[1]}, layout.dtype));
          r.give(0, Tensor(grad));
          if (r.wants(1) || r.wants(2)) give_column_sums(r, sums);
        },
    .definition = group_norm_by_rows,
};

/// With few pixels, the kernels' work for each channel would outweigh the rest.
constexpr Index least_pixels = 16;

const Registration group_norm_ops{&group_norm_op};

}  // namespace

Tensor group_norm(const Tensor& x, std::int64_t groups, const Tensor& weight, const Tensor& bias,
                  double epsilon) {
  const Shape& shape = layout_of(x, group_norm_op.name).shape;
  if (shape.size() < 2 || groups < 1 || shape[1] % groups != 0)
    fail("group_norm: expected [batch, channels, ...] with the channels in {} groups, got {}", groups, shape);
  const Attributes attributes{groups, Attributes::of(epsilon)};
  std::array<Tensor, 2> results;
  if (shape.without(0).without(0).elements() < least_pixels)
    group_norm_by_rows({group_norm_op, {x, weight, bias}, attributes, results});
  else
    apply_norm(group_norm_op, x, 1, weight, bias, attributes, results);
  return results[0];
}

}  // namespace gradtape::detail
