#include "ops/terms.hpp"

#include "ops/joining.hpp"
#include "ops/pointwise.hpp"

namespace gradtape::detail {

Tensor join_terms(std::span<const Term> terms, Tensor Term::*member, int axis) {
  if (terms.size() == 1) return terms[0].*member;
  PoolVector<Tensor> parts;
  parts.reserve(terms.size());
  for (const Term& term : terms) parts.push_back(term.*member);
  return concatenated(parts, axis);
}

Tensor added_to(Tensor total, Tensor more) {
  if (!total.defined()) return more;
  accumulate(total, std::move(more));
  return total;
}

}  // namespace gradtape::detail
