// Cuts each group's rows into tiles and shares, and gathers groups that need no barrier between them into
// phases.

#include <algorithm>
#include <numeric>
#include <utility>

#include "compile/plan.hpp"

namespace gradtape::detail {
namespace {

/// The memory of one operand for the rows that are taken at a time.
constexpr double tile_target_bytes = 8 << 10;
/// The least work that is worth cutting off for a thread that is running anyway.
constexpr double least_share_nanoseconds = 1000;
/// Beside this much work a barrier costs nothing, and memory is better freed at once.
constexpr double long_phase_nanoseconds = 100e3;

/// A core packs this much sooner than it fetches it, packed, from another core.
constexpr std::size_t most_repeated_bytes = 256 << 10;

/// A small operand that every row of one group reads, such as packed weights, is best readied by each thread
/// for itself. That saves a barrier, and passing it between cores. If several groups read it, each thread
/// would have to keep it meanwhile.
void mark_repeated_groups(Plan& plan) {
  const Graph& graph = plan.graph;
  std::vector<const Group*> reader(graph.buffers.size());
  std::vector<bool> must_be_shared(graph.buffers.size());
  for (auto group = plan.groups.rbegin(); group != plan.groups.rend(); ++group) {
    for (const int i : group->instructions) {
      const std::span<const Use> inputs = graph.inputs(graph.instructions[i]);
      for (int k = 0; k < std::ssize(inputs); ++k) {
        if (!inputs[k].present()) continue;
        const Group* other = std::exchange(reader[inputs[k].buffer], &*group);
        if ((other != nullptr && other != &*group) || inputs[k].offset >= 0 || plan.aligned_rows(i, k) != 0)
          must_be_shared[inputs[k].buffer] = true;
      }
    }
    const Instruction& first = graph.instructions[group->instructions[0]];
    const int result = graph.outputs(first)[0].buffer;
    group->is_repeated = group->instructions.size() == 1 && first.kernel->prepares &&
                         plan.work[group->instructions[0]].row_inputs == 0 && !must_be_shared[result] &&
                         !graph.buffers[result].is_held &&
                         graph.buffers[result].layout.bytes() <= most_repeated_bytes;
  }
}

void choose_tile(const Plan& plan, Group& group) {
  const Graph& graph = plan.graph;
  double widest = 1;
  Index stint = 1;
  Index unit = 1;
  bool is_one_stage = true;
  for (const int i : group.instructions) {
    const Work& work = plan.work[i];
    group.grain = std::max(group.grain, divide_up(work.grain, work.rows / group.rows));
    stint = std::max(stint, divide_up(work.stint, work.rows / group.rows));
    unit = std::lcm(unit, plan.unit_of(i, group.rows));
    widest =
        std::max(widest, static_cast<double>(graph.layout(graph.outputs(graph.instructions[i])[0]).bytes()));
    is_one_stage =
        is_one_stage && (group.instructions.size() == 1 || plan.share_tiles(group.instructions[0], i));
  }
  if (unit > 1) group.grain = unit;
  stint = round_up(stint, group.grain);
  const auto fitting = static_cast<Index>(tile_target_bytes / widest * static_cast<double>(group.rows));
  group.tile = is_one_stage ? group.rows : std::min(group.rows, std::max<Index>(fitting / stint, 1) * stint);
  if (group.is_repeated) return;
  group.pieces = std::clamp<Index>(static_cast<Index>(group.nanoseconds / least_share_nanoseconds), 1,
                                   divide_up(group.rows, group.grain));
}

/// Whether `group` reads what another group of `phase` makes, or may want to write over what one reads.
bool must_wait(const Graph& graph, const Group& group, int phase, const std::vector<int>& touched_in) {
  bool has_results = false;
  bool shares_a_donor = false;
  for (const int i : group.instructions) {
    for (const Use& use : graph.outputs(graph.instructions[i]))
      has_results |= graph.buffers[use.buffer].is_held;
    for (const Use& use : graph.inputs(graph.instructions[i])) {
      if (!use.present() || touched_in[use.buffer] != phase) continue;
      if (!graph.buffers[use.buffer].is_argument()) return true;
      shares_a_donor |= !graph.buffers[use.buffer].is_held;
    }
  }
  return has_results && shares_a_donor;
}

/// Groups that stay whole are dealt out in order, so that each thread gets about as much of them.
void deal_whole_groups(std::span<Group> groups) {
  double total = 0;
  for (const Group& group : groups) total += group.pieces == 1 ? group.nanoseconds : 0;
  double before = 0;
  for (Group& group : groups) {
    if (group.pieces != 1) continue;
    group.turn = (before + group.nanoseconds / 2) / total;
    before += group.nanoseconds;
  }
}

}  // namespace

void divide_work(Plan& plan, bool fuse) {
  const Graph& graph = plan.graph;
  std::vector<int> touched_in(graph.buffers.size(), -1);  // the phase that made each, or read an argument
  int current = -1;
  if (fuse) mark_repeated_groups(plan);
  for (int g = 0; g < std::ssize(plan.groups); ++g) {
    Group& group = plan.groups[g];
    if (group.rows != 0) choose_tile(plan, group);
    if (current < 0 || !fuse || must_wait(graph, group, current, touched_in) ||
        std::min(group.nanoseconds, plan.phases.back().nanoseconds) > long_phase_nanoseconds) {
      plan.phases.push_back({.first_group = g});
      ++current;
    }
    Phase& phase = plan.phases.back();
    ++phase.groups;
    phase.pieces += group.pieces;
    phase.nanoseconds += group.nanoseconds;
    phase.needs_all |= group.is_repeated;
    group.phase = current;
    for (const int i : group.instructions) {
      for (const Use& use : graph.all_uses(graph.instructions[i])) {
        if (!use.present()) continue;
        const Buffer& buffer = graph.buffers[use.buffer];
        if (buffer.is_argument() || (buffer.producer == i && !group.is_repeated))
          touched_in[use.buffer] = current;
      }
    }
  }
  for (const Phase& phase : plan.phases)
    deal_whole_groups(std::span(plan.groups).subspan(phase.first_group, phase.groups));
}

}  // namespace gradtape::detail
