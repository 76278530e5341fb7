// Losses over the classes on the last axis.

#include <gradtape/creation.hpp>
#include <gradtape/detail/nn_ops.hpp>
#include <gradtape/indexing.hpp>
#include <gradtape/neural.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>
#include <gradtape/tape.hpp>

#include "checks/arguments.hpp"
#include "checks/values.hpp"
#include "losses/loss_parts.hpp"

namespace gradtape::nn {
namespace {

/// `x` or, if it has more than `count` elements, a corner of it that has no more: the first rows.
Tensor first_elements(Tensor x, std::int64_t count) {
  for (int axis = x.ndim() - 1; axis >= 0 && x.size() > 0; --axis) {
    if (x.shape(axis) > count) x = slice(x, axis, 0, count);
    count /= x.shape(axis);
  }
  return x;
}

/// One call of a cross-entropy, with its arguments checked.
class ClassLoss {
 public:
  ClassLoss(const char* call, const Tensor& prediction, const Tensor& target, const ClassOptions& options)
      : options_(options) {
    expect_floating(call, prediction);
    const Shape shape = prediction.shape();
    if (shape.empty() || shape[-1] == 0) {
      throw Error(fmt::format("{}: the prediction must be [..., classes], got {}", call, shape));
    }
    classes_ = shape[-1];
    checks::probability(call, "label_smoothing", options.label_smoothing);
    if (options.weight.defined()) {
      if (options.weight.shape() != Shape{classes_}) {
        throw Error(fmt::format("{}: expected a weight for each of {} classes, got {}", call, classes_,
                                options.weight.shape()));
      }
      weight_ = astype(options.weight, prediction.dtype()).to(prediction.device());
    }

    const Shape rows = shape.without(-1);
    const Shape given = target.shape();
    if (!is_floating(target.dtype()) && (given == rows || is_column_of(given, rows))) {
      labels_ = given == rows ? target : reshape(target, rows);
      if (labels_.dtype() == DType::boolean) labels_ = astype(labels_, DType::int64);
    } else if (given == shape) {
      if (classes_ == 1) {
        throw Error(
            fmt::format("{}: a prediction of {} has one class, so there is nothing to learn; for yes or no, "
                        "use SigmoidCrossEntropy",
                        call, shape));
      }
      probabilities_ = astype(target, prediction.dtype());
    } else {
      throw Error(fmt::format("{}: the target must be integer labels of {} or probabilities of {}, got {} {}",
                              call, rows, shape, target.dtype(), given));
    }
  }

  /// Exactly one of these is defined.
  [[nodiscard]] const Tensor& labels() const { return labels_; }
  [[nodiscard]] const Tensor& probabilities() const { return probabilities_; }

  /// The loss against rows of probabilities.
  [[nodiscard]] Tensor of_probabilities(const Tensor& log_p, Tensor y) const {
    y = like_prediction(y, log_p);
    const double smoothing = options_.label_smoothing;
    if (smoothing > 0) y = multiply_add(y, 1 - smoothing, smoothing / static_cast<double>(classes_));
    // A masked class that the target does not ask for costs nothing, and gives a learned target no slope.
    const Tensor cost = y.is_tracked() ? where(isinf(log_p) && y == 0, 0, log_p) : log_p;
    const Tensor terms = gradtape::detail::zero_safe_product(y, cost);
    return -reduced_rows(weighted(terms), options_.reduction);
  }

  /// The loss against labels, from each row's `-log p[label]`. Only smoothing calls `log_p`.
  template <class LogP>
  [[nodiscard]] Tensor of_labels(Tensor losses, LogP log_p) const {
    if (weight_.defined()) losses *= weights_of_labels();
    if (const double smoothing = options_.label_smoothing; smoothing > 0) {
      losses = (1 - smoothing) * losses - smoothing * mean(weighted(log_p()), -1);
    }
    if (options_.ignored_label) losses = where(counted_rows(), losses, 0);
    const Tensor total = divisor(losses.dtype());
    return total.defined() ? sum(losses) / where(total == 0, 1, total) : reduced(losses, options_.reduction);
  }

