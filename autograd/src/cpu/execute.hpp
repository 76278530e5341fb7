#pragma once

#include "cpu/tiles.hpp"

namespace gradtape::detail::cpu {

void execute_pointwise(const Kernel& kernel, const Launch& launch);
void execute_in_rows(const Kernel& kernel, Launch launch);

/// Runs one kernel by itself, on as many threads as pay. It throws, if at all, before it writes.
inline void execute(const Kernel& kernel, const Launch& launch) {
  kernel.is_pointwise() ? execute_pointwise(kernel, launch) : execute_in_rows(kernel, launch);
}

/// The rows of a pointwise kernel are its elements.
inline Work pointwise_work(const Kernel& kernel, Index size) {
  return {.rows = size, .grain = 64, .row_outputs = true, .flops = static_cast<double>(size) * kernel.flops};
}

/// `kernel.work`, or its equivalent for a pointwise kernel.
Work work_of(const Kernel& kernel, const Launch& launch);

/// The bytes that a launch reads and writes.
double bytes_of(const Launch& launch);

/// Whether moving the numbers to and from main memory would take longer than the arithmetic.
inline bool is_memory_bound(const Work& work, const Launch& launch) {
  return work.flops <= 16 * bytes_of(launch);
}

}  // namespace gradtape::detail::cpu
