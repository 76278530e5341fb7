// The steps that ops/decompositions.cpp cuts a factorisation into. Each changes its first result in place.
// The rows of a result are consecutive.

#include "cpu/elimination_blocks.hpp"
#include "cpu/kernels/families.hpp"
#include "cpu/kernels/moves.hpp"
#include "cpu/kernels/product.hpp"
#include "cpu/kernels/row_arithmetic.hpp"

namespace gradtape::detail::cpu {
namespace {

Index columns_of_tile(DType dtype) { return tile_columns<std::byte> / static_cast<Index>(size_of(dtype)); }

/// A multiply-add in float64 takes as long as two in float32.
double cost_of(Index multiply_adds, DType dtype) {
  return static_cast<double>(multiply_adds) * static_cast<double>(size_of(dtype)) / 2;
}

/// The blocks of the result of "update_product", each one tile wide.
class UpdatedBlocks {
 public:
  explicit UpdatedBlocks(const Launch& launch)
      : rows_(launch.out[0].shape(0)),
        columns_(launch.out[0].shape(1)),
        width_(columns_of_tile(launch.out[0].dtype())),
        is_upper_(static_cast<Update>(launch.attributes[0]) == Update::subtract_upper) {}

  [[nodiscard]] Index count() const { return down_ * across_; }

  /// Its rows and its columns. Those of a triangle are short and tall by turns, so that threads get equal
  /// shares.
  [[nodiscard]] std::pair<Range, Range> operator[](Index i) const {
    const Index panel = !is_upper_ ? i % across_ : i % 2 == 0 ? i / 2 : across_ - 1 - i / 2;
    const Range columns{panel * width_, std::min((panel + 1) * width_, columns_)};
    if (is_upper_) return {{0, std::min(round_up(columns.end, diagonal_block), rows_)}, columns};
    const Index height = round_up(divide_up(rows_, down_), tile_rows);
    const Index top = std::min(i / across_ * height, rows_);
    return {{top, std::min(top + height, rows_)}, columns};
  }

 private:
  static constexpr Index tallest = Index{40} * tile_rows;

  Index rows_;
  Index columns_;
  Index width_;
  bool is_upper_;
  Index down_ = is_upper_ ? 1 : divide_up(rows_, tallest);
  Index across_ = divide_up(columns_, width_);
};

Work update_work(const Launch& launch) {
  const View& c = launch.out[0];
  return {.rows = UpdatedBlocks(launch).count(),
          .flops = cost_of(c.size() * launch.in[0].shape(1), c.dtype())};
}

/// The register tile only adds, so to subtract, `b` changes its sign as it is packed.
template <class T>
void update_block(const Launch& launch, Range rows, Range columns) {
  constexpr Index most_depth = 128;
  const View& a = launch.in[0];
  const View& c = launch.out[0];
  const Matrix<const T> b{launch.in[1].as<T>(), launch.in[1].stride(0), launch.in[1].stride(1)};
  const bool subtracts = static_cast<Update>(launch.attributes[0]) != Update::replace;
  alignas(64) std::array<T, most_depth * tile_columns<T>> packed;  // NOLINT(*-member-init)
  Panel<T> panel{.a_row = a.stride(0),
                 .a_depth = a.stride(1),
                 .b = packed.data(),
                 .b_depth = panel_width<T>(columns.end - columns.begin),
                 .c = c.as<T>() + rows.begin * c.stride(0) + columns.begin,
                 .c_row = c.stride(0),
                 .rows = rows.end - rows.begin,
                 .columns = columns.end - columns.begin};
  for (Index first = 0; first == 0 || first < a.shape(1); first += most_depth) {
    panel.a = a.as<T>() + rows.begin * a.stride(0) + first * a.stride(1);
    panel.depth = std::min(most_depth, a.shape(1) - first);
    panel.accumulate = subtracts || first > 0;
    copy_padded(b.at(first, columns.begin), panel.depth, panel.columns, packed.data(), panel.b_depth);
    for (Index i = 0; subtracts && i < panel.depth * panel.b_depth; i += lanes<T>)
      (-Vec<T>::load(&packed[i])).store(&packed[i]);
    multiply_panel(panel);
  }
}

/// Operands: `a` and `b`, with any strides. Attributes: the `Update`.
void update_product(const Launch& launch, Range range) {
  const UpdatedBlocks blocks(launch);
  with_real_type(launch.out[0].dtype(), [&]<class T>(T) {
    for (Index i = range.begin; i < range.end; ++i)
      update_block<T>(launch, blocks[i].first, blocks[i].second);
  });
}

/// `b = a⁻¹ b`, for one triangle of `a`. Attributes: whether it is the upper one, and whether its diagonal
/// is taken as ones.
template <class T>
class Substitution {
 public:
  explicit Substitution(const Launch& launch)
      : a_{launch.in[0].as<T>(), launch.in[0].stride(0), launch.in[0].stride(1)},
        b_(launch.out[0].as<T>()),
        b_row_(launch.out[0].stride(0)),
        rows_(launch.out[0].shape(0)),
        is_upper_(launch.attributes[0] != 0),
        divides_(launch.attributes[1] == 0),
        negated_(reinterpret_cast<T*>(launch.scratch)) {}

