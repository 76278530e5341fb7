// The fusion pass: puts instructions into groups, and the groups in order.
//
// One rule gives pointwise chains, their reductions, the epilogues of matrix products and whole
// row-wise layers: an instruction joins the group that makes its latest operand, if it reads that
// operand row by row. So work runs as early as it can, while its operands are still in the cache.
// Light work that depends on nothing but the program's arguments would then run far too early, so it
// floats instead, and lands beside its first reader. Other work of that kind opens a group of its own,
// which moves into an older one if the two turn out to feed the same rows.
//
// Running early can keep every step of a loop in memory, for readers that could not join it. A plan that does
// so is made again without hoisting: an instruction then joins only the last group.

#include <algorithm>
#include <numeric>
#include <utility>

#include "compile/plan.hpp"
#include "cpu/execute.hpp"
#include "cpu/threads.hpp"

namespace gradtape::detail {
namespace {

/// What every few rows of a group read whole, such as weights, must stay in a core's L2 cache.
constexpr double most_shared_bytes = 256 << 10;
/// So must the rows at hand of what its instructions pass to each other.
constexpr double most_bytes_at_hand = 512 << 10;
/// A group with fewer rows divides badly among threads.
constexpr Index enough_rows = 8;
constexpr int longest_float = 16;
/// A longer group is not moved into another.
constexpr std::size_t longest_move = 16;
/// What it takes to call a kernel at all.
constexpr double call_nanoseconds = 20;

bool fit_together(double shared_bytes, double more) {
  return shared_bytes == 0 || more == 0 || shared_bytes + more <= most_shared_bytes;
}

class Scheduler {
 public:
  Scheduler(Plan& plan, bool hoists)
      : hoists_(hoists),
        plan_(plan),
        graph_(plan.graph),
        tasks_(graph_.instructions.size()),
        last_reader_(graph_.buffers.size(), -1),
        shared_in_(graph_.buffers.size(), -1) {}

  void run(bool fuse) {
    const auto count = static_cast<int>(tasks_.size());
    for (int i = 0; i < count; ++i) measure(i);
    for (int i = 0; i < count; ++i) {
      if (graph_.instructions[i].is_dropped) continue;
      if (!fuse)
        add(i, open_group(last_place()), 0);
      else if (!floats(i))
        settle(i);
    }
    for (int i = count - 1; i >= 0; --i) {
      if (!graph_.instructions[i].is_dropped && tasks_[i].group < 0) settle(i);
    }
    std::sort(slots_.begin(), slots_.end(), [](const Slot& a, const Slot& b) { return a.place < b.place; });
    for (Slot& slot : slots_) {
      if (!slot.group.instructions.empty()) plan_.groups.push_back(std::move(slot.group));
    }
  }

 private:
  struct Task {
    double nanoseconds = 0;
    int readers = 0;  ///< instructions that read its results
    int last_reader = -1;
    int float_depth = 0;
    int group = -1;
  };

  /// Groups run in the order of these. A group that is slipped in beside another shares its `first`.
  using Order = std::pair<int, int>;

  struct Slot {
    Group group;
    Order place;
    double shared_bytes = 0;
    double widest_bytes = 0;  ///< of any result
    int era = 0;
    int with_units = -1;  ///< an instruction whose calls must start at certain rows
  };

  [[nodiscard]] std::span<const Use> inputs(int i) const { return graph_.inputs(graph_.instructions[i]); }
  [[nodiscard]] int producer(const Use& use) const {
    return use.present() ? graph_.buffers[use.buffer].producer : -1;
  }
  [[nodiscard]] int group_making(const Use& use) const {
    return producer(use) < 0 ? -1 : tasks_[producer(use)].group;
  }
  [[nodiscard]] bool is_after(int a, int b) const {
    return a >= 0 && (b < 0 || slots_[b].place < slots_[a].place);
  }

  void measure(int i) {
    const Instruction& instruction = graph_.instructions[i];
    std::array<View, Launch::most_views> views{};
    const Launch launch = graph_.launch_of(instruction, views, [](const Use&) { return nullptr; });
    const Work& work = plan_.work.emplace_back(cpu::work_of(*instruction.kernel, launch));
    if (instruction.is_dropped) return;
    tasks_[i].nanoseconds = call_nanoseconds + cpu::nanoseconds(work.flops, cpu::bytes_of(launch));
    for (int k = 0; k < instruction.inputs; ++k) {
      const int source = producer(inputs(i)[k]);
      if (source >= 0 && std::exchange(tasks_[source].last_reader, i) != i) ++tasks_[source].readers;
    }
  }

