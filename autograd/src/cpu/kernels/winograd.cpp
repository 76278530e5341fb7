// Convolution by Winograd's algorithm, and its gradient by the filters. A block of tiles is transformed into
// scratch, where each of the 16 points is a matrix product over the channels. Images are float32 and channels
// last. Attributes: the padding down and across.

#include "cpu/kernels/winograd.hpp"

#include "cpu/convolution_plan.hpp"
#include "cpu/kernels/carver.hpp"
#include "cpu/kernels/families.hpp"
#include "cpu/kernels/register_tile.hpp"
#include "cpu/kernels/spans.hpp"

namespace gradtape::detail::cpu::winograd {
namespace {

constexpr Index most_tiles = 64;
constexpr Index panel = tile_columns<float>;

/// Vectors on a grid, of which only those whose bit `4 i + j` is set exist.
template <class Piece>
struct Grid {
  GRADTAPE_INLINE Grid(Piece p, float* first, Index down, Index across, unsigned bits = ~0U)
      : piece(p), origin(first), row(opaque(down)), column(opaque(across)), present(bits) {}

  GRADTAPE_INLINE Vec<float> operator()(Index i, Index j) const {
    return has(i, j) ? piece(origin + i * row + j * column) : 0;
  }
  GRADTAPE_INLINE void operator()(Index i, Index j, Vec<float> value) const {
    if (has(i, j)) piece.store(origin + i * row + j * column, value);
  }
  [[nodiscard]] GRADTAPE_INLINE bool has(Index i, Index j) const { return (present >> (4 * i + j) & 1) != 0; }

  Piece piece;
  float* origin;
  Index row, column;
  unsigned present;
};

/// Sixteen matrices, each with a column for each of some channels.
struct Points {
  Points(Carver& scratch, Index rows, Index channels)
      : row(round_up(channels, 16)),
        point(row * rows | 16),  // an odd number of cache lines, so that the points fall in different sets
        data(scratch.take<float>(winograd_points * point)) {}
  [[nodiscard]] float* operator[](Index which) const { return data + which * point; }
  /// The same row of each. It has room for whole vectors.
  [[nodiscard]] GRADTAPE_INLINE auto of_row(Index i, Index first_channel) const {
    return Grid(Piece<float, false>{first_channel, lanes<float>}, data + i * row, 4 * point, point);
  }

  Index row, point;
  float* data;
};

/// The tiles of the outputs, numbered through the whole batch.
struct Tiling {
  explicit Tiling(const View& outputs)
      : down(divide_up(outputs.shape(2), 2)),
        across(divide_up(outputs.shape(3), 2)),
        per_image(down * across) {}

  /// Cuts `tiles` into blocks of about equal size.
  template <class F>
  static void for_each_block(Range tiles, F f) {
    const Index count = tiles.end - tiles.begin;
    const Index size = divide_up(count, divide_up(count, most_tiles));
    for (Index first = tiles.begin; first < tiles.end; first += size)
      f(Range{first, std::min(first + size, tiles.end)});
  }

  /// For some channels of each tile, calls `f(tile, pixels)`. `tile` counts from the first, and `pixels` is
  /// the square of `Side` in `images` that starts `before` it.
  template <Index Side, class F>
  [[gnu::noinline, gnu::flatten]] void for_each(Range tiles, const View& images, Range channels,
                                                std::array<Index, 2> before, F f) const {
    const Index height = images.shape(2);
    const Index width = images.shape(3);
    const Index step = images.shape(1);
    // The bits of `pattern` for those of the square's lines that are within `size`.
    const auto inside = [](Index first, Index size, unsigned pattern, int shift) {
      unsigned bits = 0;
      for (int k = 0; k < Side; ++k) bits |= first + k >= 0 && first + k < size ? pattern << k * shift : 0;
      return bits;
    };
    for (Index tile = tiles.begin; tile < tiles.end;) {
      const Index top = tile % per_image / across * 2 - before[0];
      const unsigned rows_inside = inside(top, height, 0xf, 4);
      float* row = images.as<float>() + (tile / per_image * height + top) * width * step + channels.begin;
      const Index end = std::min(tiles.end, round_up(tile + 1, across));
      for (Index left = tile % across * 2 - before[1]; tile < end; ++tile, left += 2) {
        const auto visit = [&](unsigned present) {
          for_each_piece<float>(channels.end - channels.begin, [&](auto piece) {
            f(tile - tiles.begin, Grid(piece, row + left * step, width * step, step, present));
          });
        };
        if (top >= 0 && top + Side <= height && left >= 0 && left + Side <= width)
          visit(~0U);
        else
          visit(rows_inside & inside(left, width, 0x1111, 1));
      }
    }
  }

