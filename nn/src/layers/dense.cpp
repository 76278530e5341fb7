#include <gradtape/creation.hpp>
#include <gradtape/indexing.hpp>
#include <gradtape/linalg.hpp>
#include <gradtape/nn/dense.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/random.hpp>
#include <gradtape/shaping.hpp>
#include <gradtape/tape.hpp>

#include "checks/arguments.hpp"
#include "checks/values.hpp"
#include "layers/layer_parts.hpp"

namespace gradtape::nn {

Dense::Dense(std::int64_t in, std::int64_t out, DenseOptions options)
    : weight(add("weight",
                 default_parameter(
                     {checks::positive("Dense", "out", out), checks::positive("Dense", "in", in)}, in))),
      bias(add("bias", default_parameter({out}, in, options.bias))) {}

Tensor Dense::forward(const Tensor& x) const {
  const Tensor w = weight;
  expect_features(x, w.shape(-1));
  return linear(x, w, bias);
}

Embedding::Embedding(std::int64_t count, std::int64_t width, EmbeddingOptions options)
    : weight(add("weight", Parameter(randn({checks::positive("Embedding", "count", count),
                                            checks::positive("Embedding", "width", width)})))),
      options_(options) {
  if (!options.padding_index) return;
  const std::int64_t row = *options.padding_index;
  checks::argument(row >= 0 && row < count, "Embedding", "padding_index", "in [0, count)", row);
  weight.assign(with_slice(weight.value(), 0, row, row + 1, zeros({})));
}

Tensor Embedding::forward(const Tensor& x) const {
  if (x.dtype() != DType::int64 && x.dtype() != DType::uint8) {
    throw Error(fmt::format("expected integer indices, got {}; convert them with astype", x.dtype()));
  }
  const Tensor w = weight;
  // `take` alone would count a negative index from the end.
  return without_padding_gradient(
      take(w, checks::within(x, {"an index", 0, static_cast<double>(w.shape(0) - 1)})), x);
}

Tensor Embedding::without_padding_gradient(const Tensor& rows, const Tensor& indices) const {
  if (!options_.padding_index) return rows;
  return where(expand_dims(astype(indices, DType::int64) == *options_.padding_index, -1), stop_gradient(rows),
               rows);
}

}  // namespace gradtape::nn
