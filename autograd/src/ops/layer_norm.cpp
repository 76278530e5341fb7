// Layer normalisation. Operands: x, and an optional weight and bias. Attributes: epsilon.

#include "core/fail.hpp"
#include "ops/arrays.hpp"
#include "ops/norms.hpp"

namespace gradtape {
namespace detail {
namespace {

/// Its second result is each row's mean and inverse deviation.
constinit Op layer_norm_op{
    .name = "layer_norm",
    .evaluate =
        [](const Call& call) {
          static constinit NamedKernel kernel("layer_norm");
          const Array x = contiguous(call.in[0]);
          const auto [y, statistics] =
              launch_several(kernel, {x, contiguous(call.in[1]), contiguous(call.in[2])}, call.attributes,
                             x->layout, Layout(x->layout.shape.with(-1, 2), x->layout.dtype));
          call.give(y);
          call.give(statistics, 1);
        },
    .reverse =
        [](const Reverse& r) {
          static constinit NamedKernel kernel("layer_norm'");
          constexpr Index block = 16;
          const Array x = contiguous(r.input(0));
          const Index columns = x->layout.shape[-1];
          const Index rows = x->layout.size / columns;
          const Array incoming = contiguous(r.grad());
          const Array weight = contiguous(r.input(1));
          const std::initializer_list<Input> in{x, incoming, r.output(1), weight};
          // With no sums down the columns, even a few rows can be shared among threads.
          if (!r.wants(1) && !r.wants(2))
            return r.give(0, Tensor(launch(kernel, in, x->layout, {rows, columns, 1})));
          const auto [grad, block_sums] =
              launch_several(kernel, in, {rows, columns, block}, x->layout,
                             Layout({divide_up(rows, block), 2, columns}, x->layout.dtype));
          r.give(0, Tensor(grad));
          give_column_sums(r, block_sums);
        },
    .definition = [](const Call& call) { call.out[0] = normalize(call, {-1}, {-1}).output; },
};

const Registration layer_norm_ops{&layer_norm_op};

}  // namespace
}  // namespace detail

using namespace detail;

Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double epsilon) {
  if (layout_of(x, "layer_norm").rank() == 0)
    fail("layer_norm: the input needs an axis to normalise over, but its shape is []");
  std::array<Tensor, 2> results;
  apply_norm(layer_norm_op, x, -1, weight, bias, {Attributes::of(epsilon)}, results);
  return results[0];
}

}  // namespace gradtape
