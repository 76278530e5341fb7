#pragma once

#include <map>

#include "tape/rules.hpp"

namespace gradtape::detail {

/// The terms of a reverse sweep that wait for others of their kind, or until their gradient is wanted.
class HeldTerms {
 public:
  [[nodiscard]] bool empty() const { return piles_.empty(); }

  /// `total` is the gradient so far at `slot`. It takes the terms that are held if they have become many.
  void hold(std::uint32_t slot, Term&& term, Tensor& total);
  /// Adds those for slot `first` and all later ones to their `totals`, which start with that of `first`.
  void release_from(std::uint32_t first, std::span<Tensor> totals);

 private:
  struct Pile {
    void add_to(Tensor& total) const { total = terms[0].add_up(std::move(total), terms); }

    PoolVector<Term> terms;
    double share = 0;
  };

  /// The latest slot comes first, and a slot's piles are in the order that they began.
  std::multimap<std::uint32_t, Pile, std::greater<>, PoolAllocator<std::pair<const std::uint32_t, Pile>>>
      piles_;
};

}  // namespace gradtape::detail
