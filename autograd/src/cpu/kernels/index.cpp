// Looking elements up in a table, and adding them back. The result is row-major and the operands have any
// strides. The indices have the shape of the picks. The first attribute is the axis.

#include <atomic>

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/moves.hpp"

namespace gradtape::detail::cpu {
namespace {

/// Offsets or strides in each of the three arrays.
struct Places {
  Index table;
  Index index;
  Index pick;

  [[nodiscard]] GRADTAPE_INLINE Places moved(Index count, const Places& step) const {
    return {table + count * step.table, index + count * step.index, pick + count * step.pick};
  }
  bool operator==(const Places&) const = default;
};

/// Evenly spaced picks. The table's places are those that an index of 0 would give.
struct Line {
  Places first;
  Places step;
  Index count;
};

/// A walk through the picks in row-major order, and through the table and the indices beside them.
class Lookup {
 public:
  Lookup(const Layout& table, const Layout& indices, const Layout& picks, Index axis)
      : length_(table.shape[static_cast<int>(axis)]), stride_(table.stride(static_cast<int>(axis))) {
    for (int i = picks.rank() - 1; i >= 0; --i) {
      const Places step{i == axis ? 0 : table.stride(i), indices.stride(i), picks.stride(i)};
      const int last = table_.rank - 1;
      if (last >= 0 && (picks.shape[i] == 1 || step == Places{}.moved(table_.sizes[last], steps(last))))
        resize(last, table_.sizes[last] * picks.shape[i]);
      else if (picks.shape[i] != 1)
        add_axis(picks.shape[i], step);
    }
    while (table_.rank < 2) add_axis(1, {});
  }

  /// The picks in a line along the innermost axis.
  [[nodiscard]] Index line_length() const { return table_.sizes[0]; }
  [[nodiscard]] bool has_one_index_a_line() const { return steps(0).index == 0; }

  /// A walk through these places of each line. The lines must be the rows of a row-major table, which is
  /// replaced by one that has only those columns.
  [[nodiscard]] Lookup narrowed_to(Range columns) const {
    Lookup narrow = *this;
    narrow.resize(0, columns.end - columns.begin);
    narrow.origin_ = origin_.moved(columns.begin, {0, steps(0).index, steps(0).pick});
    narrow.stride_ = stride_ / line_length() * narrow.line_length();
    for (int i = 1; i < table_.rank; ++i)
      narrow.table_.strides[i] = table_.strides[i] / line_length() * narrow.line_length();
    return narrow;
  }

  /// Calls `f(line)` for lines that cover `picks`. Those along the indexed axis stay in order.
  template <class F>
  GRADTAPE_INLINE void for_each_line(Range picks, F f) const {
    const Index length = table_.sizes[0];
    const Index height = table_.sizes[1];
    const Places along = steps(0);
    const Places across = steps(1);
    const Index plane = picks.begin / length / height;
    std::array planes{Odometer(table_, 2, plane), Odometer(index_, 2, plane), Odometer(pick_, 2, plane)};
    Index row = picks.begin / length % height;
    Index start = picks.begin % length;
    for (Index left = picks.end - picks.begin; left > 0; start = 0) {
      const Places first = origin_.moved(1, {planes[0].offset(), planes[1].offset(), planes[2].offset()})
                               .moved(row, across)
                               .moved(start, along);
      const Index count = std::min(length - start, left);
      const Index rows = count < length ? 1 : std::min({height - row, left / length, Index{256}});
      // Short lines are taken crosswise, some rows at a time.
      const bool turns = count < 8 && count < rows;
      for (Index i = 0; i < (turns ? count : rows); ++i)
        f(turns ? Line{first.moved(i, along), across, rows} : Line{first.moved(i, across), along, count});
      left -= rows * count;
      row += rows;
      if (row < height) continue;
      row = 0;
      for (Odometer& odometer : planes) odometer.advance();
    }
  }

  /// Whether an index was out of range. The rest of its line was left out.
  [[nodiscard]] bool met_outlier() const { return met_outlier_; }

  /// Calls `f(place in the table, place among the picks)` for each pick of a line.
  template <class F>
  [[gnu::noinline]] void for_each_pick(const Line& line, const Index* indices, F f) const {
    constexpr Places along_a_row{0, 1, 1};
    if (line.step == along_a_row && stride_ == 1)
      return follow({line.first, along_a_row, line.count}, 1, indices, f);
    follow(line, stride_, indices, f);
  }

  /// The same for the first pick alone.
  template <class F>
  GRADTAPE_INLINE void for_first_pick(const Line& line, const Index* indices, F f) const {
    follow({line.first, {}, 1}, stride_, indices, f);
  }

 private:
  template <class F>
  GRADTAPE_INLINE void follow(const Line line, Index stride, const Index* indices, F f) const {
    const Index length = length_;
    Places at = line.first;
#pragma GCC unroll 4
    for (Index j = 0; j < line.count; ++j, at = at.moved(1, line.step)) {
      const Index index = indices[at.index];
      const Index place = index + (index >> 63 & length);  // a negative one counts from the end
      if (static_cast<std::uint64_t>(place) >= static_cast<std::uint64_t>(length)) [[unlikely]] {
        met_outlier_ = true;
        return;
      }
      f(at.table + place * stride, at.pick);
    }
  }

