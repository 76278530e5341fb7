#include <algorithm>
#include <gradtape/creation.hpp>
#include <gradtape/detail/fused.hpp>
#include <gradtape/detail/nn_ops.hpp>
#include <gradtape/nn/normalization.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>
#include <limits>

#include "checks/arguments.hpp"
#include "layers/layer_parts.hpp"

namespace gradtape::nn {
namespace {

using gradtape::detail::fused;
using gradtape::detail::Saved;

/// `values` [channels], shaped to broadcast against `x` [batch, channels, ...].
Tensor per_channel(const Tensor& values, const Tensor& x) {
  Shape shape = values.shape();
  while (shape.size() < x.ndim() - 1) shape.push_back(1);
  return reshape(values, shape);
}

/// `x * scale + shift` in each channel. The shift is optional.
Tensor scale_channels(const Tensor& x, const Tensor& scale, const Tensor& shift) {
  const Tensor factor = per_channel(scale, x);
  return shift.defined() ? multiply_add(x, factor, per_channel(shift, x)) : x * factor;
}

void move_average(Parameter& average, double keep, double weight, const Tensor& sample) {
  const Tensor old = average.value();
  average.assign(decay_add(keep, old, weight, astype(sample, old.dtype())));
}

Shape normalized_sizes(const Axes& sizes) {
  if (sizes.list().empty()) throw Error("LayerNorm: there is no axis to normalise");
  for (const std::int64_t size : sizes.list()) checks::positive("LayerNorm", "each size", size);
  return sizes.list();
}

}  // namespace

BatchNorm::BatchNorm(std::int64_t channels, BatchNormOptions options)
    : weight(add("weight", constant_parameter({checks::positive("BatchNorm", "channels", channels)}, 1,
                                              options.affine))),
      bias(add("bias", constant_parameter({channels}, 0, options.affine))),
      running_mean(add_buffer("running_mean", zeros({channels}))),
      running_var(add_buffer("running_var", ones({channels}))),
      num_batches_tracked(add_buffer("num_batches_tracked", zeros({}, DType::int64))),
      options_(options) {
  checks::not_negative("BatchNorm", "epsilon", options.epsilon);
  checks::probability("BatchNorm", "momentum", options.momentum);
}

Tensor BatchNorm::forward(const Tensor& x) const {
  expect_channels(x, running_mean.shape()[0]);
  if (!training()) {
    const Tensor scale = rsqrt(running_var + options_.epsilon);
    const Tensor factor = weight.defined() ? weight * scale : scale;
    return fused(x, Saved::recomputed,
                 [&] { return scale_channels(x - per_channel(running_mean, x), factor, bias); });
  }
  return train_on(x, [&] { return batch_norm(x, weight, bias, options_.epsilon); });
}

Tensor BatchNorm::train_on(const Tensor& x, const std::function<BatchNormalized()>& normalize) const {
  const std::int64_t samples = x.size() / running_mean.shape()[0];
  if (samples < 2) {
    throw Error(fmt::format(
        "training needs more than one value per channel, got {}; use a larger batch, or set_training(false)",
        x.shape()));
  }
  const BatchNormalized batch = normalize();
  const double momentum = options_.momentum;
  const double unbiased = static_cast<double>(samples) / static_cast<double>(samples - 1);
  move_average(running_mean, 1 - momentum, momentum, batch.mean);
  move_average(running_var, 1 - momentum, momentum * unbiased, batch.variance);
  num_batches_tracked.assign(num_batches_tracked.value() + 1);
  return batch.output;
}

LayerNorm::LayerNorm(const Axes& sizes, NormOptions options)
    : weight(add("weight", constant_parameter(normalized_sizes(sizes), 1, options.affine))),
      bias(add("bias", constant_parameter(sizes.list(), 0, options.affine && options.bias))),
      sizes_(sizes.list()),
      epsilon_(checks::not_negative("LayerNorm", "epsilon", options.epsilon)) {}

Tensor LayerNorm::forward(const Tensor& x) const {
  if (sizes_.size() == 1) {
    expect_features(x, sizes_[0]);
    return layer_norm(x, weight, bias, epsilon_);
  }
  const Shape shape = x.shape();
  if (shape.size() < sizes_.size() ||
      !std::equal(sizes_.begin(), sizes_.end(), shape.end() - sizes_.size())) {
    throw Error(fmt::format("expected last axes of {}, got {}", sizes_, shape));
  }
  const auto flat = [](const Tensor& values) { return values.defined() ? flatten(values) : values; };
  return reshape(layer_norm(flatten(x, -sizes_.size()), flat(weight), flat(bias), epsilon_), shape);
}

GroupNorm::GroupNorm(std::int64_t groups, std::int64_t channels, NormOptions options)
    : weight(add("weight", constant_parameter({checks::positive("GroupNorm", "channels", channels)}, 1,
                                              options.affine))),
      bias(add("bias", constant_parameter({channels}, 0, options.affine && options.bias))),
      groups_(groups),
      channels_(channels),
      epsilon_(checks::not_negative("GroupNorm", "epsilon", options.epsilon)) {
  checks::divisible("GroupNorm", "the channels", channels, groups, "groups");
}

Tensor GroupNorm::forward(const Tensor& x) const {
  expect_channels(x, channels_);
  return gradtape::detail::group_norm(x, groups_, weight, bias, epsilon_);
}

RMSNorm::RMSNorm(std::int64_t width, RMSNormOptions options)
    : weight(add("weight",
                 constant_parameter({checks::positive("RMSNorm", "width", width)}, 1, options.affine))),
      width_(width),
      epsilon_(options.epsilon) {
  checks::not_negative("RMSNorm", "epsilon", epsilon_.value_or(0));
}

Tensor RMSNorm::forward(const Tensor& x) const {
  expect_features(x, width_);
  const bool wide = x.dtype() == DType::float64;
  const double epsilon = epsilon_.value_or(wide ? std::numeric_limits<double>::epsilon()
                                                : std::numeric_limits<float>::epsilon());
  const Tensor real = wide ? x : astype(x, DType::float32);
  return fused(real, Saved::recomputed, [&] {
    const Tensor y = real * rsqrt(mean(square(real), -1, /*keepdims=*/true) + epsilon);
    return weight.defined() ? y * weight : y;
  });
}

}  // namespace gradtape::nn
