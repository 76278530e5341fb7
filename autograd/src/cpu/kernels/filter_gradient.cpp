// The gradient of a convolution by its weights. Operands: the images, and the channels-last gradient by
// the result. The attributes are a Window. The result is [parts, inputs, height, width, outputs], where
// each part sums over some of the images.

#include "cpu/kernels/band.hpp"
#include "cpu/kernels/families.hpp"
#include "cpu/kernels/product.hpp"
#include "cpu/kernels/spans.hpp"
#include "cpu/matmul_plan.hpp"

namespace gradtape::detail::cpu {
namespace {

/// For the register tile, a row is one tap of one input channel, and the depth runs over the pixels.
template <class T>
class FilterGradient {
 public:
  explicit FilterGradient(const Launch& launch)
      : launch_(launch),
        window_(Window::from(launch.attributes)),
        scratch_(launch.scratch),
        band_(launch.in[0], *launch.in[1].layout, window_, false, 256, scratch_),
        parts_(launch.out[0].shape(0)),
        images_(launch.in[0].shape(0)),
        inputs_(launch.out[0].shape(1)),
        outputs_(launch.out[0].shape(4)),
        panels_per_group_(divide_up(outputs_ / window_.groups, tile_columns<T>)),
        depthwise_(is_depthwise(window_.groups, band_.channels, outputs_)),
        places_(scratch_.take<Place>(window_.taps() * inputs_)),
        segments_(scratch_.take<Segment>(band_.most_rows)),
        packed_(scratch_.take<T>(band_.most_rows * band_.width * tile_columns<T>)) {}

  /// A row is a part or, if there is only one, a panel of columns.
  [[nodiscard]] Work work() const {
    const bool is_even = parts_ > 1 && images_ % parts_ == 0;
    return {.rows = parts_ > 1 ? parts_ : panels(),
            .row_inputs =
                is_even ? 0b10U | static_cast<unsigned>(has_images_in_order(*launch_.in[0].layout)) : 0U,
            .row_outputs = parts_ > 1,
            .fetches = !depthwise_,
            .flops = 2.0 * static_cast<double>(launch_.in[1].size()) *
                     static_cast<double>(inputs_ * window_.taps()),
            .scratch = scratch_.bytes()};
  }

  void run(Range range) {
    for (Index i = 0, row = 0; i < band_.down.taps; ++i) {
      for (Index j = 0; j < band_.across.taps; ++j) {
        for (Index c = 0; c < inputs_; ++c, ++row)
          places_[row] = {band_.tap_offset(0, 0, i, j) + c,
                          ((c * band_.down.taps + i) * band_.across.taps + j) * outputs_};
      }
    }
    if (parts_ == 1) return run_part(0, range);
    for (Index part = range.begin; part < range.end; ++part) run_part(part, {0, panels()});
  }

 private:
  [[nodiscard]] Index panels() const { return depthwise_ ? 1 : window_.groups * panels_per_group_; }

  void run_part(Index part, Range panels) {
    const Index begin = images_ * part / parts_ * band_.height;
    const Index end = images_ * (part + 1) / parts_ * band_.height;
    T* out = launch_.out[0].as<T>() + part * window_.taps() * inputs_ * outputs_;
    for (Index first = begin; first < end; first += band_.most_rows) {
      const Range rows{first, std::min(first + band_.most_rows, end)};
      band_.load(rows);
      const T* grad = launch_.in[1].as<T>() + first * band_.width * outputs_;
      if (depthwise_)
        add_channels(rows, grad, out, first > begin);
      else
        add_panels(rows, panels, grad, out, first > begin);
    }
  }

  void add_panels(Range rows, Range panels, const T* grad, T* out, bool accumulate) const {
    const Index per_group = outputs_ / window_.groups;
    const bool packs = outputs_ > tile_columns<T> &&
                       are_far_apart(outputs_ * static_cast<Index>(sizeof(T)),
                                     (rows.end - rows.begin) * band_.width, tile_columns<std::byte>);
    const Index b_depth = packs ? tile_columns<T> : outputs_;
    const Index count = rows.end - rows.begin;
    for (Index i = 0; i < count; ++i) segments_[i] = {band_.start(rows.begin + i, 0), i * band_.width};
    for (Index panel = panels.begin; panel < panels.end; ++panel) {
      const Index group = panel / panels_per_group_;
      const Index within = panel % panels_per_group_ * tile_columns<T>;
      const Index column = group * per_group + within;
      const Index columns = std::min(tile_columns<T>, per_group - within);
      if (packs) copy_padded<T>({grad + column, outputs_, 1}, count * band_.width, columns, packed_, b_depth);
      multiply_panel(Panel<T>{.a = band_.pixels + group * inputs_,
                              .a_depth = band_.across.stride * band_.channels,
                              .b = packs ? packed_ : grad + column,
                              .b_depth = b_depth,
                              .c = out + column,
                              .rows = window_.taps() * inputs_,
                              .columns = columns,
                              .depth = band_.width,
                              .accumulate = accumulate,
                              .segments = {segments_, static_cast<std::size_t>(count)},
                              .places = places_,
                              .upcoming = launch_.upcoming});
    }
  }

  /// Three taps at a time share each load of the gradient.
  void add_channels(Range rows, const T* grad, T* out, bool accumulate) const {
    const Index step = band_.across.stride * band_.channels;
    if (!accumulate) std::fill_n(out, window_.taps() * outputs_, T{});
    for (Index row = rows.begin; row < rows.end; ++row, grad += band_.width * outputs_) {
      const T* x = band_.pixels + band_.start(row, 0);
      for_each_piece<T>(outputs_, [&](auto piece) {
        for (Index first = 0; first < window_.taps(); first += 3) {
          std::array<Vec<T>, 3> sums{0, 0, 0};
          std::array<const T*, 3> taps;  // NOLINT(*-member-init)
          for (Index k = 0; k < 3; ++k) taps[k] = x + places_[std::min(first + k, window_.taps() - 1)].a;
          for (Index j = 0; j < band_.width; ++j) {
            for (Index k = 0; k < 3; ++k)
              sums[k] = multiply_add(piece(taps[k] + j * step), piece(grad + j * outputs_), sums[k]);
          }
          for (Index k = 0; k < 3; ++k) {
            if (first + k < window_.taps())
              piece.store(out + (first + k) * outputs_, piece(out + (first + k) * outputs_) + sums[k]);
          }
        }
      });
    }
  }

  const Launch& launch_;
  Window window_;
  Carver scratch_;
  Band<T> band_;
  Index parts_, images_, inputs_, outputs_, panels_per_group_;
  bool depthwise_;
  Place* places_;
  Segment* segments_;
  T* packed_;
};

Work filter_gradient_work(const Launch& launch) {
  return with_real_type(launch.out[0].dtype(), [&]<class T>(T) { return FilterGradient<T>(launch).work(); });
}

void run_filter_gradient(const Launch& launch, Range rows) {
  with_real_type(launch.out[0].dtype(), [&]<class T>(T) { FilterGradient<T>(launch).run(rows); });
}

constexpr std::array filter_gradient_kernels{
    Kernel{"filter_gradient", filter_gradient_work, run_filter_gradient}};

}  // namespace

extern constinit Family filter_gradient_family{filter_gradient_kernels};

}  // namespace gradtape::detail::cpu
