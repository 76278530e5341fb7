// Copies a stack of matrices with one side of a diagonal set to zero.

#include "cpu/kernels/parts.hpp"

namespace gradtape::detail::cpu {
namespace {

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

constexpr std::array triangle_kernels{Kernel{"triangle", triangle_work, keep_triangle}};

}  // namespace

extern constinit Family triangle_family{triangle_kernels};

}  // namespace gradtape::detail::cpu
