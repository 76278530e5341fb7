#pragma once

// The passes that turn a graph into a plan. None changes an element's arithmetic or the order of a sum.

#include <vector>

#include "compile/graph.hpp"

namespace gradtape::detail {

/// Which passes run. Tests switch them off.
struct Passes {
  bool drop_dead_work = true;
  bool merge_repeated_work = true;
  bool fuse = true;
  bool share_arena = true;
  bool reuse_inputs = true;
  bool hoist = true;  ///< whether fusion may run work ahead of what was traced before it
  std::size_t least_streamed_bytes = std::size_t{32} << 20;  ///< a result this large outgrows the last cache
};

/// Instructions that run together: each thread takes its own rows through all of them, a few rows at
/// a time.
struct Group {
  std::vector<int> instructions;
  Index rows = 0;          ///< divides the rows of every instruction
  Index tile = 0;          ///< the rows taken at a time
  Index grain = 1;         ///< threads get multiples of this many rows
  Index pieces = 0;        ///< the most threads that share it
  double turn = 0;         ///< from 0 to 1: where in the team those threads begin
  double nanoseconds = 0;  ///< a rough time on one thread
  int phase = 0;
  bool is_repeated = false;  ///< whether each thread runs all of it, for a copy of its own
};

/// Consecutive groups that need nothing of each other. Threads meet only between phases.
struct Phase {
  int first_group = 0;
  int groups = 0;
  Index pieces = 0;
  double nanoseconds = 0;
  bool needs_all = false;  ///< whether no thread may sit it out
};

/// Where a buffer's numbers live.
struct Place {
  enum Kind : unsigned char {
    nowhere,  ///< its producer was dropped
    own,      ///< an argument, or a result that someone holds
    arena,    ///< passed from one group to another
    copies,   ///< made by a repeated group: each thread keeps all of it
    rows,     ///< used within one group: each thread keeps only the rows at hand
    tile,     ///< used within one run of pointwise kernels: each thread keeps one small tile
  };
  Kind kind = nowhere;
  std::size_t offset = 0;  ///< in the arena, or in a thread's scratch
  int donor = -1;          ///< the argument whose memory a held result takes over
};

/// Some rows of a buffer, which a matrix product fetches for a later kernel.
struct Fetch {
  enum Rows : unsigned char { this_tile, next_tile, next_group };
  int buffer;
  Rows rows;
  std::size_t row_bytes;
};

struct Plan {
  Graph graph;
  std::vector<Work> work;     ///< of each instruction
  std::vector<Group> groups;  ///< in the order that they run
  std::vector<Phase> phases;
  std::vector<Place> places;                ///< of each buffer
  std::vector<std::vector<Fetch>> fetches;  ///< of each instruction, the soonest wanted first
  std::size_t arena_bytes = 0;
  std::size_t scratch_bytes = 0;  ///< for the `copies`, `rows` and `tile` buffers of one thread

  /// The most rows that `instruction` can be cut into, such that each reads only its own part of the
  /// buffer behind input `input`. 0 if there is no such cut.
  [[nodiscard]] Index aligned_rows(int instruction, int input) const;
  /// What multiple of a group's `rows` the calls of `instruction` must start at.
  [[nodiscard]] Index unit_of(int instruction, Index rows) const;
  /// Whether the second runs over the same tiles as the first, when it follows it in a group.
  [[nodiscard]] bool share_tiles(int first, int second) const;

  /// Calls `f` with the instructions of each stage: one kernel, or a run of pointwise ones that share tiles.
  template <class F>
  void for_each_stage(const Group& group, F f) const {
    const std::span<const int> all = group.instructions;
    for (std::size_t begin = 0, end = 0; begin < all.size(); begin = end) {
      for (++end; end < all.size() && share_tiles(all[begin], all[end]);) ++end;
      f(all.subspan(begin, end - begin));
    }
  }
};

void merge_repeated_work(Graph& graph);
void drop_dead_work(Graph& graph);
/// Sets `work` and `groups`.
void schedule(Plan& plan, const Passes& passes);
/// Adds instructions to the groups, for each result of at least `least_bytes` that leaves its own.
void stream_results(Plan& plan, std::size_t least_bytes);
bool is_stream(const Instruction& instruction);
/// Sets `phases`, and how each group is cut.
void divide_work(Plan& plan, bool fuse);
/// Sets `places` and the sizes.
void place_buffers(Plan& plan, bool share);
/// Sets the donors.
void reuse_inputs(Plan& plan);
/// Sets `fetches`.
void plan_fetches(Plan& plan);

Plan make_plan(Key key, const Passes& passes);

}  // namespace gradtape::detail
