// Reductions along the middle axis of a dense operand seen as [outer, length, inner]. Those three are
// the first attributes.

#include <cmath>
#include <utility>

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/moves.hpp"
#include "cpu/kernels/reducers.hpp"

namespace gradtape::detail::cpu {
namespace {

/// `total` and four rows more, of the vector or the part of one that starts at `x`.
template <class Combine, class T, class... Part>
GRADTAPE_INLINE Vec<T> with_four_rows(Vec<T> total, const T* x, Index stride, Part... part) {
  const Combine combine;
  const auto row = [&](Index i) { return load_terms<Combine>(x + i * stride, part...); };
  return combine(total, combine(combine(row(0), row(1)), combine(row(2), row(3))));
}

/// Down up to `column_chunk` columns, four rows at a time, reading memory in order. The last few rows take
/// one pass, which writes the result, and for the blocks of a small batch that is the only one.
template <class Combine, class T>
void reduce_columns(const T* x, Index stride, Index rows, Index columns, T* out) {
  const auto sweep = [columns](auto f) __attribute__((always_inline)) {
    Index j = 0;
    for (; j + lanes<T> <= columns; j += lanes<T>) f(j);
    if (j < columns) f(j, columns - j);
  };
  std::array<Vec<T>, column_chunk / lanes<T>> totals;  // NOLINT(*-member-init)
  bool has_totals = false;
  const auto total_at = [&](Index j) {
    return has_totals ? totals[j / lanes<T>] : Vec<T>(Combine::template identity<T>);
  };
  for (; rows >= 8; rows -= 4, x += 4 * stride, has_totals = true) {
    sweep([&](Index j, auto... part) {
      totals[j / lanes<T>] = with_four_rows<Combine>(total_at(j), x + j, stride, part...);
    });
  }
  sweep([&](Index j, auto... part) {
    Vec<T> total = total_at(j);
    if (rows >= 4) total = with_four_rows<Combine>(total, x + j, stride, part...);
    for (Index i = rows / 4 * 4; i < rows; ++i)
      total = Combine()(total, load_terms<Combine>(x + i * stride + j, part...));
    total.store(out + j, part...);
  });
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

/// The middle axis is reduced in blocks, whose length and count are the next attributes, to give [outer,
/// blocks, inner].
struct Blocks {
  /// What the kernel's rows are: whole blocks, the columns of a single block, or the operand's own rows.
  enum Division : unsigned char { by_blocks, by_columns, by_rows };

  explicit Blocks(const Attributes& a) : outer(a[0]), length(a[1]), inner(a[2]), block(a[3]), blocks(a[4]) {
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

/// Sets each result to `f(sum of squares, norm)`, where `norm()` reads the block again, with care.
template <class F>
void from_sums_of_squares(const Launch& launch, Range rows, F f) {
  const Blocks b(launch.attributes);
  const Range blocks = b.blocks_of(rows);
  const Range columns = b.columns_of(rows);
  with_real_type(launch.in[0].dtype(), [&]<class T>(T) {
    const T* x = launch.in[0].as<T>();
    T* out = launch.out[0].as<T>();
    combine_blocks<SumOfSquares>(b, rows, x, out);
    for (Index i = blocks.begin; i < blocks.end; ++i) {
      const std::pair<Index, Index> extent = b.extent_of(i);
      for (Index j = columns.begin; j < columns.end; ++j) {
        T& total = out[i * b.inner + j];
        total = f(total, [&] { return rescaled_norm(x + extent.first + j, b.inner, extent.second); });
      }
    }
  });
}

/// The norm of the blocks' norms is that of the whole. A block is read twice only if its sum of squares
/// overflows, or is so small that those which underflowed could matter.
void norm_of_blocks(const Launch& launch, Range rows) {
  from_sums_of_squares(launch, rows, []<class T>(T total, auto norm) {
    using Limits = std::numeric_limits<T>;
    return total < Limits::min() / Limits::epsilon() || total > Limits::max() ? norm() : std::sqrt(total);
  });
}

/// Each block's share of the mean of the squares, whose count is the sixth attribute. The squares' own sum
/// may overflow where that share does not.
void mean_square_of_blocks(const Launch& launch, Range rows) {
  const auto terms = static_cast<double>(launch.attributes[5]);
  from_sums_of_squares(launch, rows, [&]<class T>(T total, auto norm) {
    if (!std::isinf(total)) return total / static_cast<T>(terms);
    const double root = norm() / std::sqrt(terms);
    return static_cast<T>(root * root);
  });
}

constexpr std::array reduce_kernels{
    Kernel{"sum", reduce_work, reduce_blocks<Sum>},
    Kernel{"prod", reduce_work, reduce_blocks<Product>},
    Kernel{"max", reduce_work, reduce_blocks<Maximum>},
    Kernel{"min", reduce_work, reduce_blocks<Minimum>},
    Kernel{"vector_norm", reduce_work, norm_of_blocks},
    Kernel{"mean_square", reduce_work, mean_square_of_blocks},
};

}  // namespace

extern constinit Family reduce_family{reduce_kernels};

}  // namespace gradtape::detail::cpu
