// The cross-entropy of a softmax against labels, along the last axis of a row-major array.

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/softmax_rows.hpp"

namespace gradtape::detail::cpu {
namespace {

/// Calls `f(T{}, row, start, length)` for each row of a row-major operand.
template <class F>
void for_each_softmax_row(const Launch& launch, Range rows, F f) {
  const Index length = launch.in[0].shape(-1);
  with_real_type(launch.in[0].dtype(), [&](auto type) {
    for (Index row = rows.begin; row < rows.end; ++row) f(type, row, row * length, length);
  });
}

bool is_ignored(const Launch& launch, Index label) {
  return launch.attributes.size() > 0 && label == launch.attributes[0];
}

/// Operands: logits, labels. Results: the losses, and each row's shift and inverse total. Attributes: any
/// ignored label.
void run_cross_entropy(const Launch& launch, Range rows) {
  for_each_softmax_row(launch, rows, [&]<class T>(T, Index row, Index start, Index length) {
    const T* x = launch.in[0].as<T>() + start;
    const Index label = launch.in[1].as<Index>()[row];
    const bool counts = !is_ignored(launch, label);
    const OneRow<T> logits{length};
    const T shift = counts ? softmax_shift(logits, x)[0] : 0;
    const T total = counts ? softmax_total(logits, x, shift)[0] : 0;
    launch.out[0].as<T>()[row] = counts ? (total == 0 ? 0 : std::log(total)) - (x[label] - shift) : 0;
    launch.out[1].as<T>()[2 * row] = shift;
    launch.out[1].as<T>()[2 * row + 1] = total == 0 ? 0 : 1 / total;
  });
}

Work cross_entropy_gradient_work(const Launch& launch) {
  return row_by_row(launch, launch.in[3].layout->contiguous ? 0b1111 : 0b0111, 32);
}

/// Operands: logits, labels, the scales, and the gradient by the losses, which may be one number broadcast.
void run_cross_entropy_gradient(const Launch& launch, Range rows) {
  for_each_softmax_row(launch, rows, [&]<class T>(T, Index row, Index start, Index length) {
    const T* x = launch.in[0].as<T>() + start;
    const T* scale = launch.in[2].as<T>() + 2 * row;
    const T grad = launch.in[3].as<T>()[launch.in[3].layout->contiguous ? row : 0];
    T* out = launch.out[0].as<T>() + start;
    if (scale[1] == 0 || grad == 0) return void(std::fill_n(out, length, T{}));
    const T shift = scale[0];
    const T factor = scale[1] * grad;
    for_each_piece<T>(
        length, [&](auto piece) { piece.store(out, exp_of_negative(piece(x, shift) - shift) * factor); });
    out[launch.in[1].as<Index>()[row]] -= grad;
  });
}

constexpr std::array cross_entropy_kernels{
    Kernel{"softmax_cross_entropy", [](const Launch& launch) { return row_by_row(launch, 0b11, 48); },
           run_cross_entropy},
    Kernel{"softmax_cross_entropy'", cross_entropy_gradient_work, run_cross_entropy_gradient},
};

}  // namespace

extern constinit Family cross_entropy_family{cross_entropy_kernels};

}  // namespace gradtape::detail::cpu