  template <std::size_t Side, auto ToPoints>
  void read(Range tiles, const View& images, Range channels, std::array<Index, 2> before, Points to) const {
    for_each<Side>(tiles, images, channels, before, [to](Index tile, auto pixels) {
      transform<Side, ToPoints>(pixels, to.of_row(tile, pixels.piece.start));
    });
  }

  void write(Range tiles, const View& images, Range channels, Points from, const float* bias) const {
    for_each<2>(tiles, images, channels, {0, 0}, [from, bias](Index tile, auto pixels) {
      const Vec<float> offset = pixels.piece.or_else(bias, 0);
      transform<4, outputs_from>(from.of_row(tile, pixels.piece.start),
                                 [&](Index i, Index j, Vec<float> value) { pixels(i, j, value + offset); });
    });
  }

  Index down, across, per_image;
};

/// Operands: images, filters packed as points, an optional bias.
class Convolution {
 public:
  explicit Convolution(const Launch& launch)
      : launch_(launch),
        tiling_(launch.out[0]),
        inputs_(launch.in[0].shape(1)),
        outputs_(launch.out[0].shape(1)),
        by_images_(launch.out[0].shape(0) >= 8),
        tiles_per_row_(by_images_ ? tiling_.per_image : 1),
        scratch_(launch.scratch),
        pixels_(scratch_, most_tiles, inputs_),
        products_(scratch_, most_tiles, std::min(outputs_, panel)) {}

  /// With enough images a row is one of them, so that it can be chained. Otherwise it is a tile.
  [[nodiscard]] Work work() const {
    const Work work{.rows = launch_.out[0].shape(0) * tiling_.per_image / tiles_per_row_,
                    .stint = std::max<Index>(most_tiles / tiles_per_row_, 1),
                    .row_inputs = by_images_ ? 1U : 0U,
                    .row_outputs = by_images_,
                    .fetches = true,
                    .flops = 8.0 * static_cast<double>(launch_.out[0].size()) * static_cast<double>(inputs_),
                    .scratch = scratch_.bytes()};
    return goes_by_channels(launch_) ? by_channels(launch_, work, panel) : work;
  }

  void run(Range rows) const {
    if (goes_by_channels(launch_))
      convolve({0, launch_.out[0].shape(0) * tiling_.per_image}, {rows.begin * panel, rows.end * panel});
    else
      convolve({rows.begin * tiles_per_row_, rows.end * tiles_per_row_}, {0, outputs_});
  }

 private:
  void convolve(Range all_tiles, Range outputs) const {
    Tiling::for_each_block(all_tiles, [&](Range tiles) {
      tiling_.read<4, points_of_inputs>(tiles, launch_.in[0], {0, inputs_},
                                        {launch_.attributes[0], launch_.attributes[1]}, pixels_);
      for (Index left = outputs.begin; left < outputs.end; left += panel) {
        const Range channels{left, std::min(left + panel, outputs_)};
        multiply(tiles.end - tiles.begin, channels);
        const float* bias = launch_.in[2].present() ? launch_.in[2].as<float>() + left : nullptr;
        tiling_.write(tiles, launch_.out[0], channels, products_, bias);
      }
    });
  }

  void multiply(Index tiles, Range channels) const {
    const Index width = panel_width<float>(outputs_ - channels.begin);
    const float* filters = launch_.in[1].as<float>() + channels.begin * winograd_points * inputs_;
    for (Index point = 0; point < winograd_points; ++point) {
      multiply_panel(Panel<float>{.a = pixels_[point],
                                  .a_row = pixels_.row,
                                  .a_depth = 1,
                                  .b = filters + point * inputs_ * width,
                                  .b_depth = width,
                                  .c = products_[point],
                                  .c_row = products_.row,
                                  .rows = tiles,
                                  .columns = width,
                                  .depth = inputs_,
                                  .upcoming = launch_.upcoming});
    }
  }

