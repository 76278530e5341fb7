// Batched matrix products. Operands: a, b and an optional bias, with equal leading axes. Attributes:
// whether a and b are transposed and then, if b is packed, its columns.

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/moves.hpp"
#include "cpu/kernels/product.hpp"
#include "cpu/matmul_plan.hpp"

namespace gradtape::detail::cpu {
namespace {

/// A launch, and how it is shared out: by the rows of all its matrices or, where each thread would
/// otherwise have to pack the whole of a large B, by columns.
struct Matmul : MatmulPlan {
  explicit Matmul(const Launch& l)
      : MatmulPlan(*l.in[0].layout, *l.in[1].layout, l.attributes),
        launch(l),
        is_packed(l.attributes.size() > 2) {
    if (is_packed) n = l.attributes[2];
    for (int axis = 0; axis < l.out[0].layout->rank() - 2; ++axis) batches *= l.out[0].shape(axis);
    const Index b_bytes = k * n * element_bytes;
    const bool is_shared_well =
        b_column == 1 && !are_far_apart(b_row * element_bytes, k, tile_columns<std::byte>);
    by_columns = !is_packed && !is_weight_gradient() && batches == 1 && n > m && n >= 64 &&
                 (b_bytes > (is_shared_well ? 256 << 10 : 32 << 10) || m < 12);
  }

  /// Where matrix `batch` of an operand starts.
  [[nodiscard]] Index start(const View& view, Index batch) const {
    Index offset = 0;
    for (int axis = view.layout->rank() - 3; axis > 0 && batch != 0; --axis) {
      offset += batch % view.shape(axis) * view.stride(axis);
      batch /= view.shape(axis);
    }
    return offset + batch * view.layout->strides[0];
  }

  template <class T>
  [[nodiscard]] MatrixProduct<T> part(Index batch, Range rows, Range columns) const {
    const Matrix<const T> a{launch.in[0].as<T>() + start(launch.in[0], batch), a_row, a_column};
    const Matrix<const T> b{launch.in[1].as<T>() + start(launch.in[1], batch), b_row, b_column};
    return {.a = a.at(rows.begin, 0),
            .b = b.at(0, columns.begin),
            .c = launch.out[0].as<T>() + (batch * m + rows.begin) * n + columns.begin,
            .c_row = n,
            .m = rows.end - rows.begin,
            .n = columns.end - columns.begin,
            .k = k,
            .bias = launch.in[2].present() ? launch.in[2].as<T>() + columns.begin : nullptr,
            .b_is_packed = is_packed,
            .upcoming = launch.upcoming};
  }

  template <class T, class F>
  GRADTAPE_INLINE void for_each_part(Range range, F f) const {
    if (by_columns) return f(part<T>(0, {0, m}, range));
    if (batches == 1) return f(part<T>(0, range, {0, n}));
    const Index run = launch.out[0].shape(-3);
    for (Index row = range.begin; row < range.end;) {
      const Index batch = row / m;
      MatrixProduct<T> next = part<T>(batch, {row % m, std::min(range.end - batch * m, m)}, {0, n});
      // Whole matrices along the last of the leading axes are evenly spaced.
      const Index count = next.m < m ? 1 : std::min(run - batch % run, (range.end - row) / m);
      const Index a_step = launch.in[0].stride(-3);
      const Index b_step = launch.in[1].stride(-3);
      for (Index i = 0; i < count; ++i, next.a.data += a_step, next.b.data += b_step, next.c += m * n)
        f(next);
      row += count * next.m;
    }
  }

