#pragma once

// Reverse mode is a loop down the records, and forward mode is a loop up them. Either is made of ops,
// so one that runs while a tape is open is recorded like anything else. That is all that higher
// orders need. Each runs in a `Fusion`, so the rules of consecutive large ops share one pass over memory.

#include "tape/rules.hpp"
#include "transforms/held_terms.hpp"
#include "transforms/replay.hpp"

namespace gradtape::detail {

/// What both sweeps share: a stretch of slots, with a derivative for each.
class Sweep {
 public:
  Sweep(const Records& records, std::uint32_t begin, std::uint32_t end)
      : records_(records), begin_(begin), end_(end), derivatives_(end - begin) {}

  /// Adds to the derivative at `slot`, in whose shape and dtype it is given.
  void seed(std::uint32_t slot, Tensor&& derivative);
  void seed(std::uint32_t slot, const Tensor& derivative) { seed(slot, Tensor(derivative)); }
  /// The derivative at `slot`, or an empty handle if none reached it.
  [[nodiscard]] Tensor& at(std::uint32_t slot) { return derivatives_[slot - begin_]; }
  [[nodiscard]] Tensor at_or_zeros(std::uint32_t slot);

 protected:
  /// `seed`, inline.
  void add_at(std::uint32_t slot, Tensor&& derivative);
  [[nodiscard]] bool is_inside(const Tensor& input) const {
    return input.tag().tape != 0 && input.tag().slot >= begin_;
  }
  /// The op at `slot`, with any values that a checkpoint dropped. It is valid until the next call.
  Recorded recorded_at(std::uint32_t slot);
  /// Lets go of those values, but for any that a record of the checkpoint `next` may need.
  void forget_restored(const Replay* next);
  /// Whether a rule can be given `record` as it is.
  [[nodiscard]] bool is_self_contained(const Record& record) const {
    return record.outputs == 1 && !record.replay && restored_.empty();
  }

  const Records& records_;
  std::uint32_t begin_;
  std::uint32_t end_;
  PoolVector<Tensor> derivatives_;

  bool is_known_plain_ = false;

 private:
  Replayed replayed_;
  PoolVector<Tensor> restored_;
};

class ReverseSweep final : public Sweep, GradientSink {
 public:
  ReverseSweep(const Records& records, std::uint32_t begin, std::uint32_t end)
      : Sweep(records, begin, end), roles_(end - begin) {}

  /// Asks for the gradient at `slot`. Only ops that depend on some source are visited.
  void add_source(std::uint32_t slot) { roles_[slot - begin_] |= source; }
  /// Spares `run` a pass, for a caller who knows which ops depend on a source, and names each of them.
  void add_dependent(std::uint32_t slot) {
    roles_[slot - begin_] |= dependent;
    knows_dependents_ = true;
  }
  /// Lets the first of the `sources` that read a parameter gather the gradients of them all, so that a loop
  /// does not keep one for each of its steps. They are in falling order.
  void gather_parameters(std::span<const std::uint32_t> sources);
  /// Frees the saved values of the records of `ended_tape` as it goes.
  void run(std::uint64_t ended_tape = 0);

 private:
  /// A slot may be both a source and dependent on another.
  enum Role : unsigned char { unrelated = 0, dependent = 1, source = 2 };

  void mark_dependents();
  std::span<const Tensor> gather_gradients(std::uint32_t slot);
  [[nodiscard]] bool is_wanted(const Tensor& input) const {
    return is_inside(input) && roles_[input.tag().slot - begin_] != unrelated;
  }
  [[nodiscard]] bool wants(const Recorded& recorded, int input) const override {
    return is_wanted(recorded.input(input));
  }
  void take(const Recorded& recorded, int input, Tensor&& gradient) override;
  void take(const Recorded& recorded, int input, Term&& term) override;
  /// Where the gradient by `input` is added up.
  [[nodiscard]] std::uint32_t gathering_slot(const Tensor& input) const {
    return gathering_slots_.empty() ? input.tag().slot : gathering_slots_[input.tag().slot - begin_];
  }

  PoolVector<unsigned char> roles_;
  bool knows_dependents_ = false;
  PoolVector<Tensor> several_;
  HeldTerms held_;
  PoolVector<std::uint32_t> gathering_slots_;  // of each slot, if any parameter was read twice
};

class ForwardSweep final : public Sweep {
 public:
  using Sweep::Sweep;
  /// Frees each tangent after its last use, but for those at the slots in `kept`.
  void run(std::span<const std::uint32_t> kept);
};

/// Runs an op's reverse rule or, where that cannot serve, differentiates its definition.
void pull_back(const Reverse& r);
/// Runs an op's forward rule or, where it has none, derives one.
void push_forward(const Tangent& t);

/// `gradient`, summed over the axes that broadcasting gave it, in `dtype`.
Tensor fit_gradient(const char* op, Tensor gradient, const Shape& shape, DType dtype);

}  // namespace gradtape::detail
