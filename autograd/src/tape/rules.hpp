#pragma once

// What a derivative rule is given.

#include "tape/record.hpp"

namespace gradtape::detail {

/// A record as its rules see it. Only the values that the op declared in `reads` are there.
class Recorded {
 public:
  /// `results` are the op's saved results.
  Recorded(const Records& records, std::uint32_t slot, std::span<const Tensor> operands,
           std::span<const Tensor> results, bool is_known_plain)
      : op(*records[slot].op),
        attributes(records[slot].attributes),
        records_(records),
        slot_(slot),
        inputs_(operands),
        outputs_(results),
        is_known_plain_(is_known_plain) {}

  [[nodiscard]] std::span<const Tensor> inputs() const { return inputs_; }
  [[nodiscard]] std::span<const Tensor> outputs() const { return outputs_; }
  [[nodiscard]] int input_count() const { return static_cast<int>(inputs_.size()); }
  [[nodiscard]] int output_count() const { return static_cast<int>(outputs_.size()); }
  [[nodiscard]] const Tensor& input(int i) const { return inputs_[static_cast<std::size_t>(i)]; }
  [[nodiscard]] const Tensor& output(int k = 0) const { return outputs_[static_cast<std::size_t>(k)]; }

  /// Known for an operand that is saved, or that takes part in this sweep.
  [[nodiscard]] const Shape& input_shape(int i) const {
    return input(i).defined() ? input(i).array()->layout.shape : records_[input(i).tag().slot].shape;
  }
  [[nodiscard]] DType input_dtype(int i) const {
    return input(i).defined() ? input(i).array()->layout.dtype : records_[input(i).tag().slot].dtype;
  }
  /// Whether an operand that takes part in this sweep was watched or is a parameter, and no op's result.
  [[nodiscard]] bool is_source(int i) const;
  [[nodiscard]] const Shape& output_shape(int k = 0) const {
    return records_[slot_ + static_cast<std::uint32_t>(k)].shape;
  }
  [[nodiscard]] DType output_dtype(int k = 0) const {
    return records_[slot_ + static_cast<std::uint32_t>(k)].dtype;
  }
  [[nodiscard]] Device output_device(int k = 0) const {
    return records_[slot_ + static_cast<std::uint32_t>(k)].device;
  }
  /// Zeros like result `k`, which share one number.
  [[nodiscard]] Tensor zeros_like_output(int k = 0) const;

  const Op& op;
  const Attributes& attributes;

 protected:
  [[nodiscard]] bool is_plain_with(std::span<const Tensor> incoming) const {
    return is_known_plain_ || are_all_plain(incoming);
  }

 private:
  [[nodiscard]] bool are_all_plain(std::span<const Tensor> incoming) const;

  const Records& records_;
  std::uint32_t slot_;
  std::span<const Tensor> inputs_;
  std::span<const Tensor> outputs_;
  bool is_known_plain_;
};

/// A part of a gradient that is yet to be computed. Alone it would take a pass over the whole operand for
/// little work, so a sweep holds it back, and many take one pass together. Otherwise a loop over the steps of
/// a sequence would take the square of its length.
struct Term {
  /// `total`, which may be an empty handle, plus terms that all have this function and `kind`.
  Tensor (*add_up)(Tensor total, std::span<const Term> terms);
  int kind;      ///< such as an axis
  double share;  ///< of what is worth holding at once
  Tensor first;
  Tensor second;
  Attributes attributes;
};

/// Where a rule's gradients go.
class GradientSink {
 public:
  [[nodiscard]] virtual bool wants(const Recorded& recorded, int input) const = 0;
  /// Undoes broadcasting and promotion, and adds the gradient to those that came before.
  virtual void take(const Recorded& recorded, int input, Tensor&& gradient) = 0;
  /// The same for a term, which has the operand's shape and dtype.
  virtual void take(const Recorded& recorded, int input, Term&& term) {
    take(recorded, input, term.add_up({}, std::span(&term, 1)));
  }

 protected:
  ~GradientSink() = default;
};

/// The reverse rule's side of a record: gradients by the results come in, and those by the operands go out.
class Reverse : public Recorded {
 public:
  Reverse(const Recorded& recorded, std::span<const Tensor> incoming, GradientSink& sink)
      : Recorded(recorded), incoming_(incoming), sink_(sink) {}

  /// Empty for a result that was not used. At least one was.
  [[nodiscard]] const Tensor& grad(int k = 0) const { return incoming_[static_cast<std::size_t>(k)]; }
  [[nodiscard]] Tensor grad_or_zeros(int k) const;
  [[nodiscard]] std::span<const Tensor> grads() const { return incoming_; }

  [[nodiscard]] bool wants(int i) const { return sink_.wants(*this, i); }
  /// `gradient` may still have the shape that the operand was broadcast to. An unwanted one is dropped.
  void give(int i, Tensor gradient) const {
    if (wants(i)) sink_.take(*this, i, std::move(gradient));
  }
  void give(int i, Term term) const {
    if (wants(i)) sink_.take(*this, i, std::move(term));
  }
  [[nodiscard]] GradientSink& sink() const { return sink_; }

  /// Whether nothing here is tracked or batched, so that a rule may launch kernels itself.
  [[nodiscard]] bool is_plain() const { return is_plain_with(incoming_); }

 private:
  std::span<const Tensor> incoming_;
  GradientSink& sink_;
};

/// The forward rule's side: tangents of the operands come in, and those of the results go out.
class Tangent : public Recorded {
 public:
  Tangent(const Recorded& recorded, std::span<const Tensor> incoming, std::span<Tensor> outgoing)
      : Recorded(recorded), incoming_(incoming), outgoing_(outgoing) {}

  /// Empty for an operand that does not move. At least one does.
  [[nodiscard]] const Tensor& of(int i) const { return incoming_[static_cast<std::size_t>(i)]; }
  [[nodiscard]] std::span<const Tensor> tangents() const { return incoming_; }
  /// Adds to the tangent of result `k`, to whose shape it is broadcast.
  void give(const Tensor& tangent, int k = 0) const;

  [[nodiscard]] bool is_plain() const { return is_plain_with(incoming_); }

 private:
  std::span<const Tensor> incoming_;
  std::span<Tensor> outgoing_;
};

/// The forward rule of an op that is linear in its floating operands: the op itself. The op must read
/// its constants.
void linear_forward(const Tangent& t);

}  // namespace gradtape::detail
