#pragma once

// Each loss is a function object, and a mean by default:
//
//     Tensor loss = nn::SoftmaxCrossEntropy({.label_smoothing = 0.1})(logits, labels);
//
// Losses never broadcast a target. Its shape is the prediction's, give or take a last axis of size
// 1, and it is converted to the prediction's dtype.

#include <functional>
#include <gradtape/tensor.hpp>
#include <optional>

namespace gradtape::nn {

using Loss = std::function<Tensor(const Tensor& prediction, const Tensor& target)>;

/// What is done with the losses of the elements, or of the rows for a loss over classes.
enum class Reduction : std::uint8_t { mean, sum, none };

/// What the losses share: their options, kept as they were given.
template <class Options>
struct LossWith {
  LossWith() = default;
  explicit LossWith(Options given) : options(std::move(given)) {}
  Options options;
};

struct LossOptions {
  Reduction reduction = Reduction::mean;
};
/// `(prediction - target)²`.
struct MSE : LossWith<LossOptions> {
  MSE() = default;
  explicit MSE(LossOptions given) : LossWith(given) {}
  [[nodiscard]] Tensor operator()(const Tensor& prediction, const Tensor& target) const;
};
/// `|prediction - target|`.
struct L1 : LossWith<LossOptions> {
  L1() = default;
  explicit L1(LossOptions given) : LossWith(given) {}
  [[nodiscard]] Tensor operator()(const Tensor& prediction, const Tensor& target) const;
};

struct HuberOptions {
  double delta = 1;
  Reduction reduction = Reduction::mean;
};
/// `d² / 2` for a difference `d` of at most `delta`, and `delta (|d| - delta / 2)` beyond.
struct Huber : LossWith<HuberOptions> {
  Huber() = default;
  explicit Huber(HuberOptions given) : LossWith(given) {}
  [[nodiscard]] Tensor operator()(const Tensor& prediction, const Tensor& target) const;
};

struct BinaryOptions {
  Tensor weight = {};           ///< multiplies each element's loss; broadcasts to the prediction
  Tensor positive_weight = {};  ///< multiplies the `y log p` term; broadcasts to the prediction
  double label_smoothing = 0;   ///< the target becomes `y (1 - smoothing) + smoothing / 2`
  Reduction reduction = Reduction::mean;
};
/// `-(y log p + (1 - y) log(1 - p))`, where a logarithm's argument is at least 1e-15. A probability
/// or target outside [0, 1] is an `Error`. That check reads values, which splits a compiled step.
struct BinaryCrossEntropy : LossWith<BinaryOptions> {
  BinaryCrossEntropy() = default;
  explicit BinaryCrossEntropy(BinaryOptions given) : LossWith(std::move(given)) {}
  [[nodiscard]] Tensor operator()(const Tensor& probability, const Tensor& target) const;
};
/// `BinaryCrossEntropy` of `sigmoid(logit)`, but faster, and exact at any logit.
struct SigmoidCrossEntropy : LossWith<BinaryOptions> {
  SigmoidCrossEntropy() = default;
  explicit SigmoidCrossEntropy(BinaryOptions given) : LossWith(std::move(given)) {}
  [[nodiscard]] Tensor operator()(const Tensor& logit, const Tensor& target) const;
};

struct ClassOptions {
  /// One for each class. The mean over integer labels then divides by the sum of their weights.
  Tensor weight = {};
  /// The target becomes `y (1 - smoothing) + smoothing / classes`.
  double label_smoothing = 0;
  /// Rows with this label have loss and gradient 0, and do not count in the mean.
  std::optional<std::int64_t> ignored_label = {};
  Reduction reduction = Reduction::mean;
};
/// `-Σ y log p` over the last axis of [..., classes], with `p` at least 1e-15, for integer labels [...] or
/// rows of probabilities. A label outside [0, classes) is an `Error`, and so is a probability outside [0, 1]
/// that the loss uses or that is in the first rows. That check reads values, which splits a compiled step.
struct CrossEntropy : LossWith<ClassOptions> {
  CrossEntropy() = default;
  explicit CrossEntropy(ClassOptions given) : LossWith(std::move(given)) {}
  [[nodiscard]] Tensor operator()(const Tensor& probabilities, const Tensor& target) const;
};
/// `CrossEntropy` of `softmax(logits)`, but faster, and exact at any logits.
struct SoftmaxCrossEntropy : LossWith<ClassOptions> {
  SoftmaxCrossEntropy() = default;
  explicit SoftmaxCrossEntropy(ClassOptions given) : LossWith(std::move(given)) {}
  [[nodiscard]] Tensor operator()(const Tensor& logits, const Tensor& target) const;
};

struct KLOptions {
  bool log_target = false;  ///< whether the target holds logarithms too
  Reduction reduction = Reduction::mean;
};
/// `Σ y (log y - log p)` over the last axis, given `log p`. The mean is over rows, which for a
/// matrix is PyTorch's "batchmean".
struct KLDivergence : LossWith<KLOptions> {
  KLDivergence() = default;
  explicit KLDivergence(KLOptions given) : LossWith(given) {}
  [[nodiscard]] Tensor operator()(const Tensor& log_probabilities, const Tensor& target) const;
};

}  // namespace gradtape::nn
