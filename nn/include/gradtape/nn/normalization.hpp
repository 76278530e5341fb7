#pragma once

// Layers that compute `(x - mean) / sqrt(variance + epsilon) * weight + bias`, and differ in what
// the statistics are taken over. `weight` starts as ones and `bias` as zeros; without `affine` both
// are empty handles.

#include <gradtape/neural.hpp>
#include <gradtape/nn/module.hpp>
#include <optional>

namespace gradtape::nn {

struct BatchNormOptions {
  double epsilon = 1e-5;
  double momentum = 0.1;  ///< each batch's part in the running statistics
  bool affine = true;
};
/// Normalises each channel of [batch, channels, ...]: in training by the batch's statistics, and in
/// evaluation by their running averages. Training on one value per channel is an `Error`.
class BatchNorm : public Module {
 public:
  explicit BatchNorm(std::int64_t channels, BatchNormOptions options = {});
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  Parameter& weight;        ///< [channels]
  Parameter& bias;          ///< [channels]
  Parameter& running_mean;  ///< [channels]
  Parameter& running_var;   ///< [channels], unbiased
  Parameter& num_batches_tracked;

 private:
  friend struct Shortcuts;
  /// Checks a training batch, and moves the running statistics towards those that `normalize` finds.
  [[nodiscard]] Tensor train_on(const Tensor& x, const std::function<BatchNormalized()>& normalize) const;

  BatchNormOptions options_;
};

struct NormOptions {
  double epsilon = 1e-5;
  bool affine = true;
  bool bias = true;
};
/// Normalises over the last axis, or over several last axes: `LayerNorm({channels, height, width})`.
class LayerNorm : public Module {
 public:
  explicit LayerNorm(const Axes& sizes, NormOptions options = {});
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  Parameter& weight;  ///< in the shape `sizes`
  Parameter& bias;

 private:
  Shape sizes_;
  double epsilon_;
};

/// Normalises each of `groups` runs of channels in each sample of [batch, channels, ...].
class GroupNorm : public Module {
 public:
  GroupNorm(std::int64_t groups, std::int64_t channels, NormOptions options = {});
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  Parameter& weight;  ///< [channels]
  Parameter& bias;    ///< [channels]

 private:
  std::int64_t groups_;
  std::int64_t channels_;
  double epsilon_;
};

struct RMSNormOptions {
  std::optional<double> epsilon = {};  ///< by default the machine epsilon of the input's dtype
  bool affine = true;
};
/// `x / sqrt(mean(x²) + epsilon) * weight`, over the last axis.
class RMSNorm : public Module {
 public:
  explicit RMSNorm(std::int64_t width, RMSNormOptions options = {});
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  Parameter& weight;  ///< [width]

 private:
  std::int64_t width_;
  std::optional<double> epsilon_;
};

}  // namespace gradtape::nn
