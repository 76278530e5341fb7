// Runs a program.

#include "compile/program.hpp"

#include <chrono>
#include <gradtape/runtime.hpp>

#include "compile/profiler.hpp"
#include "cpu/threads.hpp"

namespace gradtape::detail {
namespace {

/// Calls `f` and, if `Timed`, adds its time to `seconds[index]`.
template <bool Timed, class F>
void timed(double* seconds, std::ptrdiff_t index, F f) {
  if constexpr (Timed) {
    const auto start = std::chrono::steady_clock::now();
    f();
    seconds[index] += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  } else {
    f();
  }
}

/// Writing even the same value would take the line away from the other cores.
template <class T>
void update(T& shared, T value) {
  if (shared != value) shared = value;
}

/// A word that starts with the one element of `owner`.
std::uint64_t bits_of(Node& owner) {
  std::uint64_t bits = 0;
  with_element_type(owner.layout.dtype, [&]<class T>(T) { std::memcpy(&bits, owner.memory(), sizeof(T)); });
  return bits;
}

/// The arena and the threads' scratch, for the length of one run.
class Workspace {
 public:
  explicit Workspace(std::size_t bytes) : block_(pool.take_workspace(bytes)) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() { pool.give_back_workspace(block_); }

  [[nodiscard]] std::byte* data() const { return block_.data(); }

