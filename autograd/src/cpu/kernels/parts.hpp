#pragma once

// What the kernels that make an array of parts have in common.

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/moves.hpp"

namespace gradtape::detail::cpu {

/// With fewer indices than this before the axis, threads could not share them evenly.
inline constexpr Index least_shared_rows = 16;

/// This much of a result stays in the cache while each part is written into it.
inline constexpr Index block_elements = 4096;

/// Copies `elements` of `x`, counted in row-major order.
template <class T>
void copy_elements(const View& x, Range elements, T* to) {
  if (x.layout->contiguous)
    return copy_any_run(x.as<T>() + elements.begin, 1, elements.end - elements.begin, to);
  gather(Walk(*x.layout), x.data, elements, reinterpret_cast<std::byte*>(to));
}

}  // namespace gradtape::detail::cpu