  /// Whether every few rows of `i` read all of its input `k`.
  [[nodiscard]] bool is_shared(int i, int k) const {
    const Kernel& kernel = *graph_.instructions[i].kernel;
    return inputs(i)[k].present() && !kernel.is_pointwise() && !kernel.prepares &&
           (plan_.work[i].row_inputs >> k & 1) == 0;
  }

  /// The bytes of those inputs, but for any that `group` reads already.
  [[nodiscard]] double new_shared_bytes(int group, int i) const {
    std::size_t bytes = 0;
    for (int k = 0; k < graph_.instructions[i].inputs; ++k) {
      const Use& use = inputs(i)[k];
      if (is_shared(i, k) && (use.offset >= 0 || shared_in_[use.buffer] != group))
        bytes += graph_.layout(use).bytes();
    }
    return static_cast<double>(bytes);
  }

  /// What floats is a tree, so landing one branch never pins another.
  bool floats(int i) {
    const Kernel& kernel = *graph_.instructions[i].kernel;
    if (!kernel.is_pointwise() && !kernel.prepares) return false;
    int depth = 1;
    for (const Use& use : inputs(i)) {
      if (producer(use) < 0) continue;
      const Task& source = tasks_[producer(use)];
      if (source.group >= 0 || source.readers > 1) return false;
      depth = std::max(depth, source.float_depth + 1);
    }
    tasks_[i].float_depth = depth;
    return depth <= longest_float;
  }

  Order last_place() { return {++clock_, 0}; }
  Order just_after(int group) { return {slots_[group].place.first, ++clock_}; }
  /// It comes first of all that share its place, since `group` may itself have been slipped in ahead.
  Order just_before(int group) { return {slots_[group].place.first, -++clock_}; }

  int open_group(Order place) {
    slots_.push_back({.place = place, .era = era_});
    return static_cast<int>(slots_.size()) - 1;
  }

  /// The least of its widest result that a group of `rows` has at hand, given the calls of `with_units`.
  [[nodiscard]] double bytes_at_hand(const Slot& slot, Index rows, int with_units) const {
    const Index unit = with_units < 0 ? 1 : plan_.unit_of(with_units, rows);
    return slot.widest_bytes * static_cast<double>(unit) / static_cast<double>(rows);
  }

  /// The rows that `group` would have with instruction `i` cut into `rows`, or 0 if that is a bad trade.
  [[nodiscard]] Index rows_with(int group, int i, Index rows) const {
    const Slot& slot = slots_[group];
    const Task& task = tasks_[i];
    if (rows == 0 || slot.group.rows == 0 || slot.era != era_) return 0;
    if (!fit_together(slot.shared_bytes, new_shared_bytes(group, i))) return 0;
    rows = std::gcd(rows, slot.group.rows);
    const bool needs_units = plan_.work[i].unit > 1;
    if (needs_units && slot.with_units >= 0 && plan_.unit_of(i, rows) != plan_.unit_of(slot.with_units, rows))
      return 0;
    if (bytes_at_hand(slot, rows, needs_units ? i : slot.with_units) >
        std::max(most_bytes_at_hand, bytes_at_hand(slot, slot.group.rows, slot.with_units)))
      return 0;
    return rows >= enough_rows || slot.group.nanoseconds + task.nanoseconds < cpu::nanoseconds_per_thread
               ? rows
               : 0;
  }

  /// The same, for an instruction that reads what the group makes, and reads input `beside` with it.
  [[nodiscard]] Index rows_after_joining(int group, int i, int beside = -1) const {
    Index rows = plan_.work[i].rows;
    for (int k = 0; k < graph_.instructions[i].inputs; ++k) {
      const bool is_made_here = group_making(inputs(i)[k]) == group;
      if (!is_made_here && k != beside) continue;
      const Index aligned = plan_.aligned_rows(i, k);
      if (aligned == 0 || (is_made_here && !plan_.work[producer(inputs(i)[k])].row_outputs)) return 0;
      rows = std::gcd(rows, aligned);
    }
    const bool can_chain = plan_.work[i].row_outputs || plan_.work[i].row_inputs != 0;
    return can_chain ? rows_with(group, i, rows) : 0;
  }

  /// The last group that makes an operand of `i`, other than `except`.
  [[nodiscard]] int latest_source(int i, int except = -1) const {
    int latest = -1;
    for (const Use& use : inputs(i)) {
      if (group_making(use) != except && is_after(group_making(use), latest)) latest = group_making(use);
    }
    return latest;
  }

