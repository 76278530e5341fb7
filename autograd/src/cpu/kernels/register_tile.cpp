#include "cpu/kernels/register_tile.hpp"

namespace gradtape::detail::cpu {
namespace {

/// With `Ragged`, the last vector has only `last` columns.
template <class T, int Rows, int Vectors, bool Ragged, bool Fetches = false>
GRADTAPE_INLINE void multiply_tile(const Panel<T>& p, const T* strip, T* c, const Place* places, Index last) {
  const auto load = [last](const T* row, int v) __attribute__((always_inline)) {
    return Ragged && v == Vectors - 1 ? Vec<T>::load(row + v * lanes<T>, last)
                                      : Vec<T>::load(row + v * lanes<T>);
  };
  const Index a_depth = p.a_depth;
  const Index b_depth = p.b_depth;

  Index a_rows[Rows];          // NOLINT(*-avoid-c-arrays)
  Vec<T> sums[Rows][Vectors];  // NOLINT(*-avoid-c-arrays): compilers keep these in registers
#pragma GCC unroll 16
  for (int i = 0; i < Rows; ++i) {
    a_rows[i] = places[i].a;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) sums[i][v] = 0;
  }

  const std::byte* ahead = Fetches ? p.upcoming->next : nullptr;
  const Index ahead_gap = Fetches ? p.upcoming->stride : 0;
  const Index ahead_step =
      Fetches ? divide_up(p.upcoming->bytes, std::max<Index>(p.depth * std::ssize(p.segments), 1)) : 0;

  for (const Segment segment : p.segments) {
    const T* a = strip + segment.a;
    const T* b = p.b + segment.b * b_depth;
#pragma GCC unroll 2
    for (Index k = p.depth; k > 0; --k, a += a_depth, b += b_depth) {
      if constexpr (Fetches) {
        __builtin_prefetch(ahead, 0, 1);
        __builtin_prefetch(ahead + ahead_gap, 0, 1);
        ahead += ahead_step;
      }
      Vec<T> row[Vectors];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 4
      for (int v = 0; v < Vectors; ++v) row[v] = load(b, v);
#pragma GCC unroll 16
      for (int i = 0; i < Rows; ++i) {
        const Vec<T> element = a[a_rows[i]];
#pragma GCC unroll 4
        for (int v = 0; v < Vectors; ++v) sums[i][v] = multiply_add(element, row[v], sums[i][v]);
      }
    }
  }

  const bool accumulate = p.accumulate;
  const T* bias = p.bias;
#pragma GCC unroll 16
  for (int i = 0; i < Rows; ++i) {
    T* row = c + places[i].c;
    const T* addend = accumulate ? row : bias;
#pragma GCC unroll 4
    for (int v = 0; v < Vectors; ++v) {
      if (accumulate || bias != nullptr) sums[i][v] += load(addend, v);
      if (Ragged && v == Vectors - 1)
        sums[i][v].store(row + v * lanes<T>, last);
      else
        sums[i][v].store(row + v * lanes<T>);
    }
  }
}

/// A tile of `rows` rows, which is at most `Rows`.
template <class T, int Rows, int Vectors, bool Ragged>
GRADTAPE_INLINE void choose_height(const Panel<T>& p, const T* strip, T* c, const Place* places, Index last,
                                   Index rows) {
  if constexpr (Rows >= tile_rows - 1 && Vectors >= 2 && !Ragged) {
    if (rows == Rows && p.upcoming != nullptr && p.upcoming->runs >= 2) {
      multiply_tile<T, Rows, Vectors, Ragged, true>(p, strip, c, places, last);
      return p.upcoming->take_two();
    }
  }
  if (rows == Rows) return multiply_tile<T, Rows, Vectors, Ragged>(p, strip, c, places, last);
  if constexpr (Rows > 1) choose_height<T, Rows - 1, Vectors, Ragged>(p, strip, c, places, last, rows);
}

template <class T, int Vectors, bool Ragged>
[[gnu::noinline]] void multiply_strips(const Panel<T>& p) {
  // It takes eight independent sums to keep the multipliers busy, so the narrowest tile is taller.
  constexpr int height = Vectors == 1 ? 9 : tile_rows;
  const Index last = p.columns - Index{Vectors - 1} * lanes<T>;
  // Evenly spaced rows keep the same places, and move their bases instead.
  const bool is_even = p.places == nullptr;
  std::array<Place, height> even;  // NOLINT(*-member-init)
  for (Index i = 0; i < height; ++i) even[i] = {i * p.a_row, i * p.c_row};
  for (Index top = 0; top < p.rows;) {
    // For the same reason the last two tiles share their rows evenly.
    const Index left = p.rows - top;
    const Index rows = left <= height ? left : std::min<Index>((left + 1) / 2, height);
    choose_height<T, height, Vectors, Ragged>(p, p.a + top * p.a_row, p.c + top * p.c_row,
                                              is_even ? even.data() : p.places + top, last, rows);
    top += rows;
  }
}

template <class T, int Vectors = tile_vectors>
GRADTAPE_INLINE void choose_width(const Panel<T>& p) {
  if (p.columns == Index{Vectors} * lanes<T>) return multiply_strips<T, Vectors, false>(p);
  if (p.columns > Index{Vectors - 1} * lanes<T>) return multiply_strips<T, Vectors, true>(p);
  if constexpr (Vectors > 1) choose_width<T, Vectors - 1>(p);
}

}  // namespace

void multiply_panel(const Panel<float>& panel) { choose_width(panel); }
void multiply_panel(const Panel<double>& panel) { choose_width(panel); }

}  // namespace gradtape::detail::cpu