  /// For a `b` of one column. It goes along the rows of `a` or down its columns, whichever are consecutive.
  void solve_vector() const {
    for (Index step = 0; step < rows_; ++step) {
      const Index i = rows_of(step, step + 1).begin;
      const Range known = rows_of(0, step);
      const Range unknown = rows_of(step + 1, rows_);
      if (a_.column == 1) b_[i] -= dot_product(a_.at(i, known.begin).data, b_ + known.begin, step);
      if (divides_) b_[i] /= *a_.at(i, i).data;
      if (a_.column != 1)
        add_multiple(b_ + unknown.begin, -b_[i], a_.at(unknown.begin, i).data, unknown.end - unknown.begin);
    }
  }

  /// For up to a tile of columns. A few rows at a time take all the earlier unknowns in one product, and
  /// then each other's.
  void solve_panel(Index left, Index columns) const {
    constexpr Index height = Index{2} * tile_rows;
    for (Index done = 0; done < rows_; done += height) {
      const Index end = std::min(done + height, rows_);
      const Index top = rows_of(done, end).begin;
      const Index known = rows_of(0, done).begin;
      if (done > 0) {
        multiply_panel(Panel<T>{.a = a_.at(top, known).data,
                                .a_row = a_.row,
                                .a_depth = a_.column,
                                .b = negated_ + known * tile_columns<T>,
                                .b_depth = tile_columns<T>,
                                .c = b_ + top * b_row_ + left,
                                .c_row = b_row_,
                                .rows = end - done,
                                .columns = columns,
                                .depth = done,
                                .accumulate = true});
      }
      for (Index step = done; step < end; ++step)
        finish_row(rows_of(step, step + 1).begin, rows_of(done, step), left, columns);
    }
  }

 private:
  /// The rows that are solved in steps [begin, end).
  [[nodiscard]] Range rows_of(Index begin, Index end) const {
    return is_upper_ ? Range{rows_ - end, rows_ - begin} : Range{begin, end};
  }

  GRADTAPE_INLINE void finish_row(Index i, Range known, Index left, Index columns) const {
    const auto lanes_of = [columns](Index v) {
      return std::clamp<Index>(columns - v * lanes<T>, 0, lanes<T>);
    };
    T* row = b_ + i * b_row_ + left;
    std::array<Vec<T>, tile_vectors> x;  // NOLINT(*-member-init)
#pragma GCC unroll 4
    for (Index v = 0; v < tile_vectors; ++v) x[v] = Vec<T>::load(row + v * lanes<T>, lanes_of(v));
    for (Index k = known.begin; k < known.end; ++k) {
      const Vec<T> factor = *a_.at(i, k).data;
#pragma GCC unroll 4
      for (Index v = 0; v < tile_vectors; ++v)
        x[v] = multiply_add(factor, Vec<T>::load(negated_ + k * tile_columns<T> + v * lanes<T>), x[v]);
    }
#pragma GCC unroll 4
    for (Index v = 0; v < tile_vectors; ++v) {
      if (divides_) x[v] = x[v] / *a_.at(i, i).data;
      (-x[v]).store(negated_ + i * tile_columns<T> + v * lanes<T>);
      x[v].store(row + v * lanes<T>, lanes_of(v));
    }
  }

