#pragma once

// Recurrent layers from [batch, time, in] to [batch, time, directions * hidden]. Their parameters
// are "weight_ih_l0", "weight_hh_l0", "bias_ih_l0" and "bias_hh_l0", with "_reverse" for the second
// direction, and start uniform on ±1 / sqrt(hidden).

#include <gradtape/nn/module.hpp>

namespace gradtape::nn {

struct RecurrentOptions {
  int layers = 1;
  bool bias = true;
  double dropout = 0;  ///< between layers
  bool bidirectional = false;
};

/// Each is [layers * directions, batch, hidden], or an empty handle for zeros.
struct LSTMState {
  Tensor hidden;
  Tensor cell;
};

/// What `LSTM` and `GRU` share.
class Recurrent : public Module {
 public:
  /// Starts from a state of zeros.
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

 protected:
  enum class Cell : std::uint8_t { lstm, gru };
  Recurrent(Cell cell, std::int64_t in, std::int64_t hidden, RecurrentOptions options);
  Recurrent(Recurrent&&) noexcept = default;
  Recurrent& operator=(Recurrent&&) noexcept = default;
  /// Sets `*next`, unless it is null. With an `embedding`, `x` is indices into it.
  [[nodiscard]] Tensor run(const Tensor& x, const LSTMState& state, const Tensor& lengths, LSTMState* next,
                           const Tensor& embedding = {}) const;

 private:
  friend struct Shortcuts;

  /// One direction of one layer.
  struct Pass {
    Parameter& weight_ih;
    Parameter& weight_hh;
    Parameter& bias_ih;
    Parameter& bias_hh;
  };

  Cell cell_;
  std::int64_t in_;
  std::int64_t hidden_;
  RecurrentOptions options_;
  std::vector<Pass> passes_;
};

/// Long short-term memory.
///
///     nn::LSTM::State state;
///     for (const Tensor& x : pieces) {
///       auto [y, next] = lstm(x, state);
///       state = next;
///     }
///
/// With integer `lengths` [batch], each padded sequence gives what it would alone, and then zeros.
struct LSTM : Recurrent {
  using State = LSTMState;
  LSTM(std::int64_t in, std::int64_t hidden, RecurrentOptions options = {});
  using Module::operator();
  Continued<State> operator()(const Tensor& x, const State& state, const Tensor& lengths = {}) const;
};

/// A gated recurrent unit, used as `LSTM` is. Its state is the one tensor `hidden`.
struct GRU : Recurrent {
  using State = Tensor;
  GRU(std::int64_t in, std::int64_t hidden, RecurrentOptions options = {});
  using Module::operator();
  Continued<State> operator()(const Tensor& x, const State& state, const Tensor& lengths = {}) const;
};

}  // namespace gradtape::nn
