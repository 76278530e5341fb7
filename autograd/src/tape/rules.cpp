#include "tape/rules.hpp"

#include <algorithm>
#include <gradtape/creation.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/shaping.hpp>

#include "tape/recorder.hpp"

namespace gradtape::detail {

Tensor Recorded::zeros_like_output(int k) const {
  return broadcast_to(zeros({}, output_dtype(k), output_device(k)), output_shape(k));
}

bool Recorded::is_source(int i) const { return records_[input(i).tag().slot].op == &watch_op; }

Tensor Reverse::grad_or_zeros(int k) const { return grad(k).defined() ? grad(k) : zeros_like_output(k); }

bool Recorded::are_all_plain(std::span<const Tensor> incoming) const {
  const auto are_plain = [](std::span<const Tensor> tensors) {
    return std::none_of(tensors.begin(), tensors.end(),
                        [](const Tensor& x) { return x.defined() && (is_tracked(x) || is_batched(x)); });
  };
  return are_plain(incoming) && are_plain(inputs()) && are_plain(outputs());
}

void Tangent::give(const Tensor& tangent, int k) const {
  Tensor& total = outgoing_[static_cast<std::size_t>(k)];
  const Tensor fitted = broadcast_to(astype(tangent, output_dtype(k)).to(output_device(k)), output_shape(k));
  total = total.defined() ? total + fitted : fitted;
}

void linear_forward(const Tangent& t) {
  PoolVector<Tensor> operands;
  for (int i = 0; i < t.input_count(); ++i) {
    const bool is_absent = !t.input(i).defined() && t.input(i).tag().tape == 0;
    if (t.of(i).defined())
      operands.push_back(t.of(i));
    else if (is_absent || !is_floating(t.input_dtype(i)))
      operands.push_back(t.input(i));
    else
      operands.push_back(broadcast_to(zeros({}, t.input_dtype(i)), t.input_shape(i)));
  }
  PoolVector<Tensor> results(static_cast<std::size_t>(t.output_count()));
  detail::apply(t.op, refs_to(operands), t.attributes, results);
  for (int k = 0; k < t.output_count(); ++k) t.give(results[static_cast<std::size_t>(k)], k);
}

}  // namespace gradtape::detail
