#pragma once

// What layer and batch normalisation share. Operands: x, and an optional weight and bias. The last attribute
// is epsilon.

#include <gradtape/neural.hpp>

#include "tape/rules.hpp"

namespace gradtape::detail {

inline double epsilon_among(const Attributes& attributes) { return attributes.real(attributes.size() - 1); }

/// The shape in which a vector with an element for each channel broadcasts against [batch, channels, ...].
inline Shape channel_vector_shape(const Shape& x) {
  Shape shape{x[1]};
  while (shape.size() < x.size() - 1) shape.push_back(1);
  return shape;
}

/// The definition of both: normalises over `axes`, and scales and shifts by vectors seen in `vector_shape`.
BatchNormalized normalize(const Call& call, const Shape& axes, const Shape& vector_shape);

/// From the blocks' sums [blocks, 2, columns], gives the bias and the weight their gradients.
Tensor give_column_sums(const Reverse& r, const Array& block_sums);

/// Checks that the weight and the bias fit `axis` of `x`, and applies `op`.
void apply_norm(const Op& op, const Tensor& x, int axis, const Tensor& weight, const Tensor& bias,
                const Attributes& attributes, std::span<Tensor> results);

}  // namespace gradtape::detail
