// Copies from any layout to a dense one.

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/moves.hpp"

namespace gradtape::detail::cpu {
namespace {

template <int Lanes>
constexpr int mirrored_lane(int lane) {
  return Lanes - 1 - lane;
}

/// `copy_run` with a stride of -1.
template <class T>
GRADTAPE_INLINE void copy_backwards(const T* from, Index count, T* to) {
  Index i = 0;
  if constexpr (Vec<T>::is_real) {
    for (; i + lanes<T> <= count; i += lanes<T>) {
      const Vec<T> values = Vec<T>::load(from - i - (lanes<T> - 1));
      shuffle<mirrored_lane<lanes<T>>>(values, values).store(to + i);
    }
  }
  for (; i < count; ++i) std::memcpy(to + i, from - i, sizeof(T));
}

/// Whole runs of a walk's first axis, which is shorter than a vector. Each may be written as a whole vector,
/// so `to` needs room for one more.
template <class T>
GRADTAPE_INLINE void gather_short_runs(const Walk& walk, const T* from, Index runs, T* to) {
  const Index length = walk.sizes[0];
  const Index step = walk.strides[1];
  if (walk.strides[0] == 0) {
    for (Index i = 0; i < runs; ++i) copy_run(from + i * step, 0, lanes<T>, to + i * length);
  } else if (walk.strides[0] == 1 && Vec<T>::is_real) {
    for (Index i = 0; i < runs; ++i) Vec<T>::load(from + i * step, length).store(to + i * length);
  } else if (walk.strides[0] == 1 && length >= 8) {
    for (Index i = 0; i < runs; ++i) std::memcpy(to + i * length, from + i * step, length * sizeof(T));
  } else {
    for (Index j = 0; j < length; ++j) copy_runs(from + j * walk.strides[0], step, 1, runs, to + j, length);
  }
}

}  // namespace

void gather(const Walk& walk, const std::byte* source, Range range, std::byte* target) {
  with_width(walk.element_bytes, [&]<class T>(T) {
    const Index length = walk.sizes[0];
    const Index stride = walk.strides[0];
    const Index height = walk.rank > 1 ? walk.sizes[1] : 1;
    const bool is_short = length < lanes<T> && (stride == 0 || stride == 1 || length < height);
    auto* to = reinterpret_cast<T*>(target);
    Odometer plane(walk, 2, range.begin / length / height);
    Index run = range.begin / length % height;
    Index start = range.begin % length;
    for (Index left = range.end - range.begin; left > 0; start = 0) {
      const T* from =
          reinterpret_cast<const T*>(source) + plane.offset() + run * walk.strides[1] + start * stride;
      Index count = std::min(length - start, left);
      Index runs = 1;
      if (is_short && start == 0 && left >= length + lanes<T>) {
        runs = std::min({height - run, (left - lanes<T>) / length, Index{256}});
        count = runs * length;
        gather_short_runs(walk, from, runs, to);
      } else if (stride == -1) {
        copy_backwards(from, count, to);
      } else {
        copy_any_run(from, stride, count, to);
      }
      to += count;
      left -= count;
      run += runs;
      if (run < height) continue;
      run = 0;
      plane.advance();
    }
  });
}

namespace {

/// A copy between layouts whose innermost axes differ. It goes by patches of the matrices that those
/// two axes make, so that whole cache lines are both read and written.
struct Transposition {
  explicit Transposition(const Launch& launch) : walk(*launch.in[0].layout, *launch.out[0].layout) {
    if (walk.strides[0] == 0 || walk.strides[0] == 1) return;
    for (int i = 1; i < walk.rank; ++i) {
      if (walk.strides[i] == 1) axis = i;
    }
    if (axis == 0) return;
    // A strip is one cache line of the source wide, unless it is short: more rows of the target at once are
    // slower.
    width = round_up(divide_up(2048, walk.sizes[0]), 64 / static_cast<Index>(walk.element_bytes));
    strips = divide_up(walk.sizes[axis], width);
    // The patches of a strip are equally tall, so that none is too short for whole vectors.
    patches =
        divide_up(walk.sizes[0] * std::min(width, walk.sizes[axis]), walk.sizes[axis] < 16 ? 4096 : 32768);
  }

