#include "training/scores.hpp"

namespace gradtape::nn::training {

void read_scores(const Figures& figures, std::int64_t samples, Scores& scores) {
  for (std::size_t i = 0; i < figures.size(); ++i) {
    const auto& [mean, weight] = figures[i];
    scores[i] = {mean.item(), weight.defined() ? weight.item() : static_cast<double>(samples)};
  }
}

void Tally::add(const Scores& scores) {
  sums.resize(scores.size());
  weights.resize(scores.size());
  for (std::size_t i = 0; i < scores.size(); ++i) {
    sums[i] += scores[i].mean * scores[i].weight;
    weights[i] += scores[i].weight;
  }
}

void Tally::clear() {
  sums.clear();
  weights.clear();
}

}  // namespace gradtape::nn::training
