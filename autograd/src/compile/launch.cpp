#include "compile/launch.hpp"

#include <algorithm>
#include <gradtape/compile.hpp>

#include "compile/accelerator.hpp"
#include "compile/trace.hpp"
#include "cpu/execute.hpp"

namespace gradtape::detail {
namespace {

/// A result this large is computed at once, so that a failure to allocate it is raised by its op.
constexpr Index most_deferred_elements = Index{1} << 27;

[[gnu::noinline]] bool has_remote(std::span<const Input> in) {
  return std::any_of(in.begin(), in.end(),
                     [](Input input) { return input.node != nullptr && is_remote(*input.node); });
}

bool is_put_off(const Launcher& state, const Kernel& kernel, std::span<const Input> in, Index size) {
  if (state.defers(size)) return size <= most_deferred_elements;
  // Even small weights are best packed by a program, which does so once for all their products.
  if (kernel.prepares && state.trace != nullptr && state.defers(16 * size)) return true;
  return (state.trace != nullptr || state.has_fused_work) &&
         std::any_of(in.begin(), in.end(),
                     [](Input input) { return input.node != nullptr && is_pending(*input.node); });
}

/// What the open scopes call for.
Index most_at_once_in(const Launcher& state) {
  if (state.depth != 0) return most_elements_at_once.load(std::memory_order_relaxed);
  return state.fusions != 0 ? most_unfused_elements.load(std::memory_order_relaxed) : Launcher().most_at_once;
}

/// For a scope that ends while an exception is on its way.
template <class Scope>
void finish_quietly(Scope& scope) {
  try {
    scope.finish();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // Out of memory. The work stays pending, and runs when one of its results is needed.
  }
}

bool gains_by_fusion(const Kernel& kernel, std::span<const Input> in, std::span<const Array> results,
                     const Attributes& attributes) {
  if (kernel.is_pointwise() || kernel.prepares) return true;
  std::array<View, Launch::most_views> views{};
  View* next = views.data();
  for (const Input input : in) next++->layout = input.node == nullptr ? nullptr : &input.node->layout;
  for (const Array& result : results) next++->layout = &result->layout;
  const Launch launch{{views.data(), in.size()}, {views.data() + in.size(), results.size()}, attributes};
  const Work work = kernel.work(launch);
  return (work.row_inputs != 0 || work.row_outputs) && cpu::is_memory_bound(work, launch);
}

void run_fused_work() {
  if (std::exchange(launcher.has_fused_work, false)) fusion_trace().run();
}

[[gnu::noinline]] void launch_in_fusion(const Kernel& kernel, std::span<const Input> in,
                                        std::span<const Array> results, const Attributes& attributes) {
  if (gains_by_fusion(kernel, in, results, attributes)) {
    launcher.has_fused_work = true;
    return fusion_trace().append(kernel, in, results, attributes);
  }
  run_fused_work();
  launch_on_cpu(kernel, in, results, attributes);
}

/// At once, but as a program, since only the planner streams a result past the cache.
[[gnu::noinline]] void launch_streamed(const Kernel& kernel, std::span<const Input> in,
                                       std::span<const Array> results, const Attributes& attributes) {
  for (const Array& result : results) result->reserve();
  launch_in_fusion(kernel, in, results, attributes);
  run_fused_work();
}

}  // namespace

void launch_on_cpu(const Kernel& kernel, std::span<const Input> in, std::span<const Array> results,
                   const Attributes& attributes) {
  std::array<View, Launch::most_views> views;  // NOLINT(*-member-init)
  View* next = views.data();
  for (const Input input : in) {
    *next++ = input.node == nullptr ? View{nullptr, nullptr} : View{&input.node->layout, input.node->data()};
  }
  for (const Array& result : results) {
    result->reserve();
    *next++ = {&result->layout, result->memory()};
  }
  cpu::execute(kernel, {{views.data(), in.size()}, {views.data() + in.size(), results.size()}, attributes});
}

void launch(const Kernel& kernel, std::span<const Input> in, std::span<const Array> results,
            const Attributes& attributes) {
  const Launcher& state = launcher;
  if (has_accelerator() && has_remote(in)) [[unlikely]] {
    accelerator.load()->launch(kernel, in, results, attributes);
  } else if (is_put_off(state, kernel, in, results[0]->layout.size)) {
    if (state.trace != nullptr)
      state.trace->append(kernel, in, results, attributes);
    else
      launch_in_fusion(kernel, in, results, attributes);
  } else if (results[0]->layout.bytes() >= Passes().least_streamed_bytes) [[unlikely]] {
    launch_streamed(kernel, in, results, attributes);
  } else {
    launch_on_cpu(kernel, in, results, attributes);
  }
  for (LaunchObserver* observer = state.observer; observer != nullptr; observer = observer->outer()) {
    observer->observe(kernel, in, results, attributes);
  }
}

void launch_in_place(const Kernel& kernel, const Array& target, const Array& other) {
  const std::array views{View{&target->layout, target->data()}, View{&other->layout, other->data()}};
  cpu::execute(kernel, {views, std::span(views).first(1), {}});
}

LaunchObserver::LaunchObserver() : outer_(std::exchange(launcher.observer, this)) {}

LaunchObserver::~LaunchObserver() { launcher.observer = outer_; }

void fence() {
  if (launcher.has_fused_work) fusion_trace().fence();
  if (launcher.trace == nullptr) return;
  launcher.trace->fence();
  if (has_accelerator()) accelerator.load()->trace().fence();
}

Deferral::Deferral() {
  launcher.trace = &this_trace();
  ++launcher.depth;
  launcher.most_at_once = most_at_once_in(launcher);
}

void Deferral::finish() {
  open_ = false;
  if (--launcher.depth != 0) return;
  launcher.most_at_once = most_at_once_in(launcher);
  std::exchange(launcher.trace, nullptr)->run();
  if (has_accelerator()) accelerator.load()->trace().run();
}

Deferral::~Deferral() {
  if (open_) finish_quietly(*this);
}

Fusion::Fusion() {
  ++launcher.fusions;
  launcher.most_at_once = most_at_once_in(launcher);
}

void Fusion::finish() {
  open_ = false;
  if (--launcher.fusions != 0) return;
  launcher.most_at_once = most_at_once_in(launcher);
  run_fused_work();
}

Fusion::~Fusion() {
  if (open_) finish_quietly(*this);
}

}  // namespace gradtape::detail
