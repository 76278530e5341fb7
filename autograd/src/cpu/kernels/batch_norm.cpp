// Batch normalisation of the columns of a dense matrix. Weights and biases may be absent.

#include <numeric>

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/pooling_windows.hpp"
#include "cpu/kernels/row_blocks.hpp"

namespace gradtape::detail::cpu {
namespace {

/// Narrow rows are laid end to end, to make long rows of whole vectors. A block is then read straight
/// through, beside long rows in scratch that repeat each column's numbers.
template <class T>
class LongRows {
 public:
  static constexpr Index most_tables = 4;

  explicit LongRows(const Launch& launch)
      : blocks(launch.attributes), columns_(blocks.columns), scratch_(reinterpret_cast<T*>(launch.scratch)) {
    const Index whole = std::lcm<Index>(columns_, lanes<T>);
    length = columns_ >= 128 ? columns_ : std::min(round_up(128, whole), blocks.block * columns_);
  }

  /// A long row of `value(piece)`. There is room for `most_tables` of them.
  template <class Value>
  [[nodiscard]] const T* table(Index which, Value value) const {
    T* row = scratch_ + which * round_up(length, lanes<T>);
    for_each_piece<T>(columns_, [&](auto piece) {
      const Vec<T> values = value(piece);
      for (Index at = 0; at < length; at += columns_) piece.store(row + at, values);
    });
    return row;
  }

  /// Calls `f(start of a long row, piece)` over some blocks.
  template <class F>
  [[gnu::flatten]] void for_each(Range range, F f) const {
    const Index end = blocks[range.end - 1].end * columns_;
    for (Index at = blocks[range.begin].begin * columns_; at < end; at += length)
      for_each_piece<T>(std::min(length, end - at), [&](auto piece) { f(at, piece); });
  }

  /// Sums the two of `terms(start of a long row, piece)` down a block's columns, and calls `finish(piece,
  /// first sum, second sum)`. It uses all the tables but the first.
  template <class Terms, class Finish>
  void sum(Index block, Terms terms, Finish finish) const {
    const Index start = blocks[block].begin * columns_;
    const Index size = blocks[block].end * columns_ - start;
    const Index whole = size / length;
    T* totals = scratch_ + round_up(length, lanes<T>);
    std::fill_n(totals, 2 * length, T{});
    const auto of_row = [&](Index row, auto piece) { return terms(start + row * length, piece); };
    add_columns({0, whole}, length, length, totals, of_row);
    add_columns({whole, whole + 1}, size % length, length, totals, of_row);
    for_each_piece<T>(columns_, [&](auto piece) {
      Vec<T> first = 0;
      Vec<T> second = 0;
      for (Index at = 0; at < length; at += columns_) {
        first += piece(totals + at);
        second += piece(totals + length + at);
      }
      finish(piece, first, second);
    });
  }

  RowBlocks blocks;
  Index length;

