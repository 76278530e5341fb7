#pragma once

// How a convolution is computed. It follows from the layouts alone, never from the thread count.

#include <algorithm>

#include "cpu/window.hpp"

namespace gradtape::detail::cpu {

/// Whether each of several groups has one channel in and one out. A vector then spans the groups.
inline bool is_depthwise(Index groups, Index in_channels, Index out_channels) {
  return groups > 1 && in_channels == groups && out_channels == groups;
}

/// Whether Winograd's algorithm pays, for a convolution between these two arrays of images. Its transforms
/// must be shared by enough channels, and those of the filters by enough pixels. float64 is for those who
/// want every digit, and keeps the plain sums.
inline bool suits_winograd(const Window& window, const Layout& one, const Layout& other) {
  const auto suits = [](const Slide& s) { return s.taps == 3 && s.stride == 1 && s.dilation == 1; };
  const Shape& smaller = one.shape[2] < other.shape[2] ? one.shape : other.shape;
  return one.dtype == DType::float32 && window.groups == 1 && suits(window.down) && suits(window.across) &&
         std::min(one.shape[1], other.shape[1]) >= 16 && std::min(smaller[2], smaller[3]) >= 4 &&
         smaller[0] * smaller[2] * smaller[3] >= 128;
}

/// Whether threads divide the output channels instead of the images, which is when the filters outweigh
/// those. Each thread then reads only the filters that it has just packed. Operands: the images, the packed
/// filters.
inline bool goes_by_channels(const Launch& launch) {
  const View& filters = launch.in[1];
  const Index outputs = launch.out[0].shape(1);
  return filters.shape(0) == 1 && outputs >= 128 && outputs % 64 == 0 &&
         filters.size() >= 2 * launch.in[0].size();
}

/// `work`, with a row for each `panel` of those channels.
inline Work by_channels(const Launch& launch, Work work, Index panel) {
  return {.rows = launch.out[0].shape(1) / panel,
          .stint = 64 / panel,
          .row_inputs = 0b10,
          .flops = work.flops,
          .scratch = work.scratch};
}

/// Into how many parts of the batch the gradient by `filter_elements` weights is cut. Small filters have
/// equal parts of a few images, which stay in the cache, or else sixteen. Large ones give each thread its own
/// columns instead.
inline Index filter_gradient_parts(Index filter_elements, const Layout& outputs) {
  if (filter_elements > 65536) return 1;
  const Index images = outputs.shape[0];
  // Adding up the parts must cost little beside reading their images.
  for (Index each = divide_up(4 * filter_elements, outputs.size / images); 16 * each <= images; ++each) {
    if (images % each == 0) return images / each;
  }
  return std::min<Index>(images, 16);
}

/// The numbers that stand for a 3 × 3 filter in that algorithm.
inline constexpr Index winograd_points = 16;

}  // namespace gradtape::detail::cpu
