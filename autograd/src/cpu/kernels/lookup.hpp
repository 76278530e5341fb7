#pragma once

// The walk that taking from a table and adding back into it have in common. The indices have the shape of the
// picks, and the operands have any strides.

#include "cpu/kernels/moves.hpp"

namespace gradtape::detail::cpu {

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

}  // namespace gradtape::detail::cpu
