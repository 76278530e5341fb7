#pragma once

// Moving elements about, for any kernel to use.

#include <algorithm>

#include "cpu/kernels/vec.hpp"

namespace gradtape::detail::cpu {

/// Calls `f` with a type that is `bytes` wide. Moving bits does not care what they mean.
template <class F>
GRADTAPE_INLINE void with_width(std::size_t bytes, F&& f) {
  if (bytes == 1) return f(std::uint8_t{});
  if (bytes == 4) return f(float{});
  f(double{});
}

/// Copies `count` elements that lie `stride` apart to consecutive places.
template <class T>
GRADTAPE_INLINE void copy_run(const T* from, Index stride, Index count, T* to) {
  constexpr Index width = lanes<T>;
  if (count >= width && stride == 1) {
    // The last vector overlaps the one before it, which is cheaper than a tail.
    for (Index i = 0; i < count - width; i += width) Vec<T>::load(from + i).store(to + i);
    Vec<T>::load(from + count - width).store(to + count - width);
  } else if (count >= width && stride == 0) {
    Bits<T> bits;
    std::memcpy(&bits, from, sizeof bits);
    const auto value = Vec<T>::from_bits(bits + Native<Bits<T>>{});
    for (Index i = 0; i < count - width; i += width) value.store(to + i);
    value.store(to + count - width);
  } else {
#pragma GCC unroll 4
    for (Index i = 0; i < count; ++i) std::memcpy(to + i, from + i * stride, sizeof(T));
  }
}

/// `to[j * to_stride + i] = from[i * from_stride + j]`, for `i < rows` and `j < columns`.
template <class T>
void copy_transposed(const T* from, Index from_stride, Index rows, Index columns, T* to, Index to_stride) {
  constexpr Index width = lanes<T>;
  if constexpr (Vec<T>::is_real) {
    if (rows >= width && columns >= width) {
      // Squares at the edges overlap their neighbours.
      for (Index row = 0; row < rows; row += width) {
        const Index i = std::min(row, rows - width);
        for (Index column = 0; column < columns; column += width) {
          const Index j = std::min(column, columns - width);
          std::array<Vec<T>, width> square;  // NOLINT(*-member-init)
#pragma GCC unroll 16
          for (Index k = 0; k < width; ++k) square[k] = Vec<T>::load(from + (i + k) * from_stride + j);
          transpose<T>(square);
#pragma GCC unroll 16
          for (Index k = 0; k < width; ++k) square[k].store(to + (j + k) * to_stride + i);
        }
      }
      return;
    }
  }
  if (rows >= columns) {
    for (Index j = 0; j < columns; ++j) copy_run(from + j, from_stride, rows, to + j * to_stride);
    return;
  }
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j)
      std::memcpy(to + j * to_stride + i, from + i * from_stride + j, sizeof(T));
  }
}

/// Goes through the axes of a walk from `first` outwards, as an odometer does.
class Odometer {
 public:
  GRADTAPE_INLINE Odometer(const Walk& walk, int first, Index position) : walk_(walk), first_(first) {
    for (int axis = first; axis < walk.rank && position != 0; ++axis) {
      digits_[axis] = axis + 1 == walk.rank ? position : position % walk.sizes[axis];
      position = axis + 1 == walk.rank ? 0 : position / walk.sizes[axis];
      offset_ += digits_[axis] * walk.strides[axis];
    }
  }

  /// In elements of the walk's source.
  [[nodiscard]] Index offset() const { return offset_; }

  GRADTAPE_INLINE void advance() {
    for (int axis = first_; axis < walk_.rank; ++axis) {
      offset_ += walk_.strides[axis];
      if (++digits_[axis] < walk_.sizes[axis]) return;
      offset_ -= digits_[axis] * walk_.strides[axis];
      digits_[axis] = 0;
    }
  }

 private:
  const Walk& walk_;
  int first_;
  Index offset_ = 0;
  Strides digits_{};
};

/// `copy_run` for any length. The C library can write a long run without first reading its cache lines.
template <class T>
GRADTAPE_INLINE void copy_any_run(const T* from, Index stride, Index count, T* to) {
  const std::size_t bytes = static_cast<std::size_t>(count) * sizeof(T);
  if (bytes >= 16384 && stride == 1)
    std::memcpy(to, from, bytes);
  else if (bytes >= 16384 && stride == 0 && std::bit_cast<Bits<T>>(*from) == 0)
    std::memset(to, 0, bytes);
  else
    copy_run(from, stride, count, to);
}

/// `copy_runs`, in bytes, for runs of up to twice `Piece` bytes. Each is two moves, which overlap. A masked
/// store would cost as much as a whole vector across two cache lines.
template <Index Piece>
GRADTAPE_INLINE void copy_short_runs(const std::byte* from, Index from_stride, Index bytes, Index runs,
                                     std::byte* to, Index to_stride) {
  if constexpr (Piece > 1) {
    if (bytes < Piece) return copy_short_runs<Piece / 2>(from, from_stride, bytes, runs, to, to_stride);
  }
  for (Index i = 0; i < runs; ++i, from += from_stride, to += to_stride) {
    std::memcpy(to, from, Piece);
    std::memcpy(to + bytes - Piece, from + bytes - Piece, Piece);
  }
}

/// Copies runs of `length` consecutive elements. The strides are from one run to the next.
template <class T>
void copy_runs(const T* from, Index from_stride, Index length, Index runs, T* to, Index to_stride) {
  constexpr Index size = sizeof(T);
  if (length == 1) {
#pragma GCC unroll 4
    for (Index i = 0; i < runs; ++i) std::memcpy(to + i * to_stride, from + i * from_stride, sizeof(T));
  } else if (length >= lanes<T>) {
    for (Index i = 0; i < runs; ++i) copy_any_run(from + i * from_stride, 1, length, to + i * to_stride);
  } else if (length > 0) {
    copy_short_runs<vector_bytes / 2>(reinterpret_cast<const std::byte*>(from), from_stride * size,
                                      length * size, runs, reinterpret_cast<std::byte*>(to),
                                      to_stride * size);
  }
}

}  // namespace gradtape::detail::cpu