 private:
  std::span<std::byte> block_;
};

/// The rows of `group` that fall to one of a team.
Range share_in(const Group& group, int thread, int threads) {
  const auto pieces = static_cast<int>(std::min<Index>(group.pieces, threads));
  const int piece = (thread + threads - static_cast<int>(group.turn * threads)) % threads;
  return piece < pieces ? cpu::share_of(group.rows, group.grain, piece, pieces) : Range{0, 0};
}

}  // namespace

void Program::bind_arguments(std::span<const Array> buffers, std::span<const Index> offsets,
                             std::byte* arena) {
  for (const int b : own_buffers_) update(bases_[b], buffers[b]->memory());
  // Side by side, they are a few lines for the helpers to fetch, instead of one line each.
  for (std::size_t i = 0; i < numbers_.size(); ++i)
    update(numbers_[i], bits_of(*buffers[number_buffers_[i]]));
  for (const int heir : heirs_) {
    const int donor = plan_.places[heir].donor;
    std::swap(buffers[heir]->block, buffers[donor]->block);
    update(bases_[heir], bases_[donor]);
  }
  std::byte** next = &bases_[plan_.places.size()];
  update(*next++, arena);
  for (const auto& [from, offset] : shifted_) *next++ = bases_[from.base] + from.offset + offsets[offset];
}

void Program::list_fetches(std::span<const Fetch> fetches, const Itinerary& itinerary,
                           cpu::UpcomingList& list) const {
  constexpr Index run_bytes = 2048;
  constexpr Index most_bytes = 512 << 10;  // more would be gone from the cache before it was wanted
  for (const Fetch& fetch : fetches) {
    const Range rows = itinerary[fetch.rows];
    const auto row_bytes = static_cast<Index>(fetch.row_bytes);
    const Place& place = plan_.places[fetch.buffer];
    const std::byte* start =
        place.kind == Place::own ? bases_[fetch.buffer] : bases_[plan_.places.size()] + place.offset;
    list.add(start + rows.begin * row_bytes, std::min((rows.end - rows.begin) * row_bytes, most_bytes),
             run_bytes);
  }
}

template <bool Timed>
void Program::run_rows(const BoundGroup& bound, const Itinerary& itinerary, const Worker& worker) const {
  const Range rows = itinerary[Fetch::this_tile];
  // A kernel indexes whole arrays, so one that has only the rows at hand gets the address where its
  // first row would be.
  const auto resolve = [&](const Address& address) {
    std::byte* base =
        address.base < 0 ? worker.scratch - rows.begin * address.row_bytes : bases_[address.base];
    return base + address.offset;
  };
  for (const Stage& stage : std::span(stages_).subspan(bound.first_stage, bound.stages)) {
    const Address* addresses = &addresses_[stage.first_address];
    const Range own{rows.begin * stage.rows_per_row, rows.end * stage.rows_per_row};
    if (const Instruction* instruction = stage.instruction) {
      std::array<View, Launch::most_views> views;  // NOLINT(*-member-init)
      for (int i = 0; i < stage.addresses; ++i) {
        const Layout* layout = layouts_[stage.first_address + i];
        views[i] = {layout, layout == nullptr ? nullptr : resolve(addresses[i])};
      }
      const std::span<const View> all(views.data(), stage.addresses);
      cpu::UpcomingList upcoming;
      if (!stage.fetches.empty()) list_fetches(stage.fetches, itinerary, upcoming);
      timed<Timed>(worker.seconds, instruction - plan_.graph.instructions.data(), [&] {
        instruction->kernel->run({all.first(instruction->inputs), all.last(instruction->outputs),
                                  instruction->attributes, worker.kernel_scratch, upcoming.first()},
                                 own);
      });
      continue;
    }
    for (int i = 0; i < stage.addresses; ++i) worker.pointers[i] = resolve(addresses[i]);
    timed<Timed>(worker.seconds, step_instructions_[stage.first_step], [&] {
      cpu::run_tiles(std::span(steps_).subspan(stage.first_step, stage.steps), worker.pointers, own,
                     stage.tile, stage.run);
    });
  }
}

[[gnu::always_inline]] inline void Program::run_share(const BoundGroup& bound, Range share, Range next_share,
                                                      const Worker& worker) const {
  for (Index row = share.begin; row < share.end; row += bound.group->tile) {
    const Index end = std::min(row + bound.group->tile, share.end);
    const Itinerary rows{Range{row, end}, Range{end, std::min(end + bound.group->tile, share.end)},
                         end == share.end ? next_share : Range{0, 0}};
    if (worker.seconds == nullptr)
      run_rows<false>(bound, rows, worker);
    else
      run_rows<true>(bound, rows, worker);
  }
}

void Program::run(std::span<const Array> buffers, std::span<const Index> offsets, Profiler* profiler) {
  const int threads = std::min(useful_threads_, num_threads());
  if (threads == 1 || total_nanoseconds_ > TeamTrial::longest_nanoseconds)
    return run_on(threads, buffers, offsets, profiler);
  trial_.run([&](bool is_alone) { run_on(is_alone ? 1 : threads, buffers, offsets, profiler); });
}

void Program::run_on(int most_threads, std::span<const Array> buffers, std::span<const Index> offsets,
                     Profiler* profiler) {
  const std::size_t buffer_bytes = plan_.scratch_bytes + gather_bytes_;
  const std::size_t worker_bytes =
      buffer_bytes + kernel_scratch_bytes_ + whole_lines(most_pointers_ * sizeof(std::byte*));
  const Workspace memory(plan_.arena_bytes + worker_bytes * static_cast<std::size_t>(most_threads) + 1);
  for (const int result : fresh_results_) buffers[result]->reserve();
  const std::span<std::vector<double>> times =
      profiler == nullptr ? std::span<std::vector<double>>() : profiler->clocks(plan_, most_threads);

  bind_arguments(buffers, offsets, memory.data());
  const auto run_groups = [&](std::span<const BoundGroup> groups, int thread, int threads) {
    std::byte* own = memory.data() + plan_.arena_bytes + worker_bytes * static_cast<std::size_t>(thread);
    const Worker worker{own, own + buffer_bytes,
                        reinterpret_cast<std::byte**>(own + buffer_bytes + kernel_scratch_bytes_),
                        times.empty() ? nullptr : times[thread].data()};
    const auto share = [&](const BoundGroup& bound) {
      return threads == 1 || bound.group->is_repeated ? Range{0, bound.group->rows}
                                                      : share_in(*bound.group, thread, threads);
    };
    for (const BoundGroup& bound : groups)
      run_share(bound, share(bound), bound.fetches_for_next ? share((&bound)[1]) : Range{0, 0}, worker);
    cpu::finish_streaming();
  };
  if (most_threads == 1) return run_groups(groups_, 0, 1);
  cpu::Barrier barrier;
  cpu::in_parallel(most_threads, [&](int thread, int threads) {
    int before = 0;
    for (const Phase& phase : plan_.phases) {
      const int team = phase.needs_all ? threads : cpu::threads_for(phase.nanoseconds, phase.pieces, threads);
      if (before != 0 && std::max(before, team) > 1) barrier.wait(thread, threads);
      if (thread < team)
        run_groups(std::span(groups_).subspan(phase.first_group, phase.groups), thread, team);
      before = team;
    }
  });
}

}  // namespace gradtape::detail