  [[nodiscard]] Places steps(int axis) const {
    return {table_.strides[axis], index_.strides[axis], pick_.strides[axis]};
  }
  void resize(int axis, Index size) { table_.sizes[axis] = index_.sizes[axis] = pick_.sizes[axis] = size; }
  void add_axis(Index size, Places step) {
    resize(table_.rank, size);
    table_.strides[table_.rank++] = step.table;
    index_.strides[index_.rank++] = step.index;
    pick_.strides[pick_.rank++] = step.pick;
  }

  Index length_;  ///< of the table's indexed axis
  Index stride_;
  Places origin_{};
  Walk table_;
  Walk index_;
  Walk pick_;
  mutable bool met_outlier_ = false;
};

/// The last result is a bool that any thread may set, so the kernel cannot be part of a program.
void report_outlier(const Launch& launch) {
  std::atomic_ref(*launch.out.back().as<bool>()).store(true, std::memory_order_relaxed);
}

/// Rows are the picks. Scattered reads gain nothing from a chain, and are slower when the result is streamed.
Work take_work(const Launch& launch) {
  const View& picks = launch.out[0];
  const Lookup lookup(*launch.in[0].layout, *launch.in[1].layout, *picks.layout, launch.attributes[0]);
  const bool moves_rows = lookup.has_one_index_a_line();
  return {.rows = picks.size(),
          .grain = 64,
          .row_outputs = moves_rows,
          .flops = (moves_rows ? 8 : 24) * static_cast<double>(picks.size())};
}

/// Operands: the table, the indices. Given a second result, it reports an index out of range, so that they
/// need no pass of their own.
void take_picks(const Launch& launch, Range rows) {
  const Lookup lookup(*launch.in[0].layout, *launch.in[1].layout, *launch.out[0].layout,
                      launch.attributes[0]);
  const Index* indices = launch.in[1].as<Index>();
  with_width(size_of(launch.out[0].dtype()), [&]<class T>(T) {
    const T* table = launch.in[0].as<T>();
    T* picks = launch.out[0].as<T>();
    lookup.for_each_line(rows, [&](const Line& line) {
      if (line.step.index != 0)
        return lookup.for_each_pick(
            line, indices, [=](Index from, Index to) { std::memcpy(picks + to, table + from, sizeof(T)); });
      lookup.for_first_pick(line, indices, [&](Index from, Index to) {
        if (line.step.pick == 1) return copy_run(table + from, line.step.table, line.count, picks + to);
        copy_runs(table + from, line.step.table, 1, line.count, picks + to, line.step.pick);
      });
    });
  });
  if (lookup.met_outlier() && launch.out.size() > 1) report_outlier(launch);
}

/// Adds picks into zeros, in the order of the indices. Operands: the picks, the indices. The table is [outer,
/// length, inner], and each thread has a part of it to itself.
class Scatter {
 public:
  explicit Scatter(const Launch& launch)
      : launch_(launch),
        table_(launch.out[0].layout->shape, launch.attributes[0]),
        count_(launch.in[0].shape(static_cast<int>(launch.attributes[0]))),
        lookup_(*launch.out[0].layout, *launch.in[1].layout, *launch.in[0].layout, launch.attributes[0]) {
    if (table_.outer >= 4 || launch.in[0].size() == 0 || lookup_.line_length() != table_.inner) return;
    // Columns give equal shares however the indices fall, but each thread needs many of them, in few rows.
    // Otherwise a thread goes through all the picks, and keeps those of its own rows.
    if (table_.inner >= 128 && all_rows() <= most_staged_rows)
      division_ = by_columns;
    else if (table_.outer == 1 && table_.inner >= 16 && lookup_.has_one_index_a_line())
      division_ = by_rows;
  }

  [[nodiscard]] Work work() const {
    const double flops = 8.0 * static_cast<double>(launch_.in[0].size());
    if (launch_.out[0].size() == 0) return {.rows = 0};
    if (division_ == by_outer) return {.rows = table_.outer, .flops = flops};
    if (division_ == by_rows)
      return {.rows = table_.length, .grain = divide_up(table_.length, 8), .flops = flops};
    const auto staged = static_cast<std::size_t>(all_rows() * std::min(strip_width(), table_.inner));
    return {.rows = table_.inner,
            .grain = 64,
            .stint = 64,
            .flops = flops,
            .scratch = staged * size_of(launch_.out[0].dtype())};
  }

