// Looking elements up in a table, and checking the indices. The result is row-major, and the first attribute
// is the axis.

#include <atomic>

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/lookup.hpp"

namespace gradtape::detail::cpu {
namespace {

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

constexpr std::array take_kernels{
    Kernel{"take", take_work, take_picks},
    Kernel{"find_outlier", bounds_work, find_outlier},
};

}  // namespace

extern constinit Family take_family{take_kernels};

}  // namespace gradtape::detail::cpu
