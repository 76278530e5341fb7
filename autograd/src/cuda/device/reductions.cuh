// Kernels along the middle axis of [outer, length, inner].

namespace gradtape::detail::cuda::device {

/// Calls `f(i, team, x, count)` for each element `i` of [outer, blocks, inner], with `x(j)` reading its
/// block.
template <class T, class F>
void for_each_block(const Along& a, F f) {
  const Index inner = a.axes.inner;
  for_each_team(a.axes.outer * a.blocks * inner, a.lanes, [&](Index i, Team team) {
    const Index first = i / inner % a.blocks * a.block;
    const T* x = as<T>(a.x) + (i / inner / a.blocks * a.axes.length + first) * inner + i % inner;
    f(
        i, team, [&](Index j) { return x[j * inner]; }, minimum(a.block, a.axes.length - first));
  });
}

template <class Combine, class T>
void reduce(const Along& a) {
  for_each_block<T>(a, [&](Index i, Team team, auto x, Index count) {
    const T total = team.fold<Combine, T>(count, x);
    if (team.lane == 0) as<T>(a.out)[i] = total;
  });
}

/// The first extreme element, or the first NaN.
template <class Combine, class T>
void find_extreme(const Along& a) {
  for_each_block<T>(a, [&](Index i, Team team, auto x, Index count) {
    const T best = team.fold<Combine, T>(count, x);
    const Index first =
        team.fold<Minimum, Index>(count, [&](Index j) { return x(j) == best || x(j) != x(j) ? j : count; });
    if (team.lane == 0) as<Index>(a.out)[i] = first;
  });
}

// clang-format off
template <class T> void sum(const Along& a) { reduce<Sum, T>(a); }
template <class T> void prod(const Along& a) { reduce<Product, T>(a); }
template <class T> void max(const Along& a) { reduce<Maximum, T>(a); }
template <class T> void min(const Along& a) { reduce<Minimum, T>(a); }
template <class T> void argmax(const Along& a) { find_extreme<Maximum, T>(a); }
template <class T> void argmin(const Along& a) { find_extreme<Minimum, T>(a); }

inline double widened(double x) { return x; }
inline Index widened(Index x) { return x; }
// clang-format on

/// One thread for each column. float32 is added up in float64, so that the error does not grow along the
/// axis.
template <class T>
void cumulative_sum(const Along& a) {
  const Index inner = a.axes.inner;
  for_each_block<T>(a, [&](Index i, Team /*alone*/, auto x, Index count) {
    T* out = as<T>(a.out) + i / inner * count * inner + i % inner;
    auto total = widened(T(0));
    for (Index j = 0; j < count; ++j) out[j * inner] = T(total += x(j));
  });
}

/// For each element of a column, the product of those before it and those after it.
template <class T>
void other_products(const Along& a) {
  const Index inner = a.axes.inner;
  for_each_block<T>(a, [&](Index i, Team /*alone*/, auto x, Index count) {
    T* out = as<T>(a.out) + i / inner * count * inner + i % inner;
    T before = 1;
    for (Index j = 0; j < count; before *= x(j++)) out[j * inner] = before;
    T after = 1;
    for (Index j = count - 1; j >= 0; after *= x(j--)) out[j * inner] *= after;
  });
}

/// `a.blocks` equal windows, each of which sums the places that it touches.
template <class T>
void window_sums(const Along& a) {
  const Index length = a.axes.length;
  const Index inner = a.axes.inner;
  for_each_index(a.axes.outer * a.blocks * inner, [&](Index i) {
    const Index window = i / inner % a.blocks;
    const T* x = as<T>(a.x) + i / inner / a.blocks * length * inner + i % inner;
    T total = 0;
    for (Index j = window * length / a.blocks; j * a.blocks < (window + 1) * length; ++j)
      total += x[j * inner];
    as<T>(a.out)[i] = total;
  });
}

}  // namespace gradtape::detail::cuda::device
