// Group normalisation of images that are row-major or channels last. The attributes are the number of groups,
// and epsilon. Weights and biases may be absent.

#include <numeric>

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/spans.hpp"

namespace gradtape::detail::cpu {
namespace {

/// A kernel's row is a slab: the least consecutive memory that holds whole groups. That is one group of a
/// row-major image, and all of an image that is channels last.
struct Slabs {
  explicit Slabs(const Launch& launch)
      : is_channels_last(!launch.in[0].layout->contiguous),
        all_channels(launch.in[0].shape(1)),
        group_channels(all_channels / launch.attributes[0]),
        channels(is_channels_last ? all_channels : group_channels),
        pixels(launch.in[0].size() / launch.in[0].shape(0) / all_channels) {}

  /// The same memory for a sum over each group, in which neighbouring channels need not be told apart.
  [[nodiscard]] Slabs merged() const {
    Slabs s = *this;
    if (!is_channels_last) s.pixels *= std::exchange(s.channels, s.group_channels = 1);
    return s;
  }

  [[nodiscard]] Index size() const { return channels * pixels; }
  [[nodiscard]] Index groups() const { return channels / group_channels; }
  [[nodiscard]] double group_size() const { return static_cast<double>(group_channels * pixels); }

  bool is_channels_last;
  Index all_channels, group_channels;
  Index channels, pixels;  ///< of a slab
};

/// Some numbers for each channel of a slab, in the thread's scratch.
template <class T>
struct PerChannel {
  static constexpr std::size_t most_bytes = 8 * sizeof(double);

  PerChannel(std::byte* scratch, Index channels)
      : totals(reinterpret_cast<double*>(scratch)),
        partial(reinterpret_cast<T*>(totals + 2 * channels)),
        centre(partial + 2 * channels),
        scale(centre + channels),
        shift(scale + channels),
        gain(shift + channels) {}

