#pragma once

#include <gradtape/nn/dataset.hpp>
#include <gradtape/nn/ranks.hpp>

namespace gradtape::nn::training {

/// A rank's share of a batch may be empty, and is then a pair of empty handles.
inline std::int64_t samples_in(const Batch& share) { return share.x.defined() ? share.x.shape(0) : 0; }

/// How a number of samples is cut into batches.
class Cuts {
 public:
  /// With `no_single`, a last batch of one sample joins the one before it, and no rank gets just one.
  Cuts(std::int64_t samples, std::int64_t batch_size, bool no_single = false);

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] std::int64_t start(std::int64_t batch) const { return batch * batch_size_; }
  [[nodiscard]] std::int64_t stop(std::int64_t batch) const {
    return batch + 1 == count_ ? samples_ : start(batch + 1);
  }
  /// This rank's samples of a batch.
  [[nodiscard]] Ranks::Share share(std::int64_t batch, const Ranks& ranks) const;

 private:
  std::int64_t samples_;
  std::int64_t batch_size_;
  bool no_single_;
  std::int64_t count_ = 0;
};

/// The batches of a run, numbered across its epochs. Each depends only on its number and the seed.
/// So a run can resume, look ahead or look back, and a checkpoint needs just those two. All ranks have
/// the same seed, and so the same order, and each loads only its share.
class Batches {
 public:
  using Augment = std::function<Batch(const Batch&)>;
  Batches(const Dataset& data, Cuts cuts, bool shuffle, const Augment& augment, std::uint64_t seed,
          const Ranks& ranks)
      : data_(data), cuts_(cuts), shuffle_(shuffle), augment_(augment), seed_(seed), ranks_(ranks) {}

  /// Whether the seed matters.
  static bool are_random(const Dataset& data, bool shuffle, const Augment& augment) {
    return shuffle || augment || !data.in_memory();
  }

  [[nodiscard]] Batch at(std::int64_t step);
  /// The samples of all ranks in that batch.
  [[nodiscard]] std::int64_t size_at(std::int64_t step) const {
    return cuts_.stop(step % per_epoch()) - cuts_.start(step % per_epoch());
  }
  /// A seed for the model's own draws, which no other rank has and which no batch draws from.
  [[nodiscard]] std::uint64_t model_seed() const { return loading_seed() + 1; }
  [[nodiscard]] std::int64_t per_epoch() const { return cuts_.count(); }

 private:
  [[nodiscard]] Batch gather(std::int64_t epoch, Ranks::Share share);
  [[nodiscard]] std::uint64_t loading_seed() const { return seed_ + 2 * ranks_.rank(); }

  const Dataset& data_;
  Cuts cuts_;
  bool shuffle_;
  const Augment& augment_;
  std::uint64_t seed_;
  const Ranks& ranks_;
  std::int64_t epoch_ = -1;  // that `order_` is for
  Tensor order_;
  // Picking rows costs more than cutting a slice, so small batches are picked several at a time.
  static constexpr std::int64_t elements_at_once = 16384;
  std::int64_t rows_at_once_ = 0;
  Ranks::Share gathered_rows_{};
  Batch gathered_;
};

}  // namespace gradtape::nn::training
