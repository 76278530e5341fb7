#pragma once

#include <deque>
#include <vector>

#include "compile/plan.hpp"
#include "compile/team_trial.hpp"
#include "core/array.hpp"
#include "cpu/tiles.hpp"
#include "cpu/upcoming_list.hpp"

namespace gradtape::detail {

class Profiler;

/// A plan with its kernels bound: all that is left to do on each run is to work out addresses.
class Program {
 public:
  Program(Key key, const Passes& passes);

  /// It allocates before it writes, so if it throws, nothing has changed.
  void run(std::span<const Array> buffers, std::span<const Index> offsets, Profiler* profiler);

  [[nodiscard]] const Plan& plan() const { return plan_; }

 private:
  /// An operand's place: `bases_[base] + offset` or, with a negative `base`, a thread's scratch.
  struct Address {
    int base = -1;
    Index offset = 0;
    Index row_bytes = 0;  ///< in scratch: what each row of the group before those at hand would take
  };

  /// One kernel, or a run of pointwise ones.
  struct Stage {
    const Instruction* instruction = nullptr;  ///< null for a pointwise stage
    Index rows_per_row = 0;                    ///< its own rows in each of the group's
    int first_address = 0;
    int addresses = 0;
    int first_step = 0;
    int steps = 0;
    Index tile = 0;
    Index run = 0;  ///< as for `run_tiles`
    std::span<const Fetch> fetches;
  };

  struct BoundGroup {
    const Group* group;
    int first_stage;
    int stages;
    bool fetches_for_next;
  };

  /// A base that is another one plus an offset that changes from run to run.
  struct Shifted {
    Address from;
    int offset;
  };

  /// What one thread has to itself.
  struct Worker {
    std::byte* scratch;
    std::byte* kernel_scratch;
    std::byte** pointers;
    double* seconds;  ///< for each instruction; null unless profiling
  };

  /// A thread's rows, by `Fetch::Rows`.
  using Itinerary = std::array<Range, 3>;

  Address address_of(const Use& use, const Group& group);
  void bind_kernel(int instruction, const Group& group);
  void bind_pointwise(std::span<const int> instructions, const Group& group);

  void run_on(int most_threads, std::span<const Array> buffers, std::span<const Index> offsets,
              Profiler* profiler);
  void bind_arguments(std::span<const Array> buffers, std::span<const Index> offsets, std::byte* arena);
  void run_share(const BoundGroup& bound, Range share, Range next_share, const Worker& worker) const;
  template <bool Timed>
  void run_rows(const BoundGroup& bound, const Itinerary& itinerary, const Worker& worker) const;
  void list_fetches(std::span<const Fetch> fetches, const Itinerary& itinerary,
                    cpu::UpcomingList& list) const;

  Plan plan_;
  std::vector<BoundGroup> groups_;
  std::vector<Stage> stages_;
  std::vector<Address> addresses_;
  std::vector<const Layout*> layouts_;  // of each address of a kernel stage
  std::vector<cpu::TileStep> steps_;
  std::vector<int> step_instructions_;
  std::deque<Walk> walks_;
  std::vector<Shifted> shifted_;
  std::vector<int> own_buffers_;
  std::vector<int> number_buffers_;     // the arguments of one element
  std::vector<std::uint64_t> numbers_;  // and a copy of each
  std::vector<int> fresh_results_;      // held, and with no donor
  std::vector<int> heirs_;              // held, and with one
  std::vector<std::byte*> bases_;       // the buffers, then the arena, then the shifted ones
  std::size_t gather_bytes_ = 0;
  std::size_t kernel_scratch_bytes_ = 0;
  std::size_t most_pointers_ = 0;
  int useful_threads_ = 1;  // in any one phase
  double total_nanoseconds_ = 0;
  TeamTrial trial_;
};

}  // namespace gradtape::detail
