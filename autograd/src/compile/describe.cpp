// Pictures of a plan, as text and as a graph.

#include "compile/describe.hpp"

#include <fmt/ranges.h>

#include <gradtape/compile.hpp>
#include <set>

#include "compile/trace.hpp"
#include "core/fail.hpp"

namespace gradtape::detail {
namespace {

std::string describe_place(const Plan& plan, int buffer) {
  const Place& place = plan.places[buffer];
  if (place.donor >= 0) return fmt::format("result, over %{}", place.donor);
  constexpr std::array homes{"dropped", "result", "arena", "copies", "rows", "tile"};
  return homes.at(place.kind);
}

/// "%3 = matmul(%0, %1) float32 [64, 17] (arena)".
std::string describe_instruction(const Plan& plan, int i) {
  const Instruction& instruction = plan.graph.instructions[i];
  const auto names = [](std::span<const Use> uses) {
    std::vector<std::string> list;
    for (const Use& use : uses) list.push_back(use.present() ? fmt::format("%{}", use.buffer) : "-");
    return fmt::format("{}", fmt::join(list, ", "));
  };
  const Use& result = plan.graph.outputs(instruction)[0];
  const Layout& layout = plan.graph.layout(result);
  return fmt::format("{} = {}({}) {} {} ({})", names(plan.graph.outputs(instruction)),
                     name_of(*instruction.kernel), names(plan.graph.inputs(instruction)), layout.dtype,
                     layout.shape, describe_place(plan, result.buffer));
}

std::string plan_as_text(const Plan& plan) {
  std::string text = fmt::format("{} groups; arena {} bytes; scratch {} bytes a thread\n", plan.groups.size(),
                                 plan.arena_bytes, plan.scratch_bytes);
  for (std::size_t b = 0; b < plan.graph.buffers.size(); ++b) {
    const Buffer& buffer = plan.graph.buffers[b];
    if (buffer.is_argument() && buffer.layout.rank() > 0)
      text += fmt::format("input %{}: {} {}\n", b, buffer.layout.dtype, buffer.layout.shape);
  }
  for (std::size_t g = 0; g < plan.groups.size(); ++g) {
    const Group& group = plan.groups[g];
    text +=
        fmt::format("group {}, phase {}: {} rows, {} at a time\n", g, group.phase, group.rows, group.tile);
    for (const int i : group.instructions) text += fmt::format("  {}\n", describe_instruction(plan, i));
  }
  return text;
}

std::string plan_as_dot(const Plan& plan) {
  std::string nodes;
  std::string edges;
  for (std::size_t g = 0; g < plan.groups.size(); ++g) {
    nodes += fmt::format("  subgraph cluster_{0} {{\n    label=\"group {0}\";\n", g);
    for (const int i : plan.groups[g].instructions) {
      nodes += fmt::format("    k{} [label=\"{}\"];\n", i, describe_instruction(plan, i));
      std::set<int> sources;
      for (const Use& use : plan.graph.inputs(plan.graph.instructions[i])) {
        const int source = use.present() ? plan.graph.buffers[use.buffer].producer : -1;
        if (source >= 0 && sources.insert(source).second) edges += fmt::format("  k{} -> k{};\n", source, i);
      }
    }
    nodes += "  }\n";
  }
  return fmt::format("digraph program {{\n  node [shape=box, fontname=\"Helvetica\"];\n{}{}}}\n", nodes,
                     edges);
}

std::string describe_latest(const char* call, std::string (*describe)(const Plan&)) {
  return this_trace().with_cache([&](const ProgramCache& cache) {
    if (cache.latest() == nullptr)
      fail(
          "{}: this thread has planned nothing yet; call a compiled function twice first, on more than 1,024 "
          "numbers",
          call);
    return describe(cache.latest()->plan());
  });
}

}  // namespace

std::string name_of(const Kernel& kernel) {
  return fmt::format("{}{}", kernel.name, kernel.is_derivative ? "'" : "");
}

std::string describe_stage(const Graph& graph, std::span<const int> instructions) {
  std::vector<std::string> names;
  for (const int i : instructions) names.push_back(name_of(*graph.instructions[i].kernel));
  const Instruction& first = graph.instructions[instructions[0]];
  std::string text = fmt::format("{}", fmt::join(names, ", "));
  if (!first.kernel->is_pointwise()) {
    for (const Use& use : graph.inputs(first).first(std::min(first.inputs, 2))) {
      if (use.present()) text += fmt::format(" {}", graph.layout(use).shape);
    }
    text += " ->";
  }
  return fmt::format("{} {}", text, graph.layout(graph.outputs(first)[0]).shape);
}

}  // namespace gradtape::detail

namespace gradtape {

std::string last_program_text() { return detail::describe_latest("last_program_text", detail::plan_as_text); }

std::string last_program_dot() { return detail::describe_latest("last_program_dot", detail::plan_as_dot); }

}  // namespace gradtape
