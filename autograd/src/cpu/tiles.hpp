#pragma once

// Fusion without a code generator: each pointwise op runs its own vector loop over a tile that is
// small enough to stay in the L1 cache, and then the next op runs over the same tile.

#include "core/kernel.hpp"

namespace gradtape::detail::cpu {

inline constexpr std::size_t tile_bytes = 2048;

/// Element `i` of a stream is at `pointers[pointer] + i * step`. A scalar has step 0, and so has a
/// temporary, which holds one tile at a time.
struct Stream {
  int pointer = 0;
  int step = 0;
};

/// One loop over a tile. Without a loop, it points `out` at that tile of the strided operand `in[0]`: where
/// it lies if it has no gaps, and otherwise at a copy in the temporary `in[1]`. If the tile is all one
/// element, it points at that, and adds its own `scalars` to those of the next loop.
struct TileStep {
  Loop loop = nullptr;
  const Walk* walk = nullptr;
  int inputs = 0;
  unsigned scalars = 0;
  std::array<Stream, most_loop_inputs> in;
  Stream out;
};

/// How a pointwise kernel reads an operand.
enum class Access : unsigned char { dense, scalar, gathered };

inline Access access_of(const Layout& operand, const Layout& result) {
  if (operand.size == result.size && operand.contiguous && result.contiguous) return Access::dense;
  if (operand.size == 1 || operand.strides == Strides{}) return Access::scalar;
  return operand.matches(result) ? Access::dense : Access::gathered;
}

inline bool has_long_runs(const Walk& walk) {
  return (walk.strides[0] == 0 || walk.strides[0] == 1) && walk.sizes[0] >= 192;
}

/// The shortest of the long runs that `steps` read, or 0. Tiles that end with those need no gathering.
Index long_run_of(std::span<const TileStep> steps);

/// Runs `steps` over `elements`, `tile` of them at a time. Tiles also end at each multiple of `run`, unless
/// that is 0.
void run_tiles(std::span<const TileStep> steps, std::byte** pointers, Range elements, Index tile, Index run);

/// Puts this thread's stores that bypassed the cache ahead of any later store, such as one that says it is
/// done.
void finish_streaming();

}  // namespace gradtape::detail::cpu
