#include "transforms/held_terms.hpp"

#include <algorithm>

namespace gradtape::detail {

void HeldTerms::hold(std::uint32_t slot, Term&& term, Tensor& total) {
  const auto [begin, end] = piles_.equal_range(slot);
  auto entry = std::find_if(begin, end, [&](const auto& other) {
    const Term& model = other.second.terms[0];
    return model.add_up == term.add_up && model.kind == term.kind;
  });
  if (entry == end) entry = piles_.emplace(slot, Pile{});
  Pile& pile = entry->second;
  pile.share += term.share;
  pile.terms.push_back(std::move(term));
  if (pile.share < 1) return;
  pile.add_to(total);
  piles_.erase(entry);
}

void HeldTerms::release_from(std::uint32_t first, std::span<Tensor> totals) {
  for (auto last = piles_.begin(); last != piles_.end() && last->first >= first; last = piles_.erase(last))
    last->second.add_to(totals[last->first - first]);
}

}  // namespace gradtape::detail
