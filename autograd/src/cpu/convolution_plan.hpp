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
         smaller[0] * smaller[2] * smaller[3] >= 384;
}

/// The numbers that stand for a 3 × 3 filter in that algorithm.
inline constexpr Index winograd_points = 16;

}  // namespace gradtape::detail::cpu
