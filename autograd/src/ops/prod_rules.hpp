#pragma once

// The derivatives of `prod`. Neither way divides, so both are right where the operand has zeros.

#include "tape/rules.hpp"

namespace gradtape::detail {

/// The definition, which multiplies halves together.
void product_by_halves(const Call& call);

/// Gives each element the product of the others.
void reverse_product(const Reverse& r);

}  // namespace gradtape::detail
