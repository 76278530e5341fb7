#include "cuda/device_program.hpp"

#include <algorithm>

#include "compile/memory_rise.hpp"
#include "cuda/expressions.hpp"
#include "cuda/memory.hpp"

namespace gradtape::detail::cuda {

DeviceProgram::DeviceProgram(Key key, std::span<const Index> numbers) {
  Plan plan;
  plan.graph.decode(key);
  merge_repeated_work(plan.graph);
  drop_dead_work(plan.graph);
  schedule(plan, {});
  if (is_wasteful(rise_scheduled(plan), key)) {
    plan = {.graph = std::move(plan.graph)};
    schedule(plan, {.hoist = false});
  }
  graph_ = std::move(plan.graph);
  for (const Group& group : plan.groups) {
    for (const int i : group.instructions) add_instruction(i);
  }
  assign_roles(numbers);
  find_lifetimes();
  for (Step& step : steps_) {
    if (step.twin == nullptr) step.fused.emplace(graph_, step.instructions, roles_);
  }
}

void DeviceProgram::add_instruction(int i) {
  const Instruction& instruction = graph_.instructions[i];
  if (graph_.layout(graph_.outputs(instruction)[0]).size == 0) return;
  const Twin* twin = expression_of(*instruction.kernel).empty() ? twin_of(instruction.kernel->name) : nullptr;
  const bool joins = twin == nullptr && !steps_.empty() && steps_.back().twin == nullptr &&
                     FusedKernel::can_join(graph_, steps_.back().instructions, i);
  if (!joins) steps_.push_back({.twin = twin});
  steps_.back().instructions.push_back(i);
}

void DeviceProgram::assign_roles(std::span<const Index> numbers) {
  for (const Buffer& buffer : graph_.buffers)
    roles_.push_back({.is_stored = buffer.is_held || buffer.is_argument()});
  for (const Index b : numbers) roles_[b].is_number = true;
  for (const Step& step : steps_) {
    const auto is_made_here = [&](const Use& use) {
      return std::count(step.instructions.begin(), step.instructions.end(),
                        graph_.buffers[use.buffer].producer) != 0;
    };
    for (const int i : step.instructions) {
      for (const Use& use : graph_.all_uses(graph_.instructions[i])) {
        if (use.present() && (step.twin != nullptr || !is_made_here(use)))
          roles_[use.buffer].is_stored = true;
      }
    }
  }
}

bool DeviceProgram::needs_address(const Step& step, const Use& use) const {
  return use.present() && roles_[use.buffer].is_stored &&
         (step.twin != nullptr || !roles_[use.buffer].is_number);
}

void DeviceProgram::find_lifetimes() {
  std::vector<Step*> last_user(graph_.buffers.size());
  for (Step& step : steps_) {
    for (const int i : step.instructions) {
      for (const Use& use : graph_.all_uses(graph_.instructions[i])) {
        if (needs_address(step, use) && std::exchange(last_user[use.buffer], &step) == nullptr)
          step.first_used.push_back(use.buffer);
      }
    }
  }
  for (int b = 0; b < std::ssize(last_user); ++b) {
    const Buffer& buffer = graph_.buffers[b];
    if (last_user[b] != nullptr && (buffer.is_argument() || !buffer.is_held))
      last_user[b]->last_used.push_back(b);
  }
}

void DeviceProgram::run(std::span<const Array> buffers, std::span<const Index> offsets) {
  // Results, and copies of the arguments that are on the CPU.
  PoolVector<DeviceBlock> blocks(buffers.size());
  PoolVector<std::byte*> bases(buffers.size());
  const auto find_memory = [&](int b) {
    Node& owner = *buffers[b];
    const bool is_argument = graph_.buffers[b].is_argument();
    if (is_argument && owner.remote) return Resident::of(owner).address(owner);
    const std::size_t bytes = owner.layout.bytes();
    blocks[b] = is_argument ? copy_to_device(owner.memory(), bytes) : allocate_on_device(bytes);
    return blocks[b].get();
  };
  const auto address = [&](const Use& use) {
    return bases[use.buffer] + (use.offset < 0 ? 0 : offsets[use.offset]);
  };

  for (Step& step : steps_) {
    for (const int b : step.first_used) bases[b] = find_memory(b);
    if (step.fused) {
      step.fused->launch([&](const Use& use) {
        return roles_[use.buffer].is_number ? buffers[use.buffer]->memory() : address(use);
      });
    } else {
      std::array<View, Launch::most_views> views{};
      step.twin->start(*step.twin,
                       graph_.launch_of(graph_.instructions[step.instructions[0]], views, address));
    }
    for (const int b : step.last_used) blocks[b].reset();
  }
  for (std::size_t b = 0; b < blocks.size(); ++b) {
    if (blocks[b]) Resident::of(*buffers[b]).fill(std::move(blocks[b]));
  }
}

}  // namespace gradtape::detail::cuda
