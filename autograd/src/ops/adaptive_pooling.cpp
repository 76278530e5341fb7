// Pooling to a given size, made of simpler ops.

#include <algorithm>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>

#include "core/fail.hpp"
#include "ops/windows.hpp"

namespace gradtape {

using namespace detail;

namespace {

/// Means over `count` windows along `axis`, which overlap where `count` does not divide its size.
Tensor adaptive_means(const Tensor& x, int axis, Index count) {
  const Index size = x.shape(axis);
  if (size % count == 0)
    return mean(reshape(x, x.shape().with(axis, size / count).inserting(axis, count)), axis + 1);
  Tensors means;
  for (Index i = 0; i < count; ++i)
    means.push_back(mean(slice(x, axis, i * size / count, divide_up((i + 1) * size, count)), axis, true));
  return concat(means, axis);
}

}  // namespace

Tensor adaptive_avg_pool2d(const Tensor& x, Size2 size) {
  const Shape& images = image_shape("adaptive_avg_pool2d", x);
  if (std::min({size.height, size.width, images[2], images[3]}) < 1) {
    fail("adaptive_avg_pool2d: neither the images nor the output can be empty: {} to {}", images,
         Shape{size.height, size.width});
  }
  if (size == Size2(1)) return mean(x, {2, 3}, true);
  return adaptive_means(adaptive_means(x, 2, size.height), 3, size.width);
}

}  // namespace gradtape