  /// Whether each strip is one run of the target. Rows are then the target's own, so that a kernel that reads
  /// them can take them from the cache. Otherwise they are the patches.
  [[nodiscard]] bool goes_by_target_rows() const { return axis == 1 && patches == 1 && strips > 1; }

  Walk walk;
  int axis = 0;     ///< the one along which the source is consecutive; 0 if this is no transposition
  Index width = 0;  ///< of a strip, along that axis
  Index strips = 0;
  Index patches = 0;  ///< in a strip
};

/// `copy_transposed`, where one side is a run of groups of `Width`. With that known, the compiler makes each
/// of these loops into shuffles. False if neither side is.
template <Index Width, class T>
bool copy_interleaved(const T* __restrict from, Index from_stride, Index rows, Index columns,
                      T* __restrict to, Index to_stride) {
  if (columns == Width && from_stride == Width) {
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < Width; ++j) to[j * to_stride + i] = from[i * Width + j];
    }
    return true;
  }
  if (rows != Width || to_stride != Width) return false;
  for (Index j = 0; j < columns; ++j) {
    for (Index i = 0; i < Width; ++i) to[j * Width + i] = from[i * from_stride + j];
  }
  return true;
}

template <class T>
void copy_patch(const T* from, Index from_stride, Index rows, Index columns, T* to, Index to_stride) {
  if (copy_interleaved<2>(from, from_stride, rows, columns, to, to_stride) ||
      copy_interleaved<3>(from, from_stride, rows, columns, to, to_stride) ||
      copy_interleaved<4>(from, from_stride, rows, columns, to, to_stride))
    return;
  copy_transposed(from, from_stride, rows, columns, to, to_stride);
}

Work copy_work(const Launch& launch) {
  const Index size = launch.out[0].size();
  if (size == 0) return {.rows = 0};
  const Transposition t(launch);
  if (t.axis == 0) return {.rows = size, .grain = 1024, .row_outputs = true};
  const Index rows = size / t.walk.sizes[0];
  const double flops = 8.0 * static_cast<double>(size);
  if (t.goes_by_target_rows())
    return {.rows = rows, .grain = t.width, .stint = t.width, .row_outputs = true, .flops = flops};
  return {.rows = rows / t.walk.sizes[t.axis] * t.strips * t.patches, .flops = flops};
}

/// Copies any layout to any dense one.
void copy_any(const Launch& launch, Range rows) {
  const Transposition t(launch);
  const Walk& walk = t.walk;
  if (t.axis == 0) {
    return gather(walk, launch.in[0].data, rows,
                  launch.out[0].data + rows.begin * static_cast<Index>(walk.element_bytes));
  }
  Strides target_strides{1};
  for (int i = 1; i < walk.rank; ++i) target_strides[i] = target_strides[i - 1] * walk.sizes[i - 1];
  const Index length = walk.sizes[t.axis];
  const auto copy = [&](Index matrix, Range down, Range across) {
    Index from = down.begin * walk.strides[0] + across.begin;
    Index to = down.begin + across.begin * target_strides[t.axis];
    for (int i = 1; i < walk.rank; ++i) {
      if (i == t.axis) continue;
      from += matrix % walk.sizes[i] * walk.strides[i];
      to += matrix % walk.sizes[i] * target_strides[i];
      matrix /= walk.sizes[i];
    }
    with_width(walk.element_bytes, [&]<class T>(T) {
      copy_patch(launch.in[0].as<T>() + from, walk.strides[0], down.end - down.begin,
                 across.end - across.begin, launch.out[0].as<T>() + to, target_strides[t.axis]);
    });
  };
  for (Index row = rows.begin, count = 1; row < rows.end; row += count) {
    if (t.goes_by_target_rows()) {
      count = std::min({t.width, length - row % length, rows.end - row});
      copy(row / length, {0, walk.sizes[0]}, {row % length, row % length + count});
    } else {
      const Index patch = row % t.patches;
      const Index first = row / t.patches % t.strips * t.width;
      copy(row / t.patches / t.strips,
           {walk.sizes[0] * patch / t.patches, walk.sizes[0] * (patch + 1) / t.patches},
           {first, std::min(first + t.width, length)});
    }
  }
}

constexpr std::array copy_kernels{Kernel{"copy", copy_work, copy_any, /*prepares=*/true}};

}  // namespace

extern constinit Family copy_family{copy_kernels};

}  // namespace gradtape::detail::cpu
