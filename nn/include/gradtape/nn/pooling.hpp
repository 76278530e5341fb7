#pragma once

// Pooling over [batch, channels, height, width] or, for the 1d layers, [batch, channels, length].

#include <gradtape/neural.hpp>
#include <gradtape/nn/module.hpp>

namespace gradtape::nn {

/// `stride` (by default the kernel's size), `padding` and `ceil_mode`.
using PoolOptions = Pooling;

/// What the layers with a sliding window share.
class WindowPool : public Module {
 public:
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

 protected:
  using Op = Tensor (*)(const Tensor&, Size2, const Pooling&);
  WindowPool(const char* call, Op op, int axes, Size2 kernel, PoolOptions options);
  WindowPool(WindowPool&&) noexcept = default;
  WindowPool& operator=(WindowPool&&) noexcept = default;

 private:
  friend struct Shortcuts;

  Op op_;
  int axes_;
  Size2 kernel_;
  Pooling pooling_;
};

/// The largest element of each window.
struct MaxPool2d : WindowPool {
  explicit MaxPool2d(Size2 kernel, PoolOptions options = {});
};
struct MaxPool1d : WindowPool {
  explicit MaxPool1d(std::int64_t kernel, PoolOptions options = {});
};

/// The mean of each window, with padding counted as zeros.
struct AvgPool2d : WindowPool {
  explicit AvgPool2d(Size2 kernel, PoolOptions options = {});
};
struct AvgPool1d : WindowPool {
  explicit AvgPool1d(std::int64_t kernel, PoolOptions options = {});
};

/// The means of windows chosen to give an output of `size`. A size of 1 averages each channel.
class AdaptiveAvgPool2d : public Module {
 public:
  explicit AdaptiveAvgPool2d(Size2 size);
  [[nodiscard]] Tensor forward(const Tensor& x) const override;

 private:
  Size2 size_;
};

}  // namespace gradtape::nn
