// What happens around a `forward`: the mode, the layer's name in errors, and the watch for layers
// that nobody registered.

#include <algorithm>
#include <gradtape/nn/module.hpp>
#include <utility>

#include "layers/naming.hpp"
#include "layers/output_shapes.hpp"

namespace gradtape::nn {
namespace {

struct CallingThread {
  const Module* running = nullptr;
  OutputShapes* shapes = nullptr;
  bool evaluating = false;
};
constinit thread_local CallingThread calling_thread;

/// An error that already names its layer, so that the modules around that one pass it on.
struct LayerError : Error {
  using Error::Error;
};

}  // namespace

EvaluationScope::EvaluationScope(bool enabled) : outer_(calling_thread.evaluating) {
  calling_thread.evaluating = outer_ || enabled;
}

EvaluationScope::~EvaluationScope() { calling_thread.evaluating = outer_; }

bool Module::training() const {
  return !calling_thread.evaluating && training_.load(std::memory_order_relaxed);
}

Tensor Module::forward(const Tensor& /*x*/) const {
  throw Error("forward(const Tensor&) const is not overridden");
}

Tensor Module::operator()(const Tensor& x) const {
  return as_call([&] { return forward(x); });
}

// `set_training` does not reach an unregistered layer, so one such as a Dropout follows its caller.
Module::Call::Call(const Module& module)
    : module_(&module), caller_(calling_thread.running), mode_(is_unregistered() && !caller_->training()) {
  if (is_unregistered()) caller_->note_unregistered(module);
  calling_thread.running = module_;
}

Module::Call::~Call() { calling_thread.running = caller_; }

bool Module::Call::is_unregistered() const {
  return caller_ != nullptr && caller_ != module_ && module_->path_.empty();
}

void Module::Call::produced(const Tensor& output) const {
  if (calling_thread.shapes != nullptr && output.defined())
    (*calling_thread.shapes)[module_] = output.shape();
}

OutputShapes output_shapes(const Module& module, const Tensor& input) {
  struct Recording {
    OutputShapes shapes;
    OutputShapes* outer = std::exchange(calling_thread.shapes, &shapes);
    ~Recording() { calling_thread.shapes = outer; }
  } recording;
  const EvaluationScope evaluation;
  module(input);
  return recording.shapes;
}

bool is_noting_output_shapes() { return calling_thread.shapes != nullptr; }

std::string Module::label() const {
  return path_.empty() ? type_name() : fmt::format("layer {} ({})", path_, type_name());
}

void Module::rethrow_named(const Error& error) const {
  if (typeid(error) != typeid(Error)) throw;
  throw LayerError(fmt::format("{}: {}", label(), error.what()));
}

bool Module::has_parameter(bool trainable_only) const {
  const auto counts = [&](const Owned& owned) {
    return owned.parameter->defined() && (!trainable_only || owned.parameter->trainable());
  };
  const auto holds_one = [&](const Child& child) { return child.module->has_parameter(trainable_only); };
  return std::any_of(owned_.begin(), owned_.end(), counts) ||
         std::any_of(children_.begin(), children_.end(), holds_one);
}

// A module may be run before or after its parameters are asked for, so both events are noted, and
// the later one throws.
void Module::note_unregistered(const Module& layer) const {
  if (!layer.has_parameter(/*trainable_only=*/false)) return;
  saving_audit_.unregistered = &typeid(layer);
  if (layer.has_parameter(/*trainable_only=*/true)) training_audit_.unregistered = &typeid(layer);
  enforce(training_audit_);
  enforce(saving_audit_);
}

void Module::note_use(bool saving) const {
  visit([&](const Module& module, const std::string& /*path*/) {
    Audit& audit = saving ? module.saving_audit_ : module.training_audit_;
    audit.used = true;
    module.enforce(audit);
  });
}

void Module::enforce(const Audit& audit) const {
  const std::type_info* layer = audit.unregistered;
  if (!audit.used || layer == nullptr) return;
  throw LayerError(fmt::format(
      "{0}: forward uses a {1} that no module registered, so it would be neither trained nor saved; "
      "declare it as `{1}& layer = add(\"layer\", {1}(...))`",
      label(), short_name(*layer)));
}

}  // namespace gradtape::nn
