#pragma once

// What the decompositions in ops/ and their kernels agree on.

#include "core/layout.hpp"

namespace gradtape::detail::cpu {

/// What the kernel "update_product" does with the product.
enum class Update : Index {
  replace,
  subtract,
  subtract_upper,  ///< only on and above the diagonal blocks, whose size is `diagonal_block`
};

inline constexpr Index diagonal_block = 16;

/// The kernel "symmetric_product" takes a whole number of blocks of this size.
inline constexpr Index symmetric_block = 8;

}  // namespace gradtape::detail::cpu