  /// If `i` reads both groups row by row, and the young one could have run in the old one, moves it there.
  bool merge_for(int i, int old, int young) {
    Slot& from = slots_[young];
    if (old < 0 || from.group.instructions.size() > longest_move || from.with_units >= 0 ||
        !fit_together(slots_[old].shared_bytes, from.shared_bytes))
      return false;
    const auto narrowed = [](Index rows, Index other) { return other == 0 ? 0 : std::gcd(rows, other); };
    Index rows = rows_after_joining(young, i);
    if (rows != 0) rows = narrowed(rows, rows_after_joining(old, i));
    for (const int j : from.group.instructions) {
      if (rows < enough_rows || is_after(latest_source(j, young), old)) return false;
      rows = narrowed(rows, rows_after_joining(old, j));
    }
    if (rows < enough_rows) return false;
    for (const int j : std::exchange(from.group, {}).instructions) add(j, old, rows);
    return true;
  }

  /// Places `i`, which does not float or can wait no longer.
  void settle(int i) {
    era_ = std::max(era_, graph_.instructions[i].era);
    int latest = latest_source(i);
    if (!hoists_) {
      const Index rows = latest >= 0 && latest == last_group_ ? rows_after_joining(latest, i) : 0;
      if (rows == 0) last_group_ = open_group(last_place());
      return add(i, last_group_, rows);
    }
    while (latest >= 0 && merge_for(i, latest_source(i, latest), latest)) latest = latest_source(i);
    int group = latest;
    Index rows = latest < 0 ? 0 : rows_after_joining(latest, i);
    // Failing that, it may run beside another reader of one of its operands, which saves a pass over it.
    for (int k = 0; rows == 0 && k < graph_.instructions[i].inputs; ++k) {
      group = inputs(i)[k].present() ? last_reader_[inputs(i)[k].buffer] : -1;
      if (is_after(group, latest) && graph_.instructions[i].kernel->is_pointwise())
        rows = rows_after_joining(group, i, k);
    }
    if (rows == 0) {
      const bool stays_close =
          latest >= 0 && slots_[latest].era == era_ && graph_.instructions[i].kernel->is_pointwise();
      group = open_group(stays_close ? just_after(latest) : last_place());
    }
    add(i, group, rows);
  }

  /// Puts `i` in `group`, after whatever it reads that is still floating. `rows` is 0 for a new group.
  void add(int i, int group, Index rows) {
    slots_[group].group.rows = rows == 0 ? plan_.work[i].rows : rows;
    slots_[group].group.nanoseconds += tasks_[i].nanoseconds;
    slots_[group].shared_bytes += new_shared_bytes(group, i);
    for (int k = 0; k < graph_.instructions[i].inputs; ++k) {
      const Use& use = inputs(i)[k];
      if (producer(use) >= 0 && group_making(use) < 0) land(producer(use), i, group);
      if (is_shared(i, k)) shared_in_[use.buffer] = group;
      if (plan_.work[i].rows > 0 && plan_.aligned_rows(i, k) == plan_.work[i].rows)
        last_reader_[use.buffer] = group;
    }
    for (const Use& use : graph_.outputs(graph_.instructions[i]))
      slots_[group].widest_bytes =
          std::max(slots_[group].widest_bytes, static_cast<double>(graph_.layout(use).bytes()));
    if (plan_.work[i].unit > 1) slots_[group].with_units = i;
    tasks_[i].group = group;
    slots_[group].group.instructions.push_back(i);
  }

  /// Places the floating `source` in the group of its `reader`, or else ahead of it.
  void land(int source, int reader, int group) {
    Index rows = plan_.work[source].row_outputs ? plan_.work[source].rows : 0;
    for (int k = 0; k < graph_.instructions[reader].inputs && rows != 0; ++k) {
      if (producer(inputs(reader)[k]) != source) continue;
      const Index aligned = plan_.aligned_rows(reader, k);
      rows = aligned == 0 ? 0 : std::gcd(rows, aligned);
    }
    rows = rows_with(group, source, rows);
    if (rows != 0) return add(source, group, rows);
    add(source, open_group(just_before(group)), 0);
  }

  bool hoists_;
  Plan& plan_;
  const Graph& graph_;
  std::vector<Task> tasks_;
  std::vector<Slot> slots_;
  std::vector<int> last_reader_;  // the group that last read each buffer row by row
  std::vector<int> shared_in_;    // and the one that last read all of it for every few rows
  int clock_ = 0;
  int last_group_ = -1;  // of the latest instruction to be settled
  int era_ = 0;
};

}  // namespace

void schedule(Plan& plan, const Passes& passes) { Scheduler(plan, passes.hoist).run(passes.fuse); }

}  // namespace gradtape::detail
