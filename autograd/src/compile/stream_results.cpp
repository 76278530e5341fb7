// The pass for results that are larger than the cache. An ordinary store first reads its cache line from
// memory, which wastes up to a third of the traffic. So such a result is made in a thread's scratch, and
// copied out by stores that bypass the cache.

#include <algorithm>

#include "compile/plan.hpp"
#include "cpu/execute.hpp"
#include "cpu/kernel_set.hpp"

namespace gradtape::detail {
namespace {

constinit cpu::NamedKernel stream_kernel("stream");

/// The scratch must stay in a core's own cache.
constexpr std::size_t longest_streamed_row = 64 << 10;

/// Whether `group` reads a buffer for which `is_chosen` is true.
template <class IsChosen>
bool reads(const Graph& graph, const Group& group, IsChosen is_chosen) {
  for (const int i : group.instructions) {
    for (const Use& use : graph.inputs(graph.instructions[i])) {
      if (use.present() && is_chosen(use.buffer)) return true;
    }
  }
  return false;
}

/// Whether `group` reads a buffer from outside that has at least `bytes`.
bool reads_much(const Graph& graph, const Group& group, std::size_t bytes) {
  const auto is_inside = [&](int i) {
    return std::count(group.instructions.begin(), group.instructions.end(), i) != 0;
  };
  return reads(graph, group, [&](int b) {
    return graph.buffers[b].layout.bytes() >= bytes && !is_inside(graph.buffers[b].producer);
  });
}

bool can_be_streamed(const Plan& plan, const Group& group, int buffer) {
  const Buffer& result = plan.graph.buffers[buffer];
  const Instruction& producer = plan.graph.instructions[result.producer];
  const Work& work = plan.work[result.producer];
  std::array<View, Launch::most_views> views{};
  const Launch launch = plan.graph.launch_of(producer, views, [](const Use&) { return nullptr; });
  // With nothing to read beside them, as in a fill, ordinary stores are as quick. So they are for a
  // kernel that writes several rows side by side, as a transposing copy does.
  return work.row_outputs && work.stint == 1 && cpu::is_memory_bound(work, launch) &&
         reads_much(plan.graph, group, result.layout.bytes() / 2) &&
         !reads(plan.graph, group, [&](int b) { return b == buffer; }) &&
         (producer.kernel->is_pointwise() ||
          result.layout.bytes() / static_cast<std::size_t>(group.rows) <= longest_streamed_row);
}

/// Sends the result at `use` to a new buffer. Returns a new instruction, which streams that to the old one.
int add_stream(Plan& plan, int use) {
  const Kernel& kernel = stream_kernel;
  Graph& graph = plan.graph;
  const auto instruction = static_cast<int>(graph.instructions.size());
  const Use staged{static_cast<int>(graph.buffers.size())};
  const Use result = std::exchange(graph.uses[use], staged);
  Buffer& old = graph.buffers[result.buffer];
  const Buffer staging{old.layout, std::exchange(old.producer, instruction)};
  graph.buffers.push_back(staging);
  graph.instructions.push_back(
      {.kernel = &kernel, .first_use = static_cast<int>(graph.uses.size()), .inputs = 1, .outputs = 1});
  graph.uses.insert(graph.uses.end(), {staged, result});
  plan.work.push_back(cpu::pointwise_work(kernel, staging.layout.size));
  return instruction;
}

}  // namespace

bool is_stream(const Instruction& instruction) {
  return instruction.kernel == &static_cast<const Kernel&>(stream_kernel);
}

void stream_results(Plan& plan, std::size_t least_bytes) {
  const Graph& graph = plan.graph;
  for (Group& group : plan.groups) {
    // A matrix product leaves time to fetch those lines.
    if (std::any_of(group.instructions.begin(), group.instructions.end(),
                    [&](int i) { return plan.work[i].fetches; }))
      continue;
    for (std::size_t place = group.instructions.size(); group.rows != 0 && place-- > 0;) {
      const Instruction producer = graph.instructions[group.instructions[place]];
      for (int k = 0; k < producer.outputs; ++k) {
        const int use = producer.first_use + producer.inputs + k;
        const int buffer = graph.uses[use].buffer;
        if (graph.buffers[buffer].layout.bytes() < least_bytes || !can_be_streamed(plan, group, buffer))
          continue;
        const int stream = add_stream(plan, use);
        group.instructions.insert(group.instructions.begin() + static_cast<std::ptrdiff_t>(place) + 1,
                                  stream);
      }
    }
  }
}

}  // namespace gradtape::detail
