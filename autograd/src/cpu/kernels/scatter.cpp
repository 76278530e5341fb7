// Adds picks back into a row-major table. The attribute is the axis.

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/lookup.hpp"

namespace gradtape::detail::cpu {
namespace {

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
    if (division_ == by_outer && outers_at_once() < 8) return {.rows = table_.outer, .flops = flops};
    if (division_ == by_outer) {
      // Short rows, such as the states of a batch, are worth keeping in a chain.
      const auto bit = [&](unsigned i) { return launch_.in[i].layout->contiguous ? 1U << i : 0; };
      return {.rows = table_.outer,
              .stint = 8,
              .row_inputs = bit(0) | bit(1),
              .row_outputs = true,
              .flops = flops};
    }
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
    const Index step = division_ == by_outer     ? outers_at_once()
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
  [[nodiscard]] Index outers_at_once() const { return divide_up(4096, table_.length * table_.inner); }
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

constexpr std::array scatter_kernels{Kernel{"scatter", scatter_work, scatter_picks}};

}  // namespace

extern constinit Family scatter_family{scatter_kernels};

}  // namespace gradtape::detail::cpu
