#pragma once

// The loss and then each metric: as tensors, as numbers, and added up over batches.

#include <gradtape/tensor.hpp>
#include <vector>

namespace gradtape::nn::training {

struct Figure {
  Tensor mean;
  Tensor weight = {};  ///< what the mean was divided by, unless that goes with the batch's samples
};
using Figures = std::vector<Figure>;

struct Score {
  double mean = 0;
  double weight = 0;
};
using Scores = std::vector<Score>;

/// `scores` has one for each figure.
void read_scores(const Figures& figures, std::int64_t samples, Scores& scores);

struct Tally {
  std::vector<double> sums;
  std::vector<double> weights;

  void add(const Scores& scores);
  void clear();
  /// 0 if nothing counted.
  [[nodiscard]] double mean(std::size_t figure) const {
    return sums[figure] / (weights[figure] == 0 ? 1 : weights[figure]);
  }
};

}  // namespace gradtape::nn::training
