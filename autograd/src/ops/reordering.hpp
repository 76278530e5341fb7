#pragma once

// Ways for an op's `evaluate` to use an operand as it lies, and not copy it.

#include <algorithm>

#include "ops/arrays.hpp"

namespace gradtape::detail {

/// Shows arrays with their axes in the order that a model's have in memory. A kernel that writes a row-major
/// result then goes along the model's memory, and its result lies as the model does.
class Reordering {
 public:
  /// It changes nothing if `model` is null.
  explicit Reordering(const Layout* model) {
    if (model == nullptr || model->contiguous) return;
    order_ = model->memory_order();
    if (std::is_sorted(order_.begin(), order_.end())) order_ = {};
  }

  [[nodiscard]] bool changes_nothing() const { return order_.empty(); }

  [[nodiscard]] Array operator()(const Array& x) const {
    return changes_nothing() || !x ? x : view_of(x, permute(x->layout, order_));
  }
  /// Where `axis` goes.
  [[nodiscard]] int operator()(Index axis) const {
    return static_cast<int>(
        changes_nothing() ? axis : std::find(order_.begin(), order_.end(), axis) - order_.begin());
  }
  /// With the axes back in their places.
  [[nodiscard]] Array undo(Array x) const {
    if (changes_nothing()) return x;
    Shape places;
    for (int axis = 0; axis < order_.size(); ++axis) places.push_back((*this)(axis));
    return view_of(x, permute(x->layout, places));
  }

 private:
  Shape order_;
};

/// `x` itself if going through it in row-major order uses much of each cache line, and otherwise a row-major
/// copy.
inline Array readable_in_order(const Array& x) {
  return !x || x->layout.contiguous || std::abs(Walk(x->layout).strides[0]) <= 4 ? x : contiguous(x);
}

/// `compute(x)`, for a function that works along `axis` and treats the other axes alike. Along those that `x`
/// is broadcast over it is computed once, and the result is broadcast too.
template <class Compute>
Array once_for_repeats(const Array& x, int axis, Compute compute) {
  const Layout& layout = x->layout;
  if (layout.dense) return compute(x);
  Shape distinct = layout.shape;
  for (int i = 0; i < layout.rank(); ++i) {
    if (i != axis && layout.stride(i) == 0) distinct[i] = 1;
  }
  if (distinct == layout.shape) return compute(x);
  const Array result = compute(view_of(x, Layout(distinct, layout.strides, layout.dtype)));
  return view_of(result, broadcast(result->layout, layout.shape.with(axis, result->layout.shape[axis])));
}

}  // namespace gradtape::detail