 private:
  Index columns_;
  T* scratch_;
};

template <unsigned RowInputs, int FlopsPerElement>
Work by_long_rows(const Launch& launch) {
  Work work = by_blocks<RowInputs, FlopsPerElement>(launch);
  work.scratch = with_real_type(launch.in[0].dtype(), [&]<class T>(T) {
    return LongRows<T>::most_tables * round_up(LongRows<T>(launch).length, lanes<T>) * sizeof(T);
  });
  return work;
}

/// Each block's mean, and its sum of squares about that mean. Taking the block's first row off first
/// makes one pass enough.
void run_block_moments(const Launch& launch, Range range) {
  for_each_block(launch, range, [&]<class T>(T, Index block, Range rows, Index columns) {
    const LongRows<T> matrix(launch);
    const T* x = launch.in[0].as<T>();
    const T* first = matrix.table(0, [&](auto piece) { return piece(x + rows.begin * columns); });
    T* out = launch.out[0].as<T>() + 2 * block * columns;
    matrix.sum(
        block,
        [&](Index at, auto piece) {
          const Vec<T> distance = piece(x + at) - piece(first);
          return std::pair(distance, square(distance));
        },
        [&](auto piece, Vec<T> total, Vec<T> squares) {
          const Vec<T> mean = total / (rows.end - rows.begin);
          piece.store(out, piece(first) + mean);
          piece.store(out + columns, maximum(squares - mean * total, 0));
        });
  });
}

/// Operands: the blocks' moments. Results: the columns' mean, variance and inverse deviation. The fourth
/// attribute is epsilon.
void run_join_moments(const Launch& launch, Range range) {
  const RowBlocks blocks(launch.attributes);
  with_real_type(launch.in[0].dtype(), [&]<class T>(T) {
    for (Index j = range.begin; j < range.end; ++j) {
      const auto moment = [&](Index block, Index which) {
        return double{launch.in[0].as<T>()[(2 * block + which) * blocks.columns + j]};
      };
      const auto size = [&](Index block) {
        return static_cast<double>(blocks[block].end - blocks[block].begin);
      };
      double mean = 0;
      for (Index i = 0; i < blocks.count(); ++i) mean += size(i) * moment(i, 0);
      mean /= static_cast<double>(blocks.rows);
      double variance = 0;
      for (Index i = 0; i < blocks.count(); ++i)
        variance += moment(i, 1) + size(i) * (moment(i, 0) - mean) * (moment(i, 0) - mean);
      variance /= static_cast<double>(blocks.rows);
      launch.out[0].as<T>()[j] = static_cast<T>(mean);
      launch.out[1].as<T>()[j] = static_cast<T>(variance);
      launch.out[2].as<T>()[j] = static_cast<T>(1 / std::sqrt(variance + launch.attributes.real(3)));
    }
  });
}

/// Operands: x, mean, inverse deviation, weight, bias.
void run_batch_norm(const Launch& launch, Range range) {
  with_real_type(launch.in[0].dtype(), [&]<class T>(T) {
    const LongRows<T> matrix(launch);
    const auto in = [&](std::size_t i) { return launch.in[i].as<T>(); };
    const T* mean = matrix.table(0, [&](auto piece) { return piece(in(1)); });
    const T* scale = matrix.table(1, [&](auto piece) { return piece(in(2)) * piece.or_else(in(3), 1); });
    const T* bias = matrix.table(2, [&](auto piece) { return piece.or_else(in(4), 0); });
    matrix.for_each(range, [=, x = in(0), y = launch.out[0].as<T>()](Index at, auto piece) {
      piece.store(y + at, multiply_add(piece(x + at) - piece(mean), piece(scale), piece(bias)));
    });
  });
}

/// The blocks' gradients by bias and weight. Operands: x, the gradient by y, mean, inverse deviation.
void run_batch_norm_sums(const Launch& launch, Range range) {
  for_each_block(launch, range, [&]<class T>(T, Index block, Range /*rows*/, Index columns) {
    const LongRows<T> matrix(launch);
    const T* x = launch.in[0].as<T>();
    const T* grad = launch.in[1].as<T>();
    const T* mean = matrix.table(0, [&](auto piece) { return piece(launch.in[2].as<T>()); });
    T* out = launch.out[0].as<T>() + 2 * block * columns;
    matrix.sum(
        block,
        [&](Index at, auto piece) {
          return std::pair(piece(grad + at), piece(grad + at) * (piece(x + at) - piece(mean)));
        },
        [&](auto piece, Vec<T> total, Vec<T> moment) {
          piece.store(out, total);
          piece.store(out + columns, moment * piece(launch.in[3].as<T>()));
        });
  });
}

/// What gives the gradient by x, in some channels.
template <class T>
struct Pullback {
  /// Operands: x, the gradient by y, mean, inverse deviation, weight, the gradients by bias and weight.
  static auto of_channels(const Launch& launch) {
    const auto in = [&](std::size_t i) { return launch.in[i].as<T>(); };
    const Index channels = launch.in[2].size();
    return [mean = in(2), inverse = in(3), weight = in(4), by_bias = in(5), by_weight = in(5) + channels,
            share = static_cast<T>(channels) / static_cast<T>(launch.in[0].size())](auto piece) {
      return Pullback{piece(mean), piece(inverse) * piece.or_else(weight, 1), piece(by_bias) * share,
                      piece(by_weight) * share * piece(inverse)};
    };
  }
  GRADTAPE_INLINE Vec<T> operator()(Vec<T> x, Vec<T> grad) const {
    return (grad - multiply_add(x - mean, slope, offset)) * scale;
  }

