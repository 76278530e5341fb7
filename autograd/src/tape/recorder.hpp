#pragma once

// One thread's open tapes and vmaps, and the one list of records that its tapes share.
//
// A tracked tensor's tag names its slot, and the outermost tape that it depends on. When that tape
// ends, the tag means nothing any more, which is how the tensor becomes a plain value.

#include <atomic>

#include "core/per_thread.hpp"
#include "tape/record.hpp"

namespace gradtape::detail {

/// An open tape or vmap. Ids are never reused, and grow from the outermost scope inwards.
struct Scope {
  std::uint64_t id = 0;
  bool is_tape = true;
  std::uint32_t first_slot = 0;     ///< of a tape
  Index rows = 0;                   ///< of a vmap
  int hidden = 0;                   ///< by the batching rules that are running
  const char* sealed_by = nullptr;  ///< the custom op whose forward is running
};

class Recorder {
 public:
  static constexpr std::size_t deepest = 64;

  Recorder();

  /// Opens `scope` as the innermost, and returns its id.
  std::uint64_t open(Scope scope);
  void close(std::uint64_t id) noexcept;
  /// Drops the records from `first_slot` on that no open tape needs.
  void drop_unneeded(std::uint32_t first_slot) noexcept;

  [[nodiscard]] std::span<Scope> scopes() { return {scopes_.data(), depth_}; }
  [[nodiscard]] Scope* find(std::uint64_t id);
  /// The outermost visible tape that was opened after scope `id`, or 0.
  [[nodiscard]] std::uint64_t first_tape_after(std::uint64_t id) const;
  /// The innermost visible vmap, or null.
  [[nodiscard]] const Scope* innermost_batch() const;

  /// Whether a visible tape follows the tensor with this tag. An `Error` if the tensor should not be here.
  [[nodiscard]] bool follows(Tag tag) const { return is_outermost(tag.tape) || follows_slowly(tag); }
  /// Whether `tape` is the outermost scope, and visible.
  [[nodiscard]] bool is_outermost(std::uint64_t tape) const { return tape == plain_tape_; }
  /// The tape that a parameter read now belongs to, or 0.
  [[nodiscard]] std::uint64_t tape_for(const Parameter& parameter) const;

  /// Records a call that has been evaluated, and tags its results as belonging to `tape`.
  Record& record(const Call& call, std::uint64_t tape);
  /// A fresh slot for `x`, which passes derivatives on to the slot that `x` had, if any.
  Tensor watch(const Tensor& x, std::uint64_t tape);

  /// To be called after the flags of a scope have been changed.
  void refresh();
  void retire() { records.trim(0); }

  Records records;
  /// While the checker sets this, records keep all their operands and results.
  bool keeps_everything = false;
  /// While a custom backward runs: the tracked tensors that it read numbers out of.
  Tensors* tracked_reads = nullptr;

 private:
  [[nodiscard]] bool follows_slowly(Tag tag) const;

  std::array<Scope, deepest> scopes_;
  std::size_t depth_ = 0;
  std::uint64_t plain_tape_ = ~std::uint64_t{0};  // the outermost scope, if it is a visible tape
  std::uint64_t last_id_;
  std::array<std::atomic<std::uint64_t>, deepest> open_ids_{};  // for other threads to read
};

inline Recorder& recorder() { return PerThread<Recorder>::get(); }

inline bool is_tracked(const Tensor& x) { return x.tag().tape != 0 && recorder().follows(x.tag()); }
inline bool is_batched(const Tensor& x) { return x.defined() && x.array()->batch != 0; }
/// Whether `x` is a value and no more: no tape has ever followed it, and it is not batched.
inline bool is_bare(const Tensor& x) { return x.tag().tape == 0 && x.array()->batch == 0; }
/// Whether a tape follows `x`, or the rows that it stands for.
bool is_tracked_at_any_level(const Tensor& x);

/// The outermost tape that follows one of `in`, or 0.
std::uint64_t tape_following(Operands in);

/// The op of `Recorder::watch`. Its attribute is the id of the tape that watched.
extern Op watch_op;

/// Keeps a scope open for as long as it lives.
class OpenScope {
 public:
  explicit OpenScope(Scope scope = {}) : first_slot_(recorder().records.end()), id_(recorder().open(scope)) {}
  OpenScope(const OpenScope&) = delete;
  OpenScope& operator=(const OpenScope&) = delete;
  ~OpenScope() {
    recorder().close(id_);
    recorder().drop_unneeded(first_slot_);
  }

  [[nodiscard]] std::uint64_t id() const { return id_; }
  [[nodiscard]] std::uint32_t first_slot() const { return first_slot_; }

 private:
  std::uint32_t first_slot_;
  std::uint64_t id_;
};

}  // namespace gradtape::detail
