#pragma once

#include <gradtape/detail/pool_allocator.hpp>
#include <map>

#include "ops/slices.hpp"

namespace gradtape::detail {

/// The gradients of narrow slices, kept until that of the whole is wanted. Placed one by one, each would cost
/// a pass over the whole, and a loop over the steps of a sequence would take the square of its length.
class HeldSlices {
 public:
  static bool is_worth_holding(const Stretch& stretch, const Shape& whole) {
    return 16 * stretch.count <= stretch.length && whole.elements() >= 512;
  }

  /// `total` is the gradient so far at `slot`. It takes those that are held if they have become many.
  void hold(std::uint32_t slot, const Stretch& stretch, const Tensor& gradient, Tensor& total);

  [[nodiscard]] bool empty() const { return piles_.empty(); }
  /// Adds those for slot `first` and all later ones to their `totals`, which start with that of `first`.
  void release_from(std::uint32_t first, std::span<Tensor> totals);

 private:
  /// Slices along one axis of one tensor.
  struct Pile {
    void add_to(Tensor& total) const;

    PoolVector<Stretch> stretches;
    PoolVector<Tensor> gradients;
    Index places = 0;
  };

  using SlotAndAxis = std::pair<std::uint32_t, int>;
  std::map<SlotAndAxis, Pile, std::greater<>, PoolAllocator<std::pair<const SlotAndAxis, Pile>>> piles_;
};

}  // namespace gradtape::detail
