#pragma once

#include <functional>

#include "core/array.hpp"
#include "ops/matrix_blocks.hpp"

namespace gradtape::detail {

/// What an op's `evaluate` does with a stack of matrices.
enum class MatrixUse {
  change,
  read,
  read_either_way,  ///< the matrices may stay transposed in memory
};

/// The last two axes of a tensor as matrices of float or double, and an op's checks on them. They are
/// worked on at once, even inside `compile`, because a check may fail.
template <class T>
class MatrixStack {
 public:
  /// It copies `x`, unless it is only read and lies as it should. Errors are in the name of `call`.
  MatrixStack(const char* call, const Tensor& x, MatrixUse use = MatrixUse::change);
  /// Unfilled matrices of `shape`, for a result in the dtype of `model`.
  MatrixStack(const MatrixStack& model, const Shape& shape);

  [[nodiscard]] Index count() const { return count_; }
  [[nodiscard]] decompositions::Matrix<T> operator[](Index i) const;
  /// The relative size of the rounding errors in the elements and in eliminating them in float64.
  [[nodiscard]] double rounding() const;
  [[nodiscard]] const Array& values() const { return values_; }
  /// The values in the dtype that they came in.
  [[nodiscard]] Tensor result() const;

  /// Calls `f(i)` for each matrix, unless they are empty, on as many threads as pay. If some calls throw, the
  /// first matrix's exception is passed on. `columns` is the width of any right-hand side.
  void for_each(const std::function<void(Index)>& f, Index columns = 0) const;

  /// Throws "call: the matrix `fault`", saying which matrix if there are several.
  [[noreturn]] void refuse(Index i, std::string_view fault, std::string_view what = "matrix") const;
  void require_finite(Index i, std::string_view what = "matrix") const;
  /// An `Error` unless that triangle of matrix `i` is finite and has no zero on its diagonal.
  void require_triangle(Index i, bool is_upper) const;
  /// Replaces matrix `i` with its symmetric part. An `Error` if that is clearly another matrix.
  void symmetrize(Index i) const;

 private:
  void require_finite(Index i, Index row, Range columns, std::string_view what) const;

  const char* call_;
  DType dtype_;
  Array values_;
  T* data_;
  Index count_;
};

/// `a` in a floating dtype. An `Error` unless its last two axes are square.
Tensor square_matrices(const char* call, const Tensor& a);

}  // namespace gradtape::detail
