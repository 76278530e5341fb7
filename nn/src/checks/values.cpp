#include "checks/values.hpp"

#include <gradtape/custom_op.hpp>
#include <gradtape/format.hpp>
#include <gradtape/reductions.hpp>
#include <gradtape/shaping.hpp>
#include <gradtape/tape.hpp>

namespace gradtape::nn::checks {
namespace {

template <class T>
void scan_range(std::span<const T> values, const Allowed& allowed) {
  for (const T value : values) {
    const auto number = static_cast<double>(value);
    if (!(number < allowed.low || number > allowed.high)) continue;
    if (allowed.also && number == static_cast<double>(*allowed.also)) continue;
    throw Error(fmt::format("{} must be in [{}, {}], got {}{}", allowed.what, allowed.low, allowed.high,
                            value, allowed.mend));
  }
}

/// Inside `vmap` a value that differs by row cannot be read, except by a custom op.
template <class T>
std::optional<std::span<const T>> view_unless_batched(const Tensor& x) {
  try {
    return x.view<T>();
  } catch (const Error&) {
    return {};
  }
}

/// A quicker test for many numbers. It may be false though they are all allowed.
template <class T>
bool extremes_are_within(const Tensor& x, const Allowed& allowed) {
  const Tensor extremes = stack({min(x), max(x)});
  const auto values = view_unless_batched<T>(extremes);
  return values && values->front() >= allowed.low && values->back() <= allowed.high;
}

}  // namespace

Tensor within(const Tensor& x, const Allowed& allowed) {
  return with_element_type(x.dtype(), [&]<class T>(T) {
    if (x.size() > 1024 && extremes_are_within<T>(stop_gradient(x), allowed)) return x;
    if (const auto values = view_unless_batched<T>(x)) {
      scan_range(*values, allowed);
      return x;
    }
    const auto scan_row = [allowed](const Tensors& in) {
      scan_range(in[0].view<T>(), allowed);
      return in[0];
    };
    const auto pass_on = [](const Tensors&, const Tensor&, const Tensor& g) { return Tensors{g}; };
    return custom_op("range check", Forward(scan_row), Backward(pass_on))(x);
  });
}

}  // namespace gradtape::nn::checks
