#include "training/objective.hpp"

#include <algorithm>
#include <gradtape/compile.hpp>
#include <gradtape/creation.hpp>
#include <gradtape/pointwise.hpp>

#include "checks/values.hpp"
#include "losses/loss_parts.hpp"
#include "training/feed.hpp"

namespace gradtape::nn::training {
namespace {

Tensor one_number(Tensor figure, const std::string& name) {
  if (figure.size() == 1) return figure;
  throw Error(
      fmt::format("NeuralNetwork: \"{}\" must be one number for a batch, got {}", name, figure.shape()));
}

[[noreturn]] void refuse_probabilities(const char* layer, const char* fitting_loss) {
  throw Error(
      fmt::format("NeuralNetwork: {0}CrossEntropy takes logits, but the last layer is a {0}; remove that "
                  "layer, or use {1}",
                  layer, fitting_loss));
}

}  // namespace

Objective::Objective(const char* call, const Module& network, const Loss& loss, const Metrics& metrics)
    : network_(network), loss_(loss), metrics_(metrics) {
  if (!loss) throw Error(fmt::format("{}: there is no loss; call set_loss first", call));
  for (const Metric& metric : metrics) {
    const std::string& name = metric.name;
    if (name.empty() || !metric.mean)
      throw Error(fmt::format("{}: a metric needs a name and a function", call));
    if (std::count(names_.begin(), names_.end(), name) > 0 || name == "epoch" || name == "learning_rate" ||
        name.starts_with("validation_")) {
      throw Error(fmt::format("{}: the metric's name \"{}\" is taken", call, name));
    }
    names_.push_back(name);
  }
  if (const auto* classes = loss.target<SoftmaxCrossEntropy>()) {
    kind_ = Kind::softmax_logits;
    class_options_ = &classes->options;
  }
  if (const auto* classes = loss.target<CrossEntropy>()) {
    kind_ = Kind::softmax_probabilities;
    class_options_ = &classes->options;
    loss_of_logits_ = SoftmaxCrossEntropy(classes->options);
  }
  if (const auto* binary = loss.target<BinaryCrossEntropy>()) {
    kind_ = Kind::sigmoid_probabilities;
    loss_of_logits_ = SigmoidCrossEntropy(binary->options);
  }
  if (loss.target<SigmoidCrossEntropy>() != nullptr) kind_ = Kind::sigmoid_logits;
}

/// A last `Sigmoid` or `Softmax` is folded into a loss that takes its probabilities.
Tensor Objective::loss_of(const Ending& ending, const Tensor& y) const {
  bool folds = false;
  if (ending.layer == Ending::Layer::sigmoid) {
    if (kind_ == Kind::sigmoid_logits) refuse_probabilities("Sigmoid", "BinaryCrossEntropy");
    folds = kind_ == Kind::sigmoid_probabilities;
  } else if (ending.layer == Ending::Layer::softmax) {
    if (kind_ == Kind::softmax_logits) refuse_probabilities("Softmax", "CrossEntropy");
    folds = kind_ == Kind::softmax_probabilities &&
            (ending.axis == -1 || ending.axis == ending.logits.ndim() - 1);
  }
  const Tensor& prediction = folds ? ending.logits : ending.output;
  // The losses that take logits do not check their targets, since those might be pending. A batch's
  // never are, so here the check is free to read them.
  const bool are_binary = kind_ == (folds ? Kind::sigmoid_probabilities : Kind::sigmoid_logits);
  const bool are_classes = kind_ == (folds ? Kind::softmax_probabilities : Kind::softmax_logits);
  if (are_binary || (are_classes && y.shape() == prediction.shape() && is_floating(y.dtype())))
    (void)checks::within(y, {"NeuralNetwork: a target of cross-entropy", 0, 1});
  return (folds ? loss_of_logits_ : loss_)(prediction, y);
}

Figure Objective::measure(const Metric& metric, const Tensor& output, const Tensor& y) const {
  Tensor prediction = stop_gradient(output);
  if (metric.takes_probabilities && kind_ == Kind::sigmoid_logits) {
    prediction = sigmoid(prediction);
  }
  if (!metric.counted) return {one_number(metric.mean(prediction, y), metric.name)};

  Tensor target = y;
  if (class_options_ != nullptr && class_options_->ignored_label && y.shape() != output.shape()) {
    const Tensor labels = astype(y, DType::int64);
    target = where(labels == *class_options_->ignored_label, -1, labels);
  }
  return {one_number(metric.mean(prediction, target), metric.name), metric.counted(prediction, target)};
}

void Objective::operator()(const Batch& batch, Figures& figures) const {
  const Ending ending = run_to_ending(network_, batch.x);
  figures.clear();
  figures.push_back({one_number(loss_of(ending, batch.y), names_[0])});
  if (class_options_ != nullptr)
    figures[0].weight = class_loss_divisor(ending.output, batch.y, *class_options_);
  for (const Metric& metric : metrics_) figures.push_back(measure(metric, ending.output, batch.y));
}

Tally Objective::evaluate(const Dataset& data, std::int64_t batch_size, int ahead, Ranks& ranks) const {
  const Batches::Augment unchanged;
  Batches batches(data, Cuts(data.size(), batch_size), /*shuffle=*/false, unchanged, /*seed=*/0, ranks);
  Feed feed(batches, 0, batches.per_epoch(), ahead);
  const EvaluationScope evaluation;
  Figures figures;
  Scores scores(names_.size());
  Tally tally;
  tally.add(scores);
  for (std::int64_t i = 0; i < batches.per_epoch(); ++i) {
    const Batch share = feed.next();
    if (samples_in(share) == 0) continue;
    compile([&] { (*this)(share, figures); })();
    read_scores(figures, samples_in(share), scores);
    tally.add(scores);
  }
  for (std::vector<double>* totals : {&tally.sums, &tally.weights}) {
    *totals = ranks.sum(from_vector(*totals, {totals->size()})).to_vector();
  }
  return tally;
}

}  // namespace gradtape::nn::training
