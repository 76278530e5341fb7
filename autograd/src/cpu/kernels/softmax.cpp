// Softmax, its logarithm and their gradients, along the last axis of dense arrays that are laid out alike.

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/moves.hpp"
#include "cpu/kernels/softmax_rows.hpp"

namespace gradtape::detail::cpu {
namespace {

/// An array's memory as [outer, length, inner]. Rows that are short, or that lie across it, are copied side
/// by side.
struct RowsInMemory {
  explicit RowsInMemory(const View& x)
      : length(x.shape(-1)), inner(length == 1 ? x.size() : x.stride(-1)), count(x.size() / length) {}
  [[nodiscard]] bool go_side_by_side() const { return inner > 1 || (length <= 32 && count >= 8); }
  /// The vectors of rows that are copied at a time, so that memory is read in runs.
  [[nodiscard]] Index vectors() const {
    return std::clamp<Index>(std::min(inner / 16, 2048 / length), 1, 16);
  }
  Index length, inner, count;
};

Work softmax_work(const Launch& launch) {
  const RowsInMemory rows(launch.in[0]);
  Work work = row_by_row(launch, (1U << launch.in.size()) - 1, 48);
  if (!rows.go_side_by_side()) return work;
  work.grain = lanes<float>;
  work.scratch = launch.in.size() * rows.vectors() * rows.length * vector_bytes;
  if (rows.inner > 1 && rows.length > 1) work.row_inputs = work.row_outputs = false;
  return work;
}

/// Calls `f(rows, first operand, last operand, result)` over the whole range. The result may be the first
/// operand.
template <class T, class F>
void for_all_rows(const Launch& launch, Range range, F f) {
  const RowsInMemory shape(launch.in[0]);
  const Index length = shape.length;
  const Index inner = shape.inner;
  const std::array<const T*, 2> in{launch.in.front().as<T>(), launch.in.back().as<T>()};
  T* out = launch.out[0].as<T>();
  if (!shape.go_side_by_side()) {
    for (Index at = range.begin * length; at < range.end * length; at += length)
      f(Rows<T, false>{length}, in[0] + at, in[1] + at, out + at);
    return;
  }
  const Index size = length * lanes<T>;
  const Index room = shape.vectors() * size;
  T* copies = reinterpret_cast<T*>(launch.scratch);
  T* last_copies = copies + (launch.in.size() - 1) * room;
  T* results = copies;
  if (inner == 1) std::fill(copies, last_copies + room, T{});
  for (Index row = range.begin, count = 0; row < range.end; row += count) {
    count = std::min(
        {shape.vectors() * lanes<T>, range.end - row, inner == 1 ? Index{lanes<T>} : inner - row % inner});
    const Index at = row / inner * inner * length + row % inner;
    // Calls `move(piece, start in the array, start among the copies)`, for rows that lie across memory.
    const auto for_each_vector = [&](auto move) {
      for (Index j = 0; inner > 1 && j < length; ++j)
        for_each_piece<T>(
            count, [&](auto piece) { move(piece, at + j * inner, piece.start * length + j * lanes<T>); });
    };
    for (std::size_t i = 0; i < launch.in.size(); ++i) {
      if (inner == 1) copy_transposed(in[i] + at, length, count, length, copies + i * room, lanes<T>);
      for_each_vector(
          [&](auto piece, Index from, Index to) { piece(in[i] + from).store(copies + i * room + to); });
    }
    for (Index start = 0; start < count * length; start += size)
      f(Rows<T, true>{size}, copies + start, last_copies + start, results + start);
    if (inner == 1) copy_transposed<T>(results, lanes<T>, length, count, out + at, length);
    for_each_vector(
        [&](auto piece, Index to, Index from) { piece.store(out + to, Vec<T>::load(results + from)); });
  }
}

template <class Formula>
void run_along_rows(const Launch& launch, Range range) {
  with_real_type(launch.in[0].dtype(), [&]<class T>(T) { for_all_rows<T>(launch, range, Formula()); });
}

struct Softmax {
  template <class T>
  void operator()(auto rows, const T* x, const T* /*same*/, T* out) const {
    const Vec<T> inverse = exponentiate(rows, x, out).inverse();
    rows.fill(out, [&](auto piece) { return piece(out) * inverse; });
  }
};

struct SoftmaxGradient {
  template <class T>
  void operator()(auto rows, const T* y, const T* grad, T* out) const {
    const Vec<T> mean = rows.sum([&](auto piece) { return chain(piece(y), piece(grad)); });
    rows.fill(out, [&](auto piece) { return chain(piece(y), piece(grad) - mean); });
  }
};

struct LogSoftmax {
  template <class T>
  void operator()(auto rows, const T* x, const T* /*same*/, T* out) const {
    const SoftmaxScale<T> scale = exponentiate(rows, x, nullptr);
    const Vec<T> log_total = scale.log_total();
    rows.fill(out, [&](auto piece) { return piece(x) - scale.shift - log_total; });
  }
};

struct LogSoftmaxGradient {
  template <class T>
  void operator()(auto rows, const T* y, const T* grad, T* out) const {
    const Vec<T> lowest = -infinity<T>;
    const Vec<T> live = rows.sum([&](auto piece) { return where(piece(y, lowest) == lowest, 0, 1); });
    const Vec<T> total = rows.sum([&](auto piece) { return piece(grad); });
    rows.fill(out, [&](auto piece) {
      return where(live == 0, 0, piece(grad) - chain(exp_of_negative(piece(y)), total));
    });
  }
};

constexpr std::array softmax_kernels{
    Kernel{"softmax", softmax_work, run_along_rows<Softmax>},
    Kernel{"softmax'", softmax_work, run_along_rows<SoftmaxGradient>},
    Kernel{"log_softmax", softmax_work, run_along_rows<LogSoftmax>},
    Kernel{"log_softmax'", softmax_work, run_along_rows<LogSoftmaxGradient>},
};

}  // namespace

extern constinit Family softmax_family{softmax_kernels};

}  // namespace gradtape::detail::cpu
