// Kernels that make an array of parts.

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/moves.hpp"

namespace gradtape::detail::cpu {
namespace {

/// With fewer indices than this before the axis, threads could not share them evenly.
constexpr Index least_shared_rows = 16;

/// Rows are the indices before the axis or, if those are few, the result's elements.
Work concat_work(const Launch& launch) {
  const View& out = launch.out[0];
  const AboutAxis whole(out.layout->shape, launch.attributes[0]);
  if (out.size() == 0) return {.rows = 0};
  if (whole.outer < least_shared_rows) return {.rows = out.size(), .grain = 1024, .row_outputs = true};
  unsigned row_inputs = 0;
  for (std::size_t i = 0; i < std::min(launch.in.size(), Launch::most_views); ++i)
    row_inputs |= launch.in[i].layout->contiguous ? 1U << i : 0;
  return {.rows = whole.outer, .row_inputs = row_inputs, .row_outputs = true};
}

/// Copies `elements` of `x`, counted in row-major order.
template <class T>
void copy_elements(const View& x, Range elements, T* to) {
  if (x.layout->contiguous)
    return copy_any_run(x.as<T>() + elements.begin, 1, elements.end - elements.begin, to);
  gather(Walk(*x.layout), x.data, elements, reinterpret_cast<std::byte*>(to));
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

/// Some rows are joined at a time, which stay in the cache while each part adds its columns.
constexpr Index block_elements = 4096;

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

/// Joins operands of any layout into a row-major result. Attributes: the axis.
void concat_parts(const Launch& launch, Range rows) {
  const View& out = launch.out[0];
  const Index outer = AboutAxis(out.layout->shape, launch.attributes[0]).outer;
  const Index row_length = out.size() / outer;
  const Index step = std::max<Index>(block_elements / row_length, 16);
  with_width(size_of(out.dtype()), [&]<class T>(T) {
    if (outer < least_shared_rows) return concat_elements<T>(launch, outer, rows);
    for (Index first = rows.begin; first < rows.end; first += step) {
      T* to = out.as<T>() + first * row_length;
      for (const View& part : launch.in) {
        copy_part(part, {first, std::min(first + step, rows.end)}, part.size() / outer, to, row_length);
        to += part.size() / outer;
      }
    }
  });
}

/// The result of "place_slice" about its axis. The elements of a slice without gaps are one run, so there the
/// inner axes count as part of it.
struct SlicedAxis : AboutAxis {
  explicit SlicedAxis(const Launch& launch)
      : AboutAxis(launch.out[0].layout->shape, launch.attributes[0]),
        step(launch.attributes[1]),
        merged(step == 1 ? std::exchange(inner, 1) : 1) {
    length *= merged;
  }

  /// Rows are the indices before the axis or, if those are few and the step is forwards, the places along it.
  [[nodiscard]] bool is_divided() const { return outer < least_shared_rows && step > 0; }

  Index step;
  Index merged;  ///< the places that each of the axis became
};

Work place_work(const Launch& launch) {
  const SlicedAxis whole(launch);
  if (launch.out[0].size() == 0) return {.rows = 0};
  const unsigned x = launch.in[2].present() && launch.in[2].layout->contiguous ? 0b100 : 0;
  if (whole.is_divided())
    return {.rows = whole.outer * whole.length,
            .grain = divide_up(1024, whole.inner),
            .row_inputs = x,
            .row_outputs = true};
  return {.rows = whole.outer, .row_inputs = x | 1, .row_outputs = true};
}

/// A copy of `x` (or zeros, if it is absent) in which a slice is `values`. Only `x` has any strides.
/// Operands: values, {start}, x. Attributes: the axis, the step.
template <class T>
class Placement {
 public:
  explicit Placement(const Launch& launch)
      : values_(launch.in[0].as<T>()),
        x_(launch.in[2]),
        walk_(x_.present() && !x_.layout->contiguous ? Walk(*x_.layout) : Walk()),
        out_(launch.out[0].as<T>()),
        whole_(launch),
        start_(*launch.in[1].as<Index>() * whole_.merged),
        step_(whole_.step),
        count_(launch.in[0].shape(static_cast<int>(launch.attributes[0])) * whole_.merged) {}

  void fill(Range rows) const {
    if (whole_.is_divided()) return fill_places(rows);
    if (whole_.length * whole_.inner <= 16) return fill_short_rows(rows);
    for (Index row = rows.begin; row < rows.end; ++row) fill_row(row, {0, whole_.length}, {0, count_});
  }

 private:
  [[nodiscard]] Index values_before(Index place) const {
    return std::min(divide_up(std::max<Index>(place - start_, 0), step_), count_);
  }

  /// They count on through the rows.
  void fill_places(Range places) const {
    const Index length = whole_.length;
    for (Index row = places.begin / length; row * length < places.end; ++row) {
      const Range own{std::max<Index>(places.begin - row * length, 0),
                      std::min(places.end - row * length, length)};
      fill_row(row, own, {values_before(own.begin), values_before(own.end)});
    }
  }

  /// Takes these places from `x`. They count on through the rows.
  void keep(Index begin, Index end) const {
    const Range elements{begin * whole_.inner, end * whole_.inner};
    T* to = out_ + elements.begin;
    const T zero{};
    if (walk_.rank != 0) return gather(walk_, x_.data, elements, reinterpret_cast<std::byte*>(to));
    copy_any_run(x_.present() ? x_.as<T>() + elements.begin : &zero, x_.present() ? 1 : 0,
                 elements.end - elements.begin, to);
  }

  /// `values` are those that go among `places`.
  void fill_row(Index row, Range places, Range values) const {
    const Index inner = whole_.inner;
    const Index origin = row * whole_.length;
    const Index placed = values.end - values.begin;
    if (placed == 0) return keep(origin + places.begin, origin + places.end);
    const Index first = origin + start_ + values.begin * step_;
    const T* from = values_ + (row * count_ + values.begin) * inner;
    if (step_ == 1) {
      keep(origin + places.begin, first);
      copy_any_run(from, 1, placed * inner, out_ + first * inner);
      keep(first + placed, origin + places.end);
    } else {
      keep(origin + places.begin, origin + places.end);
      copy_runs(from, inner, inner, placed, out_ + first * inner, step_ * inner);
    }
  }

  /// Many rows at a time, and each value down all of them.
  void fill_short_rows(Range rows) const {
    constexpr Index block = 256;
    const Index inner = whole_.inner;
    for (Index first = rows.begin; first < rows.end; first += block) {
      const Index end = std::min(first + block, rows.end);
      keep(first * whole_.length, end * whole_.length);
      for (Index i = 0; i < count_; ++i) {
        copy_runs(values_ + (first * count_ + i) * inner, count_ * inner, inner, end - first,
                  out_ + (first * whole_.length + start_ + i * step_) * inner, whole_.length * inner);
      }
    }
  }

  const T* values_;
  const View& x_;
  Walk walk_;  ///< through `x_`, unless it is absent or row-major
  T* out_;
  SlicedAxis whole_;
  Index start_;
  Index step_;
  Index count_;
};

void place_slice(const Launch& launch, Range rows) {
  with_width(size_of(launch.out[0].dtype()), [&]<class T>(T) { Placement<T>(launch).fill(rows); });
}

/// Rows are the result's elements.
Work triangle_work(const Launch& launch) {
  return {.rows = launch.out[0].size(),
          .grain = 1024,
          .row_inputs = launch.in[0].layout->contiguous ? 1U : 0U,
          .row_outputs = true};
}

/// A copy of the operand in which one side of a diagonal is zero. Attributes: its offset, and whether the
/// upper side is kept.
template <class T>
class Triangle {
 public:
  explicit Triangle(const Launch& launch)
      : x_(launch.in[0]),
        out_(launch.out[0].as<T>()),
        rows_(launch.out[0].shape(-2)),
        columns_(launch.out[0].shape(-1)),
        is_upper_(launch.attributes[1] != 0),
        first_edge_(launch.attributes[0] + (is_upper_ ? 0 : 1)) {}

  void fill(Range elements) const {
    if (x_.layout->contiguous) return fill_from(x_.as<T>(), elements);
    // The elements are gathered into the result, a block at a time, and the zeros go over them.
    for (Index first = elements.begin; first < elements.end; first += block_elements) {
      const Range block{first, std::min(first + block_elements, elements.end)};
      copy_elements(x_, block, out_ + first);
      fill_from(nullptr, block);
    }
  }

 private:
  /// Each row has a left and a right part, which meet at its edge. The rows that are all on one side make one
  /// run.
  void fill_from(const T* x, Range elements) const {
    const T zero{};
    const Index first_split = std::clamp<Index>(1 - first_edge_, 0, rows_);
    const Index end_of_split = std::clamp<Index>(columns_ - first_edge_, first_split, rows_);
    Index row = elements.begin / columns_ % rows_;
    Index start = elements.begin / columns_ * columns_;
    Index done = elements.begin;
    const auto advance_to = [&](Index place, bool keeps) {
      const Index end = std::min(place, elements.end);
      if (end <= done) return;
      if (!keeps || x != nullptr)
        copy_any_run(keeps ? x + done : &zero, keeps ? 1 : 0, end - done, out_ + done);
      done = end;
    };
    while (done < elements.end) {
      const Index next = row < first_split ? first_split : row < end_of_split ? row + 1 : rows_;
      const Index end = start + (next - row) * columns_;
      advance_to(row < first_split    ? start
                 : row < end_of_split ? start + first_edge_ + row
                                      : end,
                 !is_upper_);
      advance_to(end, is_upper_);
      start = end;
      row = next == rows_ ? 0 : next;
    }
  }

  const View& x_;
  T* out_;
  Index rows_;
  Index columns_;
  bool is_upper_;
  Index first_edge_;  ///< each later row's is one column further right
};

void keep_triangle(const Launch& launch, Range elements) {
  with_width(size_of(launch.out[0].dtype()), [&]<class T>(T) { Triangle<T>(launch).fill(elements); });
}

constexpr std::array join_kernels{
    Kernel{"concat", concat_work, concat_parts},
    Kernel{"place_slice", place_work, place_slice},
    Kernel{"triangle", triangle_work, keep_triangle},
};

}  // namespace

extern constinit Family join_family{join_kernels};

}  // namespace gradtape::detail::cpu
