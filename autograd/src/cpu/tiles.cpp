#include "cpu/tiles.hpp"

#include <algorithm>
#include <utility>

#include "cpu/kernel_set.hpp"

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace gradtape::detail::cpu {

namespace {

/// Points `step.out` at a tile of its strided operand. Returns the scalars that this adds to the next loop.
unsigned find_tile(const TileStep& step, std::byte** pointers, Range tile) {
  const Walk& walk = *step.walk;
  std::byte* source = pointers[step.in[0].pointer];
  std::byte*& found = pointers[step.out.pointer];
  const Index run = walk.sizes[0];
  const Index count = tile.end - tile.begin;
  if ((walk.strides[0] != 0 && walk.strides[0] != 1) || count > run || tile.begin % run + count > run) {
    found = pointers[step.in[1].pointer];
    kernels().gather(walk, source, tile, found);
    return 0;
  }
  Index offset = 0;
  for (Index axis = 0, left = tile.begin; left != 0; left /= walk.sizes[axis++])
    offset += left % walk.sizes[axis] * walk.strides[axis];
  found = source + offset * static_cast<Index>(walk.element_bytes);
  return walk.strides[0] == 0 ? step.scalars : 0;
}

void run_loop(const TileStep& step, unsigned scalars, std::byte** pointers, Range tile) {
  const auto address = [&](Stream stream) { return pointers[stream.pointer] + tile.begin * stream.step; };
  std::array<const std::byte*, most_loop_inputs> in;  // NOLINT(*-member-init)
  for (int i = 0; i < step.inputs; ++i) in[i] = address(step.in[i]);
  step.loop(in.data(), step.scalars | scalars, address(step.out), tile.end - tile.begin);
}

}  // namespace

Index long_run_of(std::span<const TileStep> steps) {
  Index run = 0;
  for (const TileStep& step : steps) {
    if (step.loop == nullptr && has_long_runs(*step.walk) && (run == 0 || step.walk->sizes[0] < run))
      run = step.walk->sizes[0];
  }
  return run;
}

void run_tiles(std::span<const TileStep> steps, std::byte** pointers, Range elements, Index tile, Index run) {
  unsigned scalars = 0;
  Index end_of_run = run == 0 ? elements.end : round_up(elements.begin + 1, run);
  for (Range own{0, elements.begin}; own.end < elements.end;) {
    if (own.end == end_of_run) end_of_run += run;
    own = {own.end, std::min({own.end + tile, end_of_run, elements.end})};
    for (const TileStep& step : steps) {
      if (step.loop == nullptr)
        scalars |= find_tile(step, pointers, own);
      else
        run_loop(step, std::exchange(scalars, 0), pointers, own);
    }
  }
}

void finish_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace gradtape::detail::cpu
