#include <gradtape/detail/fused.hpp>
#include <gradtape/neural.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/random.hpp>
#include <gradtape/shaping.hpp>

#include "core/array.hpp"
#include "core/fail.hpp"
#include "ops/promotion.hpp"

namespace gradtape {

using namespace detail;

Tensor dropout(const Tensor& x, double p) {
  if (!(p >= 0 && p <= 1)) fail("dropout: the probability must be from 0 to 1, got {}", p);
  Tensor real = astype(x, common_real_dtype({&x}));
  if (p == 0) return real;
  // The mask depends on the shape alone. For images it is drawn channels last, as they most often lie.
  const Shape shape = x.shape();
  const auto draw = [&](const Shape& sizes) { return rand(sizes, DType::float32, x.device()); };
  return fused(real, Saved::kept, [&] {
    const Tensor noise =
        shape.size() == 4 ? moveaxis(draw(shape.without(1).inserting(-1, shape[1])), -1, 1) : draw(shape);
    return where(noise < p, 0, real * (p == 1 ? 0 : 1 / (1 - p)));
  });
}

}  // namespace gradtape
