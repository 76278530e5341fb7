#pragma once

// For the functions that add up `Term`s.

#include "tape/rules.hpp"

namespace gradtape::detail {

/// Whether `count` of the `length` places along an axis of `whole` are so few that their gradient is best
/// given as a term.
inline bool is_narrow(Index count, Index length, const Shape& whole) {
  return 16 * count <= length && whole.elements() >= 512;
}

/// One member of each term, joined along `axis`.
Tensor join_terms(std::span<const Term> terms, Tensor Term::*member, int axis);

/// `total + more`, where `total` may be an empty handle.
Tensor added_to(Tensor total, Tensor more);

}  // namespace gradtape::detail
