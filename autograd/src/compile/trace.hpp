#pragma once

#include <mutex>
#include <vector>

#include "compile/cut_finder.hpp"
#include "compile/launch.hpp"
#include "compile/program_cache.hpp"
#include "core/spin_lock.hpp"

namespace gradtape::detail {

/// The launches that one thread has put off. Only that thread appends, but any thread that needs one
/// of the results may run them.
///
/// A trace keeps its structure as a key, and its buffers and offsets as that key's arguments. If a run
/// fails for lack of memory, the work stays pending and the next run goes on with it.
class Trace : public Pending {
 public:
  /// The trace of a `Fusion` is cut this soon, since a small op should not wait long behind a large one.
  static constexpr int most_fused_instructions = 64;

  explicit Trace(Planning planning = Planning::on_repeat) : planning_(planning) {}
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  virtual ~Trace() = default;

  void append(const Kernel& kernel, std::span<const Input> in, std::span<const Array> results,
              const Attributes& attributes);
  void fence();
  void run() override;
  /// Lets go of all memory, as its thread ends.
  void retire();

  /// Calls `f(cache)` while no other thread can run this trace.
  template <class F>
  auto with_cache(F f) {
    const std::lock_guard lock(lock_);
    return f(cache_);
  }

 protected:
  /// Runs the launches of `key` by other means than the CPU's. False, having changed nothing, leaves them to
  /// it.
  virtual bool run_elsewhere(Key /*key*/, std::span<const Array> /*buffers*/,
                             std::span<const Index> /*offsets*/) {
    return false;
  }

 private:
  struct Argument {
    const Node* owner = nullptr;
    int buffer = 0;
    unsigned run = 0;  ///< an entry of an earlier run is free
  };

  void make_room();
  [[nodiscard]] Argument& find_argument(const Node* owner);
  [[nodiscard]] Array copy_number(Node& number);
  void write_operand(KeyWriter& key, Node& node);
  [[nodiscard]] Key finish_key();
  [[nodiscard]] bool has_wanted_result() const;
  void run_locked();
  void run_unplanned(Key key);

  Planning planning_;
  SpinLock lock_;
  std::vector<Index> words_;
  std::size_t word_count_ = 0;
  std::vector<Array> buffers_;
  std::vector<Array> spare_numbers_;  // for `copy_number`; nobody else sees them
  std::vector<Index> offsets_;
  std::vector<Argument> arguments_;  // an open-addressed table, which tells when two operands share memory
  unsigned run_ = 1;
  CutFinder instructions_;
  int era_ = 0;

  ProgramCache cache_;
  Graph unplanned_;
  std::vector<int> last_uses_;
  int instructions_done_ = 0;  // by an unplanned run that then failed
};

/// This thread's trace for `compile`, and the one for a `Fusion`. Each has its own programs.
Trace& this_trace();
Trace& fusion_trace();

}  // namespace gradtape::detail
