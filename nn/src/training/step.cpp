#include "training/step.hpp"

#include <algorithm>
#include <gradtape/compile.hpp>
#include <gradtape/creation.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/reductions.hpp>

#include "parallel/terms.hpp"

namespace gradtape::nn::training {
namespace {

bool is_among(const Parameters& list, const Parameter& parameter) {
  return std::any_of(list.begin(), list.end(), [&](const Parameter& p) { return p.id() == parameter.id(); });
}

/// A module names what it registers, so one with a name belongs to some model, if not to this one.
void refuse_forgotten_parameters(const Gradients& gradients, const Module& model,
                                 const Parameters& optimized) {
  for (const Parameter& used : gradients.parameters()) {
    if (!used.name().empty() || is_among(optimized, used) || is_among(model.parameters(), used)) continue;
    throw Error(fmt::format(
        "train: the loss uses a trainable Parameter of {} that no module registered, so it would be neither "
        "trained nor saved; declare it as `Parameter& p = add(\"p\", Parameter(...))`, or freeze it",
        used.shape()));
  }
}

}  // namespace

Step::Step(const Module& model, Optimizer& optimizer, const Objective& objective,
           std::optional<double> clip_norm, Ranks& ranks)
    : model_(model),
      optimizer_(optimizer),
      objective_(objective),
      clip_norm_(clip_norm),
      ranks_(ranks),
      parameters_(optimizer.parameters()),
      buffers_(ranks.size() > 1 ? parallel::buffers_of(model) : Parameters()),
      scores_(objective.names().size()) {}

Gradients Step::differentiate(const Batch& batch) {
  Tape tape;
  objective_(batch, figures_);
  Gradients gradients = tape.backward(figures_[0].mean);
  if (is_first_) refuse_forgotten_parameters(gradients, model_, parameters_);
  is_first_ = false;
  return gradients;
}

void Step::update(const Gradients& gradients) {
  if (clip_norm_) return optimizer_.step(clip_norm(gradients, parameters_, *clip_norm_));
  optimizer_.step(gradients);
}

const Scores& Step::operator()(const Batch& share) {
  if (ranks_.size() > 1) {
    with_other_ranks(share);
  } else {
    compile([&] { update(differentiate(share)); })();
    read_scores(figures_, samples_in(share), scores_);
  }
  return scores_;
}

// The scores, the buffers that the step changed, and the gradients all travel in one call.
void Step::with_other_ranks(const Batch& share) {
  gradtape::detail::PoolVector<Tensor> old_buffers;
  for (const Parameter& buffer : buffers_) old_buffers.push_back(buffer.value());

  const std::int64_t samples = samples_in(share);
  std::fill(scores_.begin(), scores_.end(), Score{});
  parallel::Terms terms;
  {
    Gradients gradients;
    if (samples > 0) {
      gradients = compile([&] { return differentiate(share); })();
      read_scores(figures_, samples, scores_);
    }
    for (const Score& score : scores_) terms.push_back({full({}, score.mean, DType::float64), score.weight});
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      const bool changed = any(buffers_[i].value() != old_buffers[i]).item<bool>();
      terms.push_back(parallel::buffer_term(ranks_, buffers_[i], static_cast<double>(samples), changed));
    }
    parallel::add_gradients(terms, gradients, parameters_, scores_[0].weight);
  }
  ranks_.average(terms);

  for (std::size_t i = 0; i < scores_.size(); ++i) scores_[i] = {terms[i].value.item(), terms[i].weight};
  const std::span<const Ranks::Term> means = std::span(terms).subspan(scores_.size());
  compile([&] {
    update(parallel::gradients_from(means.subspan(buffers_.size()), parameters_));
    parallel::assign_buffers(means, buffers_);
  })();
}

}  // namespace gradtape::nn::training
