#pragma once

// Matrix products on one thread, for any kernel to use.

#include "cpu/kernels/register_tile.hpp"

namespace gradtape::detail::cpu {

template <class T>
struct Matrix {
  T* data;
  Index row;     ///< elements from one row to the next
  Index column;  ///< and from one column to the next

  [[nodiscard]] Matrix at(Index i, Index j) const { return {data + i * row + j * column, row, column}; }
  [[nodiscard]] Matrix transposed() const { return {data, column, row}; }
};

/// `C = A · B`, plus `bias` on each row or plus what C held. A is [m, k], B is [k, n], and the rows of
/// C are consecutive.
template <class T>
struct MatrixProduct {
  Matrix<const T> a;
  Matrix<const T> b;
  T* c;
  Index c_row;
  Index m;
  Index n;
  Index k;
  const T* bias = nullptr;
  bool accumulate = false;
  bool b_is_packed = false;      ///< whether `b.data` is what `pack_columns` made of all of B
  Upcoming* upcoming = nullptr;  ///< fetched unless A or B needs that itself
  bool has_few_rows = false;     ///< if so, a packed B is taken in pieces that stay in the L1 cache
};

/// Copies a [k, n] matrix to rows that lie `to_row` apart. It fills each up to a whole number of vectors,
/// with zeros or repeats.
template <class T>
void copy_padded(Matrix<const T> from, Index k, Index n, T* to, Index to_row);

/// Copies B into panels of `tile_columns` columns, each [k, panel_width] and row-major, in which the
/// register tile reads it in order. `packed` holds `k * round_up(n, lanes)` elements.
template <class T>
void pack_columns(Matrix<const T> b, Index k, Index n, T* packed);

/// Whether `multiply` would copy B.
template <class T>
bool packs_b(const MatrixProduct<T>& product);

/// The scratch bytes that `multiply` needs for this product, or for any part of it. It reads no data.
template <class T>
std::size_t scratch_for(const MatrixProduct<T>& product);

/// Enough scratch for any product.
inline constexpr std::size_t most_product_scratch = std::size_t{352} << 10;

/// Small operands are read where they are. Large ones are copied, a block at a time, into an order
/// that suits the caches. The bits of an element depend only on `k`, the strides, `has_few_rows` and the
/// numbers.
template <class T>
void multiply(const MatrixProduct<T>& product, std::byte* scratch);

}  // namespace gradtape::detail::cpu
