#include "cpu/execute.hpp"

#include "core/block.hpp"
#include "cpu/threads.hpp"
#include "cpu/tiles.hpp"

namespace gradtape::detail::cpu {
namespace {

int team_for(const Work& work, const Launch& launch) {
  if (work.rows <= work.grain) return 1;
  return threads_for(nanoseconds(work.flops, bytes_of(launch)), divide_up(work.rows, work.grain));
}

/// A pointwise kernel, some of whose operands must be gathered.
[[gnu::noinline]] void execute_tiled(const Kernel& kernel, const Launch& launch) {
  constexpr std::size_t most = most_loop_inputs;
  const View& result = launch.out[0];
  const auto inputs = static_cast<int>(launch.in.size());
  // The pointers are the operands, a temporary for each, the tile at hand of each, and the result.
  std::array<Walk, most> walks;
  std::array<TileStep, most + 1> steps;
  std::size_t count = 0;
  TileStep last{.loop = kernel.loop(launch),
                .inputs = inputs,
                .out = {3 * most, static_cast<int>(size_of(result.dtype()))}};
  std::size_t widest = size_of(result.dtype());
  for (int i = 0; i < inputs; ++i) {
    const Layout& layout = *launch.in[i].layout;
    const Access access = access_of(layout, *result.layout);
    widest = std::max(widest, size_of(layout.dtype));
    last.in[i] = {i, access == Access::dense ? static_cast<int>(size_of(layout.dtype)) : 0};
    if (access == Access::scalar) last.scalars |= 1U << i;
    if (access != Access::gathered) continue;
    walks[i] = Walk(layout, *result.layout);
    last.in[i].pointer += 2 * most;
    steps[count++] = {
        .walk = &walks[i], .in = {Stream{i, 0}, Stream{i + static_cast<int>(most), 0}}, .out = last.in[i]};
  }
  const auto tile = static_cast<Index>(2 * tile_bytes / widest);
  steps[count++] = last;

  const Work work = work_of(kernel, launch);
  in_parallel(team_for(work, launch), [&](int thread, int threads) {
    alignas(64) std::array<std::array<std::byte, 2 * tile_bytes>, most> temporaries;  // NOLINT(*-member-init)
    std::array<std::byte*, 3 * most + 1> pointers{};
    for (int i = 0; i < inputs; ++i) {
      pointers[i] = launch.in[i].data;
      pointers[most + i] = temporaries[i].data();
    }
    pointers.back() = result.data;
    run_tiles({steps.data(), count}, pointers.data(), share_of(work.rows, work.grain, thread, threads), tile);
  });
}

}  // namespace

/// One call of its loop for each thread, if the operands allow it.
void execute_pointwise(const Kernel& kernel, const Launch& launch) {
  const View& result = launch.out[0];
  if (result.size() == 0) return;
  unsigned scalars = 0;
  for (std::size_t i = 0; i < launch.in.size(); ++i) {
    const Access access = access_of(*launch.in[i].layout, *result.layout);
    if (access == Access::gathered) return execute_tiled(kernel, launch);
    if (access == Access::scalar) scalars |= 1U << i;
  }
  const Work work = pointwise_work(kernel, result.size());
  in_parallel(team_for(work, launch), [&](int thread, int threads) {
    const Range own = threads == 1 ? Range{0, work.rows} : share_of(work.rows, work.grain, thread, threads);
    const auto start = [&](const View& view) {
      return view.data + own.begin * static_cast<Index>(size_of(view.dtype()));
    };
    std::array<const std::byte*, most_loop_inputs> in;  // NOLINT(*-member-init)
    for (std::size_t i = 0; i < launch.in.size(); ++i)
      in[i] = (scalars >> i & 1) != 0 ? launch.in[i].data : start(launch.in[i]);
    if (own.begin < own.end) kernel.loop(launch)(in.data(), scalars, start(result), own.end - own.begin);
  });
}

void execute_in_rows(const Kernel& kernel, Launch launch) {
  Work work = kernel.work(launch);
  if (work.rows == 0) return;
  if (work.unit > 1) work.grain = work.unit;
  const int team = team_for(work, launch);
  const std::size_t scratch_bytes = whole_lines(work.scratch);
  const Block scratch(scratch_bytes * static_cast<std::size_t>(team));
  if (team == 1) {
    launch.scratch = scratch.data();
    return kernel.run(launch, {0, work.rows});
  }
  in_parallel(team, [&](int thread, int threads) {
    Launch own = launch;
    own.scratch = scratch.data() + scratch_bytes * static_cast<std::size_t>(thread);
    const Range rows = share_of(work.rows, work.grain, thread, threads);
    if (rows.begin < rows.end) kernel.run(own, rows);
  });
}

Work work_of(const Kernel& kernel, const Launch& launch) {
  return kernel.is_pointwise() ? pointwise_work(kernel, launch.out[0].size()) : kernel.work(launch);
}

double bytes_of(const Launch& launch) {
  std::size_t bytes = 0;
  for (const View& view : launch.in) bytes += view.present() ? view.layout->bytes() : 0;
  for (const View& view : launch.out) bytes += view.layout->bytes();
  return static_cast<double>(bytes);
}

}  // namespace gradtape::detail::cpu
