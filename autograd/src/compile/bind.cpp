// Makes a program of a plan.

#include <algorithm>
#include <map>

#include "compile/program.hpp"
#include "cpu/threads.hpp"

namespace gradtape::detail {

Program::Program(Key key, const Passes& passes) : plan_(make_plan(key, passes)) {
  for (const Group& group : plan_.groups) {
    const auto first_stage = static_cast<int>(stages_.size());
    plan_.for_each_stage(group, [&](std::span<const int> stage) {
      if (group.rows == 0) return;
      if (plan_.graph.instructions[stage[0]].kernel->is_pointwise())
        bind_pointwise(stage, group);
      else
        bind_kernel(stage[0], group);
    });
    groups_.push_back({&group, first_stage, static_cast<int>(stages_.size()) - first_stage,
                       std::any_of(stages_.begin() + first_stage, stages_.end(), [](const Stage& stage) {
                         return !stage.fetches.empty() && stage.fetches.back().rows == Fetch::next_group;
                       })});
  }
  for (const Phase& phase : plan_.phases) {
    total_nanoseconds_ += phase.nanoseconds;
    useful_threads_ = std::max(
        useful_threads_, cpu::threads_for(phase.nanoseconds, phase.pieces, std::numeric_limits<int>::max()));
  }
  for (int b = 0; b < std::ssize(plan_.places); ++b) {
    if (plan_.places[b].kind != Place::own) continue;
    const Buffer& buffer = plan_.graph.buffers[b];
    if (buffer.is_argument()) {
      (buffer.layout.size == 1 ? number_buffers_ : own_buffers_).push_back(b);
    } else if (plan_.places[b].donor < 0) {
      own_buffers_.push_back(b);
      fresh_results_.push_back(b);
    } else {
      heirs_.push_back(b);
    }
  }
  bases_.resize(plan_.places.size() + 1 + shifted_.size());
  numbers_.resize(number_buffers_.size());
  for (std::size_t i = 0; i < numbers_.size(); ++i)
    bases_[number_buffers_[i]] = reinterpret_cast<std::byte*>(&numbers_[i]);
}

Program::Address Program::address_of(const Use& use, const Group& group) {
  if (!use.present()) return {};
  const Place& place = plan_.places[use.buffer];
  const auto arena = static_cast<int>(plan_.places.size());
  Address address{.offset = static_cast<Index>(place.offset)};
  if (place.kind == Place::own) address.base = use.buffer;
  if (place.kind == Place::arena) address.base = arena;
  if (place.kind == Place::rows)
    address.row_bytes = static_cast<Index>(plan_.graph.buffers[use.buffer].layout.bytes()) / group.rows;
  if (use.offset < 0) return address;
  shifted_.push_back({address, use.offset});
  return {.base = arena + static_cast<int>(shifted_.size())};
}

void Program::bind_kernel(int instruction, const Group& group) {
  const Instruction& bound = plan_.graph.instructions[instruction];
  stages_.push_back({.instruction = &bound,
                     .rows_per_row = plan_.work[instruction].rows / group.rows,
                     .first_address = static_cast<int>(addresses_.size()),
                     .addresses = bound.inputs + bound.outputs,
                     .fetches = plan_.fetches[instruction]});
  layouts_.resize(addresses_.size());
  for (const Use& use : plan_.graph.all_uses(bound)) {
    addresses_.push_back(address_of(use, group));
    layouts_.push_back(use.present() ? &plan_.graph.layout(use) : nullptr);
  }
  kernel_scratch_bytes_ = std::max(kernel_scratch_bytes_, whole_lines(plan_.work[instruction].scratch));
}

void Program::bind_pointwise(std::span<const int> instructions, const Group& group) {
  const Graph& graph = plan_.graph;
  const Index size = plan_.work[instructions[0]].rows;
  Stage stage{.rows_per_row = size / group.rows,
              .first_address = static_cast<int>(addresses_.size()),
              .first_step = static_cast<int>(steps_.size())};
  std::map<std::pair<int, int>, int> pointer_of;  // by buffer and offset
  const auto pointer = [&](std::pair<int, int> name, auto make_address) {
    const auto [entry, is_new] = pointer_of.try_emplace(name, stage.addresses);
    if (is_new) {
      addresses_.push_back(make_address());
      ++stage.addresses;
    }
    return entry->second;
  };
  std::size_t widest = 1;
  const auto stream = [&](const Use& use, bool moves) {
    const std::size_t width = size_of(graph.layout(use).dtype);
    widest = std::max(widest, width);
    return cpu::Stream{pointer({use.buffer, use.offset}, [&] { return address_of(use, group); }),
                       moves && plan_.places[use.buffer].kind != Place::tile ? static_cast<int>(width) : 0};
  };

  for (const int i : instructions) {
    const Instruction& instruction = graph.instructions[i];
    const Use& result = graph.outputs(instruction)[0];
    std::array<View, Launch::most_views> views{};
    cpu::TileStep step{.loop = instruction.kernel->loop(
                           graph.launch_of(instruction, views, [](const Use&) { return nullptr; })),
                       .inputs = instruction.inputs,
                       .out = stream(result, true)};
    for (int k = 0; k < instruction.inputs; ++k) {
      const Use& use = graph.inputs(instruction)[k];
      const cpu::Access access = cpu::access_of(graph.layout(use), graph.layout(result));
      step.in[k] = stream(use, access == cpu::Access::dense);
      if (access == cpu::Access::scalar) step.scalars |= 1U << k;
      if (access != cpu::Access::gathered) continue;
      // It goes through a temporary, of which each operand position has one.
      const std::size_t offset = plan_.scratch_bytes + static_cast<std::size_t>(k) * cpu::tile_bytes;
      const cpu::Stream temporary{
          pointer({-1, k}, [&] { return Address{.offset = static_cast<Index>(offset)}; }), 0};
      const cpu::Stream at_hand{pointer({-2, k}, [] { return Address{}; }), 0};
      steps_.push_back({.walk = &walks_.emplace_back(graph.layout(use), graph.layout(result)),
                        .scalars = 1U << k,
                        .in = {step.in[k], temporary},
                        .out = at_hand});
      step.in[k] = at_hand;
      gather_bytes_ = most_loop_inputs * cpu::tile_bytes;
    }
    steps_.push_back(step);
    step_instructions_.resize(steps_.size(), i);
  }
  stage.steps = static_cast<int>(steps_.size()) - stage.first_step;
  const bool uses_a_tile =
      stage.steps > 1 ||
      plan_.places[graph.outputs(graph.instructions[instructions[0]])[0].buffer].kind == Place::tile;
  stage.tile = uses_a_tile ? static_cast<Index>(cpu::tile_bytes / widest) : size;
  // The processor looks far enough ahead to load the next tile while it streams this one, if both are short.
  if (uses_a_tile && stage.steps <= 6 && is_stream(graph.instructions[instructions.back()])) stage.tile /= 2;
  // Stores that bypass the cache want whole lines.
  if (std::none_of(instructions.begin(), instructions.end(),
                   [&](int i) { return is_stream(graph.instructions[i]); }))
    stage.run = cpu::long_run_of(std::span(steps_).subspan(stage.first_step));
  most_pointers_ = std::max(most_pointers_, static_cast<std::size_t>(stage.addresses));
  stages_.push_back(stage);
}

}  // namespace gradtape::detail
