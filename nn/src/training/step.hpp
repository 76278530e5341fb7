#pragma once

#include <gradtape/nn/ranks.hpp>

#include "training/objective.hpp"

namespace gradtape::nn::training {

/// One update of the weights from one batch, of which each rank has its share.
class Step {
 public:
  Step(const Module& model, Optimizer& optimizer, const Objective& objective, std::optional<double> clip_norm,
       Ranks& ranks);

  /// Returns the scores of the whole batch, which last until the next step. Ranks that had the same state
  /// before have it afterwards.
  const Scores& operator()(const Batch& share);

 private:
  void with_other_ranks(const Batch& share);
  /// Records the objective, sets `figures_`, and returns the gradients of the first.
  [[nodiscard]] Gradients differentiate(const Batch& batch);
  void update(const Gradients& gradients);

  const Module& model_;
  Optimizer& optimizer_;
  const Objective& objective_;
  std::optional<double> clip_norm_;
  Ranks& ranks_;
  Parameters parameters_;
  Parameters buffers_;  // only where there are other ranks
  Figures figures_;
  Scores scores_;
  bool is_first_ = true;
};

}  // namespace gradtape::nn::training
