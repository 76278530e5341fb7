#pragma once

#include <gradtape/nn/losses.hpp>
#include <gradtape/nn/module.hpp>
#include <gradtape/nn/training.hpp>

#include "layers/ending.hpp"
#include "training/batching.hpp"
#include "training/scores.hpp"

namespace gradtape::nn::training {

/// A network with its loss and metrics.
class Objective {
 public:
  /// An `Error` that starts with `call` if the loss is not set, or a metric is not usable.
  Objective(const char* call, const Module& network, const Loss& loss, const Metrics& metrics);

  /// Replaces `figures` with those of `batch`.
  void operator()(const Batch& batch, Figures& figures) const;
  /// Over all of `data`, in evaluation mode, shared among `ranks`. `ahead` is as for `Feed`.
  [[nodiscard]] Tally evaluate(const Dataset& data, std::int64_t batch_size, int ahead, Ranks& ranks) const;

  /// Of the figures.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

 private:
  /// What the loss takes, if it is a cross-entropy.
  enum class Kind : std::uint8_t {
    other,
    sigmoid_logits,
    sigmoid_probabilities,
    softmax_logits,
    softmax_probabilities
  };

  [[nodiscard]] Tensor loss_of(const Ending& ending, const Tensor& y) const;
  [[nodiscard]] Figure measure(const Metric& metric, const Tensor& output, const Tensor& y) const;

  const Module& network_;
  const Loss& loss_;
  const Metrics& metrics_;
  Kind kind_ = Kind::other;
  std::vector<std::string> names_{"loss"};
  const ClassOptions* class_options_ = nullptr;  // if the loss is a cross-entropy over classes
  Loss loss_of_logits_;                          // the same loss, if it takes probabilities
};

}  // namespace gradtape::nn::training
