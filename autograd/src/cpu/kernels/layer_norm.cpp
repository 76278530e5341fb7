// Layer normalisation of the rows of a dense matrix. Weights and biases may be absent.

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/row_blocks.hpp"

namespace gradtape::detail::cpu {
namespace {

/// Each stage of a row ends in a long wait for one number, so several short rows go through a stage together.
constexpr Index rows_together = 8;

/// Calls `f(first, count)` for each few of `all`.
template <class F>
GRADTAPE_INLINE void for_each_few(Range all, Index columns, F f) {
  const Index step = columns <= 512 ? rows_together : 1;
  for (Index first = all.begin; first < all.end; first += step) f(first, std::min(step, all.end - first));
}

/// Calls `f(get)`, where `get(piece)` is that piece of `vector` or, if it is absent, all `otherwise`.
template <class T, class F>
GRADTAPE_INLINE void with_optional(const T* vector, T otherwise, F f) {
  if (vector == nullptr) return f([=](auto /*piece*/) { return Vec<T>(otherwise); });
  f([=](auto piece) { return piece(vector); });
}

template <class T, class Weight>
[[gnu::flatten]] void normalize_rows(const Launch& launch, Range rows, Weight weight) {
  const Index columns = launch.in[0].shape(-1);
  const T* bias = launch.in[2].as<T>();
  const auto epsilon = static_cast<T>(launch.attributes.real(0));
  for_each_few(rows, columns, [&](Index first, Index count) {
    const T* x = launch.in[0].as<T>() + first * columns;
    T* y = launch.out[0].as<T>() + first * columns;
    T* statistics = launch.out[1].as<T>() + 2 * first;
    for (Index i = 0; i < count; ++i) {
      const T total = sum_row<T>(columns, [&](auto piece) {
        __builtin_prefetch(y + i * columns + piece.start, 1);
        return piece(x + i * columns);
      });
      statistics[2 * i] = total / static_cast<T>(columns);
    }
    for (Index i = 0; i < count; ++i) {
      const T mean = statistics[2 * i];
      const T squares = sum_row<T>(columns, [&](auto piece) {
        __builtin_prefetch(x + (count + i) * columns + piece.start);
        return square(piece(x + i * columns, mean) - mean);
      });
      statistics[2 * i + 1] = 1 / std::sqrt(squares / static_cast<T>(columns) + epsilon);
    }
    for (Index i = 0; i < count; ++i) {
      for_each_piece<T>(columns, [&, mean = statistics[2 * i], scale = statistics[2 * i + 1]](auto piece) {
        const Vec<T> normal = (piece(x + i * columns) - mean) * scale;
        piece.store(y + i * columns, multiply_add(normal, weight(piece), piece.or_else(bias, 0)));
      });
    }
  });
}

/// Operands: x, weight, bias. Results: y, and each row's mean and inverse deviation. Attributes: epsilon.
void run_layer_norm(const Launch& launch, Range rows) {
  with_real_type(launch.in[0].dtype(), [&]<class T>(T) {
    with_optional<T>(launch.in[1].as<T>(), 1, [&](auto weight) { normalize_rows<T>(launch, rows, weight); });
  });
}

/// Adds to the gradients by bias and weight in `sums`, unless that is null.
template <class T, class Weight>
[[gnu::flatten]] void differentiate_rows(const Launch& launch, Range rows, Index columns, Weight weight,
                                         T* sums) {
  for_each_few(rows, columns, [&](Index first, Index count) {
    const T* x = launch.in[0].as<T>() + first * columns;
    const T* grad = launch.in[1].as<T>() + first * columns;
    T* out = launch.out[0].as<T>() + first * columns;
    std::array<T, 2 * rows_together> statistics;  // NOLINT(*-member-init): a copy, which no store can alias
    std::array<T, rows_together> means;           // NOLINT(*-member-init)
    std::array<T, rows_together> slopes;          // NOLINT(*-member-init)
    std::copy_n(launch.in[2].as<T>() + 2 * first, 2 * count, statistics.begin());
    const auto normal = [&](Index i, auto piece) {
      return (piece(x + i * columns) - statistics[2 * i]) * statistics[2 * i + 1];
    };
    const auto weighted = [&](Index i, auto piece) { return piece(grad + i * columns) * weight(piece); };
    for (Index i = 0; i < count; ++i) {
      means[i] = sum_row<T>(columns,
                            [&](auto piece) {
                              __builtin_prefetch(out + i * columns + piece.start, 1);
                              return weighted(i, piece);
                            }) /
                 static_cast<T>(columns);
      slopes[i] = sum_row<T>(columns,
                             [&](auto piece) {
                               __builtin_prefetch(x + (count + i) * columns + piece.start);
                               return weighted(i, piece) * normal(i, piece);
                             }) /
                  static_cast<T>(columns);
    }
    for_each_piece<T>(columns, [&](auto piece) {
      Vec<T> by_bias = 0;
      Vec<T> by_weight = 0;
      for (Index i = 0; i < count; ++i) {
        const Vec<T> incoming = piece(grad + i * columns);
        const Vec<T> n = normal(i, piece);
        by_bias += incoming;
        by_weight = multiply_add(incoming, n, by_weight);
        piece.store(out + i * columns, (incoming * weight(piece) - multiply_add(n, slopes[i], means[i])) *
                                           statistics[2 * i + 1]);
      }
      if (sums == nullptr) return;
      piece.store(sums, piece(sums) + by_bias);
      piece.store(sums + columns, piece(sums + columns) + by_weight);
    });
  });
}

/// Operands: x, the gradient by y, the rows' statistics, weight. Results: the gradient by x and, if they are
/// wanted, the blocks' gradients by bias and weight.
void run_layer_norm_gradient(const Launch& launch, Range range) {
  for_each_block(launch, range, [&]<class T>(T, Index block, Range rows, Index columns) {
    T* sums = launch.out.size() > 1 ? launch.out[1].as<T>() + 2 * block * columns : nullptr;
    if (sums != nullptr) std::fill_n(sums, 2 * columns, T{});
    with_optional<T>(launch.in[3].as<T>(), 1,
                     [&](auto weight) { differentiate_rows(launch, rows, columns, weight, sums); });
  });
}

constexpr std::array layer_norm_kernels{
    Kernel{"layer_norm", [](const Launch& launch) { return row_by_row(launch, 1, 16); }, run_layer_norm},
    Kernel{"layer_norm'", by_blocks<0b111, 32>, run_layer_norm_gradient},
};

}  // namespace

extern constinit Family layer_norm_family{layer_norm_kernels};

}  // namespace gradtape::detail::cpu
