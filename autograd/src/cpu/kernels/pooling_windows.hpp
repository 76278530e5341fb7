#pragma once

// The walk over the windows of channels-last images, one image a row. The attributes are a Window.

#include "cpu/kernels/spans.hpp"
#include "cpu/window.hpp"

namespace gradtape::detail::cpu {

/// The taps of one output that fall inside the image.
struct Taps {
  Range down;
  Range across;
  Index origin;  ///< where tap (0, 0) would be among the input's elements
  Index row_step;
  Index channels;
  Index per_row;

  [[nodiscard]] GRADTAPE_INLINE Index first() const {
    return origin + down.begin * row_step + across.begin * channels;
  }

  /// Calls `f(element offset, tap number)` for each.
  template <class F>
  GRADTAPE_INLINE void for_each(F f) const {
    for (Index i = down.begin; i < down.end; ++i) {
      for (Index j = across.begin; j < across.end; ++j)
        f(origin + i * row_step + j * channels, i * per_row + j);
    }
  }
};

/// Neighbouring windows with the same taps, `step` elements apart. Unless `Side` is 0 they are whole squares,
/// whose loops unroll.
template <class T, Index Side, class F>
[[gnu::noinline, gnu::flatten]] void for_each_in_run(const Taps& first, Index step, Range outputs,
                                                     const F& shared) {
  const F f = shared;  // which no store can then change
  Taps taps =
      Side == 0 ? first : Taps{{0, Side}, {0, Side}, first.origin, first.row_step, first.channels, Side};
  // Many channels are read in memory's order. With few, what `f` works out for a piece serves the whole run.
  if (taps.channels > 32) {
    for (Index at = outputs.begin; at < outputs.end; at += taps.channels, taps.origin += step)
      for_each_piece<T>(taps.channels, [&](auto piece) { f(piece)(taps, at); });
    return;
  }
  for_each_piece<T>(taps.channels, [&](auto piece) {
    const auto at_window = f(piece);
    taps.origin = first.origin;
    for (Index at = outputs.begin; at < outputs.end; at += taps.channels, taps.origin += step)
      at_window(taps, at);
  });
}

/// Calls `f(piece of the channels)(taps, output's offset)`. `pooled` is an array with the output's shape.
/// Before each row of windows it calls `prepare(the end of the input that they reach)`.
template <class T, class F, class Prepare = void (*)(Index)>
void for_each_window(
    const Launch& launch, const View& pooled, Range images, F f, Prepare prepare = [](Index) {}) {
  const Window w = Window::from(launch.attributes);
  const Index channels = pooled.shape(1);
  const Index height = pooled.shape(2);
  const Index width = pooled.shape(3);
  const Index step = w.across.stride * channels;
  const auto inside = [](Index first, Index taps, Index size) {
    return Range{std::max<Index>(-first, 0), std::min(taps, size - first)};
  };
  const Index end_of_whole =
      std::min((w.width + w.across.padding - w.across.taps) / w.across.stride + 1, width);
  for (Index n = images.begin; n < images.end; ++n) {
    for (Index i = 0; i < height; ++i) {
      const Index top = i * w.down.stride - w.down.padding;
      const Range down = inside(top, w.down.taps, w.height);
      prepare((n * w.height + top + down.end) * w.width * channels);
      for (Index j = 0, count = 0; j < width; j += count) {
        const Index left = j * w.across.stride - w.across.padding;
        const Taps taps{down,
                        inside(left, w.across.taps, w.width),
                        ((n * w.height + top) * w.width + left) * channels,
                        w.width * channels,
                        channels,
                        w.across.taps};
        const bool is_whole = left >= 0 && left + w.across.taps <= w.width;
        count = is_whole ? end_of_whole - j : 1;
        const Index at = ((n * height + i) * width + j) * channels;
        const Range outputs{at, at + count * channels};
        const bool is_square =
            is_whole && w.down.taps == w.across.taps && down.end - down.begin == w.down.taps;
        if (is_square && w.down.taps == 2)
          for_each_in_run<T, 2>(taps, step, outputs, f);
        else if (is_square && w.down.taps == 3)
          for_each_in_run<T, 3>(taps, step, outputs, f);
        else
          for_each_in_run<T, 0>(taps, step, outputs, f);
      }
    }
  }
}

template <unsigned RowInputs>
Work pooling_work(const Launch& launch) {
  const Index pooled = std::min(launch.in[0].size(), launch.out[0].size());
  return {.rows = pooled == 0 ? 0 : launch.in[0].shape(0),
          .row_inputs = RowInputs,
          .row_outputs = true,
          .flops = 8.0 * static_cast<double>(pooled * Window::from(launch.attributes).taps())};
}

/// Whether every pixel of the images is in exactly one window.
inline bool windows_tile_images(const Launch& launch, const View& pooled) {
  const Window w = Window::from(launch.attributes);
  const auto covers = [](const Slide& s, Index size, Index outputs) {
    return s.taps == s.stride && outputs * s.stride - s.padding >= size;
  };
  return covers(w.down, w.height, pooled.shape(2)) && covers(w.across, w.width, pooled.shape(3));
}

}  // namespace gradtape::detail::cpu
