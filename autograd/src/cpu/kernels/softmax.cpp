// Softmax, its logarithm and their gradients, along the last axis of dense arrays that are laid out alike.

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/moves.hpp"
#include "cpu/kernels/softmax_rows.hpp"

namespace gradtape::detail::cpu {
namespace {

/// An array's memory as [outer, length, inner].
struct RowsInMemory {
  static constexpr Index turned_rows = 128;

  explicit RowsInMemory(const View& x)
      : length(x.shape(-1)), inner(length == 1 ? x.size() : x.stride(-1)), count(x.size() / length) {}
  /// Whether the rows are so short that it pays to copy them side by side, `turned_rows` at a time.
  [[nodiscard]] bool are_turned() const { return inner == 1 && length <= 32 && count >= 8; }

  Index length, inner, count;
};

/// Fetches what the next kernels will want, two lines at each call, while exponentials leave the memory idle.
class LineFetcher {
 public:
  explicit LineFetcher(Upcoming* upcoming) : upcoming_(upcoming) {}

  GRADTAPE_INLINE void operator()() {
    if (upcoming_->runs < 2) return;
    __builtin_prefetch(upcoming_->next + done_, 0, 2);
    __builtin_prefetch(upcoming_->next + upcoming_->stride + done_, 0, 2);
    if ((done_ += 64) < upcoming_->bytes) return;
    done_ = 0;
    upcoming_->take_two();
  }

 private:
  Upcoming* upcoming_;
  Index done_ = 0;
};

Work softmax_work(const Launch& launch) {
  const RowsInMemory rows(launch.in[0]);
  Work work = row_by_row(launch, (1U << launch.in.size()) - 1, 48);
  if (rows.inner > 1 || rows.are_turned()) work.grain = lanes<float>;
  if (rows.are_turned()) work.scratch = 2 * rows.length * RowsInMemory::turned_rows * sizeof(double);
  if (rows.inner > 1 && rows.length > 1) work.row_inputs = work.row_outputs = false;
  work.fetches = rows.inner == 1 && !rows.are_turned();
  return work;
}

/// Calls `f(rows, first operand, last operand, result)` over the whole range. The result may be the first
/// operand.
template <class T, class F>
void for_all_rows(const Launch& launch, Range range, F f) {
  const RowsInMemory shape(launch.in[0]);
  const Index length = shape.length;
  const Index inner = shape.inner;
  const T* first = launch.in.front().as<T>();
  const T* last = launch.in.back().as<T>();
  T* out = launch.out[0].as<T>();
  LineFetcher fetcher(launch.upcoming);
  for (Index row = range.begin, count = 1; row < range.end; row += count) {
    if (inner > 1) {
      count = std::min({SideBySide<T>::most_rows, range.end - row, inner - row % inner});
      const Index at = row / inner * inner * length + row % inner;
      f(SideBySide<T>{count, length, inner}, first + at, last + at, out + at);
    } else if (shape.are_turned()) {
      constexpr Index stride = RowsInMemory::turned_rows;
      count = std::min(stride, range.end - row);
      T* copies = reinterpret_cast<T*>(launch.scratch);
      T* last_copies = copies + length * stride;
      copy_transposed(first + row * length, length, count, length, copies, stride);
      if (launch.in.size() > 1)
        copy_transposed(last + row * length, length, count, length, last_copies, stride);
      f(SideBySide<T>{count, length, stride}, copies, last_copies, copies);
      copy_transposed<T>(copies, stride, length, count, out + row * length, length);
    } else if (launch.upcoming != nullptr) {
      f(OneRow<T, LineFetcher&>{length, fetcher}, first + row * length, last + row * length,
        out + row * length);
    } else {
      f(OneRow<T>{length}, first + row * length, last + row * length, out + row * length);
    }
  }
}

template <class Formula>
void run_along_rows(const Launch& launch, Range range) {
  with_real_type(launch.in[0].dtype(), [&]<class T>(T) { for_all_rows<T>(launch, range, Formula()); });
}

struct Softmax {
  template <class T>
  [[gnu::flatten]] void operator()(auto rows, const T* x, const T* /*same*/, T* out) const {
    auto inverse = softmax_total(rows, x, softmax_shift(rows, x), out);
    rows.change(inverse, [](Vec<T> total) { return where(total == 0, 0, 1 / total); });
    rows.for_each([&](auto piece) { piece.store(out, piece(out) * rows.own(inverse, piece)); });
  }
};

struct SoftmaxGradient {
  template <class T>
  [[gnu::flatten]] void operator()(auto rows, const T* y, const T* grad, T* out) const {
    const auto mean = sum_along<T>(rows, [&](auto piece) { return chain(piece(y), piece(grad)); });
    rows.for_each(
        [&](auto piece) { piece.store(out, chain(piece(y), piece(grad) - rows.own(mean, piece))); });
  }
};

struct LogSoftmax {
  template <class T>
  [[gnu::flatten]] void operator()(auto rows, const T* x, const T* /*same*/, T* out) const {
    const auto shift = softmax_shift(rows, x);
    auto log_total = softmax_total(rows, x, shift);
    rows.change(log_total, [](Vec<T> total) { return where(total == 0, 0, log(total)); });
    rows.for_each([&](auto piece) {
      piece.store(out, piece(x) - rows.own(shift, piece) - rows.own(log_total, piece));
    });
  }
};

struct LogSoftmaxGradient {
  template <class T>
  [[gnu::flatten]] void operator()(auto rows, const T* y, const T* grad, T* out) const {
    const Vec<T> lowest = -infinity<T>;
    const auto live = sum_along<T>(rows, [&](auto piece) { return where(piece(y, lowest) == lowest, 0, 1); });
    const auto total = sum_along<T>(rows, [&](auto piece) { return piece(grad); });
    rows.for_each([&](auto piece) {
      const Vec<T> slope = piece(grad) - chain(exp_of_negative(piece(y)), rows.own(total, piece));
      piece.store(out, where(rows.own(live, piece) == 0, 0, slope));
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
