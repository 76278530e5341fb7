#pragma once

#include <gradtape/nn/module.hpp>

namespace gradtape::nn {

/// Runs neighbouring layers of a `Sequential` together, where that takes less work. Nobody can ask for what
/// would have passed between them, or for a gradient by it.
struct Shortcuts {
  /// A layer and the next two, which are null past the end.
  using Layers = std::array<const Module*, 3>;
  struct Taken {
    Tensor output;
    int layers = 0;  ///< 0 if there is no shortcut
  };

  static bool may_end_with(const Module& layer);
  static Taken take(const Layers& layers, const Tensor& x);

 private:
  static Taken pool_first(const Layers& layers, const Tensor& images);
  static Taken look_up_gates(const Layers& layers, const Tensor& indices);
};

}  // namespace gradtape::nn
