// Random numbers from Philox 4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). The operand holds the
// key and the draw's number, and then whatever the distribution needs.

#include <algorithm>
#include <numbers>

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/vec_math.hpp"

namespace gradtape::detail::cpu {
namespace {

/// A row is 16 Philox blocks, side by side whatever the width of a vector: 64 words, of which word
/// `16 w + b` is word `w` of block `b`.
constexpr int row_blocks = 16;
using Words = std::array<std::uint32_t, std::size_t{4} * row_blocks>;
using WideWords = Native<std::uint64_t>;

/// The products of the low halves.
GRADTAPE_INLINE WideWords widening_product(WideWords a, std::uint32_t b) {
#ifdef GRADTAPE_X86
  using Integers = Native<long long>;
  return std::bit_cast<WideWords>(GRADTAPE_X86(mul_epu32)(std::bit_cast<Integers>(a), b + Integers{}));
#else
  return (a & 0xffffffff) * b;
#endif
}

/// Each 32-bit word sits in the low half of a 64-bit lane. What is in the high half does not matter.
Words philox_row(const std::uint64_t* draw, Index row) {
  constexpr int width = lanes<std::uint64_t>;
  constexpr int vectors = row_blocks / width;
  std::array<std::array<WideWords, 4>, vectors> blocks;  // NOLINT(*-member-init)
  for (int v = 0; v < vectors; ++v) {
    WideWords index;
    for (int lane = 0; lane < width; ++lane)
      index[lane] = static_cast<std::uint64_t>(Index{v} * width + lane);
    index += static_cast<std::uint64_t>(row * row_blocks);
    blocks[v] = {index, index >> 32, draw[1] + WideWords{}, (draw[1] >> 32) + WideWords{}};
  }
  std::uint64_t key0 = draw[0];
  std::uint64_t key1 = draw[0] >> 32;
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    for (auto& c : blocks) {
      const WideWords p0 = widening_product(c[0], 0xD2511F53);
      const WideWords p1 = widening_product(c[2], 0xCD9E8D57);
      c = {(p1 >> 32) ^ c[1] ^ key0, p1, (p0 >> 32) ^ c[3] ^ key1, p0};
    }
  }
  Words words;
  for (int w = 0; w < 4; ++w) {
    for (int v = 0; v < vectors; ++v) {
      const auto narrow = __builtin_convertvector(blocks[v][w], Native<std::uint32_t, width>);
      std::memcpy(&words[w * row_blocks + v * width], &narrow, sizeof narrow);
    }
  }
  return words;
}

template <class T>
using RandomRow = std::array<T, sizeof(Words) / sizeof(T)>;

/// Uniform on [0, 1): as many random bits as the type has digits.
template <class T>
RandomRow<T> uniform_row(const Words& words) {
  using Unsigned = std::make_unsigned_t<Bits<T>>;
  constexpr int digits = std::numeric_limits<T>::digits;
  const auto bits = std::bit_cast<RandomRow<Unsigned>>(words);
  RandomRow<T> row;
  for (std::size_t i = 0; i < row.size(); ++i) {
    row[i] = static_cast<T>(static_cast<Bits<T>>(bits[i] >> (8 * sizeof(T) - digits))) *
             (1 / static_cast<T>(Bits<T>{1} << digits));
  }
  return row;
}

/// Box and Muller's method, pairing the two halves of the row.
template <class T>
RandomRow<T> normal_row(const Words& words) {
  RandomRow<T> row = uniform_row<T>(words);
  constexpr std::size_t half = row.size() / 2;
  for (std::size_t i = 0; i < half; i += lanes<T>) {
    const Vec<T> radius = sqrt(-2 * log(1 - Vec<T>::load(&row[i])));
    const Vec<T> angle = 2 * std::numbers::pi * Vec<T>::load(&row[half + i]);
    (radius * cos(angle)).store(&row[i]);
    (radius * sin(angle)).store(&row[half + i]);
  }
  return row;
}

Work random_work(const Launch& launch) {
  const std::size_t bytes = launch.out[0].layout->bytes();
  return {.rows = divide_up(static_cast<Index>(bytes), sizeof(Words)),
          .row_outputs = bytes % sizeof(Words) == 0,
          .flops = 16.0 * static_cast<double>(bytes)};
}

template <class MakeRow>
void fill_rows(const Launch& launch, Range rows, MakeRow make_row) {
  const std::size_t bytes = launch.out[0].layout->bytes();
  for (Index row = rows.begin; row < rows.end; ++row) {
    const auto values = make_row(philox_row(launch.in[0].as<std::uint64_t>(), row));
    const std::size_t at = static_cast<std::size_t>(row) * sizeof values;
    if (bytes - at >= sizeof values) [[likely]]
      std::memcpy(launch.out[0].data + at, values.data(), sizeof values);
    else
      std::memcpy(launch.out[0].data + at, values.data(), bytes - at);
  }
}

void draw_uniform(const Launch& launch, Range rows) {
  with_real_type(launch.out[0].dtype(), [&]<class T>(T) { fill_rows(launch, rows, uniform_row<T>); });
}

void draw_normal(const Launch& launch, Range rows) {
  with_real_type(launch.out[0].dtype(), [&]<class T>(T) { fill_rows(launch, rows, normal_row<T>); });
}

/// The operand goes on with `low` and `high`. The bias is at most (high - low) / 2^64.
void draw_integers(const Launch& launch, Range rows) {
  __extension__ using Product = unsigned __int128;
  const std::uint64_t low = launch.in[0].as<std::uint64_t>()[2];
  const std::uint64_t count = launch.in[0].as<std::uint64_t>()[3] - low;
  fill_rows(launch, rows, [&](const Words& words) {
    auto row = std::bit_cast<RandomRow<std::uint64_t>>(words);
    for (std::uint64_t& bits : row) bits = low + static_cast<std::uint64_t>(Product{bits} * count >> 64);
    return row;
  });
}

constexpr std::array random_kernels{
    Kernel{"rand", random_work, draw_uniform, /*prepares=*/true},
    Kernel{"randn", random_work, draw_normal, /*prepares=*/true},
    Kernel{"randint", random_work, draw_integers, /*prepares=*/true},
};

}  // namespace

extern constinit Family random_family{random_kernels};

}  // namespace gradtape::detail::cpu
