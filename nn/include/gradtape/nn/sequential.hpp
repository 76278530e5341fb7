#pragma once

#include <gradtape/nn/module.hpp>

namespace gradtape::nn {

/// Layers that run one after another, named "0", "1", ...
///
///     nn::Sequential model(nn::Dense(784, 256), nn::ReLU());
///     nn::Dense& head = model.add(nn::Dense(256, 10));
///
/// Some neighbours are run together, which is faster and changes only the rounding: `BatchNorm` or `ReLU`
/// with a `MaxPool2d`, and `Embedding` with an `LSTM` or `GRU`.
class Sequential : public Module {
 public:
  Sequential() = default;
  template <std::derived_from<Module> First, std::derived_from<Module>... Rest>
  requires(sizeof...(Rest) > 0 || !std::derived_from<First, Sequential>) explicit Sequential(First first,
                                                                                             Rest... rest) {
    add(std::move(first));
    (add(std::move(rest)), ...);
  }

  /// Appends a layer, or a `std::unique_ptr` to one, and returns it at its lasting address.
  template <class M>
  auto& add(M layer) {
    return add(std::to_string(size()), std::move(layer));
  }
  /// The same, under a name of your own.
  template <class M>
  auto& add(std::string name, M layer) {
    auto& added = Module::add(std::move(name), std::move(layer));
    note(added);
    return added;
  }

  [[nodiscard]] Tensor forward(const Tensor& x) const override;
  /// Runs only the first `count` layers; negative leaves that many out at the end.
  [[nodiscard]] Tensor forward_first(const Tensor& x, std::int64_t count) const;

  [[nodiscard]] std::int64_t size() const { return static_cast<std::int64_t>(children().size()); }
  /// One layer; negative counts from the end. An `Error` if there is no such layer.
  [[nodiscard]] const Module& operator[](std::int64_t index) const { return layer(index); }
  [[nodiscard]] Module& operator[](std::int64_t index) { return layer(index); }

 private:
  [[nodiscard]] Module& layer(std::int64_t index) const;
  void note(const Module& added);
  void note(const Parameter& /*added*/) {}

  bool may_have_shortcuts_ = false;
};

}  // namespace gradtape::nn
