#pragma once

#include <gradtape/nn/module.hpp>
#include <map>

namespace gradtape::nn {

using OutputShapes = std::map<const Module*, Shape>;

/// Runs `module` in evaluation mode, and returns the shape that each layer last gave.
[[nodiscard]] OutputShapes output_shapes(const Module& module, const Tensor& input);

/// Whether that is running on this thread, so that each layer must be called by itself.
[[nodiscard]] bool is_noting_output_shapes();

}  // namespace gradtape::nn
