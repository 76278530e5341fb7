#pragma once

#include "training/checkpoint.hpp"
#include "training/display.hpp"
#include "training/divergence.hpp"
#include "training/plan.hpp"
#include "training/step.hpp"

namespace gradtape::nn::training {

/// One call of `train`, on one of its ranks.
class Run {
 public:
  Run(Module& model, Optimizer& optimizer, const Objective& objective, const Dataset& data,
      const TrainOptions& options, Ranks& ranks);

  History finish();

 private:
  void join_ranks();
  RunState first_state();
  const Scores& train_on(const Batch& share);
  [[nodiscard]] bool train_batches();
  void end_epoch();
  Tally validate();
  void note_best_epoch();
  [[nodiscard]] bool is_out_of_patience() const;
  void call(const Callback& callback, double loss);
  [[nodiscard]] bool save_checkpoint();

  Module& model_;
  Optimizer& optimizer_;
  const Objective& objective_;
  const TrainOptions& options_;
  Ranks& ranks_;
  const Plan plan_;
  std::optional<Checkpoint> checkpoint_;
  RunState state_;
  Batches batches_;
  Step step_;
  DivergenceGuard guard_;
  Display display_;
  double last_learning_rate_ = 0;
  bool interrupted_ = false;
};

}  // namespace gradtape::nn::training
