#pragma once

// How far the memory in use rises while some work runs.

#include "compile/plan.hpp"

namespace gradtape::detail {

/// When the kernels run one by one as they were traced, each buffer being freed after its last use.
std::size_t rise_unplanned(Key key);
/// The same in the order of the groups.
std::size_t rise_scheduled(const Plan& plan);
/// For a program, which takes all its memory at the start.
std::size_t rise_planned(const Plan& plan);

/// Whether a plan for `key` takes so much that one without hoisting should be tried.
inline bool is_wasteful(std::size_t rise, Key key) {
  return rise > 16 << 20 && rise > 2 * rise_unplanned(key);
}

}  // namespace gradtape::detail
