#include "ops/windows.hpp"

#include <gradtape/shaping.hpp>

#include "core/fail.hpp"
#include "ops/arrays.hpp"

namespace gradtape::detail {

const Shape& image_shape(const char* call, const Tensor& x) {
  const Shape& shape = layout_of(x, call).shape;
  if (shape.size() != 4) fail("{}: expected images of [batch, channels, height, width], got {}", call, shape);
  return shape;
}

Array as_channels_last(const Tensor& images) {
  return images.defined() ? laid_out(images.array(), cpu::channels_last(images.shape(), images.dtype()))
                          : Array();
}

cpu::Window make_window(const char* call, Size2 size, Size2 kernel, const Convolution& options) {
  const auto check = [&](const char* setting, Size2 value, Index least) {
    constexpr Index most = 1 << 24;
    if (std::min(value.height, value.width) >= least && std::max(value.height, value.width) <= most) return;
    fail("{}: the {} must be from {} to {}, got {}", call, setting, least, most,
         Shape{value.height, value.width});
  };
  check("kernel's size", kernel, 1);
  check("stride", options.stride, 1);
  check("padding", options.padding, 0);
  check("dilation", options.dilation, 1);
  if (options.groups < 1) fail("{}: there must be at least one group, got {}", call, options.groups);
  return {{kernel.height, options.stride.height, options.padding.height, options.dilation.height},
          {kernel.width, options.stride.width, options.padding.width, options.dilation.width},
          options.groups,
          size.height,
          size.width};
}

Size2 output_size(const char* call, const cpu::Window& window, bool ceil_mode) {
  const auto places = [&](const cpu::Slide& slide, Index size) {
    const Index room = size + 2 * slide.padding - slide.span() + (ceil_mode ? slide.stride - 1 : 0);
    if (room < 0 || size == 0) {
      fail("{}: a window that spans {} does not fit in images of {} with padding {}", call,
           Shape{window.down.span(), window.across.span()}, Shape{window.height, window.width},
           Shape{window.down.padding, window.across.padding});
    }
    const Index count = room / slide.stride + 1;
    // A window that hangs over the edge must still start before the far padding.
    return ceil_mode && (count - 1) * slide.stride >= size + slide.padding ? count - 1 : count;
  };
  return {places(window.down, window.height), places(window.across, window.width)};
}

void batch_as_more_images(const BatchCall& call, int images) {
  PoolVector<Tensor> operands;
  for (int i = 0; i < call.in.size(); ++i) {
    if (i >= images && call.is_batched(i)) return batch_by_looping(call);
    operands.push_back(i < images && call.in[i].defined() ? flatten(call.with_rows(i), 0, 1) : call.in[i]);
  }
  detail::apply(call.op, refs_to(operands), call.attributes, call.out);
  const Index batch = call.in[0].shape(call.is_batched(0) ? 1 : 0);
  for (Tensor& result : call.out)
    result = reshape(result, result.shape().with(0, batch).inserting(0, call.rows));
}

}  // namespace gradtape::detail
