// Softmax, its relatives and layer norm, with a warp for each row. The CPU's kernels describe the operands.

namespace gradtape::detail::cuda::device {

/// Calls `f(row, team, x)`, where `x` is that row of the first operand.
template <class T, class F>
void for_each_row(const Rows& a, F f) {
  for_each_team(a.rows, warp_lanes,
                [&](Index row, Team team) { f(row, team, as<T>(a.in[0]) + row * a.length); });
}

/// Sets a row of the first result to `value(j)`.
template <class T, class F>
void write_row(const Rows& a, Index row, Team team, F value) {
  team.for_each(a.length, [&](Index j) { as<T>(a.out[0])[row * a.length + j] = value(j); });
}

/// A row's softmax is `exp(x - shift) * inverse`. Where all of it is -inf, `inverse` is 0.
template <class T>
struct SoftmaxScale {
  SoftmaxScale(Team team, const T* x, Index length) {
    const T largest = team.fold<Maximum, T>(length, [&](Index j) { return x[j]; });
    shift = largest == lowest<T>() ? 0 : largest;
    const T total = team.fold<Sum, T>(length, [&](Index j) { return exp(x[j] - shift); });
    inverse = total == 0 ? 0 : 1 / total;
    log_total = total == 0 ? 0 : log(total);
  }

  T shift, inverse, log_total;
};

template <class T>
void softmax(const Rows& a) {
  for_each_row<T>(a, [&](Index row, Team team, const T* x) {
    const SoftmaxScale<T> scale(team, x, a.length);
    write_row<T>(a, row, team, [&](Index j) { return exp(x[j] - scale.shift) * scale.inverse; });
  });
}

template <class T>
void softmax_gradient(const Rows& a) {
  for_each_row<T>(a, [&](Index row, Team team, const T* y) {
    const T* grad = as<T>(a.in[1]) + row * a.length;
    const T mean = team.fold<Sum, T>(a.length, [&](Index j) { return chain(y[j], grad[j]); });
    write_row<T>(a, row, team, [&](Index j) { return chain(y[j], grad[j] - mean); });
  });
}

template <class T>
void log_softmax(const Rows& a) {
  for_each_row<T>(a, [&](Index row, Team team, const T* x) {
    const SoftmaxScale<T> scale(team, x, a.length);
    write_row<T>(a, row, team, [&](Index j) { return x[j] - scale.shift - scale.log_total; });
  });
}

template <class T>
void log_softmax_gradient(const Rows& a) {
  for_each_row<T>(a, [&](Index row, Team team, const T* y) {
    const T* grad = as<T>(a.in[1]) + row * a.length;
    const bool is_masked = team.fold<Maximum, T>(a.length, [&](Index j) { return y[j]; }) == lowest<T>();
    const T total = team.fold<Sum, T>(a.length, [&](Index j) { return grad[j]; });
    write_row<T>(a, row, team, [&](Index j) { return is_masked ? 0 : grad[j] - chain(exp(y[j]), total); });
  });
}

/// The setting is the ignored label.
template <class T>
void softmax_cross_entropy(const Rows& a) {
  for_each_row<T>(a, [&](Index row, Team team, const T* x) {
    const SoftmaxScale<T> scale(team, x, a.length);
    if (team.lane != 0) return;
    const Index label = as<Index>(a.in[1])[row];
    const bool counts = label != a.setting;
    as<T>(a.out[0])[row] = counts ? scale.log_total - (x[label] - scale.shift) : 0;
    as<T>(a.out[1])[2 * row] = counts ? scale.shift : 0;
    as<T>(a.out[1])[2 * row + 1] = counts ? scale.inverse : 0;
  });
}

/// The setting is the stride of the incoming gradient: 0 or 1.
template <class T>
void softmax_cross_entropy_gradient(const Rows& a) {
  for_each_row<T>(a, [&](Index row, Team team, const T* x) {
    const Index label = as<Index>(a.in[1])[row];
    const T shift = as<T>(a.in[2])[2 * row];
    const T inverse = as<T>(a.in[2])[2 * row + 1];
    const T grad = as<T>(a.in[3])[row * a.setting];
    write_row<T>(a, row, team, [&](Index j) {
      return inverse == 0 || grad == 0 ? 0 : exp(x[j] - shift) * (inverse * grad) - (j == label ? grad : 0);
    });
  });
}

template <class T>
T element_or(const void* vector, Index j, T absent) {
  return vector == nullptr ? absent : as<T>(vector)[j];
}

template <class T>
void layer_norm(const Rows& a) {
  for_each_row<T>(a, [&](Index row, Team team, const T* x) {
    const T mean = team.fold<Sum, T>(a.length, [&](Index j) { return x[j]; }) / T(a.length);
    const T squares = team.fold<Sum, T>(a.length, [&](Index j) { return square(x[j] - mean); });
    const T scale = 1 / sqrt(squares / T(a.length) + T(a.epsilon));
    write_row<T>(a, row, team, [&](Index j) {
      return multiply_add((x[j] - mean) * scale, element_or(a.in[1], j, T(1)), element_or(a.in[2], j, T(0)));
    });
    if (team.lane != 0) return;
    as<T>(a.out[1])[2 * row] = mean;
    as<T>(a.out[1])[2 * row + 1] = scale;
  });
}

/// The setting is the rows in each block of the sums for the bias and the weight, which may be absent.
template <class T>
void layer_norm_gradient(const Rows& a) {
  const T* statistics = as<T>(a.in[2]);
  const auto grad = [&](Index row, Index j) { return as<T>(a.in[1])[row * a.length + j]; };
  const auto normal = [&](Index row, Index j) {
    return (as<T>(a.in[0])[row * a.length + j] - statistics[2 * row]) * statistics[2 * row + 1];
  };
  for_each_team(a.rows, warp_lanes, [&](Index row, Team team) {
    const auto weighted = [&](Index j) { return grad(row, j) * element_or(a.in[3], j, T(1)); };
    const T mean = team.fold<Sum, T>(a.length, weighted) / T(a.length);
    const T slope =
        team.fold<Sum, T>(a.length, [&](Index j) { return weighted(j) * normal(row, j); }) / T(a.length);
    write_row<T>(a, row, team, [&](Index j) {
      return (weighted(j) - multiply_add(normal(row, j), slope, mean)) * statistics[2 * row + 1];
    });
  });
  if (a.out[1] == nullptr) return;
  for_each_index((a.rows + a.setting - 1) / a.setting * a.length, [&](Index i) {
    const Index block = i / a.length;
    const Index j = i % a.length;
    T by_bias = 0;
    T by_weight = 0;
    for (Index row = block * a.setting; row < minimum((block + 1) * a.setting, a.rows); ++row) {
      by_bias += grad(row, j);
      by_weight += grad(row, j) * normal(row, j);
    }
    as<T>(a.out[1])[2 * block * a.length + j] = by_bias;
    as<T>(a.out[1])[(2 * block + 1) * a.length + j] = by_weight;
  });
}

}  // namespace gradtape::detail::cuda::device
