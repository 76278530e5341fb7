// Convolution and its transpose, from images of any layout to channels-last ones. Operands: the images,
// packed weights, an optional bias. The attributes are a Window.

#include "cpu/kernels/band.hpp"
#include "cpu/kernels/families.hpp"
#include "cpu/kernels/spans.hpp"
#include "cpu/matmul_plan.hpp"

namespace gradtape::detail::cpu {
namespace {

/// The depth for which a panel of weights stays in the L1 cache.
constexpr Index most_cached_depth = 384;

template <class T, bool IsTransposed>
class Convolver {
 public:
  explicit Convolver(const Launch& launch)
      : launch_(launch),
        window_(Window::from(launch.attributes)),
        scratch_(launch.scratch),
        band_(launch.in[0], *launch.out[0].layout, window_, IsTransposed,
              std::clamp<Index>(32768 / launch.in[0].shape(1), 96, 256), scratch_),
        places_(scratch_.take<Place>(band_.most_rows * band_.width)),
        segments_(scratch_.take<Segment>(window_.taps())),
        outputs_(launch.out[0].shape(1)),
        depthwise_(is_depthwise(window_.groups, band_.channels, outputs_)),
        by_channels_(!depthwise_ && !has_one_channel() && goes_by_channels(launch)),
        columns_{0, outputs_ / window_.groups},
        filters_(scratch_.take<T>(
            has_few_outputs() ? outputs_ / window_.groups * window_.taps() * band_.channels : 0)) {}

  /// With enough images a row is one of them, so that it can be chained. Otherwise it is a row of one.
  [[nodiscard]] Index rows_per_row() const { return launch_.out[0].shape(0) >= 8 ? band_.height : 1; }

  [[nodiscard]] Work work() const {
    const View& larger_side = IsTransposed ? launch_.in[0] : launch_.out[0];
    const Index other_channels = (IsTransposed ? outputs_ : band_.channels) / window_.groups;
    const bool by_images = rows_per_row() == band_.height;
    const Work work{.rows = launch_.out[0].shape(0) * band_.height / rows_per_row(),
                    .stint = by_images ? std::max<Index>(band_.most_rows / band_.height, 1) : 1,
                    .row_inputs = by_images && has_images_in_order(*launch_.in[0].layout) ? 1U : 0U,
                    .row_outputs = true,
                    .fetches = !depthwise_ && !has_one_channel() && !has_few_outputs(),
                    .flops = 2.0 * static_cast<double>(larger_side.size()) *
                             static_cast<double>(other_channels * window_.taps()),
                    .scratch = scratch_.bytes()};
    return by_channels_ ? by_channels(launch_, work, tile_columns<T>) : work;
  }

  void run(Range range) {
    if (by_channels_) {
      columns_ = {range.begin * tile_columns<T>, range.end * tile_columns<T>};
      range = {0, launch_.out[0].shape(0) * band_.height / rows_per_row()};
    }
    if (has_few_outputs()) turn_filters();
    const Index end = range.end * rows_per_row();
    for (Index first = range.begin * rows_per_row(); first < end; first += band_.most_rows) {
      const Range rows{first, std::min(first + band_.most_rows, end)};
      band_.load(rows);
      if (has_one_channel()) {
        slide_along(rows);
        continue;
      }
      // In a transpose with a stride, the taps that reach a pixel depend on its position within the stride.
      for (Index i = 0; i < std::min(band_.down.spread, band_.height); ++i) {
        for (Index j = 0; j < std::min(band_.across.spread, band_.width); ++j) run_phase(rows, i, j);
      }
    }
  }

 private:
  static constexpr Index pixels_at_once = 8;

  [[nodiscard]] bool has_one_channel() const {
    return band_.channels == 1 && band_.across.stride == 1 && band_.down.spread * band_.across.spread == 1 &&
           band_.width >= pixels_at_once;
  }

