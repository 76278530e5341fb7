#include "cpu/execute.hpp"

#include <numeric>

#include "core/block.hpp"
#include "cpu/kernel_set.hpp"
#include "cpu/threads.hpp"
#include "cpu/tiles.hpp"

namespace gradtape::detail::cpu {
namespace {

int team_for(const Work& work, const Launch& launch) {
  if (work.rows <= work.grain) return 1;
  return threads_for(nanoseconds(work.flops, bytes_of(launch)), divide_up(work.rows, work.grain));
}

/// After how many elements a walk comes round again: all of them, unless its outermost axis is broadcast.
Index period_of(const Walk& walk, Index size) {
  return walk.strides[walk.rank - 1] == 0 ? size / walk.sizes[walk.rank - 1] : size;
}

/// A pointwise kernel, some of whose operands must be gathered.
[[gnu::noinline]] void execute_tiled(const Kernel& kernel, const Launch& launch) {
  constexpr int most = most_loop_inputs;
  const View& result = launch.out[0];
  const auto inputs = static_cast<int>(launch.in.size());
  std::size_t widest = size_of(result.dtype());
  for (const View& operand : launch.in) widest = std::max(widest, size_of(operand.dtype()));
  const auto longest = static_cast<Index>(2 * tile_bytes / widest);

  // The pointers are the operands, a temporary for each, and the tile at hand of each; and then the result.
  std::array<Walk, most> walks;
  std::array<TileStep, most + 1> steps;
  std::size_t count = 0;
  TileStep last{.loop = kernel.loop(launch),
                .inputs = inputs,
                .out = {3 * most, static_cast<int>(size_of(result.dtype()))}};
  // An operand with a short period, such as a bias, is the same in every tile of a multiple of that length.
  unsigned periodic = 0;
  auto unit = static_cast<Index>(64 / widest);
  bool has_even_tiles = true;
  for (int i = 0; i < inputs; ++i) {
    if (access_of(*launch.in[i].layout, *result.layout) != Access::gathered) continue;
    walks[i] = Walk(*launch.in[i].layout, *result.layout);
    has_even_tiles = has_even_tiles && !has_long_runs(walks[i]);
  }
  for (int i = 0; i < inputs; ++i) {
    const Layout& layout = *launch.in[i].layout;
    const Access access = access_of(layout, *result.layout);
    last.in[i] = {i, access == Access::dense ? static_cast<int>(size_of(layout.dtype)) : 0};
    if (access == Access::scalar) last.scalars |= 1U << i;
    if (access != Access::gathered) continue;
    const Index period =
        has_even_tiles && result.size() > 2 * longest ? period_of(walks[i], result.size()) : longest + 1;
    if (period <= longest && std::lcm(unit, period) <= longest) {
      unit = std::lcm(unit, period);
      periodic |= 1U << i;
      last.in[i].pointer += most;
    } else {
      last.in[i].pointer += 2 * most;
      steps[count++] = {.walk = &walks[i],
                        .scalars = 1U << i,
                        .in = {Stream{i, 0}, Stream{i + most, 0}},
                        .out = last.in[i]};
    }
  }
  steps[count++] = last;
  const Index tile = periodic == 0 ? longest : longest / unit * unit;

  const Work work = pointwise_work(kernel, result.size());
  in_parallel(team_for(work, launch), [&](int thread, int threads) {
    alignas(64) std::array<std::array<std::byte, 2 * tile_bytes>, most> temporaries;  // NOLINT(*-member-init)
    const Range own = share_of(work.rows, work.grain, thread, threads);
    std::array<std::byte*, 3 * most + 1> pointers{};
    for (int i = 0; i < inputs; ++i) {
      pointers[i] = launch.in[i].data;
      pointers[most + i] = temporaries[i].data();
      if ((periodic >> i & 1) != 0)
        kernels().gather(walks[i], pointers[i], {own.begin, std::min(own.begin + tile, own.end)},
                         pointers[most + i]);
    }
    pointers.back() = result.data;
    run_tiles({steps.data(), count}, pointers.data(), own, tile, long_run_of({steps.data(), count}));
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
