#include "cpu/tiles.hpp"

#include <algorithm>

#include "cpu/kernel_set.hpp"

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace gradtape::detail::cpu {

namespace {

std::byte* tile_of(const Walk& walk, std::byte* source, Range tile, std::byte* temporary) {
  const Index run = walk.sizes[0];
  if (walk.strides[0] != 1 || tile.end - tile.begin > run || tile.begin % run + tile.end - tile.begin > run) {
    kernels().gather(walk, source, tile, temporary);
    return temporary;
  }
  Index offset = 0;
  for (Index axis = 0, left = tile.begin; left != 0; left /= walk.sizes[axis++])
    offset += left % walk.sizes[axis] * walk.strides[axis];
  return source + offset * static_cast<Index>(walk.element_bytes);
}

void run_step(const TileStep& step, std::byte** pointers, Range tile) {
  const auto address = [&](Stream stream) { return pointers[stream.pointer] + tile.begin * stream.step; };
  if (step.loop == nullptr) {
    pointers[step.out.pointer] = tile_of(*step.walk, address(step.in[0]), tile, address(step.in[1]));
    return;
  }
  std::array<const std::byte*, most_loop_inputs> in;  // NOLINT(*-member-init)
  for (int i = 0; i < step.inputs; ++i) in[i] = address(step.in[i]);
  step.loop(in.data(), step.scalars, address(step.out), tile.end - tile.begin);
}

}  // namespace

void run_tiles(std::span<const TileStep> steps, std::byte** pointers, Range elements, Index tile) {
  for (Index begin = elements.begin; begin < elements.end; begin += tile) {
    for (const TileStep& step : steps)
      run_step(step, pointers, {begin, std::min(begin + tile, elements.end)});
  }
}

void finish_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace gradtape::detail::cpu