  Vec<T> mean, scale, offset, slope;
};

void run_batch_norm_gradient(const Launch& launch, Range range) {
  with_real_type(launch.in[0].dtype(), [&]<class T>(T) {
    const LongRows<T> matrix(launch);
    const auto pullback = Pullback<T>::of_channels(launch);
    const T* mean = matrix.table(0, [&](auto piece) { return pullback(piece).mean; });
    const T* scale = matrix.table(1, [&](auto piece) { return pullback(piece).scale; });
    const T* offset = matrix.table(2, [&](auto piece) { return pullback(piece).offset; });
    const T* slope = matrix.table(3, [&](auto piece) { return pullback(piece).slope; });
    matrix.for_each(range, [=, x = launch.in[0].as<T>(), grad = launch.in[1].as<T>(),
                            out = launch.out[0].as<T>()](Index at, auto piece) {
      const Pullback<T> pull{piece(mean), piece(scale), piece(offset), piece(slope)};
      piece.store(out + at, pull(piece(x + at), piece(grad + at)));
    });
  });
}

/// The same, from the gradient by a max pooling of y. A last operand has the taps that won, and the
/// attributes are a Window.
void run_pooled_gradient(const Launch& launch, Range images) {
  with_real_type(launch.in[0].dtype(), [&]<class T>(T) {
    const auto pullback = Pullback<T>::of_channels(launch);
    const T* x = launch.in[0].as<T>();
    const T* grad = launch.in[1].as<T>();
    const T* winners = launch.in[6].as<T>();
    T* out = launch.out[0].as<T>();
    const bool writes_once = windows_tile_images(launch, launch.in[1]);
    // Otherwise each pixel first gets what it would if it won no window, just ahead of the windows.
    const Index channels = launch.in[0].shape(1);
    const Index image_size = launch.out[0].size() / launch.out[0].shape(0);
    Index filled = (writes_once ? images.end : images.begin) * image_size;
    const auto fill_up_to = [&](Index end) {
      if (filled >= end) return;
      for_each_piece<T>(channels, [=](auto piece) {
        const Pullback<T> pull = pullback(piece);
        for (Index at = filled; at < end; at += channels) piece.store(out + at, pull(piece(x + at), 0));
      });
      filled = end;
    };
    const auto spread = [=](auto piece) {
      return [=, pull = pullback(piece)](const Taps& taps, Index at) {
        const Vec<T> incoming = piece(grad + at);
        const Vec<T> winner = piece(winners + at);
        taps.for_each([&](Index offset, Index tap) {
          // The processor does not foresee reads that take turns among rows.
          __builtin_prefetch(x + offset + piece.start + 1024);
          const Vec<T> share = only_where(winner == tap, incoming);
          piece.store(out + offset, writes_once ? pull(piece(x + offset), share)
                                                : multiply_add(share, pull.scale, piece(out + offset)));
        });
      };
    };
    for_each_window<T>(launch, launch.in[1], images, spread, fill_up_to);
    fill_up_to(images.end * image_size);
  });
}

constexpr std::array batch_norm_kernels{
    Kernel{"block_moments", by_long_rows<1, 4>, run_block_moments},
    Kernel{"join_moments",
           [](const Launch& launch) {
             return Work{.rows = launch.attributes[1],
                         .grain = 16,
                         .flops = 64.0 * static_cast<double>(launch.in[0].size())};
           },
           run_join_moments},
    Kernel{"batch_norm", by_long_rows<1, 3>, run_batch_norm},
    Kernel{"batch_norm_sums", by_long_rows<0b11, 4>, run_batch_norm_sums},
    Kernel{"batch_norm'", by_long_rows<0b11, 5>, run_batch_norm_gradient},
    Kernel{"batch_norm_max_pool2d'", pooling_work<0b1000011>, run_pooled_gradient},
};

}  // namespace

extern constinit Family batch_norm_family{batch_norm_kernels};

}  // namespace gradtape::detail::cpu
