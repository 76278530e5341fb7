#include "compile/trace.hpp"

#include <algorithm>

#include "core/per_thread.hpp"
#include "cpu/execute.hpp"

namespace gradtape::detail {

namespace {

constexpr std::size_t most_spare_numbers = 1024;

/// Whether a trace copies this argument instead of sharing it.
bool is_plain_number(const Node& owner) { return owner.layout.rank() == 0 && !owner.remote; }

struct FusionTrace : Trace {
  FusionTrace() : Trace(Planning::at_first_sight) {}
};

}  // namespace

Trace& this_trace() { return PerThread<Trace>::get(); }
Trace& fusion_trace() { return PerThread<FusionTrace>::get(); }

/// After this, appending one instruction and finishing the key cannot fail.
[[gnu::noinline]] void Trace::make_room() {
  const std::size_t buffers = std::bit_ceil(buffers_.size() + 4 * Launch::most_views);
  if (arguments_.size() < 2 * buffers) {
    const std::vector<Argument> old = std::exchange(arguments_, std::vector<Argument>(2 * buffers));
    for (const Argument& argument : old) {
      if (argument.run == run_) find_argument(argument.owner) = argument;
    }
  }
  buffers_.reserve(buffers);
  spare_numbers_.reserve(most_spare_numbers);
  while (spare_numbers_.size() < Launch::most_views) spare_numbers_.push_back(scalar(0.0));
  offsets_.reserve(std::bit_ceil(offsets_.size() + Launch::most_views));
  words_.resize(
      std::max(words_.size(),
               std::bit_ceil(word_count_ + 2 * KeyWriter::most_words_per_instruction + buffers_.size())));
}

Trace::Argument& Trace::find_argument(const Node* owner) {
  const std::size_t mask = arguments_.size() - 1;
  std::size_t place = reinterpret_cast<std::uintptr_t>(owner) * 0x9e3779b97f4a7c15 >> 40;
  while (arguments_[place & mask].run == run_ && arguments_[place & mask].owner != owner) ++place;
  return arguments_[place & mask];
}

/// Sharing it would take two atomic instructions, which cost more than all the rest of an operand.
[[gnu::always_inline]] inline Array Trace::copy_number(Node& number) {
  Array copy = std::move(spare_numbers_.back());
  spare_numbers_.pop_back();
  copy->layout.dtype = number.layout.dtype;
  std::memcpy(copy->small.data(), number.memory(), sizeof(double));
  return copy;
}

[[gnu::always_inline]] inline void Trace::write_operand(KeyWriter& key, Node& node) {
  Node& owner = node.owner();
  Index flags = 0;
  int buffer = 0;
  if (owner.pending.load(std::memory_order_relaxed) == this) {
    buffer = owner.buffer;
  } else if (owner.layout.size == 1) {
    // A single number is never written over, so it does not matter whether it has been seen before.
    buffer = static_cast<int>(buffers_.size());
    buffers_.push_back(is_plain_number(owner) ? copy_number(owner) : share(owner));
    flags = KeyWriter::is_new;
  } else {
    Argument& argument = find_argument(&owner);
    if (argument.run != run_) {
      argument = {&owner, static_cast<int>(buffers_.size()), run_};
      buffers_.push_back(share(owner));
      flags = KeyWriter::is_new;
    }
    buffer = argument.buffer;
  }
  if (&node != &owner) {
    flags |= KeyWriter::is_view;
    if (!node.layout.dense || node.layout.size != owner.layout.size) {
      flags |= KeyWriter::has_offset;
      offsets_.push_back(node.offset);
    }
  }
  key.operand(buffer, flags);
  if ((flags & KeyWriter::is_new) != 0) key.layout(owner.layout);
  if (&node != &owner) key.layout(node.layout);
}

void Trace::append(const Kernel& kernel, std::span<const Input> in, std::span<const Array> results,
                   const Attributes& attributes) {
  // Another thread's trace runs before this one is locked, so that two cannot wait for each other.
  for (const Input input : in) {
    Pending* work =
        input.node == nullptr ? nullptr : input.node->owner().pending.load(std::memory_order_acquire);
    if (work != nullptr && work != this) work->run();
  }
  const std::lock_guard lock(lock_);
  const bool is_full = planning_ == Planning::on_repeat ? instructions_.is_due()
                                                        : instructions_.count() >= most_fused_instructions;
  if (is_full || instructions_done_ != 0) run_locked();
  if (word_count_ + KeyWriter::most_words_per_instruction + buffers_.size() + 2 > words_.size() ||
      buffers_.size() + Launch::most_views > buffers_.capacity() ||
      offsets_.size() + Launch::most_views > offsets_.capacity() || spare_numbers_.size() < in.size()) {
    make_room();
  }

  KeyWriter key(words_.data() + word_count_);
  key.instruction(kernel, in.size(), results.size(), attributes, era_);
  for (const Input input : in) {
    if (input.node == nullptr)
      key.operand(-1, 0);
    else
      write_operand(key, *input.node);
  }
  for (const Array& result : results) {
    key.layout(result->layout);
    result->buffer = static_cast<int>(buffers_.size());
    result->pending.store(this, std::memory_order_relaxed);
    result->retain(/*is_unseen=*/true);
    buffers_.emplace_back(result.get());
  }
  word_count_ = static_cast<std::size_t>(key.position() - words_.data());
  instructions_.note(kernel);
}

void Trace::fence() {
  const std::lock_guard lock(lock_);
  if (instructions_.count() != 0) ++era_;
}

Key Trace::finish_key() {
  KeyWriter key(words_.data() + word_count_);
  key.word(0);
  for (std::size_t first = 0; first < buffers_.size(); first += 64) {
    std::uint64_t held = 0;
    for (std::size_t i = first; i < std::min(first + 64, buffers_.size()); ++i) {
      held |= std::uint64_t{buffers_[i] && buffers_[i]->owners() > 1} << (i - first);
    }
    key.word(static_cast<Index>(held));
  }
  return {words_.data(), key.position()};
}

/// One kernel after another, as without `compile`, freeing each buffer after its last use.
void Trace::run_unplanned(Key key) {
  Graph& graph = unplanned_;
  graph.decode(key);
  last_uses_.resize(graph.buffers.size());
  const auto count = static_cast<int>(graph.instructions.size());
  for (int i = 0; i < count; ++i) {
    for (const Use& use : graph.all_uses(graph.instructions[i])) {
      if (use.present()) last_uses_[use.buffer] = i;
    }
  }
  for (int& i = instructions_done_; i < count; ++i) {
    const Instruction& instruction = graph.instructions[i];
    for (const Use& use : graph.outputs(instruction)) buffers_[use.buffer]->reserve();
    std::array<View, Launch::most_views> views;  // NOLINT(*-member-init)
    cpu::execute(*instruction.kernel, graph.launch_of(instruction, views, [&](const Use& use) {
      return buffers_[use.buffer]->memory() + (use.offset < 0 ? 0 : offsets_[use.offset]);
    }));
    for (const Use& use : graph.all_uses(instruction)) {
      if (use.present() && last_uses_[use.buffer] == i && !graph.buffers[use.buffer].is_held)
        buffers_[use.buffer] = {};
    }
  }
}

bool Trace::has_wanted_result() const {
  return std::any_of(buffers_.begin(), buffers_.end(), [&](const Array& buffer) {
    return buffer && buffer->owners() > 1 && buffer->pending.load(std::memory_order_relaxed) == this;
  });
}

void Trace::run_locked() {
  if (instructions_.count() == 0) return;
  const Key key = finish_key();
  const bool has_run = instructions_done_ == 0 && (run_elsewhere(key, buffers_, offsets_) ||
                                                   cache_.try_to_run(key, planning_, buffers_, offsets_));
  // Work that failed before, and that nobody waits for, must not fail again in the name of another call.
  if (!has_run && has_wanted_result()) run_unplanned(key);
  for (Array& buffer : buffers_) {
    if (!buffer) continue;
    if (buffer->pending.load(std::memory_order_relaxed) == this)
      buffer->pending.store(nullptr, std::memory_order_release);
    else if (is_plain_number(*buffer) && spare_numbers_.size() < most_spare_numbers)
      spare_numbers_.push_back(std::move(buffer));
  }
  buffers_.clear();
  offsets_.clear();
  word_count_ = 0;
  instructions_ = {};
  instructions_done_ = era_ = 0;
  if (++run_ == 0) {
    std::fill(arguments_.begin(), arguments_.end(), Argument{});
    run_ = 1;
  }
}

void Trace::run() {
  const std::lock_guard lock(lock_);
  run_locked();
}

void Trace::retire() {
  const std::lock_guard lock(lock_);
  cache_ = {};
  unplanned_ = {};
  spare_numbers_.clear();
}

}  // namespace gradtape::detail