  /// A piece at a time, so that its zeros are still in the cache when the picks come.
  template <class T>
  void run(Range range) const {
    const Index step = division_ == by_outer     ? divide_up(4096, table_.length * table_.inner)
                       : division_ == by_columns ? strip_width()
                                                 : table_.length;
    for (Index first = range.begin; first < range.end; first += step) {
      const Range part{first, std::min(first + step, range.end)};
      if (division_ == by_outer) fill_rows<T>(part, {part.begin * table_.length, part.end * table_.length});
      if (division_ == by_rows) fill_rows<T>({0, 1}, part);
      if (division_ == by_columns) fill_columns<T>(part);
    }
  }

 private:
  enum Division : std::uint8_t { by_outer, by_rows, by_columns };
  static constexpr Index most_staged_rows = 1024;

  [[nodiscard]] Index all_rows() const { return table_.outer * table_.length; }
  [[nodiscard]] Index strip_width() const {
    return std::min<Index>(most_staged_rows / all_rows() * 64, 4096);
  }

  /// `rows` count on through the outer indices.
  template <class T>
  void fill_rows(Range outer, Range rows) const {
    T* table = launch_.out[0].as<T>();
    const Range own{rows.begin * table_.inner, rows.end * table_.inner};
    std::fill(table + own.begin, table + own.end, T{});
    add_picks(lookup_, {outer.begin * count_ * table_.inner, outer.end * count_ * table_.inner}, table, own);
  }

  /// They are summed in the thread's scratch. In the table, its prefetching would keep taking the
  /// neighbouring lines from another thread.
  template <class T>
  void fill_columns(Range columns) const {
    const Index width = columns.end - columns.begin;
    T* strip = reinterpret_cast<T*>(launch_.scratch);
    std::fill_n(strip, all_rows() * width, T{});
    add_picks(lookup_.narrowed_to(columns), {0, table_.outer * count_ * width}, strip,
              {0, all_rows() * width});
    copy_runs(strip, width, width, all_rows(), launch_.out[0].as<T>() + columns.begin, table_.inner);
  }

  /// Whole rows that fall outside the `own` part of the table are left to another thread.
  template <class T>
  [[gnu::noinline]] void add_picks(const Lookup& lookup, Range range, T* table, Range own) const {
    if (count_ == 0) return;
    const T* picks = launch_.in[0].as<T>();
    const Index* indices = launch_.in[1].as<Index>();
    lookup.for_each_line(range, [&](const Line line) {
      if (line.step.index != 0 || line.step.table != 1)
        return lookup.for_each_pick(line, indices, [=](Index to, Index from) { table[to] += picks[from]; });
      lookup.for_first_pick(line, indices, [&](Index to, Index from) {
        if (to < own.begin || to >= own.end) return;
        for (Index j = 0; j < line.count; ++j) table[to + j] += picks[from + j * line.step.pick];
      });
    });
  }

  const Launch& launch_;
  AboutAxis table_;
  Index count_;  ///< of the picks along the axis
  Lookup lookup_;
  Division division_ = by_outer;
};

Work scatter_work(const Launch& launch) { return Scatter(launch).work(); }

void scatter_picks(const Launch& launch, Range rows) {
  with_lane_type(launch.out[0].dtype(), [&]<class T>(T) { Scatter(launch).run<T>(rows); });
}

Work bounds_work(const Launch& launch) {
  return {.rows = launch.in[0].size(), .grain = 64, .flops = 4.0 * static_cast<double>(launch.in[0].size())};
}

/// Whether one of `values` is outside [low, high), and is not `ignored`. It has no branch, so that it becomes
/// vector code.
bool has_outlier(const Index* values, Index count, Range bounds, Index ignored) {
  const auto width = static_cast<std::uint64_t>(bounds.end - bounds.begin);
  std::uint64_t found = 0;
  for (Index i = 0; i < count; ++i) {
    found |= static_cast<std::uint64_t>(static_cast<std::uint64_t>(values[i] - bounds.begin) >= width) &
             static_cast<std::uint64_t>(values[i] != ignored);
  }
  return found != 0;
}

/// Reports an outlier of the int64 operand. Attributes: low, high, the ignored value.
void find_outlier(const Launch& launch, Range elements) {
  const Attributes& a = launch.attributes;
  const Layout& layout = *launch.in[0].layout;
  const Walk walk = layout.dense ? Walk() : Walk(layout);
  std::array<Index, 2048> gathered;  // NOLINT(*-member-init)
  for (Index first = elements.begin; first < elements.end; first += std::ssize(gathered)) {
    const Index end = std::min(first + std::ssize(gathered), elements.end);
    if (!layout.dense)
      gather(walk, launch.in[0].data, {first, end}, reinterpret_cast<std::byte*>(gathered.data()));
    const Index* values = layout.dense ? launch.in[0].as<Index>() + first : gathered.data();
    if (has_outlier(values, end - first, {a[0], a[1]}, a[2])) return report_outlier(launch);
  }
}

constexpr std::array index_kernels{
    Kernel{"take", take_work, take_picks},
    Kernel{"scatter", scatter_work, scatter_picks},
    Kernel{"find_outlier", bounds_work, find_outlier},
};

}  // namespace

extern constinit Family index_family{index_kernels};

}  // namespace gradtape::detail::cpu
