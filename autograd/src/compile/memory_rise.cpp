#include "compile/memory_rise.hpp"

#include <algorithm>
#include <gradtape/runtime.hpp>
#include <numeric>

namespace gradtape::detail {
namespace {

std::size_t rise_in_order(const Graph& graph, std::span<const int> order) {
  std::vector<bool> is_used_later(graph.buffers.size());
  Index in_use = 0;  // going backwards, from 0 at the end
  Index peak = 0;
  for (std::size_t i = order.size(); i-- > 0;) {
    const Instruction& instruction = graph.instructions[order[i]];
    for (const Use& use : graph.all_uses(instruction)) {
      if (!use.present() || graph.buffers[use.buffer].is_held || is_used_later[use.buffer]) continue;
      is_used_later[use.buffer] = true;
      in_use += static_cast<Index>(graph.buffers[use.buffer].layout.bytes());
    }
    peak = std::max(peak, in_use);
    for (const Use& use : graph.outputs(instruction)) in_use -= static_cast<Index>(graph.layout(use).bytes());
  }
  return static_cast<std::size_t>(peak - in_use);
}

}  // namespace

std::size_t rise_unplanned(Key key) {
  Graph graph;
  graph.decode(key);
  std::vector<int> order(graph.instructions.size());
  std::iota(order.begin(), order.end(), 0);
  return rise_in_order(graph, order);
}

std::size_t rise_scheduled(const Plan& plan) {
  std::vector<int> order;
  for (const Group& group : plan.groups)
    order.insert(order.end(), group.instructions.begin(), group.instructions.end());
  return rise_in_order(plan.graph, order);
}

std::size_t rise_planned(const Plan& plan) {
  std::size_t bytes = plan.arena_bytes + plan.scratch_bytes * static_cast<std::size_t>(num_threads());
  for (std::size_t b = 0; b < plan.places.size(); ++b) {
    const Buffer& buffer = plan.graph.buffers[b];
    if (buffer.is_held && !buffer.is_argument() && plan.places[b].donor < 0) bytes += buffer.layout.bytes();
  }
  return bytes;
}

}  // namespace gradtape::detail
