// Turns the launch of a kernel that is not pointwise into the parameter of its twin.

#include "cuda/twins.hpp"

#include <algorithm>

#include "cpu/window.hpp"
#include "cuda/device/arguments.hpp"
#include "cuda/functions.hpp"
#include "cuda/products.hpp"

namespace gradtape::detail::cuda {
namespace {

/// The steps through `layout` in row-major order.
device::Steps steps_through(const Layout& layout) {
  const Walk walk(layout);
  device::Steps steps{walk.rank};
  std::copy(walk.sizes.begin(), walk.sizes.end(), steps.sizes);
  std::copy(walk.strides.begin(), walk.strides.end(), steps.strides);
  return steps;
}

device::Axes about_axis(const View& x, Index axis) {
  const AboutAxis about(x.layout->shape, axis);
  return {about.outer, about.length, about.inner};
}

void start_concat(const Twin& twin, const Launch& launch) {
  const View& out = launch.out[0];
  const auto axis = static_cast<int>(launch.attributes[0]);
  std::byte* to = out.data;
  for (const View& part : launch.in) {
    const Layout target(part.layout->shape, out.layout->strides, out.dtype());
    start(twin.function, out.dtype(), part.size(),
          device::Move{part.data, to, part.size(), steps_through(*part.layout), steps_through(target)});
    to += part.shape(axis) * out.stride(axis) * static_cast<Index>(size_of(out.dtype()));
  }
}

void start_place_slice(const Twin& twin, const Launch& launch) {
  const View& out = launch.out[0];
  const Index axis = launch.attributes[0];
  start(twin.function, out.dtype(), out.size(),
        device::Slice{launch.in[0].data, launch.in[1].as<Index>(), launch.in[2].data, out.data,
                      about_axis(out, axis), launch.in[0].shape(static_cast<int>(axis)), launch.attributes[1],
                      steps_through(*(launch.in[2].present() ? launch.in[2] : out).layout)});
}

void start_triangle(const Twin& twin, const Launch& launch) {
  const View& x = launch.in[0];
  const Index offset = launch.attributes[0];
  const bool is_upper = launch.attributes[1] != 0;
  start(twin.function, x.dtype(), x.size(),
        device::Band{x.data, launch.out[0].data, x.size(), x.shape(-2), x.shape(-1),
                     is_upper ? offset : -x.shape(-2), is_upper ? x.shape(-1) : offset,
                     steps_through(*x.layout)});
}

device::Lookup lookup_in(const View& table, const View& picks, const Launch& launch) {
  const View& indices = launch.in[1];
  const auto axis = static_cast<int>(launch.attributes[0]);
  Strides beside_axis = table.layout->strides;
  beside_axis[axis] = 0;
  return {launch.in[0].data,
          indices.as<Index>(),
          launch.out[0].data,
          picks.size(),
          table.size(),
          table.shape(axis),
          table.stride(axis),
          steps_through(Layout(picks.layout->shape, beside_axis, table.dtype())),
          steps_through(*indices.layout),
          steps_through(*picks.layout)};
}

void start_take(const Twin& twin, const Launch& launch) {
  start(twin.function, launch.out[0].dtype(), launch.out[0].size(),
        lookup_in(launch.in[0], launch.out[0], launch));
}

void start_scatter(const Twin& twin, const Launch& launch) {
  const View& table = launch.out[0];
  const device::Lookup lookup = lookup_in(table, launch.in[0], launch);
  start("clear_table", table.dtype(), table.size(), lookup);
  start(twin.function, table.dtype(), launch.in[0].size(), lookup);
}

/// Attributes: outer, length, inner and, unless the axis is taken whole, the blocks' length and count.
template <bool AllowsWarps>
void start_along(const Twin& twin, const Launch& launch) {
  const Attributes& a = launch.attributes;
  const device::Axes axes{a[0], a[1], a[2]};
  const Index block = a.size() > 3 ? a[3] : axes.length;
  const Index blocks = a.size() > 3 ? a[4] : 1;
  // Neighbouring threads should read neighbouring elements, which lie either along the axis or across it.
  const Index lanes =
      AllowsWarps && axes.inner == 1 && axes.length >= device::warp_lanes / 2 ? device::warp_lanes : 1;
  start(twin.function, launch.in[0].dtype(), axes.outer * blocks * axes.inner * lanes,
        device::Along{launch.in[0].data, launch.out[0].data, axes, block, blocks, lanes});
}

void start_window_sums(const Twin& twin, const Launch& launch) {
  const Attributes& a = launch.attributes;
  start(twin.function, launch.out[0].dtype(), launch.out[0].size(),
        device::Along{
            .x = launch.in[0].data, .out = launch.out[0].data, .axes = {a[0], a[1], a[2]}, .blocks = a[3]});
}

void start_rows(const Twin& twin, const Launch& launch, Index setting, double epsilon = 0) {
  const View& x = launch.in[0];
  device::Rows rows{
      .rows = x.size() / x.shape(-1), .length = x.shape(-1), .setting = setting, .epsilon = epsilon};
  std::transform(launch.in.begin(), launch.in.end(), rows.in, [](const View& view) { return view.data; });
  std::transform(launch.out.begin(), launch.out.end(), rows.out, [](const View& view) { return view.data; });
  start(twin.function, x.dtype(), rows.rows * device::warp_lanes, rows);
}

void start_softmax(const Twin& twin, const Launch& launch) { start_rows(twin, launch, 0); }
void start_cross_entropy(const Twin& twin, const Launch& launch) {
  start_rows(twin, launch, launch.attributes.size() > 0 ? launch.attributes[0] : -1);
}
void start_cross_entropy_gradient(const Twin& twin, const Launch& launch) {
  start_rows(twin, launch, launch.in[3].layout->contiguous ? 1 : 0);
}
void start_layer_norm(const Twin& twin, const Launch& launch) {
  start_rows(twin, launch, 0, launch.attributes.real(0));
}
void start_layer_norm_gradient(const Twin& twin, const Launch& launch) {
  start_rows(twin, launch, launch.attributes[2]);
}

/// The attributes are a Window, and then the height and width of the pooled images.
void start_pooling(const Twin& twin, const Launch& launch) {
  const cpu::Window w = cpu::Window::from(launch.attributes);
  const View& out = launch.out[0];
  const View& winners = launch.out.size() > 1 ? launch.out[1] : launch.in[1];
  start(twin.function, out.dtype(), out.size(),
        device::Windows{launch.in[0].data,
                        winners.data,
                        out.data,
                        out.shape(0),
                        out.shape(1),
                        {w.down.taps, w.down.stride, w.down.padding, w.height, launch.attributes[11]},
                        {w.across.taps, w.across.stride, w.across.padding, w.width, launch.attributes[12]}});
}

void start_draw(const Twin& twin, const Launch& launch) {
  const View& out = launch.out[0];
  start(twin.function, out.dtype(), out.size(),
        device::Random{launch.in[0].as<std::uint64_t>(), out.data, out.size()});
}

constexpr std::array twins{
    Twin{"matmul", [](const Twin&, const Launch& launch) { gpu().multiply(gemm_for(launch)); }},
    Twin{"concat", start_concat, "move"},
    Twin{"place_slice", start_place_slice},
    Twin{"triangle", start_triangle},
    Twin{"take", start_take},
    Twin{"scatter", start_scatter},
    Twin{"sum", start_along<true>},
    Twin{"prod", start_along<true>},
    Twin{"max", start_along<true>},
    Twin{"min", start_along<true>},
    Twin{"argmax", start_along<true>},
    Twin{"argmin", start_along<true>},
    Twin{"cumulative_sum", start_along<false>},
    Twin{"other_products", start_along<false>},
    Twin{"window_sums", start_window_sums},
    Twin{"softmax", start_softmax},
    Twin{"softmax'", start_softmax, "softmax_gradient"},
    Twin{"log_softmax", start_softmax},
    Twin{"log_softmax'", start_softmax, "log_softmax_gradient"},
    Twin{"softmax_cross_entropy", start_cross_entropy},
    Twin{"softmax_cross_entropy'", start_cross_entropy_gradient, "softmax_cross_entropy_gradient"},
    Twin{"layer_norm", start_layer_norm},
    Twin{"layer_norm'", start_layer_norm_gradient, "layer_norm_gradient"},
    Twin{"max_pool2d", start_pooling},
    Twin{"pool_collect", start_pooling},
    Twin{"pool_spread", start_pooling},
    Twin{"rand", start_draw},
    Twin{"randn", start_draw},
};

}  // namespace

const Twin* twin_of(std::string_view kernel) {
  const auto* found =
      std::find_if(twins.begin(), twins.end(), [&](const Twin& twin) { return twin.kernel == kernel; });
  return found == twins.end() ? nullptr : found;
}

}  // namespace gradtape::detail::cuda
