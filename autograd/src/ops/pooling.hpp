#pragma once

// Max pooling, for an op that includes it. Its attributes are a Window, and then the height and width of the
// output.

#include <gradtape/neural.hpp>

#include "tape/op.hpp"

namespace gradtape::detail {

/// An `Error` if `x` is not images, or the windows do not fit them.
Attributes max_pooling_attributes(const char* call, const Tensor& x, Size2 kernel, const Pooling& options);

/// The first operand's batch and channels, at the size of the output.
Layout pooled_layout(const Call& call);

/// For a floating `x`.
Tensor max_pooled(const Tensor& x, const Attributes& attributes);

}  // namespace gradtape::detail
