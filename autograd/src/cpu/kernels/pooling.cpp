// Pooling of channels-last images, one image a row. The attributes are a Window.
//
// Max pooling also gives the tap that won, as a number of the same dtype. Given those taps it is linear,
// and so is a sum over each window, which is what the other two kernels do when the taps are absent.

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/pooling_windows.hpp"

namespace gradtape::detail::cpu {
namespace {

/// With `IsSigned`, a second operand has a weight for each channel, and the element whose product with it is
/// largest wins. That is for batch norm, where a NaN spoils its whole channel, and so need not win.
template <bool IsSigned>
void run_max_pool(const Launch& launch, Range images) {
  with_real_type(launch.in[0].dtype(), [&]<class T>(T) {
    const T* x = launch.in[0].as<T>();
    const T* weights = IsSigned ? launch.in[1].as<T>() : nullptr;
    T* largest = launch.out[0].as<T>();
    T* winners = launch.out[1].as<T>();
    for_each_window<T>(launch, launch.out[0], images, [=](auto piece) {
      return [=, direction = sign(piece.or_else(weights, 1))](const Taps& taps, Index at) {
        Vec<T> best = -infinity<T>;
        Vec<T> winner = taps.down.begin * taps.per_row + taps.across.begin;
        taps.for_each([&](Index offset, Index tap) {
          const Vec<T> value = IsSigned ? direction * piece(x + offset) : piece(x + offset);
          const Mask<T> wins = IsSigned ? value > best : value > best || is_nan(value);
          best = IsSigned ? larger(value, best) : where(wins, value, best);
          winner = where(wins, tap, winner);
        });
        if (IsSigned) best = where(direction == 0, piece(x + taps.first()), direction * best);
        piece.store(largest + at, best);
        piece.store(winners + at, winner);
      };
    });
  });
}

/// Operands: images, taps.
void run_pool_collect(const Launch& launch, Range images) {
  with_real_type(launch.in[0].dtype(), [&]<class T>(T) {
    const T* x = launch.in[0].as<T>();
    const T* winners = launch.in[1].as<T>();
    T* out = launch.out[0].as<T>();
    for_each_window<T>(launch, launch.out[0], images, [=](auto piece) {
      return [=](const Taps& taps, Index at) {
        Vec<T> total = 0;
        taps.for_each([&](Index offset, Index tap) {
          const Vec<T> value = piece(x + offset);
          total += winners == nullptr ? value : only_where(piece(winners + at) == tap, value);
        });
        piece.store(out + at, total);
      };
    });
  });
}

/// Its transpose. Operands: pooled images, taps.
void run_pool_spread(const Launch& launch, Range images) {
  const Window w = Window::from(launch.attributes);
  const bool overlaps = w.down.taps > w.down.stride || w.across.taps > w.across.stride;
  const bool writes_once = windows_tile_images(launch, launch.in[0]);
  const Index image_size = launch.out[0].size() / launch.out[0].shape(0);
  with_real_type(launch.in[0].dtype(), [&]<class T>(T) {
    const T* pooled = launch.in[0].as<T>();
    const T* winners = launch.in[1].as<T>();
    T* out = launch.out[0].as<T>();
    // Rows are cleared just ahead of the windows, which then find them in the cache.
    Index cleared = (writes_once ? images.end : images.begin) * image_size;
    const auto clear_up_to = [&](Index end) {
      if (cleared < end) std::fill(out + std::exchange(cleared, end), out + end, T{});
    };
    const auto spread = [=](auto piece) {
      return [=](const Taps& taps, Index at) {
        const Vec<T> value = piece(pooled + at);
        const Vec<T> winner = winners == nullptr ? Vec<T>(0) : piece(winners + at);
        taps.for_each([&](Index offset, Index tap) {
          const Vec<T> share = winners == nullptr ? value : only_where(winner == tap, value);
          piece.store(out + offset, overlaps ? share + piece(out + offset) : share);
        });
      };
    };
    for_each_window<T>(launch, launch.in[0], images, spread, clear_up_to);
    clear_up_to(images.end * image_size);
  });
}

constexpr std::array pooling_kernels{
    Kernel{"max_pool2d", pooling_work<1>, run_max_pool<false>},
    Kernel{"signed_max_pool2d", pooling_work<1>, run_max_pool<true>},
    Kernel{"pool_collect", pooling_work<0b11>, run_pool_collect},
    Kernel{"pool_spread", pooling_work<0b11>, run_pool_spread},
};

}  // namespace

extern constinit Family pooling_family{pooling_kernels};

}  // namespace gradtape::detail::cpu
