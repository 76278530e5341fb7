#include "cpu/kernels/product.hpp"

#include "cpu/kernels/moves.hpp"
#include "cpu/matmul_plan.hpp"

namespace gradtape::detail::cpu {
namespace {

// A panel of B (block_depth × tile_columns) stays close while block_rows rows of A pass by it, and a
// block of B (block_depth × block_columns) stays in L2.
constexpr Index block_depth = 256;
constexpr Index block_rows = Index{8} * tile_rows;
template <class T>
constexpr Index block_columns = 1024 / static_cast<Index>(sizeof(T));

static_assert(block_depth * (block_rows + block_columns<double>)*sizeof(double) <= most_product_scratch);

/// Whether a matrix outgrows a core's own cache.
template <class T>
bool is_large(Index rows, Index columns) {
  return rows * columns * Index{sizeof(T)} >= 1 << 20;
}

template <class T>
bool packs_a(const MatrixProduct<T>& p) {
  return p.a.row == 1 && p.n > 2 * tile_columns<T> &&
         (is_large<T>(p.m, p.k) ||
          are_far_apart(p.a.column * Index{sizeof(T)}, std::min(p.k, block_depth), tile_columns<std::byte>));
}

struct BlockSize {
  Index depth;
  Index columns;
};

template <class T>
BlockSize block_size(const MatrixProduct<T>& p) {
  if (p.has_few_rows) return {block_depth / 2, p.n};
  if (p.k <= block_depth) return {block_depth, block_columns<T>};
  // Wide panels need not fit in L1. So where both operands run along the depth, they are read in whole runs.
  if (64 < tile_columns<std::byte> && p.k <= 4 * block_depth && p.a.column == 1 && p.b.row == 1)
    return {p.k, tile_columns<T>};
  // Blocks of equal depth, so that none is too shallow to be efficient.
  return {round_up(divide_up(p.k, divide_up(p.k, block_depth)), 16), block_columns<T>};
}

template <class T>
Index packed_b_size(const MatrixProduct<T>& p) {
  return std::min(p.k * std::min(round_up(p.n, lanes<T>), block_columns<T>), block_depth * block_columns<T>);
}

/// The block of A that starts at row `top`, unless A is small enough to be in the cache.
template <class T>
Upcoming rows_to_fetch(const MatrixProduct<T>& p, Index top, Range depths) {
  constexpr Index size = sizeof(T);
  if (top >= p.m || !is_large<T>(p.m, p.k)) return {};
  const Index rows = std::min(block_rows, p.m - top);
  const Index depth = depths.end - depths.begin;
  const auto* start = reinterpret_cast<const std::byte*>(p.a.at(top, depths.begin).data);
  if (p.a.column == 1) return {start, depth * size, p.a.row * size, rows, nullptr};
  // Each run then goes down the depth, one line wide.
  return {start, depth * p.a.column * size, 64, p.a.row == 1 ? round_up(rows * size / 64 + 1, 2) : 0,
          nullptr};
}

/// Part of the depth, for part of the columns. `packed_b` is that part of B, if it was copied.
template <class T>
void multiply_block(const MatrixProduct<T>& p, Range depths, Range columns, T* packed_a, const T* packed_b,
                    Upcoming next_b) {
  const Index k = depths.begin;
  const Index depth = depths.end - k;
  for (Index top = 0, rows = 0; top < p.m; top += rows) {
    // A last few rows would be slow by themselves.
    rows = p.m - top <= block_rows ? p.m - top : std::min(block_rows, round_up((p.m - top) / 2, tile_rows));
    if (packed_a != nullptr) copy_padded(p.a.at(top, k).transposed(), depth, rows, packed_a, block_rows);
    Upcoming next_a = rows_to_fetch(p, top + rows, depths);
    for (Index j = columns.begin; j < columns.end; j += tile_columns<T>) {
      const Index width = panel_width<T>(p.n - j);
      const T* b = p.b_is_packed ? p.b.data + j * p.k + k * width : p.b.at(k, j).data;
      multiply_panel(Panel<T>{.a = packed_a != nullptr ? packed_a : p.a.at(top, k).data,
                              .a_row = p.a.row,
                              .a_depth = packed_a != nullptr ? block_rows : p.a.column,
                              .b = packed_b != nullptr ? packed_b + (j - columns.begin) * depth : b,
                              .b_depth = packed_b != nullptr || p.b_is_packed ? width : p.b.row,
                              .c = p.c + top * p.c_row + j,
                              .c_row = p.c_row,
                              .rows = rows,
                              .columns = std::min(tile_columns<T>, p.n - j),
                              .depth = depth,
                              .bias = p.bias == nullptr ? nullptr : p.bias + j,
                              .accumulate = p.accumulate || k > 0,
                              .upcoming = next_b.runs > 1   ? &next_b
                                          : next_a.runs > 1 ? &next_a
                                                            : p.upcoming,
                              .fetches_c = is_large<T>(p.m, p.c_row)});
    }
  }
}

/// The block of B that starts at row `k` and column `left`, unless B is small enough to be in the cache.
template <class T>
Upcoming block_to_fetch(const MatrixProduct<T>& p, Index k, Index left, BlockSize block) {
  constexpr Index size = sizeof(T);
  if (p.b_is_packed || left >= p.n || !is_large<T>(p.k, p.n)) return {};
  const Index depth = std::min(block.depth, p.k - k);
  const Index columns = std::min(block.columns, p.n - left);
  const auto* start = reinterpret_cast<const std::byte*>(p.b.at(k, left).data);
  if (p.b.column == 1) return {start, columns * size, p.b.row * size, depth, nullptr};
  return {start, depth * size, p.b.column * size, p.b.row == 1 ? columns : 0, nullptr};
}

/// An operand is copied if there is memory for it.
template <class T>
void multiply_blocks(const MatrixProduct<T>& p, T* packed_a, T* packed_b) {
  const BlockSize block = block_size(p);
  for (Index left = 0; left < p.n; left += block.columns) {
    const Index right = std::min(left + block.columns, p.n);
    for (Index k = 0; k == 0 || k < p.k; k += block.depth) {
      const Index end = std::min(k + block.depth, p.k);
      if (packed_b != nullptr) pack_columns(p.b.at(k, left), end - k, right - left, packed_b);
      multiply_block(p, {k, end}, {left, right}, packed_a, packed_b,
                     end < p.k ? block_to_fetch(p, end, left, block) : block_to_fetch(p, 0, right, block));
    }
  }
}

constexpr Index most_turned_elements = 2048;

/// Whether the result is small, and so narrow that its transpose would fill the vectors far better.
template <class T>
bool is_better_turned(const MatrixProduct<T>& p) {
  return p.a.row == 1 && !p.b_is_packed && p.bias == nullptr && !p.accumulate &&
         p.m * p.n <= most_turned_elements &&
         3 * p.n * divide_up(p.m, lanes<T>) < 2 * p.m * divide_up(p.n, lanes<T>);
}

template <class T>
void multiply_turned(const MatrixProduct<T>& p) {
  alignas(64) std::array<T, most_turned_elements> turned;  // NOLINT(*-member-init)
  multiply_blocks<T>({p.b.transposed(), p.a.transposed(), turned.data(), p.m, p.n, p.m, p.k}, nullptr,
                     nullptr);
  copy_transposed(turned.data(), p.m, p.n, p.m, p.c, p.c_row);
}

/// One square of `copy_padded`, from the `n` columns at `from`.
template <class T>
GRADTAPE_INLINE void transpose_square(Matrix<const T> from, Index k, Index n, T* to, Index to_row) {
  std::array<Vec<T>, lanes<T>> square;  // NOLINT(*-member-init)
#pragma GCC unroll 16
  for (Index j = 0; j < lanes<T>; ++j) {
    const T* column = from.data + std::min(j, n - 1) * from.column;
    square[j] = k == lanes<T> ? Vec<T>::load(column) : Vec<T>::load(column, k);
  }
  transpose<T>(square);
#pragma GCC unroll 16
  for (Index i = 0; i < lanes<T>; ++i) {
    if (i < k) square[i].store(to + i * to_row);
  }
}

}  // namespace

template <class T>
void copy_padded(Matrix<const T> from, Index k, Index n, T* to, Index to_row) {
  constexpr Index width = lanes<T>;
  if (from.row == 1 && from.column != 1) {
    for (Index j = 0; j < n; j += width) {
      Index i = 0;
      for (; i + width <= k; i += width)
        transpose_square(from.at(i, j), width, n - j, to + i * to_row + j, to_row);
      if (i < k) transpose_square(from.at(i, j), k - i, n - j, to + i * to_row + j, to_row);
    }
    return;
  }
  for (Index i = 0; i < k; ++i, to += to_row) {
    const T* row = from.at(i, 0).data;
    Index j = 0;
    if (from.column == 1) {
      for (; j + width <= n; j += width) Vec<T>::load(row + j).store(to + j);
      if (j < n) Vec<T>::load(row + j, n - j).store(to + j);
    } else {
      Vec<T>(0).store(to + (n - 1) / width * width);
      copy_run(row, from.column, n, to);
    }
  }
}

template <class T>
void pack_columns(Matrix<const T> b, Index k, Index n, T* packed) {
  // A few rows at a time, so that the reads run along memory and the writes fill whole lines.
  const Index step = b.row == 1 ? k : 16;
  for (Index i = 0; i < k; i += step) {
    for (Index j = 0; j < n; j += tile_columns<T>) {
      const Index width = panel_width<T>(n - j);
      copy_padded(b.at(i, j), std::min(step, k - i), std::min(width, n - j), packed + j * k + i * width,
                  width);
    }
  }
}

template <class T>
bool packs_b(const MatrixProduct<T>& p) {
  if (p.b_is_packed) return false;
  return (p.b.column != 1 && p.n > 1) ||
         is_slow_in_place(p.b.row * Index{sizeof(T)}, p.k, p.m, tile_columns<std::byte>);
}

template <class T>
std::size_t scratch_for(const MatrixProduct<T>& p) {
  const Index a = packs_a(p) ? block_rows * std::min(p.k, block_depth) : 0;
  return static_cast<std::size_t>(a + (packs_b(p) ? packed_b_size(p) : 0)) * sizeof(T);
}

template <class T>
void multiply(const MatrixProduct<T>& p, std::byte* scratch) {
  if (is_better_turned(p)) return multiply_turned(p);
  if (p.n > 0 && p.n <= tile_columns<T> && p.k <= block_depth && !packs_b(p)) {
    return multiply_panel(Panel<T>{.a = p.a.data,
                                   .a_row = p.a.row,
                                   .a_depth = p.a.column,
                                   .b = p.b.data,
                                   .b_depth = p.b_is_packed ? panel_width<T>(p.n) : p.b.row,
                                   .c = p.c,
                                   .c_row = p.c_row,
                                   .rows = p.m,
                                   .columns = p.n,
                                   .depth = p.k,
                                   .bias = p.bias,
                                   .accumulate = p.accumulate,
                                   .upcoming = p.upcoming});
  }
  T* packed_b = packs_b(p) ? reinterpret_cast<T*>(scratch) : nullptr;
  T* packed_a = packs_a(p) ? reinterpret_cast<T*>(scratch) + (packs_b(p) ? packed_b_size(p) : 0) : nullptr;
  multiply_blocks(p, packed_a, packed_b);
}

template void copy_padded(Matrix<const float>, Index, Index, float*, Index);
template void copy_padded(Matrix<const double>, Index, Index, double*, Index);
template void pack_columns(Matrix<const float>, Index, Index, float*);
template void pack_columns(Matrix<const double>, Index, Index, double*);
template bool packs_b(const MatrixProduct<float>&);
template bool packs_b(const MatrixProduct<double>&);
template std::size_t scratch_for(const MatrixProduct<float>&);
template std::size_t scratch_for(const MatrixProduct<double>&);
template void multiply(const MatrixProduct<float>&, std::byte*);
template void multiply(const MatrixProduct<double>&, std::byte*);

}  // namespace gradtape::detail::cpu
