// Kernels that move elements, or add them where indices say. Indices have been checked.

namespace gradtape::detail::cuda::device {

template <class T>
void put(const Put& a) {
  for_each_index(a.count, [&](Index i) { as<T>(a.to)[i] = a.bytes[i]; });
}

template <class T>
void move(const Move& a) {
  for_each_index(a.count,
                 [&](Index i) { as<T>(a.to)[place(i, a.to_steps)] = as<T>(a.from)[place(i, a.from_steps)]; });
}

template <class T>
void place_slice(const Slice& a) {
  const Index length = a.axes.length;
  const Index inner = a.axes.inner;
  for_each_index(a.axes.outer * length * inner, [&](Index i) {
    const Index distance = i / inner % length - *a.start;
    const Index k = distance / a.step;
    T value = a.x == nullptr ? T(0) : as<T>(a.x)[place(i, a.x_steps)];
    if (distance % a.step == 0 && k >= 0 && k < a.count)
      value = as<T>(a.values)[(i / inner / length * a.count + k) * inner + i % inner];
    as<T>(a.out)[i] = value;
  });
}

template <class T>
void triangle(const Band& a) {
  for_each_index(a.count, [&](Index i) {
    const Index offset = i % a.columns - i / a.columns % a.rows;
    as<T>(a.out)[i] = a.low <= offset && offset <= a.high ? as<T>(a.x)[place(i, a.x_steps)] : T(0);
  });
}

/// Calls `f(place in the table, place among the picks)` for each pick.
template <class F>
void for_each_pick(const Lookup& a, F f) {
  for_each_index(a.count, [&](Index i) {
    const Index k = a.indices[place(i, a.index_steps)];
    f(place(i, a.table_steps) + (k < 0 ? k + a.length : k) * a.stride, place(i, a.pick_steps));
  });
}

template <class T>
void take(const Lookup& a) {
  for_each_pick(a, [&](Index entry, Index pick) { as<T>(a.to)[pick] = as<T>(a.from)[entry]; });
}

template <class T>
void clear_table(const Lookup& a) {
  for_each_index(a.size, [&](Index i) { as<T>(a.to)[i] = 0; });
}

/// Picks of one entry are added in no fixed order.
template <class T>
void scatter(const Lookup& a) {
  for_each_pick(a, [&](Index entry, Index pick) {
    if constexpr (is_real<T>)
      atomicAdd(as<T>(a.to) + entry, as<T>(a.from)[pick]);
    else
      atomicAdd(as<unsigned long long>(a.to) + entry, as<unsigned long long>(a.from)[pick]);
  });
}

}  // namespace gradtape::detail::cuda::device
