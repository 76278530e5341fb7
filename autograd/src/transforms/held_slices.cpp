#include "transforms/held_slices.hpp"

#include "ops/indexing.hpp"
#include "ops/joining.hpp"
#include "ops/pointwise.hpp"

namespace gradtape::detail {

void HeldSlices::hold(std::uint32_t slot, const Stretch& stretch, const Tensor& gradient, Tensor& total) {
  const auto entry = piles_.try_emplace({slot, stretch.axis}).first;
  Pile& pile = entry->second;
  pile.stretches.push_back(stretch);
  pile.gradients.push_back(gradient);
  pile.places += stretch.count;
  // Slices that overlap could otherwise take any amount of memory.
  if (pile.places < stretch.length) return;
  pile.add_to(total);
  piles_.erase(entry);
}

void HeldSlices::release_from(std::uint32_t first, std::span<Tensor> totals) {
  for (auto last = piles_.begin(); last != piles_.end() && last->first.first >= first;
       last = piles_.erase(last))
    last->second.add_to(totals[last->first.first - first]);
}

// The places are an operand, so a compiled program serves wherever the slices start.
void HeldSlices::Pile::add_to(Tensor& total) const {
  const Stretch& first = stretches[0];
  if (stretches.size() == 1) {
    total = added_to_slice(total, first, gradients[0]);
    return;
  }
  Shape along;
  for (int axis = 0; axis < gradients[0].ndim(); ++axis) along.push_back(axis == first.axis ? places : 1);
  const Array indices = unfilled(Layout(along, DType::int64));
  auto* next = reinterpret_cast<Index*>(indices->memory());
  for (const Stretch& stretch : stretches) {
    for (Index i = 0; i < stretch.count; ++i) *next++ = stretch.start + i * stretch.step;
  }
  Tensor sums =
      scatter_unchecked(concatenated(gradients, first.axis), Tensor(indices), first.axis, first.length);
  if (total.defined())
    accumulate(total, std::move(sums));
  else
    total = std::move(sums);
}

}  // namespace gradtape::detail
