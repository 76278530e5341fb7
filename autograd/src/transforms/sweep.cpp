#include "transforms/sweep.hpp"

#include <algorithm>
#include <gradtape/creation.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>
#include <numeric>

#include "core/fail.hpp"
#include "ops/arrays.hpp"
#include "ops/pointwise.hpp"
#include "tape/recorder.hpp"

namespace gradtape::detail {

[[gnu::always_inline]] inline void Sweep::add_at(std::uint32_t slot, Tensor&& derivative) {
  if (has_accelerator()) [[unlikely]]
    derivative = derivative.to(records_[slot].device);
  Tensor& total = at(slot);
  if (total.defined())
    accumulate(total, std::move(derivative));
  else
    total = std::move(derivative);
}

void Sweep::seed(std::uint32_t slot, Tensor&& derivative) { add_at(slot, std::move(derivative)); }

Tensor Sweep::at_or_zeros(std::uint32_t slot) {
  const Record& record = records_[slot];
  return at(slot).defined() ? at(slot) : zeros(record.shape, record.dtype, record.device);
}

void Sweep::forget_restored(const Replay* next) {
  if (restored_.empty()) return;
  restored_.clear();
  replayed_.keep_only(next);
}

Recorded Sweep::recorded_at(std::uint32_t slot) {
  const Record& record = records_[slot];
  forget_restored(record.replay.get());
  if (is_self_contained(record))
    return {records_, slot, record.inputs, std::span(&record.output, 1), is_known_plain_};
  restored_.assign(record.inputs.begin(), record.inputs.end());
  for (int k = 0; k < record.outputs; ++k) restored_.push_back(records_[slot + k].output);
  for (Tensor& saved : restored_) {
    if (record.replay) saved = replayed_.restore(saved, *record.replay);
  }
  return {records_, slot, std::span(restored_).first(record.inputs.size()),
          std::span(restored_).last(record.outputs), is_known_plain_};
}

[[gnu::noinline]] Tensor fit_gradient(const char* op, Tensor gradient, const Shape& shape, DType dtype) {
  const Layout& given = layout_of(gradient, op);
  if (given.dtype == dtype && given.shape == shape) return gradient;
  if (!broadcasts_to(shape, given.shape))
    fail("{}: its rule gave a gradient of shape {} for an input of shape {}", op, given.shape, shape);
  if (given.size == shape.elements()) {
    const bool is_plain = is_bare(gradient) && !has_accelerator();
    return astype(is_plain ? Tensor(reshaped(gradient.array(), shape)) : reshape(gradient, shape), dtype);
  }
  Shape axes;
  for (int axis = -given.rank(); axis < 0; ++axis) {
    if (axis < -shape.size() || shape[axis] != given.shape[axis]) axes.push_back(axis);
  }
  const bool keeps_axes = given.rank() - axes.size() != shape.size();
  return astype(reshape(sum(gradient, axes, keeps_axes), shape), dtype);
}

[[gnu::flatten]] void ReverseSweep::take(const Recorded& recorded, int input, Tensor&& gradient) {
  const std::uint32_t slot = gathering_slot(recorded.input(input));
  const Record& target = records_[slot];
  const Layout& given = layout_of(gradient, recorded.op.name);
  if (given.dtype != target.dtype || given.shape != target.shape) [[unlikely]]
    gradient = fit_gradient(recorded.op.name, std::move(gradient), target.shape, target.dtype);
  add_at(slot, std::move(gradient));
}

void ReverseSweep::take(const Recorded& recorded, int input, Term&& term) {
  const std::uint32_t slot = gathering_slot(recorded.input(input));
  const auto is_elsewhere = [&](const Tensor& x) {
    return x.defined() && x.device() != records_[slot].device;
  };
  if (has_accelerator() && (is_elsewhere(term.first) || is_elsewhere(term.second)))
    return GradientSink::take(recorded, input, std::move(term));
  held_.hold(slot, std::move(term), at(slot));
}

void ReverseSweep::gather_parameters(std::span<const std::uint32_t> sources) {
  const auto id = [&](std::uint32_t slot) { return records_[slot].parameter.id(); };
  // Most models read each parameter once, in the order that they were made.
  std::uint64_t later = std::numeric_limits<std::uint64_t>::max();
  if (std::all_of(sources.begin(), sources.end(), [&](std::uint32_t slot) {
        const std::uint64_t own = id(slot);
        return own == 0 || own < std::exchange(later, own);
      }))
    return;
  PoolVector<std::pair<std::uint64_t, std::uint32_t>> reads;
  for (const std::uint32_t slot : sources) {
    if (id(slot) != 0) reads.emplace_back(id(slot), slot);
  }
  std::sort(reads.begin(), reads.end());
  for (std::size_t first = 0, i = 1; i < reads.size(); ++i) {
    const Record& one = records_[reads[first].second];
    const Record& other = records_[reads[i].second];
    if (reads[i].first != reads[first].first || one.dtype != other.dtype || one.device != other.device) {
      first = i;
      continue;
    }
    if (gathering_slots_.empty()) {
      gathering_slots_.resize(end_ - begin_);
      std::iota(gathering_slots_.begin(), gathering_slots_.end(), begin_);
    }
    gathering_slots_[reads[i].second - begin_] = reads[first].second;
  }
}

void ReverseSweep::mark_dependents() {
  Role role = unrelated;  // carried on to an op's later results
  for (std::uint32_t slot = begin_; slot < end_; ++slot) {
    const Record& record = records_[slot];
    if (record.op != nullptr) {
      role = unrelated;
      for (const Tensor& input : record.inputs) role = is_wanted(input) ? dependent : role;
    }
    roles_[slot - begin_] |= role;
  }
}

/// The gradients by the results of the op at `slot`, which has several; none if none was reached.
std::span<const Tensor> ReverseSweep::gather_gradients(std::uint32_t slot) {
  const auto count = static_cast<std::uint32_t>(records_[slot].outputs);
  several_.assign(&at(slot), &at(slot) + std::min(count, end_ - slot));
  several_.resize(count);  // the sweep may start among them
  if (std::none_of(several_.begin(), several_.end(), [](const Tensor& grad) { return grad.defined(); }))
    several_.clear();
  return several_;
}

void ReverseSweep::run(std::uint64_t ended_tape) {
  // With no tape or vmap open, there is nothing that could follow the sweep.
  is_known_plain_ = ended_tape != 0 && recorder().scopes().empty();
  if (!knows_dependents_) mark_dependents();
  Fusion fusion;
  for (std::uint32_t slot = end_, done = end_; slot-- > begin_;) {
    const Record& record = records_[slot];
    if (!held_.empty()) [[unlikely]]
      held_.release_from(slot, std::span(derivatives_).subspan(slot - begin_));
    if (record.op == nullptr) continue;
    if ((roles_[slot - begin_] & dependent) != 0) {
      const std::span<const Tensor> grads =
          record.outputs == 1 ? std::span(&at(slot), at(slot).defined() ? 1 : 0) : gather_gradients(slot);
      if (!grads.empty() && is_self_contained(record)) {
        pull_back(Reverse({records_, slot, record.inputs, std::span(&record.output, 1), is_known_plain_},
                          grads, *this));
      } else if (!grads.empty()) {
        pull_back(Reverse(recorded_at(slot), grads, *this));
      }
      several_.clear();
    }
    const bool frees = record.output.tag().tape == ended_tape;
    while (done > slot) {
      if ((roles_[--done - begin_] & source) != 0) continue;
      at(done) = {};
      if (frees) records_[done].release();
    }
  }
  forget_restored(nullptr);
  fusion.finish();
}

void ForwardSweep::run(std::span<const std::uint32_t> kept) {
  PoolVector<std::uint32_t> last_reader(end_ - begin_);
  for (std::uint32_t slot = begin_; slot < end_; ++slot) {
    for (const Tensor& input : records_[slot].inputs) {
      if (is_inside(input)) last_reader[input.tag().slot - begin_] = slot;
    }
  }
  for (const std::uint32_t slot : kept) last_reader[slot - begin_] = end_;

  Fusion fusion;
  PoolVector<Tensor> tangents;
  for (std::uint32_t slot = begin_; slot < end_; ++slot) {
    const Record& record = records_[slot];
    tangents.clear();
    for (const Tensor& input : record.inputs)
      tangents.push_back(is_inside(input) ? at(input.tag().slot) : Tensor());
    for (const Tensor& input : record.inputs) {
      if (is_inside(input) && last_reader[input.tag().slot - begin_] == slot) at(input.tag().slot) = {};
    }
    if (std::none_of(tangents.begin(), tangents.end(), [](const Tensor& t) { return t.defined(); })) continue;
    const std::span<const std::uint32_t> readers(&last_reader[slot - begin_],
                                                 static_cast<std::size_t>(record.outputs));
    if (std::all_of(readers.begin(), readers.end(), [](std::uint32_t reader) { return reader == 0; }))
      continue;
    push_forward(Tangent(recorded_at(slot), tangents, {&at(slot), readers.size()}));
  }
  tangents.clear();
  forget_restored(nullptr);
  fusion.finish();
}

}  // namespace gradtape::detail
