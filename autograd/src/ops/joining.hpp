#pragma once

#include <gradtape/tensor.hpp>
#include <span>

namespace gradtape::detail {

/// `concat`, for parts in any container.
Tensor concatenated(std::span<const Tensor> parts, Axis axis);

}  // namespace gradtape::detail