  Matrix<const T> a_;
  T* b_;
  Index b_row_;
  Index rows_;
  bool is_upper_;
  bool divides_;
  T* negated_;  ///< the panel's unknowns, packed for the register tile
};

void substitute_vector(const Launch& launch, Range /*rows*/) {
  with_real_type(launch.out[0].dtype(), [&]<class T>(T) { Substitution<T>(launch).solve_vector(); });
}

/// Rows are panels of the result's columns.
Work substitution_work(const Launch& launch) {
  const View& b = launch.out[0];
  return {.rows = divide_up(b.shape(1), columns_of_tile(b.dtype())),
          .flops = cost_of(b.size() * b.shape(0) / 2, b.dtype()),
          .scratch = static_cast<std::size_t>(b.shape(0) * tile_columns<std::byte>)};
}

void substitute_panels(const Launch& launch, Range panels) {
  with_real_type(launch.out[0].dtype(), [&]<class T>(T) {
    for (Index left = panels.begin * tile_columns<T>; left < panels.end * tile_columns<T>;
         left += tile_columns<T>)
      Substitution<T>(launch).solve_panel(left, std::min(tile_columns<T>, launch.out[0].shape(1) - left));
  });
}

Work pivoting_work(const Launch& launch) { return {.scratch = launch.out[0].layout->bytes()}; }

/// The strip is worked on transposed, so that its columns are consecutive.
template <class T>
void eliminate_in_strip(const View& a, Index* pivots, T* columns) {
  const Index height = a.shape(0);
  const Index width = a.shape(1);
  copy_transposed(a.as<T>(), a.stride(0), height, width, columns, height);
  for (Index k = 0; k < width; ++k) {
    T* diagonal = columns + k * height + k;
    Index pivot = 0;
    T largest = std::abs(*diagonal);
    for (Index i = 1; i < height - k; ++i) {
      if (std::abs(diagonal[i]) > largest) [[unlikely]]
        largest = std::abs(diagonal[pivot = i]);
    }
    pivots[k] = k + pivot;
    if (largest == 0) continue;
    for (Index j = 0; j < width; ++j) std::swap(columns[j * height + k], columns[j * height + k + pivot]);
    for_each_piece<T>(height - k - 1, [&](auto piece) {
      const Vec<T> multiples = piece(diagonal + 1) / *diagonal;
      piece.store(diagonal + 1, multiples);
      for (Index j = 1; j < width - k; ++j) {
        T* top = diagonal + j * height;
        piece.store(top + 1, multiply_add(-multiples, *top, piece(top + 1)));
      }
    });
  }
  copy_transposed(columns, height, width, height, a.as<T>(), a.stride(0));
}

/// Turns a tall strip into its part of L and U. The second result is the row that each column's was swapped
/// with.
void factor_strip(const Launch& launch, Range /*rows*/) {
  with_real_type(launch.out[0].dtype(), [&]<class T>(T) {
    eliminate_in_strip(launch.out[0], launch.out[1].as<Index>(), reinterpret_cast<T*>(launch.scratch));
  });
}

constexpr std::array elimination_kernels{
    Kernel{"update_product", update_work, update_product},
    Kernel{"substitute", substitution_work, substitute_panels},
    Kernel{"substitute_vector", in_one_piece, substitute_vector},
    Kernel{"factor_strip", pivoting_work, factor_strip},
};

}  // namespace

extern constinit Family elimination_family{elimination_kernels};

}  // namespace gradtape::detail::cpu