  const Launch& launch_;
  Tiling tiling_;
  Index inputs_, outputs_;
  bool by_images_;
  Index tiles_per_row_;
  Carver scratch_;
  Points pixels_;
  Points products_;
};

/// Operands and result are those of `filter_gradient`. The channels go in patches, whose sums stay in the
/// cache.
class FilterGradient {
 public:
  explicit FilterGradient(const Launch& launch)
      : launch_(launch),
        tiling_(launch.in[1]),
        parts_(launch.out[0].shape(0)),
        inputs_(launch.in[0].shape(1)),
        outputs_(launch.in[1].shape(1)),
        panels_(divide_up(outputs_, panel)),
        patches_(divide_up(inputs_, most_inputs) * panels_),
        scratch_(launch.scratch),
        pixels_(scratch_, most_tiles, std::min(inputs_, most_inputs)),
        grads_(scratch_, most_tiles, std::min(outputs_, panel)),
        sums_(scratch_, std::min(inputs_, most_inputs), std::min(outputs_, panel)) {}

  /// A row is a part or, if there is only one, a patch.
  [[nodiscard]] Work work() const {
    const bool is_even = parts_ > 1 && launch_.in[0].shape(0) % parts_ == 0;
    return {.rows = parts_ > 1 ? parts_ : patches_,
            .row_inputs = is_even ? 0b11U : 0U,
            .row_outputs = parts_ > 1,
            .fetches = true,
            .flops = 8.0 * static_cast<double>(launch_.in[1].size()) * static_cast<double>(inputs_),
            .scratch = scratch_.bytes()};
  }

  void run(Range rows) const {
    const Index per_row = parts_ > 1 ? patches_ : 1;
    for (Index i = rows.begin * per_row; i < rows.end * per_row; ++i) {
      const Index top = i % patches_ / panels_ * most_inputs;
      const Index left = i % panels_ * panel;
      const Range inputs{top, std::min(top + most_inputs, inputs_)};
      const Range outputs{left, std::min(left + panel, outputs_)};
      add_up(i / patches_, inputs, outputs);
      write(i / patches_, inputs, outputs);
    }
  }

 private:
  static constexpr Index most_inputs = 64;

  void add_up(Index part, Range inputs, Range outputs) const {
    const auto start_of = [&](Index p) { return launch_.in[0].shape(0) * p / parts_ * tiling_.per_image; };
    Tiling::for_each_block({start_of(part), start_of(part + 1)}, [&](Range tiles) {
      tiling_.read<4, points_of_inputs>(tiles, launch_.in[0], inputs,
                                        {launch_.attributes[0], launch_.attributes[1]}, pixels_);
      tiling_.read<2, points_of_outputs>(tiles, launch_.in[1], outputs, {0, 0}, grads_);
      for (Index point = 0; point < winograd_points; ++point) {
        multiply_panel(Panel<float>{.a = pixels_[point],
                                    .a_row = 1,
                                    .a_depth = pixels_.row,
                                    .b = grads_[point],
                                    .b_depth = grads_.row,
                                    .c = sums_[point],
                                    .c_row = sums_.row,
                                    .rows = inputs.end - inputs.begin,
                                    .columns = panel_width<float>(outputs.end - outputs.begin),
                                    .depth = tiles.end - tiles.begin,
                                    .accumulate = tiles.begin > start_of(part),
                                    .upcoming = launch_.upcoming});
      }
    });
  }

  [[gnu::flatten]] void write(Index part, Range inputs, Range outputs) const {
    for (Index input = inputs.begin; input < inputs.end; ++input) {
      float* taps = launch_.out[0].as<float>() + (part * inputs_ + input) * 9 * outputs_ + outputs.begin;
      for_each_piece<float>(outputs.end - outputs.begin, [&](auto piece) {
        transform<4, taps_from>(sums_.of_row(input - inputs.begin, piece.start),
                                Grid(piece, taps, 3 * outputs_, outputs_));
      });
    }
  }

  const Launch& launch_;
  Tiling tiling_;
  Index parts_, inputs_, outputs_, panels_, patches_;
  Carver scratch_;
  Points pixels_;
  Points grads_;
  Points sums_;
};

template <class Job>
constexpr Kernel kernel_of(const char* name) {
  return {name, [](const Launch& launch) { return Job(launch).work(); },
          [](const Launch& launch, Range rows) { Job(launch).run(rows); }};
}

constexpr std::array winograd_kernels{kernel_of<Convolution>("winograd"),
                                      kernel_of<FilterGradient>("winograd_filter_gradient")};

}  // namespace
}  // namespace gradtape::detail::cpu::winograd

namespace gradtape::detail::cpu {
extern constinit Family winograd_family{winograd::winograd_kernels};
}
