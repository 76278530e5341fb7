// Where tensors, `apply` and `launch` meet the device.

#include <algorithm>
#include <gradtape/runtime.hpp>
#include <unordered_map>

#include "compile/accelerator.hpp"
#include "core/fail.hpp"
#include "core/per_thread.hpp"
#include "cuda/device_trace.hpp"
#include "cuda/expressions.hpp"
#include "cuda/memory.hpp"
#include "cuda/products.hpp"
#include "tape/rules.hpp"

namespace gradtape {
namespace detail::cuda {
namespace {

/// To the other device. The sweeps move each derivative to the device of its value.
constinit Op move_op{
    .name = "to",
    .evaluate = [](const Call& call) { call.give(moved(call.in[0].array())); },
    .reverse = [](const Reverse& r) { r.give(0, r.grad()); },
    .reads = each_reads(reads_nothing),
    .forward = [](const Tangent& t) { t.give(t.of(0)); },
    .batch = batch_leading_axes,
};

/// Numbers, indices, labels and masks are sent to the device as they are needed. The rows of a vmap are
/// judged together, when the op is applied to them.
bool must_be_moved(const Tensor& x) {
  if (!x.defined() || x.array()->batch != 0 || is_remote(*x.array())) return false;
  const Layout& layout = x.array()->layout;
  return is_floating(layout.dtype) && layout.size > 1 && layout.strides != Strides{};
}

class BackEnd final : public Accelerator {
 public:
  BackEnd() {
    const std::map<std::string_view, Evaluate> by_name{{"matmul", evaluate_matmul},
                                                       {"conv2d", evaluate_convolution},
                                                       {"conv_transpose2d", evaluate_transposed_convolution},
                                                       {"conv2d_filter_gradient", evaluate_filter_gradient}};
    for (const Op* op : registered_ops()) {
      if (const auto found = by_name.find(op->name); found != by_name.end())
        replacements_[op] = found->second;
    }
  }

  [[nodiscard]] bool takes(const Call& call) const override {
    bool is_taken = false;
    for (int i = 0; i < call.in.size(); ++i)
      is_taken = is_taken || (call.in[i].defined() && is_remote(*call.in[i].array()));
    for (int i = 0; is_taken && i < call.in.size(); ++i) {
      if (!must_be_moved(call.in[i])) continue;
      fail(
          "{}: the operands are on different devices: the {} {} is on the cpu, and another on cuda; move one "
          "with `to`",
          call.op.name, call.layout(i).dtype, call.layout(i).shape);
    }
    return is_taken;
  }

  [[nodiscard]] bool needs_definition(const Op& op) const override {
    return op.definition != nullptr && twin_of(op.name) == nullptr && !replacements_.contains(&op);
  }

  void evaluate(const Call& call) override {
    const auto replacement = replacements_.find(&call.op);
    (replacement == replacements_.end() ? call.op.evaluate : replacement->second)(call);
    // Some ops, such as the decompositions, read their operands and work on the CPU.
    for (Tensor& result : call.out) {
      if (&call.op != &move_op && result.defined() && !is_remote(*result.array()))
        result = Tensor(moved(result.array()));
    }
  }

  void launch(const Kernel& kernel, std::span<const Input> in, std::span<const Array> results,
              const Attributes& attributes) override {
    DeviceTrace& own = trace();
    own.recover();
    for (const Array& result : results) Resident::attach(*result);
    if (expression_of(kernel).empty() && twin_of(kernel.name) == nullptr)
      return launch_on_cpu(kernel, in, results, attributes);
    own.append(kernel, in, results, attributes);
    if (launcher.depth == 0) own.run();
  }

  [[nodiscard]] DeviceTrace& trace() override { return PerThread<DeviceTrace>::get(); }

 private:
  using Evaluate = void (*)(const Call&);
  std::unordered_map<const Op*, Evaluate> replacements_;
};

/// An `Error` if there is no device.
BackEnd& back_end() {
  gpu();
  static BackEnd& one = *new BackEnd;
  accelerator = &one;
  return one;
}

}  // namespace
}  // namespace detail::cuda

Tensor Tensor::to(Device device) const {
  if (device == this->device()) return *this;
  detail::cuda::back_end().trace().recover();
  return detail::apply(detail::cuda::move_op, {*this});
}

bool is_available(Device device) {
  try {
    if (device == Device::cuda) detail::cuda::gpu();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void synchronize(Device device) {
  if (device != Device::cuda) return;
  detail::cuda::back_end().trace().run();
  detail::cuda::gpu().wait();
}

}  // namespace gradtape
