#include "training/run.hpp"

#include <algorithm>
#include <cmath>
#include <gradtape/autograd.hpp>

#include "data/seeded_scope.hpp"
#include "training/feed.hpp"

namespace gradtape::nn::training {
namespace {

/// A launcher gives its ranks a terminal even when its own output goes to a file, so that is no sign for a
/// bar.
Progress progress_on(const Ranks& ranks, Progress asked) {
  if (!ranks.is_first()) return Progress::silent;
  return ranks.size() > 1 && asked == Progress::automatic ? Progress::lines : asked;
}

/// Each rank takes its share of every batch, so one that was given only a shard would leave most of it
/// unused. It compares a few samples, loosely, since machines may round differently as they prepare the data.
void check_same_samples(const Dataset& data, Ranks& ranks) {
  if (ranks.any(!data.in_memory() || data.size() == 0)) return;
  const std::int64_t count = std::min<std::int64_t>(data.size(), 32);
  const Batch few = data.batch(arange(count) * (data.size() / count));
  bool differs = false;
  for (const Tensor& values : {few.x, few.y}) {
    const Tensor own = astype(values.to(Device::cpu), DType::float64);
    differs |= any(abs(own - ranks.broadcast(own)) > 1e-3 * (abs(own) + mean(abs(own)))).item<bool>();
  }
  if (ranks.any(differs)) {
    throw Error(
        "train: the samples differ between ranks; give each rank all of them, in the same order, and it "
        "takes its own share");
  }
}

}  // namespace

Run::Run(Module& model, Optimizer& optimizer, const Objective& objective, const Dataset& data,
         const TrainOptions& options, Ranks& ranks)
    : model_(model),
      optimizer_(optimizer),
      objective_(objective),
      options_(options),
      ranks_(ranks),
      plan_(model, data, options),
      state_(first_state()),
      batches_(plan_.training, plan_.cuts, options.shuffle, options.augment, state_.data_seed, ranks),
      step_(model, optimizer, objective, options.clip_norm, ranks),
      guard_(model, optimizer, batches_, ranks, [this](const Batch& share) { return step_(share)[0].mean; }),
      display_(progress_on(ranks, options.progress), options.epochs, plan_.cuts.count(), state_.steps) {}

/// Makes this rank's model and optimizer the first one's.
void Run::join_ranks() {
  ranks_.agree("train: the data or the options differ between ranks", plan_.outline(options_));
  for (const Dataset* data : {&plan_.training, &plan_.validation}) check_same_samples(*data, ranks_);
  const RandomState random = random_state();  // steps have streams of their own, so this one can stay
  ranks_.broadcast(model_);
  set_random_state(random);
  ranks_.broadcast(optimizer_);
}

RunState Run::first_state() {
  if (ranks_.size() > 1) join_ranks();
  RunState state{.schedule = options_.schedule};
  if (!options_.checkpoint.path.empty())
    checkpoint_.emplace(options_.checkpoint.path, plan_.setup(options_), optimizer_.learning_rate(), ranks_);
  if (checkpoint_ && options_.checkpoint.resume && checkpoint_->exists()) {
    checkpoint_->load(model_, optimizer_, state);
    return state;
  }
  if (ranks_.size() > 1 || Batches::are_random(plan_.training, options_.shuffle, options_.augment)) {
    state.data_seed = ranks_.broadcast(randint(0, std::int64_t{1} << 62, {})).item<std::int64_t>();
  }
  if (state.schedule) state.schedule->start(optimizer_);
  return state;
}

const Scores& Run::train_on(const Batch& share) {
  // Draws that follow from the rank and the step need no place in a checkpoint.
  std::optional<SeededScope> seeded;
  if (ranks_.size() > 1) seeded.emplace(batches_.model_seed(), state_.steps);
  guard_.before_step(state_.steps);
  return step_(share);
}

/// Up to the end of the epoch. False if training diverged.
bool Run::train_batches() {
  const std::int64_t last = (state_.steps / batches_.per_epoch() + 1) * batches_.per_epoch();
  Feed feed(batches_, state_.steps, last, options_.prefetch.value_or(Feed::default_ahead(plan_.training)));
  while (true) {
    const Scores& scores = train_on(feed.next());
    const double loss = scores[0].mean;
    if (!guard_.after_step(loss)) return false;

    state_.tally.add(scores);
    const std::int64_t samples = batches_.size_at(state_.steps++);
    display_.batch_done(state_.steps, samples, state_.tally);
    last_learning_rate_ = optimizer_.learning_rate();
    if (state_.schedule && options_.schedule_step == Every::batch) state_.schedule->step(optimizer_);
    call(options_.on_batch, loss);

    if (state_.steps == last || interrupted_) return true;
    const std::int64_t every = options_.checkpoint.every;
    if (every > 0 && state_.steps % every == 0 && !save_checkpoint()) return false;
  }
}

Tally Run::validate() {
  const Dataset& data = plan_.validation;
  const std::int64_t size = options_.batch_size;
  Tally tally =
      objective_.evaluate(data, size, options_.prefetch.value_or(Feed::default_ahead(data)), ranks_);
  if (std::isfinite(tally.mean(0))) return tally;

  if (!guard_.check_weights()) guard_.roll_back();
  const auto op = first_finding(
      ranks_, find_non_finite([&] { tally = objective_.evaluate(data, size, /*ahead=*/0, ranks_); }));
  throw Error(fmt::format("train: after epoch {}, the validation loss is {}: {}",
                          state_.history.loss.size() + 1, tally.mean(0),
                          op ? "the first op to make a NaN or an infinity was " + *op
                             : "look for a NaN or an infinity in the validation data"));
}

void Run::end_epoch() {
  const bool validates = plan_.validation.size() > 0;
  const Tally validation = validates ? validate() : Tally{};
  History& history = state_.history;
  for (std::size_t i = 0; i < objective_.names().size(); ++i) {
    const std::string& name = objective_.names()[i];
    history.append(name, state_.tally.mean(i));
    if (validates) history.append(validation_name(name), validation.mean(i));
  }
  state_.tally.clear();
  if (ranks_.size() > 1) {
    ranks_.agree("train: the learning rate differs between ranks", fmt::to_string(last_learning_rate_));
  }
  history.learning_rate.push_back(last_learning_rate_);

  if (options_.early_stopping) note_best_epoch();
  if (state_.schedule && options_.schedule_step == Every::epoch) {
    state_.schedule->step(optimizer_, history[plan_.monitor].back());
  }
  display_.epoch_done(history);
  if (options_.on_epoch) display_.erase_bar();
  call(options_.on_epoch, history.loss.back());
}

void Run::note_best_epoch() {
  History& history = state_.history;
  const std::vector<double>& scores = history[plan_.monitor];
  if (history.best_epoch && !std::isnan(scores[*history.best_epoch])) {
    const double gain = (scores.back() - scores[*history.best_epoch]) * (plan_.larger_is_better ? 1 : -1);
    if (!(gain > options_.early_stopping->min_delta)) return;
  }
  history.best_epoch = static_cast<int>(scores.size()) - 1;
  if (options_.early_stopping->restore_best) state_.best_weights = model_.state();
}

bool Run::is_out_of_patience() const {
  const History& history = state_.history;
  return options_.early_stopping && history.best_epoch &&
         std::ssize(history.loss) - 1 - *history.best_epoch >= options_.early_stopping->patience;
}

void Run::call(const Callback& callback, double loss) {
  if (!callback && ranks_.size() == 1) return;
  const auto epoch = static_cast<int>((state_.steps - 1) / batches_.per_epoch());
  TrainStatus status{.epoch = epoch, .steps = state_.steps, .loss = loss, .history = state_.history};
  if (callback) callback(status);
  interrupted_ = ranks_.any(interrupted_ || status.stop);
}

/// False if the weights are not fit to be saved.
bool Run::save_checkpoint() {
  if (!checkpoint_) return true;
  if (!guard_.check_weights()) return false;
  checkpoint_->save(model_, optimizer_, state_);
  return true;
}

History Run::finish() {
  const std::int64_t per_epoch = batches_.per_epoch();
  if (state_.steps > 0) {
    display_.say(fmt::format("resuming from {} after {} epochs and {} batches",
                             options_.checkpoint.path.string(), state_.steps / per_epoch,
                             state_.steps % per_epoch));
  }
  while (state_.steps / per_epoch < options_.epochs && !interrupted_ && !is_out_of_patience()) {
    if (!train_batches()) guard_.roll_back();
    if (state_.steps % per_epoch == 0) end_epoch();
    if (!save_checkpoint()) guard_.roll_back();
  }
  if (!guard_.check_weights()) guard_.roll_back();

  if (is_out_of_patience()) display_.say(fmt::format("stopping early: {} no longer improves", plan_.monitor));
  if (options_.early_stopping && options_.early_stopping->restore_best && !state_.best_weights.empty()) {
    model_.load_state(state_.best_weights);
    display_.say(fmt::format("keeping the weights of epoch {}", state_.history.best_epoch.value_or(0) + 1));
  }
  ranks_.barrier();  // so that no rank returns before the last checkpoint is safe
  return std::move(state_.history);
}

}  // namespace gradtape::nn::training
