#include "training/batching.hpp"

#include <gradtape/shaping.hpp>

#include "data/seeded_scope.hpp"

namespace gradtape::nn::training {

Cuts::Cuts(std::int64_t samples, std::int64_t batch_size, bool no_single)
    : samples_(samples), batch_size_(batch_size), no_single_(no_single) {
  const std::int64_t whole = samples / batch_size;
  const std::int64_t remainder = samples % batch_size;
  count_ = whole + (remainder > (no_single && whole > 0 ? 1 : 0) ? 1 : 0);
}

Ranks::Share Cuts::share(std::int64_t batch, const Ranks& ranks) const {
  if (ranks.size() == 1) return {start(batch), stop(batch)};
  const Ranks::Share own = ranks.share(stop(batch) - start(batch), no_single_ ? 2 : 1);
  return {start(batch) + own.start, start(batch) + own.stop};
}

Batch Batches::gather(std::int64_t epoch, Ranks::Share share) {
  if (!shuffle_) return data_.batch(share.start, share.stop);
  if (epoch != epoch_) {
    const SeededScope seeded(seed_, 2 * epoch);
    order_ = permutation(data_.size());
    epoch_ = epoch;
    gathered_rows_ = {};
  }
  const auto rows_at = [&](Ranks::Share rows) {
    return data_.batch(slice(order_, 0, rows.start, rows.stop));
  };
  if (rows_at_once_ < 4 * (share.stop - share.start)) {
    Batch batch = rows_at(share);
    if (data_.in_memory() && ranks_.size() == 1)
      rows_at_once_ = elements_at_once * (share.stop - share.start) / (1 + batch.x.size() + batch.y.size());
    return batch;
  }
  if (share.start < gathered_rows_.start || share.stop > gathered_rows_.stop) {
    const Ranks::Share rows{share.start, std::min(share.start + rows_at_once_, data_.size())};
    gathered_ = rows_at(rows);
    gathered_rows_ = rows;
  }
  const auto part = [&](const Tensor& x) {
    return slice(x, 0, share.start - gathered_rows_.start, share.stop - gathered_rows_.start);
  };
  return {part(gathered_.x), part(gathered_.y)};
}

Batch Batches::at(std::int64_t step) {
  const std::int64_t epoch = step / per_epoch();
  const Ranks::Share share = cuts_.share(step % per_epoch(), ranks_);
  if (share.start == share.stop) return {};
  if (data_.in_memory() && !augment_) return gather(epoch, share);
  const SeededScope seeded(loading_seed(), 2 * step + 1);  // the even streams shuffle
  return augment_ ? augment_(gather(epoch, share)) : gather(epoch, share);
}

}  // namespace gradtape::nn::training
