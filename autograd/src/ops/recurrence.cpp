// The recurrent part of an LSTM or GRU. Attributes: whether time runs backwards.

#include <gradtape/creation.hpp>
#include <gradtape/linalg.hpp>
#include <gradtape/neural.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>

#include "core/fail.hpp"
#include "ops/arrays.hpp"
#include "ops/indexing.hpp"
#include "ops/matmul.hpp"
#include "ops/promotion.hpp"
#include "tape/recorder.hpp"
#include "tape/rules.hpp"

namespace gradtape {
namespace detail {
namespace {

/// The operands, in order. A GRU has no cell, and an LSTM's hidden bias is in the inputs' share of the gates.
/// With indices [batch, time], that share is a table with a row for each index.
enum RecurrentOperand : int { weight_in, hidden_in, cell_in, lengths_in, gates_in, bias_in, indices_in };
/// The results. The last two serve the gradient, and are left out if no tape will ask for it.
enum RecurrentOutput : int { hidden_out, cell_out, sequence_out, before_out, saved_out };

void evaluate_recurrence(const Call& call) {
  static constinit NamedKernel lstm_kernel("lstm");
  static constinit NamedKernel gru_kernel("gru");
  const bool is_lstm = call.in[cell_in].defined();
  const Layout state(call.layout(hidden_in).shape, call.layout(hidden_in).dtype);
  const Index size = state.shape[1];
  const Index steps = call.layout(call.in[indices_in].defined() ? indices_in : gates_in).shape[1];
  const auto per_step = [&](Index width) {
    return unreserved(Layout({state.shape[0], steps, width}, state.dtype));
  };
  const std::array results{unreserved(state),
                           unreserved(Layout(state.shape.with(1, is_lstm ? size : 0), state.dtype)),
                           per_step(size), per_step(size), per_step((is_lstm ? 6 : 4) * size)};
  std::array<Array, 7> operands{packed_columns(call.in[weight_in].array(), true)};
  for (int i = 1; i < call.in.size(); ++i) operands[i] = contiguous(call.in[i]);
  std::array<Input, 7> inputs;
  std::copy(operands.begin(), operands.end(), inputs.begin());
  launch(is_lstm ? lstm_kernel : gru_kernel, inputs, std::span(results).first(call.out.size()),
         call.attributes);
  for (std::size_t k = 0; k < call.out.size(); ++k) call.give(results[k], k);
}

/// The sum of the `rows` that have each index.
Tensor added_by_index(const Tensor& rows, const Tensor& indices, Index count) {
  const Tensor nothing = broadcast_to(zeros({}, rows.dtype(), rows.device()), {count, rows.shape(1)});
  return scatter_add(nothing, reshape(indices, {-1, 1}), rows);
}

void reverse_recurrence(const Reverse& r) {
  static constinit NamedKernel lstm_kernel("lstm'");
  static constinit NamedKernel gru_kernel("gru'");
  const bool is_lstm = r.input(cell_in).defined();
  const auto fresh = [&](const Shape& shape) { return unreserved(Layout(shape, r.output_dtype())); };
  const Shape gates = r.output_shape(sequence_out).with(2, r.input_shape(gates_in)[-1]);
  const std::array grads{fresh(r.output_shape(hidden_out)), fresh(r.output_shape(cell_out)), fresh(gates),
                         fresh(gates)};
  const auto incoming = [&](int k) { return contiguous(r.grad_or_zeros(k)); };
  const std::array operands{packed_columns(r.input(weight_in).array(), false),
                            incoming(hidden_out),
                            is_lstm ? incoming(cell_out) : Array(),
                            contiguous(r.input(lengths_in)),
                            incoming(sequence_out),
                            r.output(before_out).array(),
                            r.output(saved_out).array()};
  std::array<Input, 7> inputs;
  std::copy(operands.begin(), operands.end(), inputs.begin());
  launch(is_lstm ? lstm_kernel : gru_kernel, inputs, std::span(grads).first(is_lstm ? 3 : 4), r.attributes);

  r.give(hidden_in, Tensor(grads[0]));
  r.give(cell_in, Tensor(grads[1]));
  if (!r.input(indices_in).defined()) {
    r.give(gates_in, Tensor(grads[2]));
  } else if (r.wants(gates_in)) {
    r.give(gates_in,
           added_by_index(flatten(Tensor(grads[2]), 0, 1), r.input(indices_in), r.input_shape(gates_in)[0]));
  }
  const Tensor hidden_share = flatten(Tensor(grads[is_lstm ? 2 : 3]), 0, 1);
  if (r.wants(weight_in))
    r.give(weight_in, transposed_product(hidden_share, flatten(r.output(before_out), 0, 1)));
  r.give(bias_in, hidden_share);
}

void define_recurrence(const Call& call) {
  const Tensor& lengths = call.in[lengths_in];
  Tensor hidden = call.in[hidden_in];
  Tensor cell = call.in[cell_in];
  const Tensor shares =
      call.in[indices_in].defined() ? take(call.in[gates_in], call.in[indices_in]) : call.in[gates_in];
  Tensors steps = unstack(shares, 1);
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const std::size_t time = call.attributes[0] != 0 ? steps.size() - 1 - i : i;
    const Tensor is_running = lengths.defined() ? expand_dims(lengths, 1) > time : Tensor();
    const auto unless_ended = [&](const Tensor& next, const Operand& otherwise) {
      return lengths.defined() ? where(is_running, next, otherwise) : next;
    };
    const Tensor from_hidden = linear(hidden, call.in[weight_in], call.in[bias_in]);
    Tensor next;
    if (cell.defined()) {
      const Tensors gates = split(steps[time] + from_hidden, 4, 1);
      cell = unless_ended(sigmoid(gates[1]) * cell + sigmoid(gates[0]) * tanh(gates[2]), cell);
      next = sigmoid(gates[3]) * tanh(cell);
    } else {
      const Tensors x = split(steps[time], 3, 1);
      const Tensors h = split(from_hidden, 3, 1);
      const Tensor candidate = tanh(x[2] + sigmoid(x[0] + h[0]) * h[2]);
      next = candidate + sigmoid(x[1] + h[1]) * (hidden - candidate);
    }
    hidden = unless_ended(next, hidden);
    steps[time] = unless_ended(next, 0);
  }
  call.out[hidden_out] = hidden;
  call.out[cell_out] = cell;
  call.out[sequence_out] = steps.empty() ? slice(shares, 2, 0, hidden.shape(1)) : stack(steps, 1);
}

constinit Op lstm_op{.name = "lstm",
                     .evaluate = evaluate_recurrence,
                     .reverse = reverse_recurrence,
                     .definition = define_recurrence};
constinit Op gru_op{.name = "gru",
                    .evaluate = evaluate_recurrence,
                    .reverse = reverse_recurrence,
                    .definition = define_recurrence};

const Registration recurrence_ops{&lstm_op, &gru_op};

/// What the input weights multiply: each step's features or, with indices, the rows that the steps look up.
struct RecurrentInput {
  Tensor features;
  Tensor indices;
};

RecurrentInput recurrent_input(const char* call, const Tensor& x, const Tensor& embedding) {
  if (!embedding.defined()) {
    if (layout_of(x, call).rank() != 3) {
      fail("{}: expected [batch, time, features], got {}{}", call, x.shape(),
           is_floating(x.dtype()) ? "" : "; indices need an embedding, which is an empty handle");
    }
    return {x, {}};
  }
  if (layout_of(x, call).rank() != 2 || embedding.ndim() != 2) {
    fail("{}: expected indices of [batch, time] and an embedding of [count, features], got {} and {}", call,
         x.shape(), embedding.shape());
  }
  const Index count = embedding.shape(0);
  const Tensor indices = checked_rows(call, x, count);
  if (2 * count > x.size()) return {take(embedding, indices), {}};
  // A row that is not looked up may hold anything, so it is kept out of the product.
  const Tensor uses = added_by_index(ones({x.size(), 1}, DType::float32, x.device()), indices, count);
  return {where(uses > 0, embedding, 0), indices};
}

RecurrentResult recur(const Op& op, const Tensor& given_input, const RecurrentWeights& w,
                      const Tensor& hidden, const Tensor& cell, const Recurrence& options) {
  const bool is_lstm = &op == &lstm_op;
  const RecurrentInput input = recurrent_input(op.name, given_input, options.embedding);
  const Tensor& x = input.features;
  if (layout_of(w.hidden, op.name).rank() != 2 || w.hidden.size() == 0)
    fail("{}: the hidden weight must be a matrix, got {}", op.name, w.hidden.shape());
  const Shape state{given_input.shape(0), w.hidden.shape(1)};
  const Index gates = (is_lstm ? 4 : 3) * state[1];
  const auto check = [&](const char* noun, const Tensor& given, const Shape& shape) {
    if (given.defined() && given.shape() != shape)
      fail("{}: for an input of {}, the {} must be {}, got {}", op.name, given_input.shape(), noun, shape,
           given.shape());
  };
  if (options.embedding.defined() && w.input.defined() && w.input.shape() != Shape{gates, x.shape(-1)}) {
    fail("{}: for an embedding of {}, the input weight must be {}, got {}", op.name,
         options.embedding.shape(), Shape{gates, x.shape(-1)}, w.input.shape());
  }
  check("input weight", w.input, {gates, x.shape(-1)});
  check("hidden weight", w.hidden, {gates, state[1]});
  check("input bias", w.input_bias, {gates});
  check("hidden bias", w.hidden_bias, {gates});
  check("hidden state", hidden, state);
  check("cell state", cell, state);
  check("lengths", options.lengths, {state[0]});

  const DType dtype =
      common_real_dtype({&x, &w.input, &w.hidden, &w.input_bias, &w.hidden_bias, &hidden, &cell});
  const auto state_or_zeros = [&](const Tensor& given) {
    return given.defined() ? astype(given, dtype) : zeros(state, dtype, x.device());
  };
  Tensor input_bias = w.input_bias;
  if (is_lstm && w.hidden_bias.defined())
    input_bias = input_bias.defined() ? astype(input_bias, dtype) + w.hidden_bias : w.hidden_bias;
  const Tensor lengths =
      options.lengths.defined() ? checked_lengths(op.name, options.lengths, given_input.shape(1)) : Tensor();
  // Padding may hold anything, and a NaN there would reach the weight's gradient through a matrix product.
  const Tensor steps = lengths.defined() && !input.indices.defined()
                           ? where(expand_dims(arange(x.shape(1)) < expand_dims(lengths, 1), 2), x, 0)
                           : x;
  const std::array in{astype(w.hidden, dtype),
                      state_or_zeros(hidden),
                      is_lstm ? state_or_zeros(cell) : Tensor(),
                      lengths,
                      linear(astype(steps, dtype), w.input, input_bias),
                      is_lstm ? Tensor() : astype_if_present(w.hidden_bias, dtype),
                      input.indices};
  const PoolVector<Ref> operands = refs_to(in);
  std::array<Tensor, 5> out;
  apply_fused(op, operands, {options.reverse}, std::span(out).first(tape_following(operands) != 0 ? 5 : 3));
  return {out[sequence_out], out[hidden_out], is_lstm ? out[cell_out] : Tensor()};
}

}  // namespace
}  // namespace detail

RecurrentResult lstm(const Tensor& x, const RecurrentWeights& weights, const Tensor& hidden,
                     const Tensor& cell, const Recurrence& options) {
  return detail::recur(detail::lstm_op, x, weights, hidden, cell, options);
}

RecurrentResult gru(const Tensor& x, const RecurrentWeights& weights, const Tensor& hidden,
                    const Recurrence& options) {
  return detail::recur(detail::gru_op, x, weights, hidden, {}, options);
}

}  // namespace gradtape
