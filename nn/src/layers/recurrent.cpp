#include <gradtape/nn/recurrent.hpp>
#include <gradtape/shaping.hpp>

#include "checks/arguments.hpp"
#include "layers/layer_parts.hpp"

namespace gradtape::nn {
namespace {

void expect_state(const Tensor& state, const Shape& shape) {
  if (!state.defined() || state.shape() == shape) return;
  throw Error(fmt::format("expected a state of [layers * directions, batch, hidden] = {}, got {}", shape,
                          state.shape()));
}

Tensor state_of_pass(const Tensor& states, std::int64_t pass) {
  return states.defined() ? select(states, 0, pass) : states;
}

void append_state(Tensor& states, const Tensor& state) {
  if (!state.defined()) return;
  states = states.defined() ? concat({states, expand_dims(state)}) : expand_dims(state);
}

}  // namespace

Recurrent::Recurrent(Cell cell, std::int64_t in, std::int64_t hidden, RecurrentOptions options)
    : cell_(cell), in_(in), hidden_(hidden), options_(options) {
  const char* call = cell == Cell::lstm ? "LSTM" : "GRU";
  checks::positive(call, "in", in);
  checks::positive(call, "hidden", hidden);
  checks::positive(call, "layers", options.layers);
  checks::probability(call, "dropout", options.dropout);

  const std::int64_t gates = Shape{cell == Cell::lstm ? 4 : 3, hidden}.elements();
  const int directions = options.bidirectional ? 2 : 1;
  for (int layer = 0; layer < options.layers; ++layer) {
    for (int direction = 0; direction < directions; ++direction) {
      const auto make = [&](const char* name, const Shape& shape, bool wanted) -> Parameter& {
        return add(fmt::format("{}_l{}{}", name, layer, direction == 0 ? "" : "_reverse"),
                   default_parameter(shape, hidden, wanted));
      };
      passes_.push_back({make("weight_ih", {gates, layer == 0 ? in : directions * hidden}, true),
                         make("weight_hh", {gates, hidden}, true), make("bias_ih", {gates}, options.bias),
                         make("bias_hh", {gates}, options.bias)});
    }
  }
}

Tensor Recurrent::run(const Tensor& x, const LSTMState& state, const Tensor& lengths, LSTMState* next,
                      const Tensor& embedding) const {
  if (!embedding.defined()) expect_sequences(x, in_);
  const Shape state_shape{passes_.size(), x.shape(0), hidden_};
  expect_state(state.hidden, state_shape);
  expect_state(state.cell, state_shape);

  std::int64_t index = 0;
  const auto next_pass = [&](const Tensor& input, const Recurrence& options) {
    const Pass& pass = passes_[static_cast<std::size_t>(index)];
    const RecurrentWeights weights{pass.weight_ih, pass.weight_hh, pass.bias_ih, pass.bias_hh};
    const Tensor hidden = state_of_pass(state.hidden, index);
    const Tensor cell = state_of_pass(state.cell, index++);
    const RecurrentResult result = cell_ == Cell::lstm ? lstm(input, weights, hidden, cell, options)
                                                       : gru(input, weights, hidden, options);
    if (next != nullptr) {
      append_state(next->hidden, result.hidden);
      append_state(next->cell, result.cell);
    }
    return result.output;
  };

  Tensor y = x;
  for (int layer = 0; layer < options_.layers; ++layer) {
    if (layer > 0 && options_.dropout > 0 && training()) y = dropout(y, options_.dropout);
    const Tensor table = layer == 0 ? embedding : Tensor();
    const Tensor onward = next_pass(y, {lengths, /*reverse=*/false, table});
    y = options_.bidirectional ? concat({onward, next_pass(y, {lengths, /*reverse=*/true, table})}, -1)
                               : onward;
  }
  return y;
}

Tensor Recurrent::forward(const Tensor& x) const { return run(x, {}, {}, nullptr); }

LSTM::LSTM(std::int64_t in, std::int64_t hidden, RecurrentOptions options)
    : Recurrent(Cell::lstm, in, hidden, options) {}

Continued<LSTM::State> LSTM::operator()(const Tensor& x, const State& state, const Tensor& lengths) const {
  LSTMState next;
  Tensor output = as_call([&] { return run(x, state, lengths, &next); });
  return {std::move(output), std::move(next)};
}

GRU::GRU(std::int64_t in, std::int64_t hidden, RecurrentOptions options)
    : Recurrent(Cell::gru, in, hidden, options) {}

Continued<GRU::State> GRU::operator()(const Tensor& x, const State& state, const Tensor& lengths) const {
  LSTMState next;
  Tensor output = as_call([&] { return run(x, {.hidden = state}, lengths, &next); });
  return {std::move(output), std::move(next.hidden)};
}

}  // namespace gradtape::nn