  const Launch& launch;
  bool is_packed;
  bool by_columns;
  Index batches = 1;
};

Work matmul_work(const Launch& launch) {
  const Matmul p(launch);
  if (launch.out[0].size() == 0) return {.rows = 0};
  Work work{.flops = 2.0 * static_cast<double>(launch.out[0].size()) * static_cast<double>(p.k)};
  bool repacks = false;
  with_real_type(launch.out[0].dtype(), [&]<class T>(T) {
    const MatrixProduct<T> whole{.a = {nullptr, p.a_row, p.a_column},
                                 .b = {nullptr, p.b_row, p.b_column},
                                 .m = p.m,
                                 .n = p.n,
                                 .k = p.k,
                                 .b_is_packed = p.is_packed};
    work.scratch = scratch_for(whole);
    repacks = packs_b(whole);
  });
  if (p.by_columns) {
    work.rows = p.n;
    work.grain = lanes<float>;
    return work;
  }
  // A product that packs B itself would do so again for each few rows, so it is not chained.
  const bool chains = !repacks || p.batches > 1;
  work.rows = p.batches * p.m;
  work.grain = p.batches >= 8 ? p.m : 2;
  work.stint = p.batches >= 8 ? p.m : Index{p.is_weight_gradient() ? 8 : 4} * tile_rows;
  work.row_inputs = chains && launch.in[0].layout->contiguous && launch.attributes[0] == 0 ? 1 : 0;
  work.row_outputs = chains;
  work.fetches = true;
  return work;
}

/// `Depth` and `Columns` are `p.k` and `p.n`, or 0 for any.
template <Index Depth = 0, Index Columns = 0, class T>
GRADTAPE_INLINE void multiply_plainly(const MatrixProduct<T>& p) {
  const T* __restrict a = p.a.data;
  const T* __restrict b = p.b.data;
  T* __restrict c = p.c;
  for (Index i = 0; i < p.m; ++i) {
    for (Index j = 0; j < (Columns == 0 ? p.n : Columns); ++j) {
      T sum = 0;
      for (Index k = 0; k < (Depth == 0 ? p.k : Depth); ++k)
        sum += a[i * p.a.row + k * p.a.column] * b[k * p.b.row + j * p.b.column];
      c[i * p.c_row + j] = p.bias == nullptr ? sum : sum + p.bias[j];
    }
  }
}

/// Stacks of rotations and the like multiply by squares or vectors of up to four, whose loops are best
/// unrolled.
template <class T, Index Side = 4>
[[gnu::flatten]] void multiply_tiny_stack(const Matmul& given, Range range) {
  const Matmul p = given;  // which no store can then change
  if (p.k == Side && p.n == Side)
    return p.for_each_part<T>(range, [](const auto& part) { multiply_plainly<Side, Side>(part); });
  if (p.k == Side && p.n == 1)
    return p.for_each_part<T>(range, [](const auto& part) { multiply_plainly<Side, 1>(part); });
  if constexpr (Side > 2)
    multiply_tiny_stack<T, Side - 1>(p, range);
  else
    p.for_each_part<T>(range, [](const auto& part) { multiply_plainly(part); });
}

/// The dot products of `one` with `Count` others, which lie `stride` apart. Long ones are added up in
/// blocks.
template <int Count, class T>
GRADTAPE_INLINE std::array<T, Count> dots(const T* one, const T* others, Index stride, Index length) {
  constexpr Index block = Index{256} * lanes<T>;
  std::array<double, Count> totals{};
  for (Index k = 0; k < length;) {
    std::array<Vec<T>, Count> sums;  // NOLINT(*-member-init)
    sums.fill(0);
    const Index end = std::min(k + block, length);
    for (; k + lanes<T> <= end; k += lanes<T>) {
      const auto x = Vec<T>::load(one + k);
      for (int i = 0; i < Count; ++i)
        sums[i] = multiply_add(x, Vec<T>::load(others + i * stride + k), sums[i]);
    }
    if (k < end) {
      const auto x = Vec<T>::load(one + k, end - k);
      for (int i = 0; i < Count; ++i)
        sums[i] = multiply_add(x, Vec<T>::load(others + i * stride + k, end - k), sums[i]);
      k = end;
    }
    for (int i = 0; i < Count; ++i) totals[i] += sum_lanes(sums[i]);
  }
  std::array<T, Count> results;  // NOLINT(*-member-init)
  for (int i = 0; i < Count; ++i) results[i] = static_cast<T>(totals[i]);
  return results;
}

/// Takes the longer side four at a time, against each row or column of the shorter one.
template <class T>
void multiply_by_dots(const MatrixProduct<T>& p) {
  const bool is_wide = p.n >= p.m;
  const Matrix<const T> few = is_wide ? p.a : p.b.transposed();
  const Matrix<const T> many = is_wide ? p.b.transposed() : p.a;
  const auto take = [&]<int Count>(Index first) {
    for (Index one = 0; one < std::min(p.m, p.n); ++one) {
      const auto sums = dots<Count>(few.at(one, 0).data, many.at(first, 0).data, many.row, p.k);
      for (int next = 0; next < Count; ++next) {
        const Index i = is_wide ? one : first + next;
        const Index j = is_wide ? first + next : one;
        p.c[i * p.c_row + j] = p.bias == nullptr ? sums[next] : sums[next] + p.bias[j];
      }
    }
  };
  Index first = 0;
  for (; first + 4 <= std::max(p.m, p.n); first += 4) take.template operator()<4>(first);
  for (; first < std::max(p.m, p.n); ++first) take.template operator()<1>(first);
}

void run_matmul(const Launch& launch, Range range) {
  const Matmul p(launch);
  with_real_type(launch.out[0].dtype(), [&]<class T>(T) {
    if (p.is_tiny() && !p.is_packed) return multiply_tiny_stack<T>(p, range);
    if (p.is_dots() && !p.is_packed) return p.for_each_part<T>(range, multiply_by_dots<T>);
    p.for_each_part<T>(range, [&](const MatrixProduct<T>& part) { multiply(part, launch.scratch); });
  });
}

/// One pair of tiny matrices, with nothing set up.
void run_tiny_matmul(const Launch& launch, Range /*rows*/) {
  const MatmulPlan p(*launch.in[0].layout, *launch.in[1].layout, launch.attributes);
  with_real_type(launch.out[0].dtype(), [&]<class T>(T) {
    multiply_plainly(MatrixProduct<T>{{launch.in[0].as<T>(), p.a_row, p.a_column},
                                      {launch.in[1].as<T>(), p.b_row, p.b_column},
                                      launch.out[0].as<T>(),
                                      p.n,
                                      p.m,
                                      p.n,
                                      p.k,
                                      launch.in[2].as<T>()});
  });
}

/// `aᵀ · b` for each block of their rows, to give [blocks, m, n]. The attribute is the rows in a block.
template <class T>
MatrixProduct<T> block_product(const Launch& launch, Index first) {
  const View& a = launch.in[0];
  const View& b = launch.in[1];
  const Index block = launch.attributes[0];
  return {.a = Matrix<const T>{a.as<T>(), a.stride(0), a.stride(1)}.at(first, 0).transposed(),
          .b = Matrix<const T>{b.as<T>(), b.stride(0), b.stride(1)}.at(first, 0),
          .c = launch.out[0].as<T>() + first / block * a.shape(1) * b.shape(1),
          .c_row = b.shape(1),
          .m = a.shape(1),
          .n = b.shape(1),
          .k = std::min(block, a.shape(0) - first),
          .upcoming = launch.upcoming};
}

Work matmul_blocks_work(const Launch& launch) {
  const auto is_chained = [&](std::size_t i) {
    return launch.attributes[0] <= 64 && launch.in[i].layout->contiguous ? 1U << i : 0;
  };
  return {
      .rows = launch.in[0].shape(0),
      .unit = launch.attributes[0],
      .row_inputs = is_chained(0) | is_chained(1),
      .fetches = true,
      .flops = 2.0 * static_cast<double>(launch.in[0].size()) * static_cast<double>(launch.in[1].shape(1)),
      .scratch = with_real_type(launch.out[0].dtype(),
                                [&]<class T>(T) { return scratch_for(block_product<T>(launch, 0)); })};
}

void run_matmul_blocks(const Launch& launch, Range rows) {
  with_real_type(launch.out[0].dtype(), [&]<class T>(T) {
    for (Index first = rows.begin; first < rows.end; first += launch.attributes[0])
      multiply(block_product<T>(launch, first), launch.scratch);
  });
}

/// Rows are panels. The operand is one matrix, and the attribute says whether it is transposed.
Work pack_work(const Launch& launch) {
  const Index columns = launch.in[0].shape(launch.attributes[0] != 0 ? 0 : 1);
  return {.rows = columns, .grain = tile_columns<float>};
}

void run_pack(const Launch& launch, Range columns) {
  const View& b = launch.in[0];
  const int depth_axis = launch.attributes[0] != 0 ? 1 : 0;
  const Index k = b.shape(depth_axis);
  with_real_type(b.dtype(), [&]<class T>(T) {
    const Matrix<const T> matrix{b.as<T>(), b.stride(depth_axis), b.stride(1 - depth_axis)};
    pack_columns(matrix.at(0, columns.begin), k, columns.end - columns.begin,
                 launch.out[0].as<T>() + columns.begin * k);
  });
}

constexpr std::array matmul_kernels{
    Kernel{"matmul", matmul_work, run_matmul},
    Kernel{"matmul_tiny", [](const Launch& /*launch*/) { return Work{}; }, run_tiny_matmul},
    Kernel{"matmul_blocks", matmul_blocks_work, run_matmul_blocks},
    Kernel{"pack", pack_work, run_pack, /*prepares=*/true},
};

}  // namespace

extern constinit Family matmul_family{matmul_kernels};

}  // namespace gradtape::detail::cpu
