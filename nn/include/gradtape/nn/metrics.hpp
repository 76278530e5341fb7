#pragma once

#include <functional>
#include <gradtape/tensor.hpp>
#include <string>
#include <vector>

namespace gradtape::nn {

/// A named figure of merit. `mean` gives its mean over a batch, and the trainer weights batches by
/// their samples, or by what `counted` gives.
///
///     nn::Metric bias{"bias", [](const Tensor& p, const Tensor& y) { return mean(p - y); }};
struct Metric {
  std::string name;
  std::function<Tensor(const Tensor& prediction, const Tensor& target)> mean;
  bool larger_is_better = false;
  /// Whether a network that is trained with `SigmoidCrossEntropy` passes the sigmoid of its output.
  bool takes_probabilities = false;
  /// For a metric that leaves out the rows with a negative label: how many rows count, or an empty
  /// handle for all. Where the loss has an `ignored_label`, such a metric is given -1 in its place.
  std::function<Tensor(const Tensor& prediction, const Tensor& target)> counted = {};
};
using Metrics = std::vector<Metric>;

/// "accuracy": the part of the rows of [..., classes] whose largest score is the target's class,
/// given as a label or a row of probabilities. Rows with a negative label, or with the one that the
/// network's loss ignores, do not count. For one output it is `binary_accuracy`.
[[nodiscard]] Metric accuracy();
/// "binary_accuracy": the part of the probabilities that lie on their target's side of 0.5. With
/// `SigmoidCrossEntropy` as the network's loss, it is given the sigmoid of the logits.
[[nodiscard]] Metric binary_accuracy();
/// "top_5_accuracy": the part of the same rows whose class is among the `k` largest scores.
[[nodiscard]] Metric top_k_accuracy(std::int64_t k);
/// "mae" and "mse".
[[nodiscard]] Metric mean_absolute_error();
[[nodiscard]] Metric mean_squared_error();

/// int64 counts of [true class, predicted class], from `scores` [..., classes] and their targets.
[[nodiscard]] Tensor confusion_matrix(const Tensor& scores, const Tensor& target);

}  // namespace gradtape::nn
