// Copies an array with one slice replaced.

#include "cpu/kernels/parts.hpp"

namespace gradtape::detail::cpu {
namespace {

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

constexpr std::array place_slice_kernels{Kernel{"place_slice", place_work, place_slice}};

}  // namespace

extern constinit Family place_slice_family{place_slice_kernels};

}  // namespace gradtape::detail::cpu
