#pragma once

// The ops that layers are made of, with PyTorch's conventions. Where a tensor is optional, an empty
// handle `{}` leaves it out.

#include <gradtape/tensor.hpp>
#include <optional>

namespace gradtape {

/// Zeroes each element with probability `p`, and scales the others by `1 / (1 - p)`.
[[nodiscard]] Tensor dropout(const Tensor& x, double p);

/// `-log_softmax(logits)[label]` for each row of `logits` [..., classes] and integer `labels` [...].
/// A row whose label is `ignored` has loss and gradient 0. Any other label outside [0, classes) is
/// an `Error` that gives its value.
[[nodiscard]] Tensor softmax_cross_entropy(const Tensor& logits, const Tensor& labels,
                                           std::optional<std::int64_t> ignored = {});

/// `(x - mean) / sqrt(variance + epsilon) * weight + bias` over the last axis. `weight` and `bias`
/// are optional.
[[nodiscard]] Tensor layer_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                double epsilon = 1e-5);

struct BatchNormalized {
  Tensor output;
  Tensor mean;      ///< [channels], never tracked
  Tensor variance;  ///< [channels], of the population, never tracked
};
/// The same formula for `x` of [batch, channels, ...], with each channel's statistics taken over
/// all other axes. `weight` and `bias` are optional.
[[nodiscard]] BatchNormalized batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                         double epsilon = 1e-5);

/// A height and a width: `3` or `{3, 5}`.
struct Size2 {
  constexpr Size2(std::int64_t both) : height(both), width(both) {}
  constexpr Size2(std::int64_t rows, std::int64_t columns) : height(rows), width(columns) {}
  bool operator==(const Size2&) const = default;
  std::int64_t height;
  std::int64_t width;
};

struct Convolution {
  Size2 stride = 1;
  Size2 padding = 0;
  Size2 dilation = 1;
  std::int64_t groups = 1;
};
/// The cross-correlation of `x` [batch, in, height, width] with `weight` [out, in / groups, kernel
/// height, kernel width], plus an optional `bias` [out]. The result is [batch, out, height', width'],
/// where each size `n` becomes `(n + 2 padding - dilation (kernel - 1) - 1) / stride + 1`.
///
///     conv2d(randn({8, 3, 8, 8}), randn({16, 3, 3, 3}), {}, {.stride = 2, .padding = 1});  // [8, 16, 4, 4]
///
/// In float32 on the CPU, 3 × 3 kernels between 16 channels or more may go by Winograd's algorithm, which
/// mixes the taps of a window: they share their rounding errors, and an infinity can give a NaN. float64
/// always takes the plain sums.
[[nodiscard]] Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                            const Convolution& options = {});
/// The transpose of `conv2d`, with `weight` [in, out / groups, kernel height, kernel width].
/// `output_padding` adds rows and columns at the end, to choose among the sizes that a stride maps
/// to the same one.
[[nodiscard]] Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                                      const Convolution& options = {}, Size2 output_padding = 0);

struct Pooling {
  Size2 stride = 0;  ///< 0 is the kernel's size
  Size2 padding = 0;
  bool ceil_mode = false;  ///< whether a window may hang over the far edge
};
/// The largest element of each window of `x` [batch, channels, height, width]. A NaN wins, and the
/// first of equal elements takes the gradient.
[[nodiscard]] Tensor max_pool2d(const Tensor& x, Size2 kernel, const Pooling& options = {});
/// `batch_norm`, with `max_pool2d` of its output. It is faster than the two apart, since only the windows'
/// winners are normalised.
[[nodiscard]] BatchNormalized batch_norm_max_pool2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
                                                    Size2 kernel, const Pooling& options = {},
                                                    double epsilon = 1e-5);
/// The mean of each window, with padding counted as zeros.
[[nodiscard]] Tensor avg_pool2d(const Tensor& x, Size2 kernel, const Pooling& options = {});
/// The means of windows chosen to give an output of `size`.
[[nodiscard]] Tensor adaptive_avg_pool2d(const Tensor& x, Size2 size);

struct Attention {
  /// Each query sees no later key. The last query lines up with the last key, as a key-value cache
  /// needs.
  bool causal = false;
  /// Broadcasts to [batch, heads, queries, keys]. A bool mask is true where a query may look, and
  /// a floating one is added to the scores.
  Tensor mask = {};
  double dropout = 0;  ///< applied to the weights
};
/// `softmax(query · keyᵀ / sqrt(width)) · value`, for operands of [batch, heads, time, width]. A
/// query with every key masked gives zeros.
[[nodiscard]] Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                               const Attention& options = {});

/// One direction of one recurrent layer. Gates are stacked in PyTorch's order: input, forget, cell
/// and output for the LSTM; reset, update and new for the GRU.
struct RecurrentWeights {
  Tensor input;        ///< [gates * hidden, in]
  Tensor hidden;       ///< [gates * hidden, hidden]
  Tensor input_bias;   ///< [gates * hidden], optional
  Tensor hidden_bias;  ///< [gates * hidden], optional
};
struct Recurrence {
  /// The integer length of each sequence, optional. Later steps output zeros and keep the state.
  Tensor lengths = {};
  /// Runs from each sequence's last step to its first.
  bool reverse = false;
  /// An optional table [count, in], for which `x` is integers [batch, time] in [0, count). It is as if `x`
  /// were `take(embedding, x)`, but where the steps outnumber the rows, each row meets the input weights only
  /// once.
  Tensor embedding = {};
};
struct RecurrentResult {
  Tensor output;  ///< [batch, time, hidden]
  Tensor hidden;  ///< [batch, hidden], the final state
  Tensor cell;    ///< [batch, hidden], for the LSTM only
};
/// Runs over `x` [batch, time, in] from an optional state [batch, hidden], which starts as zeros. With
/// the gates' sums `i`, `f`, `g` and `o` of `input · x + hidden · h` and both biases, a step is
///
///     c = sigmoid(f) * c + sigmoid(i) * tanh(g);
///     h = sigmoid(o) * tanh(c);
[[nodiscard]] RecurrentResult lstm(const Tensor& x, const RecurrentWeights& weights,
                                   const Tensor& hidden = {}, const Tensor& cell = {},
                                   const Recurrence& options = {});
/// The same, where the part from `x` and the part from `h` each have their own bias:
///
///     r = sigmoid(r_x + r_h);
///     z = sigmoid(z_x + z_h);
///     h = (1 - z) * tanh(n_x + r * n_h) + z * h;
[[nodiscard]] RecurrentResult gru(const Tensor& x, const RecurrentWeights& weights, const Tensor& hidden = {},
                                  const Recurrence& options = {});

}  // namespace gradtape