  /// With one channel the depth is too short to repay setting up a tile. But neighbouring pixels are then
  /// neighbours in memory, and need no setting up.
  [[gnu::flatten]] void slide_along(Range rows) const {
    const Index taps = window_.taps();
    for (Index tap = 0; tap < taps; ++tap)
      segments_[tap].a = band_.tap_offset(0, 0, tap / band_.across.taps, tap % band_.across.taps);
    for (Index row = rows.begin; row < rows.end; ++row) {
      for_each_piece<T>(outputs_, [&](auto piece) {
        const Index panel = piece.start / tile_columns<T> * tile_columns<T>;
        const Index depth_step = panel_width<T>(outputs_ - panel);
        const T* weights = launch_.in[1].as<T>() + panel * taps + piece.start - panel;
        const T* x = band_.pixels + band_.start(row, 0);
        const Vec<T> bias = piece.or_else(launch_.in[2].as<T>(), 0);
        for (Index next = 0, width = band_.width, step = outputs_; next < width; next += pixels_at_once) {
          const Index left = std::min(next, width - pixels_at_once);
          std::array<Vec<T>, pixels_at_once> sums;  // NOLINT(*-member-init)
          sums.fill(bias);
          for (Index tap = 0; tap < taps; ++tap) {
            const auto weight = Vec<T>::load(weights + tap * depth_step);
            const T* first = x + left + segments_[tap].a;
#pragma GCC unroll 8
            for (Index k = 0; k < pixels_at_once; ++k) sums[k] = multiply_add(first[k], weight, sums[k]);
          }
          T* out = launch_.out[0].as<T>() + (row * width + left) * step;
#pragma GCC unroll 8
          for (Index k = 0; k < pixels_at_once; ++k) piece.store(out + k * step, sums[k]);
        }
      });
    }
  }

  void run_phase(Range rows, Index phase_down, Index phase_across) {
    const Index per_row = divide_up(band_.width - phase_across, band_.across.spread);
    const Place step{band_.across.stride * band_.channels, band_.across.spread * outputs_};
    Index pixels = 0;
    for (Index row = rows.begin; row < rows.end; ++row) {
      if (IsTransposed && row % band_.height % band_.down.spread != phase_down) continue;
      Place place{band_.start(row, phase_across), (row * band_.width + phase_across) * outputs_};
      for (const Index end = pixels + per_row; pixels < end; place.a += step.a, place.c += step.c)
        places_[pixels++] = place;
    }
    // Where a kernel row's taps are neighbours in memory, they make one segment.
    const Index inputs = band_.channels / window_.groups;
    const bool are_joined = window_.groups == 1 && band_.across.dilation == 1 && band_.across.spread == 1 &&
                            inputs * band_.across.taps <= most_cached_depth;
    const Index joined = are_joined ? band_.across.taps : 1;
    std::size_t count = 0;
    for (Index i = 0; i < band_.down.taps; ++i) {
      for (Index j = 0; j < band_.across.taps; j += joined) {
        if (!band_.down.reaches(phase_down, i) || !band_.across.reaches(phase_across, j)) continue;
        segments_[count++] = {band_.tap_offset(phase_down, phase_across, i, j),
                              (i * band_.across.taps + j) * inputs};
      }
    }
    if (depthwise_)
      multiply_channels(pixels, {segments_, count});
    else if (has_few_outputs())
      take_dots(pixels, {segments_, count}, inputs * joined);
    else
      multiply_groups(pixels, {segments_, count}, inputs * joined);
  }

  void multiply_groups(Index pixels, std::span<const Segment> segments, Index depth) const {
    const Index inputs = band_.channels / window_.groups;
    const Index outputs = outputs_ / window_.groups;
    const auto at_once = static_cast<std::size_t>(std::max<Index>(most_cached_depth / depth, 1));
    Panel<T> panel{
        .a_depth = 1, .rows = pixels, .depth = depth, .places = places_, .upcoming = launch_.upcoming};
    for (Index group = 0; group < window_.groups; ++group) {
      for (Index j = columns_.begin; j < columns_.end; j += tile_columns<T>) {
        panel.b = launch_.in[1].as<T>() + (group * packed_width(outputs) + j) * window_.taps() * inputs;
        panel.b_depth = panel_width<T>(outputs - j);
        panel.a = band_.pixels + group * inputs;
        panel.c = launch_.out[0].as<T>() + group * outputs + j;
        panel.columns = std::min(tile_columns<T>, outputs - j);
        panel.bias = launch_.in[2].present() ? launch_.in[2].as<T>() + group * outputs + j : nullptr;
        for (std::size_t first = 0; first == 0 || first < segments.size(); first += at_once) {
          panel.segments = segments.subspan(first, std::min(at_once, segments.size() - first));
          panel.accumulate = first > 0;
          multiply_panel(panel);
        }
      }
    }
  }

