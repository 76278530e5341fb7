#pragma once

// What convolution and pooling share.

#include <gradtape/neural.hpp>

#include "cpu/window.hpp"
#include "tape/op.hpp"

namespace gradtape::detail {

/// An `Error` unless `x` is [batch, channels, height, width].
const Shape& image_shape(const char* call, const Tensor& x);

/// The images, copied if they lie otherwise. An empty handle stays one.
Array as_channels_last(const Tensor& images);

/// A window over images of `size`. An `Error` if a setting makes no sense.
cpu::Window make_window(const char* call, Size2 size, Size2 kernel, const Convolution& options);

/// How many places the window takes, down and across. An `Error` if it does not fit even once.
Size2 output_size(const char* call, const cpu::Window& window, bool ceil_mode = false);

/// A batching rule that joins the rows to the batch axis of the first `images` operands. If another
/// operand is batched, it loops.
void batch_as_more_images(const BatchCall& call, int images);

}  // namespace gradtape::detail
