// Reductions that are defined by others, and the forms that take every axis.

#include <gradtape/detail/fused.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>
#include <gradtape/tape.hpp>

#include "core/array.hpp"

namespace gradtape {

using namespace detail;

namespace {

/// The number of elements that go into each result. It checks the axes in the name of `call`.
Index count_along(const char* call, const Tensor& x, const Axes& axes) {
  const Shape& shape = layout_of(x, call).shape;
  const unsigned bits = resolve_axes(call, axes, shape);
  Index count = 1;
  for (int axis = 0; axis < shape.size(); ++axis) count *= (bits >> axis & 1) != 0 ? shape[axis] : 1;
  return count;
}

Tensor as_real(const char* call, const Tensor& x, const Axes& axes) {
  count_along(call, x, axes);
  return astype(x, std::max(x.dtype(), DType::float32));
}

Axes every_axis(const char* call, const Tensor& x) { return axes_in_order(layout_of(x, call).rank()); }

}  // namespace

Tensor mean(const Tensor& x, const Axes& axes, bool keepdims) {
  const Index count = count_along("mean", x, axes);
  const Tensor total = sum(x, axes, keepdims);
  return count == 1 && is_floating(total.dtype()) ? total : total / count;
}

Tensor logsumexp(const Tensor& x, const Axes& axes, bool keepdims) {
  const Tensor real = as_real("logsumexp", x, axes);
  if (count_along("logsumexp", x, axes) == 0) return log(sum(real, axes, keepdims));
  const Tensor largest = max(stop_gradient(real), axes, true);
  const Tensor shift = where(isfinite(largest), largest, 0);
  const Tensor total = fused(real, Saved::recomputed, [&] { return sum(exp(real - shift), axes, true); });
  const Tensor result = log(total) + shift;
  return keepdims ? result : squeeze(result, axes);
}

Tensor any(const Tensor& x, const Axes& axes, bool keepdims) {
  if (count_along("any", x, axes) == 0) return sum(x, axes, keepdims) != 0;
  return max(astype(x, DType::boolean), axes, keepdims);
}

Tensor all(const Tensor& x, const Axes& axes, bool keepdims) {
  if (count_along("all", x, axes) == 0) return sum(x, axes, keepdims) == 0;
  return min(astype(x, DType::boolean), axes, keepdims);
}

Tensor sum(const Tensor& x) { return sum(x, every_axis("sum", x)); }
Tensor mean(const Tensor& x) {
  const Layout& layout = layout_of(x, "mean");
  return layout.size == 1 && is_floating(layout.dtype) ? reshape(x, {}) : mean(x, every_axis("mean", x));
}
Tensor prod(const Tensor& x) { return prod(x, every_axis("prod", x)); }
Tensor max(const Tensor& x) { return max(x, every_axis("max", x)); }
Tensor min(const Tensor& x) { return min(x, every_axis("min", x)); }
Tensor var(const Tensor& x) { return var(x, every_axis("var", x)); }
Tensor stddev(const Tensor& x) { return stddev(x, every_axis("stddev", x)); }
Tensor vector_norm(const Tensor& x) { return vector_norm(x, every_axis("vector_norm", x)); }
Tensor logsumexp(const Tensor& x) { return logsumexp(x, every_axis("logsumexp", x)); }
Tensor any(const Tensor& x) { return any(x, every_axis("any", x)); }
Tensor all(const Tensor& x) { return all(x, every_axis("all", x)); }

}  // namespace gradtape