  /// A vector of so few outputs would be mostly empty, so vectors run along the inputs instead.
  [[nodiscard]] bool has_few_outputs() const {
    return 4 * outputs_ <= lanes<T> * window_.groups && band_.channels >= lanes<T> * window_.groups;
  }

  /// Makes `filters_` [outputs, taps, inputs].
  void turn_filters() const {
    const Index outputs = outputs_ / window_.groups;
    const Index depth = window_.taps() * band_.channels / window_.groups;
    for (Index group = 0; group < window_.groups; ++group) {
      copy_transposed(launch_.in[1].as<T>() + group * packed_width(outputs) * depth, lanes<T>, depth, outputs,
                      filters_ + group * outputs * depth, depth);
    }
  }

  [[gnu::flatten]] void take_dots(Index pixels, std::span<const Segment> segments, Index depth) const {
    constexpr Index at_once = 8;
    const Index inputs = band_.channels / window_.groups;
    for (Index first = 0; first < pixels; first += at_once) {
      std::array<Place, at_once> places;  // NOLINT(*-member-init)
      for (Index k = 0; k < at_once; ++k) places[k] = places_[std::min(first + k, pixels - 1)];
      for (Index output = 0; output < outputs_; ++output) {
        const T* x = band_.pixels + output / (outputs_ / window_.groups) * inputs;
        const T* filter = filters_ + output * window_.taps() * inputs;
        std::array<Vec<T>, at_once> sums;  // NOLINT(*-member-init)
        sums.fill(0);
        for (const Segment segment : segments) {
          for_each_piece<T>(depth, [&](auto piece) {
            const Vec<T> weights = piece(filter + segment.b);
#pragma GCC unroll 8
            for (Index k = 0; k < at_once; ++k)
              sums[k] = multiply_add(piece(x + segment.a + places[k].a), weights, sums[k]);
          });
        }
        const T bias = launch_.in[2].present() ? launch_.in[2].as<T>()[output] : 0;
#pragma GCC unroll 8
        for (Index k = 0; k < at_once; ++k)
          launch_.out[0].as<T>()[places[k].c + output] = sum_lanes(sums[k]) + bias;
      }
    }
  }

  /// Four pixels at a time share each load of a weight.
  void multiply_channels(Index pixels, std::span<const Segment> segments) const {
    const T* weights = launch_.in[1].as<T>();
    const Index row = packed_width(outputs_);
    for (Index first = 0; first < pixels; first += 4) {
      std::array<Place, 4> places;  // NOLINT(*-member-init)
      for (Index k = 0; k < 4; ++k) places[k] = places_[std::min(first + k, pixels - 1)];
      for_each_piece<T>(outputs_, [&](auto piece) {
        std::array<Vec<T>, 4> sums;  // NOLINT(*-member-init)
        sums.fill(piece.or_else(launch_.in[2].as<T>(), 0));
        for (const Segment tap : segments) {
          for (Index k = 0; k < 4; ++k)
            sums[k] = multiply_add(piece(band_.pixels + tap.a + places[k].a), piece(weights + tap.b * row),
                                   sums[k]);
        }
        for (Index k = 0; k < 4; ++k) piece.store(launch_.out[0].as<T>() + places[k].c, sums[k]);
      });
    }
  }

  const Launch& launch_;
  Window window_;
  Carver scratch_;
  Band<T> band_;
  Place* places_;
  Segment* segments_;
  Index outputs_;
  bool depthwise_;
  bool by_channels_;
  Range columns_;  ///< the outputs of each group that this call computes
  T* filters_;
};

template <bool IsTransposed>
Work convolution_work(const Launch& launch) {
  return with_real_type(launch.out[0].dtype(),
                        [&]<class T>(T) { return Convolver<T, IsTransposed>(launch).work(); });
}

template <bool IsTransposed>
void run_convolution(const Launch& launch, Range rows) {
  with_real_type(launch.out[0].dtype(), [&]<class T>(T) { Convolver<T, IsTransposed>(launch).run(rows); });
}

constexpr std::array convolution_kernels{
    Kernel{"conv2d", convolution_work<false>, run_convolution<false>},
    Kernel{"conv_transpose2d", convolution_work<true>, run_convolution<true>},
};

}  // namespace

extern constinit Family convolution_family{convolution_kernels};

}  // namespace gradtape::detail::cpu
