// Puts a convolution's weights in the order that its kernel reads them.
//
// The operand is [groups, outputs, inputs, taps], with consecutive taps, which the attribute says to reverse.
// They become panels of [taps, inputs, panel_width] or, if depthwise, [taps, groups]. A row is a panel. A
// result with room for Winograd's points gets those instead of the taps.

#include "cpu/convolution_plan.hpp"
#include "cpu/kernels/families.hpp"
#include "cpu/kernels/product.hpp"
#include "cpu/kernels/winograd.hpp"
#include "cpu/matmul_plan.hpp"

namespace gradtape::detail::cpu {
namespace {

struct FilterPanels {
  explicit FilterPanels(const View& w)
      : groups(w.shape(0)),
        outputs(w.shape(1)),
        inputs(w.shape(2)),
        taps(w.shape(3)),
        per_group(
            divide_up(outputs, w.dtype() == DType::float32 ? tile_columns<float> : tile_columns<double>)),
        inputs_at_once(divide_up(144, taps)),
        depthwise(is_depthwise(groups, groups * inputs, groups * outputs)) {}
  Index groups, outputs, inputs, taps, per_group, inputs_at_once;
  bool depthwise;
};

Work pack_filters_work(const Launch& launch) {
  const FilterPanels panels(launch.in[0]);
  return {.rows = panels.depthwise ? 1 : panels.groups * panels.per_group,
          .row_outputs = panels.outputs % 64 == 0,
          .flops = 8.0 * static_cast<double>(launch.in[0].size()),
          .scratch = static_cast<std::size_t>(panels.inputs_at_once * panels.taps * tile_columns<std::byte>)};
}

/// From [inputs, taps, width], to points that lie `apart`.
[[gnu::flatten]] void write_points(const float* turned, Index inputs, Index width, bool reverses, float* to,
                                   Index apart) {
  for (Index input = 0; input < inputs; ++input) {
    const float* first = turned + (input * 9 + (reverses ? 8 : 0)) * width;
    const Index step = reverses ? -width : width;
    for (Index at = 0; at < width; at += lanes<float>) {
      winograd::transform<3, winograd::points_of_taps>(
          [&](Index i, Index j) { return Vec<float>::load(first + (3 * i + j) * step + at); },
          [&](Index i, Index j, Vec<float> value) {
            value.store(to + (4 * i + j) * apart + input * width + at);
          });
    }
  }
}

void run_pack_filters(const Launch& launch, Range rows) {
  const View& w = launch.in[0];
  const FilterPanels p(w);
  const bool reverses = launch.attributes[0] != 0;
  const Index points = launch.out[0].shape(3);
  const auto place_of = [&](Index tap) { return reverses ? p.taps - 1 - tap : tap; };
  with_real_type(w.dtype(), [&]<class T>(T) {
    T* out = launch.out[0].as<T>();
    if (p.depthwise) {
      const Index width = packed_width(p.groups);
      return copy_padded<T>({w.as<T>(), 1, w.stride(0)}, p.taps, p.groups, out + place_of(0) * width,
                            (place_of(1) - place_of(0)) * width);
    }
    // A few inputs are turned in the cache, as [inputs, taps, width], and then written out in long runs.
    T* turned = reinterpret_cast<T*>(launch.scratch);
    for (Index panel = rows.begin; panel < rows.end; ++panel) {
      const Index group = panel / p.per_group;
      const Index first = panel % p.per_group * tile_columns<T>;
      const Index width = panel_width<T>(p.outputs - first);
      const T* from = w.as<T>() + group * w.stride(0) + first * w.stride(1);
      T* to = out + (group * packed_width(p.outputs) + first) * points * p.inputs;
      for (Index top = 0; top < p.inputs; top += p.inputs_at_once) {
        const Index inputs = std::min(p.inputs_at_once, p.inputs - top);
        const Index joined = w.stride(2) == p.taps ? inputs : 1;
        for (Index c = 0; c < inputs; c += joined) {
          copy_padded<T>({from + (top + c) * w.stride(2), 1, w.stride(1)}, joined * p.taps,
                         std::min(width, p.outputs - first), turned + c * p.taps * width, width);
        }
        if constexpr (std::is_same_v<T, float>) {
          if (points != p.taps) {
            write_points(turned, inputs, width, reverses, to + top * width, p.inputs * width);
            continue;
          }
        }
        for (Index tap = 0; tap < p.taps; ++tap) {
          copy_padded<T>({turned + tap * width, p.taps * width, 1}, inputs, width,
                         to + (place_of(tap) * p.inputs + top) * width, width);
        }
      }
    }
  });
}

constexpr std::array filter_packing_kernels{
    Kernel{"pack_filters", pack_filters_work, run_pack_filters, /*prepares=*/true}};

}  // namespace

extern constinit Family filter_packing_family{filter_packing_kernels};

}  // namespace gradtape::detail::cpu
