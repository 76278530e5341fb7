// The places of extremes along the middle axis of a dense operand seen as [outer, length, inner]. Those three
// are the attributes.

#include <algorithm>
#include <cmath>

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/reducers.hpp"

namespace gradtape::detail::cpu {
namespace {

Work extreme_work(const Launch& launch) {
  return {.rows = launch.in[0].size() == 0 ? 0 : launch.attributes[0],
          .row_inputs = 1,
          .row_outputs = true,
          .flops = 16.0 * static_cast<double>(launch.in[0].size())};
}

/// Whether a later `value` takes the place of `best`.
template <class Combine, class T>
GRADTAPE_INLINE bool beats(T value, T best) {
  const bool holds = std::is_same_v<Combine, Maximum> ? value <= best : value >= best;
  return !holds & (best == best);  // NOLINT(misc-redundant-expression)
}

template <class Combine, class T>
GRADTAPE_INLINE Index extreme_in_run(const T* x, Index length) {
  if (length <= 8) {
    Index place = 0;
    for (Index i = 1; i < length; ++i) place = beats<Combine>(x[i], x[place]) ? i : place;
    return place;
  }
  // Only the block that holds it is searched element by element.
  constexpr Index block = 512;
  T best = reduce_run<Combine>(x, std::min(block, length));
  Index start = 0;
  for (Index first = block; first < length; first += block) {
    const T value = reduce_run<Combine>(x + first, std::min(block, length - first));
    if (!beats<Combine>(value, best)) continue;
    best = value;
    start = first;
  }
  return std::find_if(x + start, x + length, [best](T value) { return value == best || std::isnan(value); }) -
         x;
}

/// Down up to `column_chunk` columns.
template <class Combine, class T>
void extremes_in_columns(const T* x, Index stride, Index length, Index columns, Index* out) {
  std::array<T, column_chunk> best;  // NOLINT(*-member-init)
  std::copy_n(x, columns, best.begin());
  std::fill_n(out, columns, 0);
  for (Index i = 1; i < length; ++i) {
    for (Index j = 0; j < columns; ++j) {
      const T value = x[i * stride + j];
      const bool wins = beats<Combine>(value, best[j]);
      best[j] = wins ? value : best[j];
      out[j] = wins ? i : out[j];
    }
  }
}

/// The first extreme element, or the first NaN.
template <class Combine>
void find_extreme(const Launch& launch, Range rows) {
  const Index length = launch.attributes[1];
  const Index inner = launch.attributes[2];
  with_lane_type(launch.in[0].dtype(), [&]<class T>(T) {
    const T* x = launch.in[0].as<T>() + rows.begin * length * inner;
    Index* out = launch.out[0].as<Index>() + rows.begin * inner;
    for (Index row = rows.begin; row < rows.end; ++row, x += length * inner, out += inner) {
      if (inner == 1) *out = extreme_in_run<Combine>(x, length);
      for (Index j = 0; inner > 1 && j < inner; j += column_chunk)
        extremes_in_columns<Combine>(x + j, inner, length, std::min(column_chunk, inner - j), out + j);
    }
  });
}

constexpr std::array extreme_kernels{Kernel{"argmax", extreme_work, find_extreme<Maximum>},
                                     Kernel{"argmin", extreme_work, find_extreme<Minimum>}};

}  // namespace

extern constinit Family extremes_family{extreme_kernels};

}  // namespace gradtape::detail::cpu
