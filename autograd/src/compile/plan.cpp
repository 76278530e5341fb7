#include "compile/plan.hpp"

#include <algorithm>
#include <numeric>

#include "cpu/tiles.hpp"

namespace gradtape::detail {

Index Plan::aligned_rows(int instruction, int input) const {
  const Instruction& reader = graph.instructions[instruction];
  const Use& use = graph.inputs(reader)[input];
  if (!use.present()) return 0;
  const bool is_whole = use.offset < 0;
  if (!reader.kernel->is_pointwise())
    return is_whole && (work[instruction].row_inputs >> input & 1) != 0 ? work[instruction].rows : 0;

  const Layout& operand = graph.layout(use);
  const Layout& result = graph.layout(graph.outputs(reader)[0]);
  if (is_whole && cpu::access_of(operand, result) == cpu::Access::dense) return result.size;
  // An operand that is broadcast or sliced along its last axes still lines up along the first ones, as
  // long as these step through all of its buffer. A buffer of the result's size may be made in the very
  // tiles that the reader goes through, and those pay no heed to rows.
  const Index buffer_size = graph.buffers[use.buffer].layout.size;
  const bool runs_backwards =
      std::any_of(operand.strides.begin(), operand.strides.end(), [](Index s) { return s < 0; });
  if (!result.contiguous || operand.rank() != result.rank() || buffer_size == result.size || runs_backwards)
    return 0;
  Index rows = 1;
  for (int axis = 0; axis < result.rank() && operand.shape[axis] == result.shape[axis]; ++axis) {
    if (result.shape[axis] > 1 && operand.stride(axis) * rows * result.shape[axis] != buffer_size) break;
    rows *= result.shape[axis];
  }
  return rows;
}

Index Plan::unit_of(int instruction, Index rows) const {
  return work[instruction].unit / std::gcd(work[instruction].unit, work[instruction].rows / rows);
}

bool Plan::share_tiles(int first, int second) const {
  return graph.instructions[first].kernel->is_pointwise() &&
         graph.instructions[second].kernel->is_pointwise() && work[first].rows == work[second].rows;
}

Plan make_plan(Key key, const Passes& passes) {
  Plan plan;
  plan.graph.decode(key);
  if (passes.merge_repeated_work) merge_repeated_work(plan.graph);
  if (passes.drop_dead_work) drop_dead_work(plan.graph);
  schedule(plan, passes);
  stream_results(plan, passes.least_streamed_bytes);
  divide_work(plan, passes.fuse);
  place_buffers(plan, passes.share_arena);
  if (passes.reuse_inputs) reuse_inputs(plan);
  plan_fetches(plan);
  return plan;
}

}  // namespace gradtape::detail
