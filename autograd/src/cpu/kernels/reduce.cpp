// Kernels along the middle axis of a dense operand seen as [outer, length, inner]. Those three are
// the first attributes.

#include <cmath>
#include <utility>

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/moves.hpp"

namespace gradtape::detail::cpu {
namespace {

struct Sum {
  template <class T>
  static constexpr T identity = 0;
  auto operator()(auto a, auto b) const { return a + b; }
};
struct Product {
  template <class T>
  static constexpr T identity = 1;
  auto operator()(auto a, auto b) const { return a * b; }
};
struct Maximum {
  template <class T, class Limits = std::numeric_limits<T>>
  static constexpr T identity = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  auto operator()(auto a, auto b) const { return maximum(a, b); }
};
struct Minimum {
  template <class T, class Limits = std::numeric_limits<T>>
  static constexpr T identity = Limits::has_infinity ? Limits::infinity() : Limits::max();
  auto operator()(auto a, auto b) const { return minimum(a, b); }
};

struct SumOfSquares : Sum {};

/// The terms that `Combine` takes from a whole vector, or from a part of one, as `Vec::load` has them.
template <class Combine, class T, class... Part>
GRADTAPE_INLINE Vec<T> load_terms(const T* x, Part... part) {
  const Vec<T> elements = Vec<T>::load(x, part...);
  if constexpr (std::is_same_v<Combine, SumOfSquares>) return elements * elements;
  return elements;
}

/// Consecutive elements, in four independent vectors to hide the latency of each addition.
template <class Combine, class T>
GRADTAPE_INLINE T reduce_run(const T* x, Index count) {
  constexpr Index width = lanes<T>;
  const Combine combine;
  const Vec<T> identity = Combine::template identity<T>;
  Vec<T> total = identity;
  Index i = 0;
  if (count >= 4 * width) {
    std::array<Vec<T>, 4> totals{identity, identity, identity, identity};
    for (; i + 4 * width <= count; i += 4 * width) {
      for (Index k = 0; k < 4; ++k) totals[k] = combine(totals[k], load_terms<Combine>(x + i + k * width));
    }
    total = combine(combine(totals[0], totals[1]), combine(totals[2], totals[3]));
  }
  for (; i + width <= count; i += width) total = combine(total, load_terms<Combine>(x + i));
  if (i < count) total = combine(total, load_terms<Combine>(x + i, count - i, identity));
  return fold(total, combine)[0];
}

constexpr Index column_chunk = 512;

/// Down up to `column_chunk` columns, four rows at a time, reading memory in order.
template <class Combine, class T>
void reduce_columns(const T* x, Index stride, Index rows, Index columns, T* out) {
  constexpr Index width = lanes<T>;
  const Combine combine;
  const Index whole = columns / width;
  const Index rest = columns % width;
  std::array<Vec<T>, column_chunk / width> totals;  // NOLINT(*-member-init)
  std::fill_n(totals.begin(), divide_up(columns, width), Combine::template identity<T>);
  const auto sweep = [&](const T* row, auto rows_at) __attribute__((always_inline)) {
    for (Index j = 0; j < whole; ++j) {
      totals[j] =
          combine(totals[j], rows_at(row + j * width, [](const T* at) { return load_terms<Combine>(at); }));
    }
    if (rest == 0) return;
    totals[whole] =
        combine(totals[whole],
                rows_at(row + whole * width, [&](const T* at) { return load_terms<Combine>(at, rest); }));
  };
  Index i = 0;
  for (; i + 4 <= rows; i += 4) {
    sweep(x + i * stride, [&](const T* at, auto load) {
      return combine(combine(load(at), load(at + stride)),
                     combine(load(at + 2 * stride), load(at + 3 * stride)));
    });
  }
  for (; i < rows; ++i) sweep(x + i * stride, [](const T* at, auto load) { return load(at); });
  copy_run(reinterpret_cast<const T*>(totals.data()), 1, columns, out);
}

constexpr Index longest_short_row = 8;

/// Rows that would each fill little of a vector are turned into columns.
template <class Combine, class T>
void reduce_short_rows(const T* x, Index length, Range rows, T* out) {
  constexpr Index chunk = 256;
  std::array<T, longest_short_row * chunk> turned;  // NOLINT(*-member-init)
  for (Index first = rows.begin; first < rows.end; first += chunk) {
    const Index count = std::min(chunk, rows.end - first);
    for (Index i = 0; i < length; ++i)
      copy_run(x + first * length + i, length, count, turned.data() + i * chunk);
    reduce_columns<Combine>(turned.data(), chunk, length, count, out + first);
  }
}

/// The middle axis is reduced in blocks, whose length is the fourth attribute, to give [outer, blocks,
/// inner].
struct Blocks {
  /// What the kernel's rows are: whole blocks, the columns of a single block, or the operand's own rows.
  enum Division : unsigned char { by_blocks, by_columns, by_rows };