  /// The sum of what the rows count for in a mean, unless each counts for 1.
  [[nodiscard]] Tensor divisor(DType dtype) const {
    if (!labels_.defined() || options_.reduction != Reduction::mean) return {};
    if (!weight_.defined()) return options_.ignored_label ? sum(astype(counted_rows(), dtype)) : Tensor();
    const Tensor shares = weights_of_labels();
    return sum(options_.ignored_label ? where(counted_rows(), shares, 0) : shares);
  }

 private:
  /// A comparison finds them, since an index would have to be read to be checked, and the ignored label is
  /// not one.
  [[nodiscard]] Tensor weights_of_labels() const {
    return sum(where(expand_dims(labels_, -1) == arange(classes_), weight_, 0), -1);
  }
  [[nodiscard]] Tensor weighted(const Tensor& x) const { return weight_.defined() ? x * weight_ : x; }
  [[nodiscard]] Tensor counted_rows() const {
    return astype(labels_, DType::int64) != *options_.ignored_label;
  }

  const ClassOptions& options_;
  std::int64_t classes_ = 0;
  Tensor weight_;
  Tensor labels_;
  Tensor probabilities_;
};

}  // namespace

Tensor class_loss_divisor(const Tensor& prediction, const Tensor& target, const ClassOptions& options) {
  if (!options.weight.defined() && !options.ignored_label) return {};
  return ClassLoss("cross-entropy", prediction, target, options).divisor(prediction.dtype());
}

Tensor CrossEntropy::operator()(const Tensor& probabilities, const Tensor& target) const {
  const ClassLoss loss("CrossEntropy", probabilities, target, options);
  const auto checked = [](const Tensor& p) {
    return checks::within(p,
                          {"CrossEntropy: a probability", 0, 1, {}, "; for logits, use SoftmaxCrossEntropy"});
  };
  if (loss.probabilities().defined()) {
    const Tensor p = checked(probabilities);
    const Tensor y = checks::within(loss.probabilities(), {"CrossEntropy: a target", 0, 1});
    return fused(p, Saved::recomputed, [&] { return loss.of_probabilities(floored_log(p), y); });
  }
  // Without smoothing, only each label's own probability counts. The first rows are enough to tell logits by.
  constexpr std::int64_t sample = 1024;
  const bool checks_all = options.label_smoothing > 0 || probabilities.size() <= sample;
  const Tensor p = checks_all ? checked(probabilities) : probabilities;
  if (!checks_all) checked(first_elements(stop_gradient(p), sample));
  const std::int64_t last = p.shape(-1) - 1;
  const Tensor labels = checks::within(
      loss.labels(), {"CrossEntropy: a label", 0, static_cast<double>(last), options.ignored_label});
  // An ignored label looks at any class, and its row is dropped later.
  const Tensor columns = expand_dims(options.ignored_label ? clip(labels, 0, last) : labels, -1);
  const Tensor taken = squeeze(take_along_axis(p, columns), -1);
  const Tensor chosen = checks_all ? taken : checked(taken);
  return fused(checks_all ? p : chosen, Saved::recomputed,
               [&] { return loss.of_labels(-floored_log(chosen), [&] { return floored_log(p); }); });
}

Tensor SoftmaxCrossEntropy::operator()(const Tensor& logits, const Tensor& target) const {
  const ClassLoss loss("SoftmaxCrossEntropy", logits, target, options);
  return fused(logits, Saved::kept, [&] {
    if (loss.probabilities().defined())
      return loss.of_probabilities(log_softmax(logits), loss.probabilities());
    return loss.of_labels(softmax_cross_entropy(logits, loss.labels(), options.ignored_label),
                          [&] { return log_softmax(logits); });
  });
}

Tensor KLDivergence::operator()(const Tensor& log_probabilities, const Tensor& target) const {
  const Tensor given = matching_target("KLDivergence", log_probabilities, target);
  return fused(given, Saved::recomputed, [&] {
    const Tensor y = options.log_target ? exp(given) : given;
    const Tensor log_y = options.log_target ? given : log(given);
    return reduced_rows(where(y == 0, 0, y * (log_y - log_probabilities)), options.reduction);
  });
}

}  // namespace gradtape::nn
