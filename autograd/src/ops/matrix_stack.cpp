#include "ops/matrix_stack.hpp"

#include <algorithm>
#include <cmath>
#include <gradtape/pointwise.hpp>
#include <gradtape/runtime.hpp>
#include <limits>

#include "core/fail.hpp"
#include "cpu/threads.hpp"
#include "ops/arrays.hpp"

namespace gradtape::detail {

namespace {

Layout with_matrices_transposed(const Layout& layout) {
  Shape axes = axes_in_order(layout.rank());
  std::swap(axes[-1], axes[-2]);
  return permute(layout, axes);
}

/// The numbers of `x` in `dtype`. A copy is made outside any trace or checkpoint, since it may be changed.
Array working_values(const Array& x, DType dtype, MatrixUse use) {
  static constinit NamedKernel copy_kernel("copy");
  const Layout& layout = x->layout;
  const bool converts = layout.dtype != dtype;
  if (!converts && use != MatrixUse::change &&
      (layout.contiguous ||
       (use == MatrixUse::read_either_way && with_matrices_transposed(layout).contiguous)))
    return x;
  const Array source = converts ? contiguous(x) : x;
  Array copy = unreserved(layout.shape, dtype);
  const Kernel& kernel = converts ? (*cpu::kernels().conversions)[static_cast<std::size_t>(dtype)]
                                  : static_cast<const Kernel&>(copy_kernel);
  if (layout.size > 0) launch_on_cpu(kernel, std::array{Input(source)}, std::span(&copy, 1), {});
  return copy;
}

/// It has no branch, so that it becomes vector code.
template <class T>
bool are_finite(const T* values, Index count) {
  using Unsigned = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  constexpr auto exponent = std::bit_cast<Unsigned>(std::numeric_limits<T>::infinity());
  constexpr auto its_lowest_bit = std::bit_cast<Unsigned>(std::numeric_limits<T>::min());
  Unsigned carries = 0;  // only an exponent of all ones carries into the sign
  for (Index i = 0; i < count; ++i)
    carries |= (std::bit_cast<Unsigned>(values[i]) & exponent) + its_lowest_bit;
  return std::bit_cast<std::make_signed_t<Unsigned>>(carries) >= 0;
}

}  // namespace

template <class T>
MatrixStack<T>::MatrixStack(const char* call, const Tensor& x, MatrixUse use)
    : call_(call),
      dtype_(x.dtype()),
      values_(working_values(x.array(), dtype_of<T>, use)),
      data_(reinterpret_cast<T*>(values_->data())),
      count_(x.shape().without(-1).without(-1).elements()) {}

template <class T>
MatrixStack<T>::MatrixStack(const MatrixStack& model, const Shape& shape)
    : call_(model.call_),
      dtype_(model.dtype_),
      values_(unfilled(Layout(shape, dtype_of<T>))),
      data_(reinterpret_cast<T*>(values_->memory())),
      count_(model.count_) {}

template <class T>
decompositions::Matrix<T> MatrixStack<T>::operator[](Index i) const {
  const Index rows = values_->layout.shape[-2];
  const Index columns = values_->layout.shape[-1];
  T* const first = data_ + i * rows * columns;
  if (values_->layout.contiguous) return {first, rows, columns};
  return {first, rows, columns, 1, rows};
}

template <class T>
double MatrixStack<T>::rounding() const {
  const double elimination = 4 * std::numeric_limits<double>::epsilon() * values_->layout.shape[-1];
  return dtype_ == DType::float32 ? std::numeric_limits<float>::epsilon() : elimination;
}

template <class T>
Tensor MatrixStack<T>::result() const {
  return astype(Tensor(values_), dtype_);
}

template <class T>
void MatrixStack<T>::for_each(const std::function<void(Index)>& f, Index columns) const {
  const Index n = values_->layout.shape[-1];
  if (n == 0) return;
  // A few large matrices are better taken in turn, with all the threads on each.
  const Index pieces = count_ < num_threads() && n > 256 ? 1 : count_;
  const double elements = static_cast<double>(count_ * n) * static_cast<double>(n + columns);
  const int team =
      cpu::threads_for(2 * elements + cpu::nanoseconds(elements * static_cast<double>(n), 0), pieces);
  PoolVector<std::exception_ptr> failures(static_cast<std::size_t>(team));
  cpu::in_parallel(team, [&](int thread, int threads) {
    const Range own = cpu::share_of(count_, 1, thread, threads);
    try {
      for (Index i = own.begin; i < own.end; ++i) f(i);
    } catch (...) {
      failures[static_cast<std::size_t>(thread)] = std::current_exception();
    }
  });
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

template <class T>
void MatrixStack<T>::refuse(Index i, std::string_view fault, std::string_view what) const {
  if (count_ == 1) fail("{}: the {} {}", call_, what, fault);
  fail("{}: {} {} of the {} in {} {}", call_, what, i, count_, values_->layout.shape, fault);
}

template <class T>
void MatrixStack<T>::require_finite(Index i, Index row, Range columns, std::string_view what) const {
  const decompositions::Matrix m = (*this)[i];
  if (m.column_stride == 1 && are_finite(&m(row, columns.begin), columns.end - columns.begin)) return;
  for (Index j = columns.begin; j < columns.end; ++j) {
    if (!std::isfinite(m(row, j))) refuse(i, fmt::format("holds {} at [{}, {}]", m(row, j), row, j), what);
  }
}

template <class T>
void MatrixStack<T>::require_finite(Index i, std::string_view what) const {
  const decompositions::Matrix m = (*this)[i];
  if (are_finite(m.data, m.rows * m.columns)) return;
  for (Index row = 0; row < m.rows; ++row) require_finite(i, row, {0, m.columns}, what);
}

template <class T>
void MatrixStack<T>::require_triangle(Index i, bool is_upper) const {
  const decompositions::Matrix m = (*this)[i];
  for (Index row = 0; row < m.rows; ++row) {
    if (m(row, row) == 0) refuse(i, fmt::format("is singular: [{0}, {0}] is 0", row));
    require_finite(i, row, is_upper ? Range{row, m.columns} : Range{0, row + 1}, "matrix");
  }
}

template <class T>
void MatrixStack<T>::symmetrize(Index i) const {
  require_finite(i);
  const decompositions::Matrix m = (*this)[i];
  const double allowed = 0.01 * largest_magnitude(m);
  for (Index row = 0; row < m.rows; ++row) {
    for (Index column = 0; column < row; ++column) {
      T& below = m(row, column);
      T& above = m(column, row);
      if (below == above) continue;
      if (std::abs(below - above) > allowed) {
        refuse(i, fmt::format("is not symmetric: [{0}, {1}] is {2:g} and [{1}, {0}] is {3:g}", row, column,
                              below, above));
      }
      below = above = below + (above - below) / 2;
    }
  }
}

template class MatrixStack<float>;
template class MatrixStack<double>;

Tensor square_matrices(const char* call, const Tensor& a) {
  const Layout& layout = layout_of(a, call);
  if (layout.rank() < 2 || layout.shape[-1] != layout.shape[-2]) {
    fail("{}: expected square matrices in the last two axes, got {}", call, layout.shape);
  }
  return astype(a, std::max(layout.dtype, DType::float32));
}

}  // namespace gradtape::detail
