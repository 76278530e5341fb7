// Joins operands of any layout into a row-major result. The attribute is the axis.

#include "cpu/kernels/parts.hpp"

namespace gradtape::detail::cpu {
namespace {

/// Rows are the indices before the axis or, if those are few or each has much to copy, the result's elements.
bool goes_by_elements(Index outer, const View& out) {
  return outer < least_shared_rows || out.size() / outer > 4 * block_elements;
}

Work concat_work(const Launch& launch) {
  const View& out = launch.out[0];
  if (out.size() == 0) return {.rows = 0};
  const Index outer = AboutAxis(out.layout->shape, launch.attributes[0]).outer;
  const bool by_elements = goes_by_elements(outer, out);
  Work work{.rows = by_elements ? out.size() : outer, .grain = by_elements ? 1024 : 1, .row_outputs = true};
  // The planner lines nothing up with a view that has gaps, but should know that each part of it is read
  // once.
  for (std::size_t i = 0; i < std::min(launch.in.size(), Launch::most_views); ++i) {
    const Layout& part = *launch.in[i].layout;
    work.row_inputs |= !part.dense || (part.contiguous && !by_elements) ? 1U << i : 0;
  }
  return work;
}

template <class T>
void concat_elements(const Launch& launch, Index outer, Range elements) {
  const Index row_length = launch.out[0].size() / outer;
  for (Index row = elements.begin / row_length, start = row * row_length; start < elements.end; ++row) {
    for (const View& part : launch.in) {
      const Index length = part.size() / outer;
      const Range own{std::max<Index>(elements.begin - start, 0), std::min(elements.end - start, length)};
      if (own.begin < own.end)
        copy_elements(part, {row * length + own.begin, row * length + own.end},
                      launch.out[0].as<T>() + start + own.begin);
      start += length;
    }
  }
}

/// Copies `rows` of a part, each of which has `length` elements, to places `to_stride` apart.
template <class T>
void copy_part(const View& part, Range rows, Index length, T* to, Index to_stride) {
  const Index count = rows.end - rows.begin;
  if (length == 0) return;
  if (part.layout->contiguous)
    return copy_runs(part.as<T>() + rows.begin * length, length, length, count, to, to_stride);
  const Walk walk(*part.layout);
  const bool is_evenly_spaced =
      length == 1 ? walk.rank == 1 : walk.rank == 2 && walk.sizes[0] == length && walk.strides[0] == 1;
  if (is_evenly_spaced) {
    const Index stride = walk.strides[walk.rank - 1];
    copy_runs(part.as<T>() + rows.begin * stride, stride, length, count, to, to_stride);
  } else if (count * length <= block_elements) {
    std::array<T, block_elements> gathered;  // NOLINT(*-member-init)
    gather(walk, part.data, {rows.begin * length, rows.end * length},
           reinterpret_cast<std::byte*>(gathered.data()));
    copy_runs(gathered.data(), length, length, count, to, to_stride);
  } else {
    for (Index i = rows.begin; i < rows.end; ++i, to += to_stride)
      gather(walk, part.data, {i * length, (i + 1) * length}, reinterpret_cast<std::byte*>(to));
  }
}

void concat_parts(const Launch& launch, Range rows) {
  const View& out = launch.out[0];
  const Index outer = AboutAxis(out.layout->shape, launch.attributes[0]).outer;
  const Index row_length = out.size() / outer;
  const Index step = std::max<Index>(block_elements / row_length, 16);
  with_width(size_of(out.dtype()), [&]<class T>(T) {
    if (goes_by_elements(outer, out)) return concat_elements<T>(launch, outer, rows);
    for (Index first = rows.begin; first < rows.end; first += step) {
      T* to = out.as<T>() + first * row_length;
      for (const View& part : launch.in) {
        copy_part(part, {first, std::min(first + step, rows.end)}, part.size() / outer, to, row_length);
        to += part.size() / outer;
      }
    }
  });
}

constexpr std::array concat_kernels{Kernel{"concat", concat_work, concat_parts}};

}  // namespace

extern constinit Family concat_family{concat_kernels};

}  // namespace gradtape::detail::cpu
