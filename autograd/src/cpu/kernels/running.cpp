// Kernels that carry a running total along the middle axis of a row-major [outer, length, inner]. Those
// three are the first attributes.

#include <numeric>

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/spans.hpp"

namespace gradtape::detail::cpu {
namespace {

/// The totals of this many columns are carried side by side.
constexpr Index carried_columns = 512;
/// Fewer than this are taken one after another.
constexpr Index least_carried_columns = 8;

/// Rows are the groups of columns of each outer index.
Work running_work(const Launch& launch) {
  const Index groups = divide_up(launch.attributes[2], carried_columns);
  return {.rows = launch.in[0].size() == 0 ? 0 : launch.attributes[0] * groups,
          .row_inputs = groups == 1 ? 1U : 0U,
          .row_outputs = groups == 1,
          .flops = 16.0 * static_cast<double>(launch.in[0].size())};
}

/// Calls `Scan::row`, `Scan::column` or `Scan::columns` for each part of `rows`.
template <class Scan, class T>
void scan_rows(const Launch& launch, Range rows) {
  const T* x = launch.in[0].as<T>();
  T* out = launch.out[0].as<T>();
  const Index length = launch.attributes[1];
  const Index inner = launch.attributes[2];
  if (inner == 1) {
    for (Index at = rows.begin * length; at < rows.end * length; at += length)
      Scan::row(x + at, out + at, length);
    return;
  }
  const Index groups = divide_up(inner, carried_columns);
  for (Index row = rows.begin; row < rows.end; ++row) {
    const Index left = row % groups * carried_columns;
    const Index at = row / groups * length * inner + left;
    if (inner >= least_carried_columns) {
      Scan::columns(x + at, out + at, length, inner, std::min(carried_columns, inner - left));
    } else {
      for (Index j = at; j < at + inner; ++j) Scan::column(x + j, out + j, length, inner);
    }
  }
}

/// float32 is added up in float64, so that the error does not grow along the axis.
template <class T>
struct RunningSums {
  using Total = std::conditional_t<std::is_floating_point_v<T>, double, T>;

  GRADTAPE_INLINE static void column(const T* x, T* out, Index length, Index stride) {
    Total total = 0;
    for (Index i = 0; i < length * stride; i += stride) out[i] = static_cast<T>(total += x[i]);
  }

  GRADTAPE_INLINE static void row(const T* x, T* out, Index length) { column(x, out, length, 1); }

  static void columns(const T* x, T* out, Index length, Index stride, Index count) {
    std::array<Total, carried_columns> totals;  // NOLINT(*-member-init)
    std::fill_n(totals.begin(), count, 0);
    for (Index i = 0; i < length * stride; i += stride) {
      for (Index j = 0; j < count; ++j) out[i + j] = static_cast<T>(totals[j] += x[i + j]);
    }
  }
};

/// For each element, the product of those before it times the product of those after it.
template <class T>
struct OtherProducts {
  GRADTAPE_INLINE static void column(const T* x, T* out, Index length, Index stride) {
    T before = 1;
    for (Index i = 0; i < length * stride; before *= x[i], i += stride) out[i] = before;
    T after = 1;
    for (Index i = (length - 1) * stride; i >= 0; after *= x[i], i -= stride) out[i] *= after;
  }

  /// Each lane of a vector is a column, which on the way back also takes the product of the other lanes.
  GRADTAPE_INLINE static void row(const T* x, T* out, Index length) {
    if (length < 4 * lanes<T>) return column(x, out, length, 1);
    Vec<T> before = 1;
    for_each_piece<T>(length, [&](auto piece) {
      piece.store(out, before);
      before = before * piece(x, 1);
    });
    const auto totals = std::bit_cast<std::array<T, lanes<T>>>(before);
    std::array<T, lanes<T>> others;  // NOLINT(*-member-init)
    column(totals.data(), others.data(), lanes<T>, 1);
    Vec<T> after = Vec<T>::load(others.data());
    const auto go_back = [&](auto piece) {
      piece.store(out, piece(out) * after);
      after = after * piece(x, 1);
    };
    const Index whole = length / lanes<T> * lanes<T>;
    go_back(Piece<T, true>{whole, length - whole});
    for (Index i = whole - lanes<T>; i >= 0; i -= lanes<T>) go_back(Piece<T, false>{i, lanes<T>});
  }

  static void columns(const T* x, T* out, Index length, Index stride, Index count) {
    std::array<T, carried_columns> totals;  // NOLINT(*-member-init)
    std::fill_n(totals.begin(), count, 1);
    for (Index i = 0; i < length * stride; i += stride) {
      for (Index j = 0; j < count; ++j) out[i + j] = std::exchange(totals[j], totals[j] * x[i + j]);
    }
    std::fill_n(totals.begin(), count, 1);
    for (Index i = (length - 1) * stride; i >= 0; i -= stride) {
      for (Index j = 0; j < count; ++j) out[i + j] *= std::exchange(totals[j], totals[j] * x[i + j]);
    }
  }
};

void running_sums(const Launch& launch, Range rows) {
  with_lane_type(launch.in[0].dtype(), [&]<class T>(T) { scan_rows<RunningSums<T>, T>(launch, rows); });
}

void other_products(const Launch& launch, Range rows) {
  with_real_type(launch.in[0].dtype(), [&]<class T>(T) { scan_rows<OtherProducts<T>, T>(launch, rows); });
}

/// Rows are the outer indices.
Work window_work(const Launch& launch) {
  return {.rows = launch.out[0].size() == 0 ? 0 : launch.attributes[0],
          .row_inputs = 1,
          .row_outputs = true,
          .flops = 8.0 * static_cast<double>(launch.in[0].size() + launch.out[0].size())};
}

/// `out` is the sum of `taps` consecutive rows of `inner` elements.
template <class T>
GRADTAPE_INLINE void sum_window(const T* x, Index taps, Index inner, T* out) {
  if (inner == 1) {
    *out = std::accumulate(x + 1, x + taps, *x);
    return;
  }
  for_each_piece<T>(inner, [=](auto piece) {
    Vec<T> total = piece(x);
    for (Index tap = 1; tap < taps; ++tap) total += piece(x + tap * inner);
    piece.store(out, total);
  });
}

/// The middle axis is cut into equal windows, whose number is the fourth attribute. Each sums the places that
/// it touches.
void window_sums(const Launch& launch, Range rows) {
  const Index length = launch.attributes[1];
  const Index inner = launch.attributes[2];
  const Index count = launch.attributes[3];
  // A window is found once for a block of short rows.
  const Index block = divide_up(2048, std::max(length, count) * inner);
  with_real_type(launch.in[0].dtype(), [&]<class T>(T) {
    const T* x = launch.in[0].as<T>();
    T* out = launch.out[0].as<T>();
    for (Index top = rows.begin; top < rows.end; top += block) {
      for (Index i = 0; i < count; ++i) {
        const Index first = i * length / count;
        const Index taps = divide_up((i + 1) * length, count) - first;
        for (Index row = top; row < std::min(top + block, rows.end); ++row)
          sum_window(x + (row * length + first) * inner, taps, inner, out + (row * count + i) * inner);
      }
    }
  });
}

constexpr std::array running_kernels{
    Kernel{"cumulative_sum", running_work, running_sums},
    Kernel{"other_products", running_work, other_products},
    Kernel{"window_sums", window_work, window_sums},
};

}  // namespace

extern constinit Family running_family{running_kernels};

}  // namespace gradtape::detail::cpu
