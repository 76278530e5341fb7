#include "layers/shortcuts.hpp"

#include <gradtape/creation.hpp>
#include <gradtape/nn/activations.hpp>
#include <gradtape/nn/dense.hpp>
#include <gradtape/nn/normalization.hpp>
#include <gradtape/nn/pooling.hpp>
#include <gradtape/nn/recurrent.hpp>
#include <gradtape/pointwise.hpp>

#include "layers/output_shapes.hpp"

namespace gradtape::nn {
namespace {

/// Null for any other class, even a derived one, whose `forward` may differ.
template <class Layer>
const Layer* exactly(const Module* layer) {
  return layer != nullptr && typeid(*layer) == typeid(Layer) ? static_cast<const Layer*>(layer) : nullptr;
}

}  // namespace

bool Shortcuts::may_end_with(const Module& layer) {
  return exactly<MaxPool2d>(&layer) != nullptr || exactly<LSTM>(&layer) != nullptr ||
         exactly<GRU>(&layer) != nullptr;
}

Shortcuts::Taken Shortcuts::take(const Layers& layers, const Tensor& x) {
  if (layers[1] == nullptr || !x.defined()) return {};
  const bool are_indices = !is_floating(x.dtype());
  if ((!are_indices && x.ndim() != 4) || is_noting_output_shapes()) return {};
  try {
    return are_indices ? look_up_gates(layers, x) : pool_first(layers, x);
  } catch (const Error&) {
    return {};  // one at a time, the layers will say which of them is at fault
  }
}

/// `ReLU` keeps the order of its inputs, so it can wait until the pooling has left fewer of them.
Shortcuts::Taken Shortcuts::pool_first(const Layers& layers, const Tensor& images) {
  const auto* norm = exactly<BatchNorm>(layers[0]);
  int next = norm == nullptr ? 0 : 1;
  const bool rectifies = exactly<ReLU>(layers[next]) != nullptr;
  const auto* pool = exactly<MaxPool2d>(layers[rectifies ? ++next : next]);
  if (pool == nullptr || next == 0 || (norm != nullptr && !norm->training())) return {};
  const auto normalize = [&] {
    return batch_norm_max_pool2d(images, norm->weight, norm->bias, pool->kernel_, pool->pooling_,
                                 norm->options_.epsilon);
  };
  if (norm != nullptr && images.shape(1) != norm->running_mean.shape()[0]) return {};
  const Tensor pooled = norm == nullptr ? pool->forward(images) : norm->train_on(images, normalize);
  return {rectifies ? relu(pooled) : pooled, next + 1};
}

Shortcuts::Taken Shortcuts::look_up_gates(const Layers& layers, const Tensor& indices) {
  const auto* embedding = exactly<Embedding>(layers[0]);
  const Recurrent* recurrent = exactly<LSTM>(layers[1]);
  if (recurrent == nullptr) recurrent = exactly<GRU>(layers[1]);
  if (embedding == nullptr || recurrent == nullptr) return {};
  const Shape shape = embedding->weight.shape();
  if (shape[0] > indices.size()) return {};
  Tensor table = embedding->weight;
  if (embedding->options_.padding_index) table = embedding->without_padding_gradient(table, arange(shape[0]));
  return {recurrent->run(indices, {}, {}, nullptr, table), 2};
}

}  // namespace gradtape::nn
