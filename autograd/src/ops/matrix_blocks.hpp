#pragma once

// Blocks of one matrix, and kernels that change them in place. These run at once, even inside `compile`.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/block.hpp"
#include "cpu/elimination_blocks.hpp"
#include "cpu/execute.hpp"
#include "cpu/kernel_set.hpp"

namespace gradtape::detail::decompositions {

/// Its rows are consecutive, except in an operand that is said to take any strides.
template <class T>
struct Matrix {
  T* data;
  Index rows;
  Index columns;
  Index stride = columns;  ///< from one row to the next
  Index column_stride = 1;

  [[nodiscard]] T& operator()(Index row, Index column) const {
    return data[row * stride + column * column_stride];
  }
  [[nodiscard]] Matrix block(Range down, Range across) const {
    return {&(*this)(down.begin, across.begin), down.end - down.begin, across.end - across.begin, stride,
            column_stride};
  }
  [[nodiscard]] Matrix transposed() const { return {data, columns, rows, column_stride, stride}; }
  [[nodiscard]] std::span<T> row(Index i) const {
    return {data + i * stride, static_cast<std::size_t>(columns)};
  }
};

/// For a matrix without gaps between its rows.
template <class T>
T largest_magnitude(Matrix<T> a) {
  return std::transform_reduce(
      a.data, a.data + a.rows * a.columns, T{0}, [](T x, T y) { return std::max(x, y); },
      [](T value) { return std::abs(value); });
}

/// An unfilled matrix with memory of its own. Its rows lie an odd number of cache lines apart, so that a
/// column is spread over the whole cache.
class Workspace : public Matrix<double> {
 public:
  Workspace(Index height, Index width)
      : Matrix{nullptr, height, width, round_up(width, 8) | 8},
        memory_(static_cast<std::size_t>(height * stride) * sizeof(double)) {
    data = reinterpret_cast<double*>(memory_.data());
  }
  void clear() const { std::fill_n(data, rows * stride, 0.0); }

 private:
  Block memory_;
};

/// A matrix or a row as a kernel's operand.
class Viewed {
 public:
  template <class T>
  explicit Viewed(Matrix<T> m)
      : layout_({m.rows, m.columns}, {m.stride, m.column_stride}, dtype_of<T>),
        data_(reinterpret_cast<std::byte*>(m.data)) {}
  template <class T>
  explicit Viewed(std::span<T> row) : Viewed(Matrix<T>{row.data(), 1, std::ssize(row)}) {}
  operator View() const { return {&layout_, data_}; }

 private:
  Layout layout_;
  std::byte* data_;
};

inline void run_now(const Kernel& kernel, std::initializer_list<View> in, std::initializer_list<View> out,
                    const Attributes& attributes = {}) {
  cpu::execute_in_rows(kernel, {{in.begin(), in.size()}, {out.begin(), out.size()}, attributes});
}

/// `c = a b` or `c -= a b`. `a` and `b` take any strides.
template <class T>
void update_product(Matrix<T> c, cpu::Update update, Matrix<T> a, Matrix<T> b) {
  static constinit cpu::NamedKernel kernel("update_product");
  run_now(kernel, {Viewed(a), Viewed(b)}, {Viewed(c)}, {static_cast<Index>(update)});
}

}  // namespace gradtape::detail::decompositions
