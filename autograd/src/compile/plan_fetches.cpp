// A matrix product keeps the multipliers busy and leaves the memory idle, and the light kernels around it do
// the opposite. So each product is told which rows of which buffers come next, and fetches them as it goes.

#include <algorithm>
#include <tuple>
#include <utility>

#include "compile/plan.hpp"

namespace gradtape::detail {
namespace {

/// A smaller buffer is likely to be in the cache, and so is everything in a smaller program.
constexpr std::size_t least_buffer_bytes = 64 << 10;
constexpr std::size_t least_program_bytes = 2 << 20;

/// Calls `f(buffer, is_result)` for each buffer in memory of which instruction `i` uses the rows at hand.
template <class F>
void for_each_stream(const Plan& plan, const Group& group, int i, F f) {
  const Instruction& instruction = plan.graph.instructions[i];
  const std::span<const Use> uses = plan.graph.all_uses(instruction);
  for (int k = 0; k < std::ssize(uses); ++k) {
    if (!uses[k].present() || plan.graph.buffers[uses[k].buffer].layout.bytes() < least_buffer_bytes)
      continue;
    const Place& place = plan.places[uses[k].buffer];
    if (place.kind != Place::own && place.kind != Place::arena) continue;
    if (k >= instruction.inputs) {
      if (plan.work[i].row_outputs && place.donor < 0 && !is_stream(instruction)) f(uses[k].buffer, true);
    } else if (const Index rows = plan.aligned_rows(i, k); rows != 0 && rows % group.rows == 0) {
      f(uses[k].buffer, false);
    }
  }
}

}  // namespace

void plan_fetches(Plan& plan) {
  plan.fetches.resize(plan.work.size());
  std::size_t bytes = plan.arena_bytes;
  for (const Buffer& buffer : plan.graph.buffers) bytes += buffer.is_argument() ? buffer.layout.bytes() : 0;
  if (bytes < least_program_bytes) return;

  const auto fetches = [&](int i) { return plan.work[i].fetches; };
  std::vector<int> seen_in(plan.places.size(), -1);
  int earlier = -1;  // the last product of the group before
  for (int g = 0; g < std::ssize(plan.groups); ++g) {
    const Group& group = plan.groups[g];
    const auto found = std::find_if(group.instructions.rbegin(), group.instructions.rend(), fetches);
    const int last = found == group.instructions.rend() ? -1 : *found;
    int fetcher = last < 0 ? earlier : last;
    Fetch::Rows rows = last < 0 ? Fetch::next_group : Fetch::next_tile;
    for (const int i : group.instructions) {
      if (fetcher < 0 || group.rows == 0) break;
      for_each_stream(plan, group, i, [&](int buffer, bool is_result) {
        // The place of a later group's result may still be in use.
        if (std::exchange(seen_in[buffer], g) == g || (is_result && rows == Fetch::next_group)) return;
        plan.fetches[fetcher].push_back(
            {buffer, rows, plan.graph.buffers[buffer].layout.bytes() / static_cast<std::size_t>(group.rows)});
      });
      if (fetches(i)) std::tie(fetcher, rows) = std::pair(i, Fetch::this_tile);
    }
    earlier = last;
  }
  for (std::vector<Fetch>& list : plan.fetches)
    std::stable_sort(list.begin(), list.end(),
                     [](const Fetch& a, const Fetch& b) { return a.rows < b.rows; });
}

}  // namespace gradtape::detail