  explicit Blocks(const Attributes& a)
      : outer(a[0]),
        length(a[1]),
        inner(a[2]),
        block(a[3]),
        blocks(length <= block ? 1 : divide_up(length, block)) {
    if (inner > 1 && outer == 1 && blocks > 1 && block <= 64)
      division = by_rows;
    else if (inner > 1 && outer * blocks < 8 && (outer * blocks == 1 || inner >= 2 * column_chunk))
      division = by_columns;
  }

  /// The blocks that the kernel's `rows` stand for, and their columns.
  [[nodiscard]] Range blocks_of(Range rows) const {
    if (division == by_rows) return {rows.begin / block, divide_up(rows.end, block)};
    return division == by_columns ? Range{0, outer * blocks} : rows;
  }
  [[nodiscard]] Range columns_of(Range rows) const { return division == by_columns ? rows : Range{0, inner}; }

  /// Where block `i` starts in the operand, and its length along the middle axis.
  [[nodiscard]] std::pair<Index, Index> extent_of(Index i) const {
    if (blocks == 1) return {i * length * inner, length};
    const Index first = i % blocks * block;
    return {(i / blocks * length + first) * inner, std::min(block, length - first)};
  }

  Index outer, length, inner, block, blocks;
  Division division = by_blocks;
};

Work reduce_work(const Launch& launch) {
  const Blocks b(launch.attributes);
  const auto flops = static_cast<double>(launch.in[0].size() + (b.inner == 1 ? 64 * b.outer : 0));
  if (launch.out[0].size() == 0) return {.rows = 0};
  if (b.division == Blocks::by_rows)
    return {.rows = b.length, .unit = b.block, .row_inputs = 1, .flops = flops};
  if (b.division == Blocks::by_columns)
    return {.rows = b.inner, .grain = 64, .row_outputs = b.outer * b.blocks == 1, .flops = flops};
  const bool is_even = b.blocks == 1 || b.length % b.block == 0;
  return {.rows = b.outer * b.blocks, .row_inputs = is_even ? 1U : 0U, .row_outputs = true, .flops = flops};
}

template <class Combine, class T>
void combine_blocks(const Blocks& b, Range rows, const T* x, T* out) {
  const Range blocks = b.blocks_of(rows);
  const Range columns = b.columns_of(rows);
  if (b.inner == 1 && b.length <= longest_short_row)
    return reduce_short_rows<Combine>(x, b.length, blocks, out);
  for (Index i = blocks.begin; i < blocks.end; ++i) {
    const auto [start, count] = b.extent_of(i);
    if (b.inner == 1) out[i] = reduce_run<Combine>(x + start, count);
    for (Index j = columns.begin; b.inner > 1 && j < columns.end; j += column_chunk) {
      reduce_columns<Combine>(x + start + j, b.inner, count, std::min(column_chunk, columns.end - j),
                              out + i * b.inner + j);
    }
  }
}

template <class Combine>
void reduce_blocks(const Launch& launch, Range rows) {
  with_lane_type(launch.in[0].dtype(), [&]<class T>(T) {
    combine_blocks<Combine>(Blocks(launch.attributes), rows, launch.in[0].as<T>(), launch.out[0].as<T>());
  });
}

/// The norm of elements whose own squares are out of range. None of them is a NaN.
template <class T>
T rescaled_norm(const T* x, Index stride, Index count) {
  double largest = 0;
  for (Index i = 0; i < count; ++i) largest = std::max<double>(largest, std::abs(x[i * stride]));
  if (largest == 0 || std::isinf(largest)) return static_cast<T>(largest);
  double total = 0;
  for (Index i = 0; i < count; ++i) {
    const double ratio = x[i * stride] / largest;
    total += ratio * ratio;
  }
  return static_cast<T>(largest * std::sqrt(total));
}

/// The norm of the blocks' norms is that of the whole. A block is read twice only if its sum of squares
/// overflows, or is so small that those which underflowed could matter.
void norm_of_blocks(const Launch& launch, Range rows) {
  const Blocks b(launch.attributes);
  const Range blocks = b.blocks_of(rows);
  const Range columns = b.columns_of(rows);
  with_real_type(launch.in[0].dtype(), [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    const T* x = launch.in[0].as<T>();
    T* out = launch.out[0].as<T>();
    combine_blocks<SumOfSquares>(b, rows, x, out);
    for (Index i = blocks.begin; i < blocks.end; ++i) {
      const auto [start, count] = b.extent_of(i);
      for (Index j = columns.begin; j < columns.end; ++j) {
        T& total = out[i * b.inner + j];
        const bool is_out_of_range = total < Limits::min() / Limits::epsilon() || total > Limits::max();
        total = is_out_of_range ? rescaled_norm(x + start + j, b.inner, count) : std::sqrt(total);
      }
    }
  });
}

Work scan_work(const Launch& launch) {
  return {.rows = launch.in[0].size() == 0 ? 0 : launch.attributes[0],
          .row_inputs = 1,
          .row_outputs = true,
          .flops = 16.0 * static_cast<double>(launch.in[0].size())};
}

/// Calls `f(x, out, columns)` for each chunk of columns of each outer index, with pointers to their
/// first elements. The result has `results` elements along the middle axis.
template <class T, class Out, class F>
void for_each_chunk(const Launch& launch, Range rows, Index results, F f) {
  const Index length = launch.attributes[1];
  const Index inner = launch.attributes[2];
  for (Index row = rows.begin; row < rows.end; ++row) {
    for (Index j = 0; j < inner; j += column_chunk) {
      f(launch.in[0].as<T>() + row * length * inner + j, launch.out[0].as<Out>() + row * results * inner + j,
        std::min(column_chunk, inner - j));
    }
  }
}

/// The first extreme element, or the first NaN.
template <class Combine>
void find_extreme(const Launch& launch, Range rows) {
  const Index length = launch.attributes[1];
  const Index inner = launch.attributes[2];
  with_lane_type(launch.in[0].dtype(), [&]<class T>(T) {
    for_each_chunk<T, Index>(launch, rows, 1, [&](const T* x, Index* out, Index columns) {
      if (inner == 1) {
        const T best = reduce_run<Combine>(x, length);
        *out =
            std::find_if(x, x + length, [best](T value) { return value == best || std::isnan(value); }) - x;
        return;
      }
      std::array<T, column_chunk> best;  // NOLINT(*-member-init)
      std::copy_n(x, columns, best.begin());
      std::fill_n(out, columns, 0);
      for (Index i = 1; i < length; ++i) {
        for (Index j = 0; j < columns; ++j) {
          const T value = x[i * inner + j];
          const bool holds = std::is_same_v<Combine, Maximum> ? value <= best[j] : value >= best[j];
          const bool wins = !holds & (best[j] == best[j]);  // NOLINT(misc-redundant-expression)
          best[j] = wins ? value : best[j];
          out[j] = wins ? i : out[j];
        }
      }
    });
  });
}

constexpr std::array reduce_kernels{
    Kernel{"sum", reduce_work, reduce_blocks<Sum>},     Kernel{"prod", reduce_work, reduce_blocks<Product>},
    Kernel{"max", reduce_work, reduce_blocks<Maximum>}, Kernel{"min", reduce_work, reduce_blocks<Minimum>},
    Kernel{"argmax", scan_work, find_extreme<Maximum>}, Kernel{"argmin", scan_work, find_extreme<Minimum>},
    Kernel{"vector_norm", reduce_work, norm_of_blocks},
};

}  // namespace

extern constinit Family reduce_family{reduce_kernels};

}  // namespace gradtape::detail::cpu
