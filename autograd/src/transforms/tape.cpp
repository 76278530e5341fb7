#include <gradtape/creation.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/tape.hpp>
#include <gradtape/transforms.hpp>

#include "core/fail.hpp"
#include "ops/terms.hpp"
#include "tape/recorder.hpp"
#include "transforms/dot.hpp"
#include "transforms/sweep.hpp"

namespace gradtape {

using namespace detail;

namespace {

const Scope& open_scope(const char* call, std::uint64_t id) {
  const Scope* scope = recorder().find(id);
  if (scope == nullptr || scope->hidden != 0 || scope->sealed_by != nullptr) {
    fail(
        "{}: this tape has ended (backward ends it, as does the end of a tape around it), or was opened on "
        "another thread; create a new Tape for each pass",
        call);
  }
  return *scope;
}

/// Ends a tape now, and drops its records once its last sweep is over.
class EndedTape {
 public:
  explicit EndedTape(const Scope& tape) : first_slot_(tape.first_slot) { recorder().close(tape.id); }
  EndedTape(const EndedTape&) = delete;
  EndedTape& operator=(const EndedTape&) = delete;
  ~EndedTape() { recorder().drop_unneeded(first_slot_); }

 private:
  std::uint32_t first_slot_;
};

/// Whether tape `outer` has recorded anything since the one inside it was opened.
bool has_records_inside(std::uint64_t outer, const Scope& inner) {
  const Records& records = recorder().records;
  for (std::uint32_t slot = inner.first_slot; slot < records.end(); ++slot) {
    if (records[slot].output.tag().tape == outer) return true;
  }
  return false;
}

bool is_on(const Scope& tape, const Tensor& x) { return is_tracked(x) && x.tag().slot >= tape.first_slot; }

/// The slot of `y`, which must be one number that was computed on `tape`.
std::uint32_t slot_of_result(const char* call, const char* noun, const Scope& tape, const Tensor& y) {
  const Layout& layout = layout_of(y, call);
  if (layout.size != 1)
    fail("{}: the {} must be one number, but has shape {}; take its sum or mean", call, noun, layout.shape);
  if (!is_floating(layout.dtype)) fail("{}: the {} must be floating, but is {}", call, noun, layout.dtype);
  if (!is_on(tape, y)) {
    fail(
        "{}: the {} was not computed on this tape; create the Tape before calling the model, and use a "
        "trainable Parameter or the result of watch",
        call, noun);
  }
  return y.tag().slot;
}

/// The gradient of `y` by the sum of the slots from `first` on for which `is_source` is true. Those
/// are like `model`.
template <class IsSource>
Tensor gradient_by(const Scope& tape, const Tensor& y, std::uint32_t first, IsSource is_source,
                   const Tensor& model) {
  const std::uint32_t last = slot_of_result("gradient", "value", tape, y);
  const Records& records = recorder().records;
  Tensor total;
  if (first <= last) {
    ReverseSweep sweep(records, first, last + 1);
    PoolVector<std::uint32_t> sources;
    for (std::uint32_t slot = last + 1; slot-- > first;) {
      if (is_source(slot)) sweep.add_source(sources.emplace_back(slot));
    }
    sweep.gather_parameters(sources);
    sweep.seed(last, ones_like(y));
    sweep.run();
    for (const std::uint32_t slot : sources) {
      if (sweep.at(slot).defined()) total = added_to(std::move(total), sweep.at(slot));
    }
  }
  if (!total.defined()) total = zeros_like(model);
  // A constant gradient is still a result of this tape, whose own gradient is rightly zero.
  if (is_on(tape, total)) return total;
  Tensor result = recorder().watch(total, tape.id);
  records[result.tag().slot].attributes = {};
  return result;
}

}  // namespace

Tape::Tape() : id_(recorder().open({})) {}

Tape::~Tape() {
  if (recorder().find(id_) == nullptr) return;
  // What this tape follows turns plain now, which would leave an inner tape with half of a graph.
  for (std::size_t i = recorder().scopes().size(); recorder().scopes()[--i].id != id_;) {
    const Scope inner = recorder().scopes()[i];
    if (inner.is_tape && has_records_inside(id_, inner)) recorder().close(inner.id);
  }
  const EndedTape ended(*recorder().find(id_));
}

Tensor Tape::watch(const Tensor& x) & {
  const Scope& tape = open_scope("watch", id_);
  if (!is_floating(layout_of(x, "watch").dtype))
    fail("watch: only floating tensors have gradients, but this one is {}", x.dtype());
  if (x.array()->batch > id_)
    fail(
        "watch: this tensor belongs to a vmap inside the tape; watch it before the vmap, or open a Tape "
        "inside");
  return recorder().watch(x, tape.id);
}

Tensor Tape::gradient(const Tensor& y, const Tensor& x) & {
  const Scope tape = open_scope("gradient", id_);
  layout_of(x, "gradient");
  if (!is_on(tape, x))
    fail("gradient: this tape does not follow x; use the result of `x = tape.watch(x)` to compute y");
  return gradient_by(
      tape, y, x.tag().slot, [&](std::uint32_t slot) { return slot == x.tag().slot; }, x);
}

Tensor Tape::gradient(const Tensor& y, const Parameter& parameter) & {
  if (const Tensor* stand_in = StandIns::find(parameter)) return gradient(y, *stand_in);
  const Scope tape = open_scope("gradient", id_);
  if (!parameter.trainable() || !is_floating(parameter.dtype()))
    fail("gradient: the parameter is not trainable, so no tape follows it");
  const Records& records = recorder().records;
  const auto reads_it = [&](std::uint32_t slot) { return records[slot].parameter.id() == parameter.id(); };
  return gradient_by(tape, y, tape.first_slot, reads_it, parameter.value());
}

Gradients Tape::backward(const Tensor& loss) & {
  Recorder& state = recorder();
  const Scope tape = open_scope("backward", id_);
  if (state.scopes().back().id != id_)
    fail("backward: a tape or vmap that was opened inside this tape is still open; end it first");
  const std::uint32_t last = slot_of_result("backward", "loss", tape, loss);

  const Records& records = state.records;
  ReverseSweep sweep(records, tape.first_slot, records.end());
  PoolVector<std::uint32_t> sources;
  sources.reserve(16);
  // With no tape around this one, a tag already says whether its op depends on this tape's sources.
  const bool tags_tell = state.scopes().size() == 1;
  for (std::uint32_t slot = records.end(); slot-- > tape.first_slot;) {
    const Record& record = records[slot];
    const bool is_watch = record.op == &watch_op;
    if (tags_tell && record.output.tag().tape == id_ &&
        (!is_watch || (!record.inputs.empty() && record.inputs[0].tag().tape == id_)))
      sweep.add_dependent(slot);
    if (!is_watch) continue;
    if (!record.parameter.defined() &&
        (record.attributes.size() == 0 || record.attributes[0] != static_cast<Index>(id_)))
      continue;
    sweep.add_source(slot);
    sources.push_back(slot);
  }
  sweep.gather_parameters(sources);
  sweep.seed(last, ones_like(loss));

  const EndedTape ended(tape);
  sweep.run(id_);
  Gradients gradients;
  gradients.parameters_.reserve(sources.size());
  for (const std::uint32_t slot : sources) {
    const Record& record = records[slot];
    if (!record.parameter.defined())
      gradients.watched_.push_back({record.output.tag(), sweep.at_or_zeros(slot)});
    else if (sweep.at(slot).defined())
      gradients.add(record.parameter, std::move(sweep.at(slot)));
  }
  return gradients;
}

std::string Tape::to_dot(const Tensor& y) const& {
  const Scope& tape = open_scope("to_dot", id_);
  layout_of(y, "to_dot");
  if (!is_on(tape, y)) fail("to_dot: the tensor was not computed on this tape");
  return records_as_dot(recorder().records, y.tag().slot);
}

}  // namespace gradtape
