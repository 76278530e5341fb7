#pragma once

// The one way to run a kernel: at once or, inside `compile` or a `Fusion`, later.

#include <initializer_list>
#include <limits>
#include <span>

#include "core/array.hpp"
#include "core/kernel.hpp"
#include "cpu/kernel_set.hpp"

namespace gradtape::detail {

using cpu::NamedKernel;

/// A borrowed operand of a kernel. An empty one is absent.
struct Input {
  Input() = default;
  Input(const Array& array) : node(array.get()) {}
  Input(const Tensor& x) : node(x.array().get()) {}
  Node* node = nullptr;
};

class Trace;
class LaunchObserver;

/// Putting off a result of this many elements would cost more than fusion could save, so it is computed at
/// once, unless it has to wait for an operand. Tests lower this, to send their small tensors through the
/// planner.
inline constinit std::atomic<Index> most_elements_at_once{1024};
/// The same in a `Fusion`, which plans each program at first sight. A larger result outgrows a core's cache.
inline constinit std::atomic<Index> most_unfused_elements{Index{1} << 17};

inline bool is_pending(Node& node) { return node.owner().pending.load(std::memory_order_acquire) != nullptr; }

/// What happens to this thread's launches.
struct Launcher {
  Trace* trace = nullptr;  ///< null outside `compile`
  LaunchObserver* observer = nullptr;
  Index most_at_once = std::numeric_limits<Index>::max();
  int depth = 0;                ///< of calls to compiled functions
  int fusions = 0;              ///< that are open
  bool has_fused_work = false;  ///< whether they have put anything off

  /// Whether a result of `size` elements is put off, even though its operands are ready.
  [[nodiscard, gnu::always_inline]] bool defers(Index size) const { return size > most_at_once; }
  /// Whether such a launch is neither put off nor watched, and can only go to the CPU.
  [[nodiscard, gnu::always_inline]] bool is_direct(Index size) const {
    return !defers(size) && observer == nullptr && !has_accelerator();
  }
};
inline constinit thread_local Launcher launcher;

/// While one lives outside `compile`, large launches that are bound by memory are put off, so that a run of
/// them passes over it once. They run when any other large launch comes, or the outermost one ends.
class Fusion {
 public:
  Fusion();
  Fusion(const Fusion&) = delete;
  Fusion& operator=(const Fusion&) = delete;
  ~Fusion();
  /// Ends it early, where a failure to allocate can still be thrown.
  void finish();

 private:
  bool open_ = true;
};

/// Fills `results`, which are fresh from `unreserved` and dense.
void launch(const Kernel& kernel, std::span<const Input> in, std::span<const Array> results,
            const Attributes& attributes);

/// The same on the CPU, at once and unwatched.
void launch_on_cpu(const Kernel& kernel, std::span<const Input> in, std::span<const Array> results,
                   const Attributes& attributes);

inline Array launch(const Kernel& kernel, std::span<const Input> in, const Layout& layout,
                    const Attributes& attributes = {}) {
  Array result = unreserved(layout);
  launch(kernel, in, std::span(&result, 1), attributes);
  return result;
}

inline Array launch(const Kernel& kernel, std::initializer_list<Input> in, const Layout& layout,
                    const Attributes& attributes = {}) {
  return launch(kernel, std::span(in.begin(), in.size()), layout, attributes);
}

/// For several results: `auto [y, scale] = launch_several(kernel, {x}, {}, layout, other_layout);`
template <std::same_as<Layout>... Layouts>
std::array<Array, sizeof...(Layouts)> launch_several(const Kernel& kernel, std::initializer_list<Input> in,
                                                     const Attributes& attributes,
                                                     const Layouts&... layouts) {
  std::array<Array, sizeof...(Layouts)> results{unreserved(layouts)...};
  launch(kernel, std::span(in.begin(), in.size()), std::span<const Array>(results), attributes);
  return results;
}

/// Whether nobody else can see the memory of `array`. Work that is put off sees its results.
inline bool is_unshared(const Array& array) {
  return array->owners() == 1 && !array->base && array->batch == 0;
}
/// A direct launch of a pointwise kernel whose result is its first operand, which is unshared.
void launch_in_place(const Kernel& kernel, const Array& target, const Array& other);

/// While one lives, it is told of every launch on its thread.
class LaunchObserver {
 public:
  LaunchObserver();
  LaunchObserver(const LaunchObserver&) = delete;
  LaunchObserver& operator=(const LaunchObserver&) = delete;

  virtual void observe(const Kernel& kernel, std::span<const Input> in, std::span<const Array> results,
                       const Attributes& attributes) = 0;
  [[nodiscard]] LaunchObserver* outer() const { return outer_; }

 protected:
  ~LaunchObserver();

 private:
  LaunchObserver* outer_;
};

/// `compile` neither merges later launches with earlier ones nor moves them ahead of this point.
void fence();

}  // namespace gradtape::detail
