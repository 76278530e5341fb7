#pragma once

// What the convolution kernels share: a few rows of images, copied with their padding into scratch,
// where the register tile reads every tap of every pixel at a fixed offset. Nothing is unfolded.

#include "cpu/convolution_plan.hpp"
#include "cpu/kernels/carver.hpp"
#include "cpu/kernels/moves.hpp"
#include "cpu/kernels/register_tile.hpp"

namespace gradtape::detail::cpu {

/// Along one axis: tap `k` of target position `t` reads source position
/// `(t * stride + k * dilation - padding) / spread`, if that is whole.
///
/// A convolution has `spread` 1. Its transpose has the taps reversed, and the stride as its spread.
struct Reach : Slide {
  Reach(const Slide& slide, bool is_transposed) : Slide(slide) {
    if (!is_transposed) return;
    spread = std::exchange(stride, 1);
    padding = span() - 1 - padding;
  }

  /// Rounded down, and negative in the padding.
  [[nodiscard]] Index source(Index target, Index tap) const {
    const Index scaled = target * stride + tap * dilation - padding;
    return spread == 1 ? scaled : (scaled >= 0 ? scaled : scaled - spread + 1) / spread;
  }
  [[nodiscard]] bool reaches(Index target, Index tap) const {
    return spread == 1 || (target + tap * dilation - padding) % spread == 0;
  }
  [[nodiscard]] Range sources(Range targets) const {
    return {source(targets.begin, 0), source(targets.end - 1, taps - 1) + 1};
  }

  Index spread = 1;
};

/// Rows are those of the target images, numbered through the whole batch.
template <class T>
class Band {
 public:
  Band(const View& source, const Layout& target, const Window& window, bool is_transposed, Index most_pixels,
       Carver& scratch)
      : down(window.down, is_transposed),
        across(window.across, is_transposed),
        height(target.shape[2]),
        width(target.shape[3]),
        channels(source.shape(1)),
        columns_(across.sources({0, width})),
        source_(source) {
    row_size = (columns_.end - columns_.begin) * channels;
    most_rows = std::max<Index>(most_pixels / width, 1);
    if (most_rows >= height) most_rows -= most_rows % height;
    const Index images = most_rows / height + 2;
    pixels = scratch.take<T>((most_rows * down.stride + images * (down.span() + 1)) * row_size);
    starts_ = scratch.take<Index>(most_rows);
  }

  /// Copies all that `rows` read. There are at most `most_rows` of them.
  void load(Range rows) {
    first_row_ = rows.begin;
    Index filled = 0;
    for (Index row = rows.begin; row < rows.end;) {
      const Range own{row % height, std::min(height, row % height + rows.end - row)};
      const Range sources = down.sources(own);
      for (Index i = sources.begin; i < sources.end; ++i)
        load_row(row / height, i, pixels + (filled + i - sources.begin) * row_size);
      for (Index i = own.begin; i < own.end; ++i, ++row)
        starts_[row - first_row_] = (filled + down.source(i, 0) - sources.begin) * row_size;
      filled += sources.end - sources.begin;
    }
  }

  /// Among `pixels`: the first tap of a target pixel, and how far any of its taps is from that one.
  [[nodiscard]] Index start(Index row, Index column) const {
    return starts_[row - first_row_] + (across.source(column, 0) - columns_.begin) * channels;
  }
  [[nodiscard]] Index tap_offset(Index row, Index column, Index i, Index j) const {
    return (down.source(row, i) - down.source(row, 0)) * row_size +
           (across.source(column, j) - across.source(column, 0)) * channels;
  }

  Reach down;
  Reach across;
  Index height;  ///< of the target
  Index width;
  Index channels;  ///< of the source
  Index row_size;
  Index most_rows;
  T* pixels;

 private:
  void load_row(Index image, Index row, T* to) const {
    const T zero = 0;
    const Range inside{std::clamp<Index>(0, columns_.begin, columns_.end),
                       std::clamp(source_.shape(3), columns_.begin, columns_.end)};
    const Index count = inside.end - inside.begin;
    if (row < 0 || row >= source_.shape(2) || count <= 0) return copy_run(&zero, 0, row_size, to);
    const Index before = (inside.begin - columns_.begin) * channels;
    copy_run(&zero, 0, before, to);
    copy_run(&zero, 0, row_size - before - count * channels, to + before + count * channels);
    const Index channel_step = source_.stride(1);
    const Index column_step = source_.stride(3);
    const T* from =
        source_.as<T>() + image * source_.stride(0) + row * source_.stride(2) + inside.begin * column_step;
    if (channels == 1) return copy_run(from, column_step, count, to + before);
    if (channel_step == 1 && column_step == channels) return copy_run(from, 1, count * channels, to + before);
    if (column_step == 1) return copy_transposed(from, channel_step, channels, count, to + before, channels);
    for (Index j = 0; j < count; ++j)
      copy_run(from + j * column_step, channel_step, channels, to + before + j * channels);
  }

  Range columns_;
  const View& source_;
  Index* starts_;
  Index first_row_ = 0;
};

/// Whether an array of images can be read image by image.
inline bool has_images_in_order(const Layout& images) {
  return images.dense && images.memory_order()[0] == 0;
}

}  // namespace gradtape::detail::cpu