  double* totals;  ///< two rows
  T* partial;      ///< two rows
  T* centre;
  T* scale;
  T* shift;
  T* gain;
};

// A term is called as `term(piece, offset, own)`. `piece(x + offset)` is a vector of the slab, and
// `own(numbers)` is the number for each of its lanes' channels.

/// Sets a row of `numbers.totals` to each term's sum over each channel.
template <class T, class... Terms>
[[gnu::flatten]] void sum_channels(const Slabs& s, const PerChannel<T>& numbers, Terms... terms) {
  const Index channels = s.channels;
  for (Index c = 0; !s.is_channels_last && c < channels; ++c) {
    const auto own = [c](const T* values) { return Vec<T>(values[c]); };
    const auto sum_of = [&](auto term) {
      return sum_row<T>(s.pixels, [&](auto piece) { return term(piece, c * s.pixels, own); });
    };
    Index row = 0;
    ((numbers.totals[row++ * channels + c] = sum_of(terms)), ...);
  }
  if (!s.is_channels_last) return;

  // Sums go from registers to `partial` to `totals`, so that none is long in the operand's own precision.
  constexpr Index few = 8;
  constexpr Index block = 512;
  const Index count = channels * Index{sizeof...(terms)};
  std::fill_n(numbers.totals, count, 0);
  for (Index begin = 0; begin < s.pixels; begin += block) {
    std::fill_n(numbers.partial, count, T{});
    for (Index first = begin; first < std::min(begin + block, s.pixels); first += few) {
      const Index last = std::min(first + few, s.pixels);
      for_each_piece<T>(channels, [&](auto piece) {
        T* partial = numbers.partial;
        const auto add = [&](auto term) {
          Vec<T> total = 0;
          for (Index pixel = first; pixel < last; ++pixel) total += term(piece, pixel * channels, piece);
          piece.store(partial, piece(partial) + total);
          partial += channels;
        };
        (add(terms), ...);
      });
    }
    for (Index i = 0; i < count; ++i) numbers.totals[i] += numbers.partial[i];
  }
}

template <class T, class Term>
[[gnu::flatten]] void fill_slab(const Slabs& s, T* out, Term term) {
  const Index length = s.is_channels_last ? s.channels : s.pixels;
  for (Index run = 0, offset = 0; offset < s.size(); ++run, offset += length) {
    if (s.is_channels_last) {
      for_each_piece<T>(length, [&](auto piece) { piece.store(out + offset, term(piece, offset, piece)); });
    } else {
      const auto own = [run](const T* values) { return Vec<T>(values[run]); };
      for_each_piece<T>(length, [&](auto piece) { piece.store(out + offset, term(piece, offset, own)); });
    }
  }
}

/// Calls `f(group, channels)` for each group of a slab.
template <class F>
void for_each_group(const Slabs& s, F f) {
  for (Index g = 0; g < s.groups(); ++g) f(g, Range{g * s.group_channels, (g + 1) * s.group_channels});
}

/// Calls `f(slabs, numbers, slab, vector)` for each slab, where `vector(i, c, otherwise)` is operand `i` at
/// the slab's channel `c`.
template <class F>
void for_each_slab(const Launch& launch, Range rows, F f) {
  const Slabs s(launch);
  with_real_type(launch.in[0].dtype(), [&]<class T>(T) {
    for (Index slab = rows.begin; slab < rows.end; ++slab) {
      const Index first = slab * s.channels % s.all_channels;
      f(s, PerChannel<T>(launch.scratch, s.channels), slab, [&](int i, Index c, T otherwise) {
        return launch.in[i].present() ? launch.in[i].as<T>()[first + c] : otherwise;
      });
    }
  });
}

/// Operands: x, weight, bias. Results: y, and each group's mean and inverse deviation.
void run_group_norm(const Launch& launch, Range rows) {
  for_each_slab(launch, rows, [&]<class T>(const Slabs& s, const PerChannel<T> n, Index slab, auto vector) {
    const T* x = launch.in[0].as<T>() + slab * s.size();
    T* statistics = launch.out[1].as<T>() + 2 * slab * s.groups();
    const auto mean_over = [&](Range channels) {
      return std::accumulate(n.totals + channels.begin, n.totals + channels.end, 0.0) / s.group_size();
    };
    const auto centred = [=](auto piece, Index at, auto own) {
      return piece(x + at, own(n.centre)) - own(n.centre);
    };
    const Slabs merged = s.merged();
    sum_channels(merged, n, [=](auto piece, Index at, auto /*own*/) { return piece(x + at); });
    for_each_group(merged, [&](Index g, Range channels) {
      statistics[2 * g] = static_cast<T>(mean_over(channels));
      std::fill(n.centre + channels.begin, n.centre + channels.end, statistics[2 * g]);
    });
    sum_channels(merged, n, [=](auto piece, Index at, auto own) { return square(centred(piece, at, own)); });
    for_each_group(merged, [&](Index g, Range channels) {
      statistics[2 * g + 1] = static_cast<T>(1 / std::sqrt(mean_over(channels) + launch.attributes.real(1)));
    });
    for_each_group(s, [&](Index g, Range channels) {
      for (Index c = channels.begin; c < channels.end; ++c) {
        n.centre[c] = statistics[2 * g];
        n.scale[c] = statistics[2 * g + 1] * vector(1, c, 1);
        n.shift[c] = vector(2, c, 0);
      }
    });
    fill_slab(s, launch.out[0].as<T>() + slab * s.size(), [=](auto piece, Index at, auto own) {
      return multiply_add(piece(x + at) - own(n.centre), own(n.scale), own(n.shift));
    });
  });
}

/// Operands: x, the gradient by y, the statistics, weight. Results: the gradient by x, and each image's
/// gradients by bias and weight.
void run_group_norm_gradient(const Launch& launch, Range rows) {
  for_each_slab(launch, rows, [&]<class T>(const Slabs& s, const PerChannel<T> n, Index slab, auto vector) {
    const T* x = launch.in[0].as<T>() + slab * s.size();
    const T* grad = launch.in[1].as<T>() + slab * s.size();
    const T* statistics = launch.in[2].as<T>() + 2 * slab * s.groups();
    const Index channel = slab * s.channels;  // counted through all the images
    T* sums = launch.out[1].as<T>() + channel + channel / s.all_channels * s.all_channels;
    for_each_group(s, [&](Index g, Range channels) {
      std::fill(n.centre + channels.begin, n.centre + channels.end, statistics[2 * g]);
    });
    sum_channels(
        s, n, [=](auto piece, Index at, auto /*own*/) { return piece(grad + at); },
        [=](auto piece, Index at, auto own) { return piece(grad + at) * (piece(x + at) - own(n.centre)); });
    for_each_group(s, [&](Index g, Range channels) {
      const double inverse = statistics[2 * g + 1];
      double mean = 0;
      double slope = 0;
      for (Index c = channels.begin; c < channels.end; ++c) {
        const double by_weight = n.totals[s.channels + c] * inverse;
        sums[c] = static_cast<T>(n.totals[c]);
        sums[s.all_channels + c] = static_cast<T>(by_weight);
        mean += vector(3, c, 1) * n.totals[c];
        slope += vector(3, c, 1) * by_weight;
      }
      for (Index c = channels.begin; c < channels.end; ++c) {
        n.gain[c] = static_cast<T>(inverse * vector(3, c, 1));
        n.scale[c] = static_cast<T>(-inverse * inverse * slope / s.group_size());
        n.shift[c] = static_cast<T>(-inverse * mean / s.group_size());
      }
    });
    fill_slab(s, launch.out[0].as<T>() + slab * s.size(), [=](auto piece, Index at, auto own) {
      const Vec<T> rest = multiply_add(piece(x + at) - own(n.centre), own(n.scale), own(n.shift));
      return multiply_add(piece(grad + at), own(n.gain), rest);
    });
  });
}

template <bool IsGradient>
Work group_norm_work(const Launch& launch) {
  const Slabs s(launch);
  return {.rows = launch.in[0].size() / s.size(),
          .row_inputs = IsGradient ? 0b111U : 1U,
          .row_outputs = !IsGradient || s.is_channels_last,
          .flops = 16.0 * static_cast<double>(launch.in[0].size()),
          .scratch = static_cast<std::size_t>(s.channels) * PerChannel<double>::most_bytes};
}

constexpr std::array group_norm_kernels{
    Kernel{"group_norm", group_norm_work<false>, run_group_norm},
    Kernel{"group_norm'", group_norm_work<true>, run_group_norm_gradient}};

}  // namespace

extern constinit Family group_norm_family{group_norm_kernels};

}  // namespace gradtape::detail::cpu
