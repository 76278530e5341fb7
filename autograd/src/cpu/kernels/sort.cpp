// The first positions of a stable sort of each row. Attributes: how many, and whether it descends.

#include <algorithm>

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/vec.hpp"

namespace gradtape::detail::cpu {
namespace {

/// An element as an unsigned number that sorts the same way, with NaN last, and its position.
struct Ranked {
  std::uint64_t key;
  Index position;
  bool operator<(const Ranked& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};

template <class T>
std::uint64_t sort_key(T value) {
  using Unsigned = std::make_unsigned_t<Bits<T>>;
  constexpr Unsigned top_bit = Unsigned{1} << (8 * sizeof(T) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return std::numeric_limits<Unsigned>::max();
    const auto bits = std::bit_cast<Unsigned>(value + 0);  // the sum turns -0 into 0
    return (bits & top_bit) != 0 ? static_cast<Unsigned>(~bits) : bits | top_bit;
  } else {
    return std::is_signed_v<T> ? static_cast<Unsigned>(value) ^ top_bit : static_cast<Unsigned>(value);
  }
}

/// By the `Digits` digits below bit `bits`, from the lowest, which is stable. Returns how many bits are below
/// those.
template <int Digits, int DigitBits, class Count>
int radix_sort(Ranked* items, Ranked* spare, Index count, int bits) {
  const int lowest_bit = std::max(bits - Digits * DigitBits, 0);
  std::array<std::array<Count, 1 << DigitBits>, Digits> counts{};
  const auto digit = [lowest_bit](const Ranked& item, int place) {
    return item.key >> (lowest_bit + DigitBits * place) & ((1 << DigitBits) - 1);
  };
  for (Index i = 0; i < count; ++i) {
    for (int place = 0; place < Digits; ++place) ++counts[place][digit(items[i], place)];
  }
  Ranked* from = items;
  for (int place = 0; place < Digits; ++place) {
    auto& starts = counts[place];
    if (starts[digit(*from, place)] == count) continue;
    for (Count total = 0; Count & start : starts) total += std::exchange(start, total);
    for (Index i = 0; i < count; ++i) spare[starts[digit(from[i], place)]++] = from[i];
    std::swap(from, spare);
  }
  if (from != items) std::copy_n(from, count, items);
  return lowest_bit;
}

/// Sorts by the upper ones of the lowest `bits`, and returns how many are left. Keys that are spread evenly,
/// as integers tend to be, are settled by few bits, and a long row of them falls into parts that fit in the
/// cache.
int sort_by_upper_bits(Ranked* items, Ranked* spare, Index count, int bits, bool are_integers) {
  if (!are_integers || count < 1024) return radix_sort<4, 8, Index>(items, spare, count, bits);
  if (count < 32768) return radix_sort<2, 11, std::uint16_t>(items, spare, count, bits);
  return radix_sort<1, 8, Index>(items, spare, count, bits);
}

/// For keys that differ only in their lowest `bits`. The upper ones most often settle the order, so the
/// others only break their ties.
void sort_all(Ranked* items, Ranked* spare, Index count, int bits, bool are_integers) {
  if (count < 128) return std::sort(items, items + count);
  const int lowest_bit = sort_by_upper_bits(items, spare, count, bits, are_integers);
  if (lowest_bit == 0) return;
  const auto ties = [lowest_bit](const Ranked& a, const Ranked& b) {
    return (a.key ^ b.key) >> lowest_bit == 0;
  };
  Ranked* const last = items + count;
  for (Ranked* first = items; (first = std::adjacent_find(first, last, ties)) != last;) {
    Ranked* const end = std::find_if(first, last, [&](const Ranked& item) { return !ties(*first, item); });
    sort_all(first, spare, end - first, lowest_bit, are_integers);
    first = end;
  }
}

/// Brings the least `wanted` to the front, in order. Soon most items are refused by one comparison.
void insert_least(Ranked* items, Index count, Index wanted) {
  for (Index i = 1; i < count; ++i) {
    const Ranked item = items[i];
    if (i >= wanted && item.key >= items[wanted - 1].key) continue;
    Index place = std::min(i, wanted - 1);
    for (; place > 0 && item.key < items[place - 1].key; --place) items[place] = items[place - 1];
    items[place] = item;
  }
}

Work argsort_work(const Launch& launch) {
  const Index length = launch.in[0].shape(-1);
  return {.rows = launch.out[0].size() == 0 ? 0 : launch.in[0].size() / length,
          .row_inputs = 1,
          .row_outputs = true,
          .flops = 1000.0 * static_cast<double>(launch.in[0].size()),
          .scratch = 2 * static_cast<std::size_t>(length) * sizeof(Ranked)};
}

void sort_rows(const Launch& launch, Range rows) {
  const Index length = launch.in[0].shape(-1);
  const Index wanted = launch.attributes[0];
  const std::uint64_t flip = launch.attributes[1] != 0 ? ~std::uint64_t{0} : 0;
  for (Index row = rows.begin; row < rows.end; ++row) {
    auto* items = reinterpret_cast<Ranked*>(launch.scratch);
    std::uint64_t differences = 0;
    with_lane_type(launch.in[0].dtype(), [&]<class T>(T) {
      const T* values = launch.in[0].as<T>() + row * length;
      const std::uint64_t first = sort_key(values[0]);
      for (Index i = 0; i < length; ++i) {
        const std::uint64_t key = sort_key(values[i]);
        differences |= key ^ first;
        items[i] = {key ^ flip, i};
      }
    });
    if (wanted <= 16)
      insert_least(items, length, wanted);
    else if (16 * wanted < length)
      std::partial_sort(items, items + wanted, items + length);
    else
      sort_all(items, items + length, length, static_cast<int>(std::bit_width(differences)),
               !is_floating(launch.in[0].dtype()));
    for (Index i = 0; i < wanted; ++i) launch.out[0].as<Index>()[row * wanted + i] = items[i].position;
  }
}

constexpr std::array sort_kernels{Kernel{"argsort", argsort_work, sort_rows}};

}  // namespace

extern constinit Family sort_family{sort_kernels};

}  // namespace gradtape::detail::cpu
