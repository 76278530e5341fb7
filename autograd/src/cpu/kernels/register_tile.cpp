#include "cpu/kernels/register_tile.hpp"

namespace gradtape::detail::cpu {
namespace {

constexpr std::array<Segment, 1> one_segment{};

/// What is fixed when a loop over tiles is compiled.
struct Form {
  int vectors;
  bool is_ragged;  ///< whether the last vector is only partly filled
  bool
      is_placed;  ///< whether it follows places and segments, which would be a tenth of a shallow tile's time
  bool fetches = false;

  /// It takes eight independent sums to keep the multipliers busy, so narrow tiles are taller.
  [[nodiscard]] constexpr int height() const {
    return vectors == 1 ? 10 : (vectors < tile_vectors ? 8 : tile_rows);
  }
};

template <int Vectors, class T>
GRADTAPE_INLINE void fetch_for_writing(const Panel<T>& p, Index top, Index rows) {
  const T* row = p.c + top * p.c_row;
#pragma GCC unroll 1
  for (Index i = 0; i < rows; ++i, row += p.c_row) {
    for (int v = 0; v < Vectors; ++v) __builtin_prefetch(row + v * lanes<T>, 1, 2);
    __builtin_prefetch(row + p.columns - 1, 1, 2);
  }
}

template <class T, int Rows, Form F>
GRADTAPE_INLINE void multiply_tile(const Panel<T>& p, Index top) {
  const Index last = p.columns - Index{F.vectors - 1} * lanes<T>;
  const auto load = [last](const T* row, int v) __attribute__((always_inline)) {
    return F.is_ragged && v == F.vectors - 1 ? Vec<T>::load(row + v * lanes<T>, last)
                                             : Vec<T>::load(row + v * lanes<T>);
  };
  const Index a_depth = p.a_depth;
  const Index b_depth = p.b_depth;
  const std::span<const Segment> segments = F.is_placed ? p.segments : one_segment;
  const Place* places = F.is_placed ? p.places + top : nullptr;

  Index a_rows[Rows];            // NOLINT(*-avoid-c-arrays)
  Vec<T> sums[Rows][F.vectors];  // NOLINT(*-avoid-c-arrays): compilers keep these in registers
#pragma GCC unroll 16
  for (int i = 0; i < Rows; ++i) {
    a_rows[i] = F.is_placed ? places[i].a : i * p.a_row;
#pragma GCC unroll 4
    for (int v = 0; v < F.vectors; ++v) sums[i][v] = 0;
  }

  if (!F.is_placed && p.fetches_c) fetch_for_writing<F.vectors>(p, opaque(top), Rows);
  const std::byte* ahead = F.fetches ? p.upcoming->next : nullptr;
  const Index ahead_gap = F.fetches ? p.upcoming->stride : 0;
  const Index ahead_step =
      F.fetches ? divide_up(p.upcoming->bytes, std::max<Index>(p.depth * std::ssize(segments), 1)) : 0;

  for (const Segment segment : segments) {
    const T* a = p.a + (F.is_placed ? segment.a : opaque(top) * p.a_row);
    const T* b = p.b + segment.b * b_depth;
#pragma GCC unroll 1
    for (Index k = p.depth; k > 0; --k, a += a_depth, b += b_depth) {
      if constexpr (F.fetches) {
        __builtin_prefetch(ahead, 0, 1);
        __builtin_prefetch(ahead + ahead_gap, 0, 1);
        ahead += ahead_step;
      }
      Vec<T> row[F.vectors];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 4
      for (int v = 0; v < F.vectors; ++v) row[v] = load(b, v);
#pragma GCC unroll 16
      for (int i = 0; i < Rows; ++i) {
        const Vec<T> element = a[a_rows[i]];
#pragma GCC unroll 4
        for (int v = 0; v < F.vectors; ++v) sums[i][v] = multiply_add(element, row[v], sums[i][v]);
      }
    }
  }

  const bool accumulate = p.accumulate;
  const T* bias = p.bias;
  const Index c_row = opaque(p.c_row);
  T* c = p.c + (F.is_placed ? 0 : top * c_row);
#pragma GCC unroll 16
  for (int i = 0; i < Rows; ++i) {
    T* row = c + (F.is_placed ? places[i].c : i * c_row);
    const T* addend = accumulate ? row : bias;
#pragma GCC unroll 4
    for (int v = 0; v < F.vectors; ++v) {
      if (accumulate || bias != nullptr) sums[i][v] += load(addend, v);
      if (F.is_ragged && v == F.vectors - 1)
        sums[i][v].store(row + v * lanes<T>, last);
      else
        sums[i][v].store(row + v * lanes<T>);
    }
  }
}

/// Returns the row that it stopped at, which is early if there is nothing more to fetch.
template <class T, int Rows, Form F>
[[gnu::noinline]] Index multiply_tiles(const Panel<T>& p, Range rows) {
  for (; rows.begin < rows.end && (!F.fetches || p.upcoming->runs >= 2); rows.begin += Rows) {
    multiply_tile<T, Rows, F>(p, rows.begin);
    if (F.fetches) p.upcoming->take_two();
  }
  return rows.begin;
}

/// In tiles of `height` rows, which is at most `Rows`.
template <class T, Form F, int Rows = F.height()>
GRADTAPE_INLINE void choose_height(const Panel<T>& p, Range rows, Index height) {
  if constexpr (Rows > 1) {
    if (height < Rows) return choose_height<T, F, Rows - 1>(p, rows, height);
  }
  if constexpr (Rows >= F.height() - 1 && F.vectors >= 2 && !F.is_ragged) {
    if (p.upcoming != nullptr && p.upcoming->runs >= 2)
      rows.begin = multiply_tiles<T, Rows, Form{F.vectors, F.is_ragged, F.is_placed, true}>(p, rows);
  }
  if (rows.begin < rows.end) multiply_tiles<T, Rows, F>(p, rows);
}

/// The tiles share the rows evenly, since a last low one would be slow.
template <class T, Form F>
[[gnu::noinline]] void share_rows(const Panel<T>& p) {
  const Index tiles = divide_up(p.rows, F.height());
  const Index low = p.rows / tiles;
  const Index in_higher = p.rows % tiles * (low + 1);
  if (in_higher > 0) choose_height<T, F>(p, {0, in_higher}, low + 1);
  choose_height<T, F>(p, {in_higher, p.rows}, low);
}

template <class T, bool IsPlaced, int Vectors = tile_vectors>
GRADTAPE_INLINE void choose_width(const Panel<T>& p) {
  if (p.columns == Index{Vectors} * lanes<T>) return share_rows<T, Form{Vectors, false, IsPlaced}>(p);
  if (p.columns > Index{Vectors - 1} * lanes<T>) return share_rows<T, Form{Vectors, true, IsPlaced}>(p);
  if constexpr (Vectors > 1) choose_width<T, IsPlaced, Vectors - 1>(p);
}

template <class T>
GRADTAPE_INLINE void choose_form(const Panel<T>& p) {
  if (p.rows == 0) return;
  if (p.places == nullptr) return choose_width<T, false>(p);
  choose_width<T, true>(p);
}

}  // namespace

void multiply_panel(const Panel<float>& panel) { choose_form(panel); }
void multiply_panel(const Panel<double>& panel) { choose_form(panel); }

}  // namespace gradtape::detail::cpu
