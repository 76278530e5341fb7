// What the table does not show of the ops behind layers: extreme values, dropout and errors.

#include <gradtape/detail/nn_ops.hpp>

#include "testing.hpp"

namespace gradtape::testing {

TEST_CASE("softmax cross-entropy is exact at extreme logits") {
  const Tensor first = zeros({}, DType::int64);
  const auto loss = value_and_grad([&](const Tensor& z) { return softmax_cross_entropy(z, first); });
  CHECK_CLOSE(loss(tensor({1e8, 1e8})).first, 0.693147);
  CHECK_CLOSE(loss(tensor({1e8, 1e8})).second, {-0.5, 0.5});
  CHECK_CLOSE(loss(tensor({-431, 279, 427})).first, 858);
  CHECK_CLOSE(loss(tensor({-431, 279, 427})).second, {-1, 0, 1});
  CHECK_CLOSE(loss(tensor({2, -INFINITY})).first, 0);
  CHECK_CLOSE(loss(tensor({2, -INFINITY})).second, {0, 0});
  const auto ignoring = value_and_grad([&](const Tensor& z) { return softmax_cross_entropy(z, first, 0); });
  CHECK_CLOSE(ignoring(tensor({NAN, INFINITY})).first, 0);
  CHECK_CLOSE(ignoring(tensor({NAN, INFINITY})).second, {0, 0});
}

TEST_CASE("normalisation is accurate far from zero") {
  const Tensor x = tensor({2000, 2001, 2002, 2003});
  const Tensor expected = tensor({-1.341635, -0.447212, 0.447212, 1.341635});
  CHECK_CLOSE(layer_norm(x, {}, {}), expected);
  CHECK_CLOSE(flatten(batch_norm(reshape(x, {4, 1}), {}, {}).output), expected);
  const BatchNormalized many = batch_norm(tile(reshape(x, {4, 1}), {50000, 3}), {}, {});
  CHECK_CLOSE(many.mean, full({3}, 2001.5), 1e-7);
  CHECK_CLOSE(many.variance, full({3}, 1.25));
  CHECK_CLOSE(var(x), 1.25);
}

TEST_CASE("group norm is accurate far from zero over many pixels, row-major and channels last") {
  // Each group of two channels holds 2000 to 2003 equally often.
  const Tensor image = tile(reshape(tensor({2000, 2001, 2002, 2003}), {1, 2, 2}), {4, 2, 5000});
  const Tensor last = moveaxis(reshape(flatten(moveaxis(image, 1, -1)), {4, 10'000, 4}), -1, 1);
  const Tensor slope = randn(image.shape());
  const Function by_rows = [&](const Tensor& x) {
    return reshape(layer_norm(reshape(x, {4, 2, -1}), {}, {}, 0), x.shape());
  };
  const Function by_kernel = [](const Tensor& x) { return detail::group_norm(x, 2, {}, {}, 0); };
  for (const Tensor& x : {image, last}) {
    const auto [y, pullback] = vjp(by_kernel, x);
    CHECK_CLOSE(y, (image - 2001.5) / std::sqrt(1.25));
    CHECK_CLOSE(pullback(slope),
                vjp(by_rows, astype(image, DType::float64)).second(astype(slope, DType::float64)));
  }
}

TEST_CASE("the first of a window's equal maxima takes its gradient") {
  const auto slope = grad([](const Tensor& x) {
    return sum(max_pool2d(reshape(x, {1, 1, 1, -1}), {1, 2}, {.stride = 1}));
  });
  CHECK_CLOSE(slope(tensor({1, 3, 2})), {0, 2, 0});
  CHECK_CLOSE(slope(tensor({5, 5, 5})), {1, 1, 0});
  CHECK_CLOSE(slope(tensor({-INFINITY, -INFINITY})), {1, 0});
  CHECK_CLOSE(max_pool2d(full({1, 1, 1, 1}, -4), 2, {.padding = 1}), full({1, 1, 1, 1}, -4));
}

TEST_CASE("a query with every key masked gives zeros, and finite gradients") {
  const Tensor allowed = tensor({{1, 0}, {0, 0}}, DType::boolean);
  const auto attend = [&](const Tensor& x) { return attention(x, x, x, {.mask = allowed}); };
  const Tensor x = tensor({{{{1, 2}, {300, 400}}}});
  CHECK_CLOSE(attend(x), {{{{1, 2}, {0, 0}}}});
  CHECK_CLOSE(grad([&](const Tensor& y) { return sum(attend(y)); })(x), {{{{1, 1}, {0, 0}}}});
}

TEST_CASE("what follows the end of a sequence reaches neither results nor gradients") {
  manual_seed(1);
  const std::int64_t gates = GENERATE(3, 4);
  const Tensor steps = randn({1, 2, 3});
  const Tensor hidden = randn({2 * gates, 2});
  const Tensor weight = randn({2 * gates, 3});
  const auto run = [&](const Tensor& x) {
    const Recurrence options{.lengths = tensor({2}, DType::int64), .reverse = true};
    const auto total = [&](const Tensor& w) {
      return sum(
          (gates == 4 ? lstm(x, {w, hidden}, {}, {}, options) : gru(x, {w, hidden}, {}, options)).output);
    };
    return value_and_grad(total)(weight);
  };
  const auto [value, slope] = run(pad(steps, {{0, 2}, {0, 0}}, NAN));
  CHECK_CLOSE(value, run(steps).first);
  CHECK_CLOSE(slope, run(steps).second);
}

TEST_CASE("dropout keeps the mean, and its gradient is its mask") {
  manual_seed(2);
  const Tensor x = ones({5, 20, 20, 50});
  const auto [y, pullback] = vjp([](const Tensor& v) { return dropout(v, 0.25); }, x);
  CHECK_CLOSE(mean(y == 0), 0.25, 0.005);
  CHECK_CLOSE(max(y), 4.0 / 3);
  CHECK_CLOSE(pullback(x), y);
  CHECK_SAME_BITS(dropout(y, 0), y);
  CHECK_CLOSE(dropout(tensor({1, INFINITY}), 1), {0, 0});
  CHECK_ERROR(dropout(x, 1.5), "dropout: the probability must be from 0 to 1, got 1.5");

  // With equal scores and the identity for values, attention gives its weights.
  const Tensor blank = zeros({1, 1, 100, 1});
  const Tensor weights = attention(blank, blank, reshape(eye(100), {1, 1, 100, 100}), {.dropout = 0.5});
  CHECK_CLOSE(mean(weights == 0), 0.5, 0.02);
  CHECK_CLOSE(max(weights), 0.02);
}

TEST_CASE("the ops behind layers refuse bad shapes and settings") {
  const Tensor images = ones({2, 4, 5, 5});
  const Tensor filters = ones({6, 4, 3, 3});
  CHECK_ERROR(conv2d(ones({4, 5, 5}), filters), "conv2d: expected images");
  CHECK_ERROR(conv2d(images, ones({6, 3, 3, 3})), "expected 3 input channels");
  CHECK_ERROR(conv2d(images, filters, ones({5})), "the bias must be [6]");
  CHECK_ERROR(conv2d(images, filters, {}, {.stride = 0}), "stride");
  CHECK_ERROR(conv2d(images, filters, {}, {.padding = -1}), "padding");
  CHECK_ERROR(conv2d(images, filters, {}, {.dilation = 3}), "does not fit");
  CHECK_ERROR(conv2d(images, ones({6, 1, 3, 3}), {}, {.groups = 4}), "4 groups");
  CHECK_ERROR(conv_transpose2d(images, ones({4, 1, 3, 3}), {}, {}, 1), "output padding");
  CHECK_ERROR(max_pool2d(images, 0), "kernel");
  CHECK_ERROR(max_pool2d(images, 6), "does not fit");
  CHECK_ERROR(avg_pool2d(images, 2, {.padding = 2}), "at most half the kernel");
  CHECK_ERROR(adaptive_avg_pool2d(images, 0), "adaptive_avg_pool2d");
  CHECK_ERROR(layer_norm(images, ones({4}), {}), "must be [5]");
  CHECK_ERROR(layer_norm(images, {}, {}, -1), "epsilon");
  CHECK_ERROR(batch_norm(ones({4}), {}, {}), "[batch, channels, ...]");
  CHECK_ERROR(attention(images, images, ones({2, 4, 6, 5})), "as many keys as values");
  CHECK_ERROR(attention(images, images, images, {.mask = ones({4})}), "does not broadcast");
  CHECK_ERROR(softmax_cross_entropy(ones({2, 3}), tensor({0, 3}, DType::int64)),
              "label 3 is out of range for 3 classes");
  CHECK_ERROR(softmax_cross_entropy(ones({2, 3}), tensor({0, -1}, DType::int64)), "label -1");
  CHECK_ERROR(softmax_cross_entropy(ones({2, 3}), zeros({2})), "must be integers");
  CHECK_ERROR(softmax_cross_entropy(ones({2, 3}), zeros({3}, DType::int64)), "one label for each row");
  const RecurrentWeights weights{ones({8, 3}), ones({8, 2})};
  CHECK_ERROR(lstm(ones({1, 2, 4}), weights), "lstm: for an input of [1, 2, 4]");
  CHECK_ERROR(gru(ones({1, 2, 3}), weights), "gru:");
  const Tensor tokens = full({2, 9}, 4, DType::int64);
  CHECK_ERROR(lstm(tokens, weights, {}, {}, {.embedding = ones({5, 7})}), "for an embedding of [5, 7]");
  CHECK_ERROR(lstm(tokens, weights, {}, {}, {.embedding = ones({4, 3})}), "lstm: index 4");
  CHECK_ERROR(lstm(ones({1, 2, 3}), weights, ones({2, 2})), "must be [1, 2]");
  CHECK_ERROR(lstm(ones({1, 2, 3}), weights, {}, {}, {.lengths = tensor({3}, DType::int64)}), "3");
}

}  // namespace gradtape::testing
