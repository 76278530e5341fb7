// The rules that an op need not write: those of a fused op, from its definition, and a forward rule,
// from the reverse one.

#include "ops/terms.hpp"
#include "transforms/linearization.hpp"
#include "transforms/sweep.hpp"

namespace gradtape::detail {
namespace {

Linearization linearize_definition(const Recorded& recorded, const std::vector<bool>& varies) {
  const auto definition = [&](const Tensors& inputs) {
    Tensors results(static_cast<std::size_t>(recorded.output_count()));
    recorded.op.definition({recorded.op, refs_to(inputs), recorded.attributes, results});
    return results;
  };
  return {definition, Tensors(recorded.inputs().begin(), recorded.inputs().end()), varies};
}

/// Keeps the gradients of the operands that move.
class Collector final : public GradientSink {
 public:
  explicit Collector(const Tangent& t) : gradients(t.inputs().size()), tangent_(t) {}

  [[nodiscard]] bool wants(const Recorded& /*recorded*/, int input) const override {
    return tangent_.of(input).defined();
  }
  using GradientSink::take;
  void take(const Recorded& recorded, int input, Tensor&& gradient) override {
    gradient = fit_gradient(recorded.op.name, std::move(gradient), recorded.input_shape(input),
                            recorded.input_dtype(input));
    Tensor& total = gradients[static_cast<std::size_t>(input)];
    total = added_to(std::move(total), std::move(gradient));
  }

  Tensors gradients;

 private:
  const Tangent& tangent_;
};

/// The reverse rule is `u ↦ Jᵀ u`, which is linear. So pulling a tangent back through it gives `J t`.
Tensors transpose_reverse_rule(const Tangent& t) {
  Tensors origin;
  for (int k = 0; k < t.output_count(); ++k) origin.push_back(t.zeros_like_output(k));
  const auto reverse = [&](const Tensors& grads) {
    Collector collector(t);
    t.op.reverse(Reverse(t, grads, collector));
    return collector.gradients;
  };
  return Linearization(reverse, origin).pull(t.tangents());
}

}  // namespace

void pull_back(const Reverse& r) {
  if (r.op.definition == nullptr || (r.op.reverse != nullptr && r.is_plain())) return r.op.reverse(r);
  std::vector<bool> varies(r.inputs().size());
  for (int i = 0; i < r.input_count(); ++i) varies[i] = r.wants(i);
  const Tensors gradients = linearize_definition(r, varies).pull(r.grads());
  for (int i = 0; i < r.input_count(); ++i) {
    if (gradients[i].defined()) r.give(i, gradients[i]);
  }
}

void push_forward(const Tangent& t) {
  if (t.op.forward != nullptr) return t.op.forward(t);
  std::vector<bool> varies;
  for (const Tensor& tangent : t.tangents()) varies.push_back(tangent.defined());
  const Tensors tangents = t.op.definition != nullptr ? linearize_definition(t, varies).push(t.tangents())
                                                      : transpose_reverse_rule(t);
  for (int k = 0; k < t.output_count(); ++k) {
    if (tangents[k].defined()) t.give(tangents[k], k);
  }
}

}  // namespace gradtape::detail
