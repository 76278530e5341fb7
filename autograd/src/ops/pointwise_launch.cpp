// How the operands and the result of a pointwise kernel lie in memory.

#include "ops/pointwise_launch.hpp"

#include <algorithm>
#include <gradtape/detail/nn_ops.hpp>
#include <gradtape/shaping.hpp>

#include "ops/arrays.hpp"

namespace gradtape::detail {
namespace {

[[gnu::noinline]] Layout broadcast_layout(const char* call, std::span<const Input> in, const Layout& model,
                                          DType dtype) {
  Shape shape;
  for (const Input input : in) shape = broadcast_shapes(call, shape, input.node->layout.shape);
  return model.shape == shape && !model.contiguous ? Layout::ordered(shape, model.memory_order(), dtype)
                                                   : Layout(shape, dtype);
}

/// The result lies in memory as the first operand of its size does, so channels-last stays channels-last.
Array fresh_result(const char* call, std::span<const Input> in, DType dtype) {
  const Layout* model = &in[0].node->layout;
  bool has_its_shape = true;
  for (const Input input : in.subspan(1)) {
    const Layout& layout = input.node->layout;
    if (layout.rank() == 0) continue;
    has_its_shape = has_its_shape && (model->rank() == 0 || layout.shape == model->shape);
    const bool is_better =
        layout.size > model->size || (layout.size == model->size && layout.dense && !model->dense);
    if (model->rank() == 0 || is_better) model = &layout;
  }
  if (model->rank() == 0) return Array(new Node(dtype));
  if (!has_its_shape || !model->dense) return unreserved(broadcast_layout(call, in, *model, dtype));
  Array result = unreserved(*model);
  if (dtype != model->dtype) result->layout.dtype = dtype;
  return result;
}

/// Whether reading `operand` in the result's order would use only one element of each cache line.
bool is_crosswise(const Layout& operand, const Layout& result) {
  return operand.size == result.size && operand.dense && !operand.matches(result) &&
         Walk(operand, result).strides[0] >= 16;
}

[[gnu::noinline]] void launch_large(const Kernel& kernel, std::span<Input> in, const Array& result) {
  const Layout& layout = result->layout;
  const auto needs_copy = [&](Input input) { return is_crosswise(input.node->layout, layout); };
  if (std::none_of(in.begin(), in.end(), needs_copy)) return launch(kernel, in, std::span(&result, 1), {});
  Fusion fusion;  // so that a copy need never leave the cache
  std::array<Array, most_loop_inputs> copies;
  for (std::size_t i = 0; i < in.size(); ++i) {
    if (!needs_copy(in[i])) continue;
    copies[i] = copy_as(share(*in[i].node), Layout(layout.shape, layout.strides, in[i].node->layout.dtype));
    in[i] = copies[i];
  }
  launch(kernel, in, std::span(&result, 1), {});
  copies = {};
  fusion.finish();
}

}  // namespace

Array launch_pointwise(const char* call, const Kernel& kernel, std::span<Input> in,
                       std::span<const Input> models, DType dtype) {
  Array result = fresh_result(call, models, dtype);
  if (result->layout.size < 2048)
    launch(kernel, in, std::span(&result, 1), {});
  else
    launch_large(kernel, in, result);
  return result;
}

Tensor laid_like(const Tensor& x, const Tensor& model) {
  const Layout& given = x.array()->layout;
  const Layout& wanted = model.array()->layout;
  if (!given.dense || !wanted.dense || given.size == 0 || given.matches(wanted)) return x;
  const Shape order = wanted.memory_order();
  Shape back = order;
  for (int axis = 0; axis < order.size(); ++axis) back[static_cast<int>(order[axis])] = axis;
  const Tensor turned = permute_dims(x, order);
  return permute_dims(reshape(flatten(turned), turned.shape()), back);
}

}  // namespace gradtape::detail
