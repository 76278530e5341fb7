#pragma once

#include <gradtape/nn/module.hpp>
#include <optional>

namespace gradtape::nn {

struct DenseOptions {
  bool bias = true;
};

/// `x · weightᵀ + bias`, from [..., in] to [..., out]. Both start uniform on ±1 / sqrt(in).
class Dense : public Module {
 public:
  Dense(std::int64_t in, std::int64_t out, DenseOptions options = {});
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  Parameter& weight;  ///< [out, in]
  Parameter& bias;    ///< [out], or an empty handle
};

struct EmbeddingOptions {
  std::optional<std::int64_t> padding_index = {};  ///< a row that starts as zeros and has no gradient
};

/// Looks up a row of `weight` for each integer in [0, count): from [...] to [..., width].
class Embedding : public Module {
 public:
  Embedding(std::int64_t count, std::int64_t width, EmbeddingOptions options = {});
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

  Parameter& weight;  ///< [count, width], at first standard normal

 private:
  friend struct Shortcuts;
  /// `rows`, which are those of `weight` at `indices`, with no gradient through the padding's.
  [[nodiscard]] Tensor without_padding_gradient(const Tensor& rows, const Tensor& indices) const;

  EmbeddingOptions options_;
};

}  // namespace gradtape::nn
