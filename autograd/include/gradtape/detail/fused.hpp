#pragma once

// For a function that is written as several ops, each of which would pass over memory. On a large tensor they
// run as one program, as they would under `compile`, with the same bits.

#include <functional>
#include <gradtape/tensor.hpp>

namespace gradtape::detail {

/// What becomes of the values that a tape saves. Cheap ones are quicker to compute again than to store and
/// load.
enum class Saved : unsigned char { kept, recomputed };

[[nodiscard]] bool is_worth_fusing(const Tensor& x);
[[nodiscard]] Tensor call_fused(Saved saved, const std::function<Tensor()>& f);

/// `f()`, whose ops work on tensors as large as `x`.
template <class F>
[[nodiscard]] Tensor fused(const Tensor& x, Saved saved, const F& f) {
  return is_worth_fusing(x) ? call_fused(saved, std::cref(f)) : f();
}

}  // namespace gradtape::detail
