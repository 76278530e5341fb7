#include <gradtape/detail/nn_ops.hpp>

#include "cases.hpp"

namespace gradtape::testing {
namespace {

using std::int64_t;

/// An operand, or an empty handle beyond the last.
Tensor optional(const Tensors& x, std::size_t i) { return i < x.size() ? x[i] : Tensor(); }

Tensors all_of(const BatchNormalized& result) { return {result.output, result.mean, result.variance}; }

Tensors normalize_batch(const Tensors& x) {
  return all_of(batch_norm(x[0], optional(x, 1), optional(x, 2), 0.01));
}

}  // namespace

std::vector<OpCase> row_cases(Extents e) {
  const Argument logits{{e.a, e.b, e.c + 1}, -6, 6};
  const Argument any{e.all()};
  const int64_t channels = 2 * (1 + e.b / 8);
  return {
      {"softmax_cross_entropy",
       {logits, indices({e.a, e.b}, 0, e.c + 1)},
       RESULTS(softmax_cross_entropy(x[0], x[1]))},
      {"softmax_cross_entropy ignoring",
       {logits, indices({e.a, e.b}, -1, std::min<int64_t>(e.c, 2))},
       RESULTS(softmax_cross_entropy(x[0], x[1], -1))},
      {"layer_norm", {any, {{e.c}}, {{e.c}}}, RESULTS(layer_norm(x[0], x[1], x[2])), optional_operands},
      {"layer_norm bare", {any}, RESULTS(layer_norm(x[0], {}, {}, 0.1))},
      {"group_norm",
       {{{e.a, channels, 4, e.c + 4}}, {{channels}}, {{channels}}},
       RESULTS(detail::group_norm(x[0], 2, x[1], x[2], 0.01)),
       optional_operands},
      {"batch_norm", {any, {{e.b}}, {{e.b}}}, normalize_batch, optional_operands | untracked_results},
      {"batch_norm of rows", {{{e.a * e.b, e.c}}}, normalize_batch, untracked_results},
      {"batch_norm of images",
       {{{e.a, e.b, 2, e.c}}, {{e.b}}},
       normalize_batch,
       optional_operands | untracked_results},
  };
}

std::vector<OpCase> image_cases(Extents e) {
  const int64_t some = 1 + e.b / 2;
  const int64_t many = 2 + e.c / 2;
  const auto images = [&](int64_t channels) { return Argument{{e.a, channels, 4 + e.b / 5, 5 + e.c / 17}}; };
  const auto forward = [&](const char* name, int64_t in, int64_t out, Size2 kernel, Convolution options) {
    return OpCase{name,
                  {images(in), {{out, in / options.groups, kernel.height, kernel.width}}, {{out}}},
                  RESULTS(conv2d(x[0], x[1], x[2], options)),
                  optional_operands};
  };
  const auto backward = [&](const char* name, int64_t in, int64_t out, Size2 kernel, Convolution options,
                            Size2 extra) {
    return OpCase{name,
                  {images(in), {{in, out / options.groups, kernel.height, kernel.width}}, {{out}}},
                  RESULTS(conv_transpose2d(x[0], x[1], x[2], options, extra)),
                  optional_operands};
  };
  const Pooling overlapping{.stride = {2, 1}, .padding = 1};
  const Pooling overhanging{.stride = {3, 2}, .padding = {1, 0}, .ceil_mode = true};

  const auto normalized = [&](const char* name, int64_t channels, Size2 kernel, Pooling options) {
    const auto run = [=](const Tensors& x) {
      return all_of(batch_norm_max_pool2d(x[0], optional(x, 1), optional(x, 2), kernel, options, 0.01));
    };
    return OpCase{
        name, {images(channels), {{channels}}, {{channels}}}, run, optional_operands | untracked_results};
  };

  return {
      forward("conv2d", some, many, 3, {.padding = 1}),
      forward("conv2d of one channel", 1, some, {2, 5}, {.padding = {0, 2}}),
      forward("conv2d of three channels", 3, many, 3, {.stride = 2}),
      forward("conv2d pointwise", many, some, 1, {}),
      forward("conv2d skipping", some, some, 1, {.stride = {3, 2}, .padding = 2}),
      forward("conv2d dilated", some, 3, {2, 3}, {.stride = {1, 2}, .padding = {3, 1}, .dilation = {3, 2}}),
      forward("conv2d grouped", 2 * some, 6, {3, 2}, {.padding = 1, .groups = 2}),
      forward("conv2d depthwise", some, some, 3, {.stride = {1, 2}, .padding = 1, .groups = some}),
      forward("conv2d depthwise doubling", some, 2 * some, 2, {.groups = some}),
      {"conv2d without bias", {images(some), {{2, some, 4, 5}}}, RESULTS(conv2d(x[0], x[1]))},
      backward("conv_transpose2d", some, some + 1, 3, {.stride = 2, .padding = 1}, {1, 0}),
      backward("conv_transpose2d grouped", 2 * some, 4, {2, 3},
               {.stride = {1, 3}, .padding = {0, 2}, .dilation = 2, .groups = 2}, {0, 2}),
      {"max_pool2d", {images(some)}, RESULTS(max_pool2d(x[0], 2), max_pool2d(x[0], {1, 3}))},
      {"max_pool2d overlapping", {images(many)}, RESULTS(max_pool2d(x[0], 3, overlapping))},
      {"max_pool2d overhanging", {images(3)}, RESULTS(max_pool2d(x[0], {3, 2}, overhanging))},
      normalized("batch_norm_max_pool2d", some, 2, {.ceil_mode = true}),
      normalized("batch_norm_max_pool2d overlapping", many, 3, overlapping),
      {"avg_pool2d", {images(some)}, RESULTS(avg_pool2d(x[0], 2), avg_pool2d(x[0], {1, 3}))},
      {"avg_pool2d overlapping", {images(many)}, RESULTS(avg_pool2d(x[0], 3, overlapping))},
      {"avg_pool2d overhanging", {images(3)}, RESULTS(avg_pool2d(x[0], {3, 2}, overhanging))},
      {"adaptive_avg_pool2d",
       {images(some)},
       RESULTS(adaptive_avg_pool2d(x[0], 1), adaptive_avg_pool2d(x[0], {3, 7}))},
  };
}

std::vector<OpCase> attention_cases(Extents e) {
  const int64_t width = 2 + e.c / 8;
  const auto steps = [&](int64_t count) { return Argument{{e.a, 2, count, width}}; };
  const auto attend = [&](const char* name, int64_t queries, int64_t keys, bool causal,
                          const std::vector<Argument>& masks = {}) {
    std::vector<Argument> operands{steps(queries), steps(keys), {{e.a, 2, keys, width + 1}}};
    operands.insert(operands.end(), masks.begin(), masks.end());
    return OpCase{name, operands,
                  RESULTS(attention(x[0], x[1], x[2], {.causal = causal, .mask = optional(x, 3)})),
                  masks.empty() ? no_traits : optional_operands | reals_only};
  };
  return {
      attend("attention", e.b, e.c, false),
      attend("attention causal", e.c, e.c, true),
      attend("attention causal with a cache", e.b, e.c, true),
      attend("attention causal with few keys", e.c, e.b, true),
      attend("attention of one query", 1, e.c, false),
      attend("attention causal and masked", e.b, e.b, true, {mask({e.a, 1, 1, e.b})}),
      attend("attention with a bias", e.b, e.c, false, {{{2, e.b, e.c}}}),
  };
}

std::vector<OpCase> recurrent_cases(Extents e) {
  const int64_t in = 2 + e.c / 8;
  const int64_t hidden = 2 + e.c / 4;
  // Operands: x and the two weights; then, if `is_full`, the two biases, the lengths and the state.
  const auto recurrent = [&](const char* name, int64_t gates, int64_t batch, int64_t time, bool is_full,
                             bool reverse) {
    const Argument bias{{gates * hidden}, -1, 1};
    const Argument state{{batch, hidden}, -1, 1};
    std::vector<Argument> operands{
        {{batch, time, in}}, {{gates * hidden, in}, -0.6, 0.6}, {{gates * hidden, hidden}, -0.3, 0.3}};
    if (is_full) operands.insert(operands.end(), {bias, bias, indices({batch}, 0, time + 1), state});
    if (is_full && gates == 4) operands.push_back(state);
    const auto run = [=](const Tensors& x) {
      const RecurrentWeights weights{x[1], x[2], optional(x, 3), optional(x, 4)};
      const Recurrence options{.lengths = optional(x, 5), .reverse = reverse};
      const RecurrentResult y = gates == 4 ? lstm(x[0], weights, optional(x, 6), optional(x, 7), options)
                                           : gru(x[0], weights, optional(x, 6), options);
      return gates == 4 ? Tensors{y.output, y.hidden, y.cell} : Tensors{y.output, y.hidden};
    };
    return OpCase{name, operands, run, is_full ? optional_operands : no_traits};
  };
  // Operands: the embedding, the indices and the two weights.
  const auto embedded = [&](const char* name, int64_t gates, int64_t count) {
    const auto run = [=](const Tensors& x) {
      const RecurrentWeights weights{x[2], x[3], {}, {}};
      return Tensors{gates == 4 ? lstm(x[1], weights, {}, {}, {.embedding = x[0]}).output
                                : gru(x[1], weights, {}, {.embedding = x[0]}).output};
    };
    return OpCase{name,
                  {{{count, in}},
                   indices({e.a, e.b + 1}, 0, count),
                   {{gates * hidden, in}, -0.6, 0.6},
                   {{gates * hidden, hidden}, -0.3, 0.3}},
                  run};
  };
  return {
      embedded("lstm of a short embedding", 4, e.a),
      embedded("gru of a short embedding", 3, e.a),
      embedded("gru of a long embedding", 3, e.a * (e.b + 1)),
      recurrent("lstm", 4, e.a, e.b, false, false),
      recurrent("lstm with state and lengths", 4, e.b, e.a, true, false),
      recurrent("lstm reversed", 4, e.a, e.b, true, true),
      recurrent("gru", 3, e.a, e.b, false, false),
      recurrent("gru with state and lengths", 3, e.b, e.a, true, false),
      recurrent("gru reversed", 3, e.a, e.b, true, true),
  };
}

}  // namespace gradtape::testing
