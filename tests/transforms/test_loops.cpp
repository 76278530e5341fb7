// Loops that use a little of one tensor at each step. A reverse sweep holds those gradients back, and adds
// them up together.

#include <random>

#include "testing.hpp"

namespace gradtape::testing {
namespace {

struct Cut {
  int axis;
  std::int64_t start, count, step;
};

Tensor part_of(const Tensor& x, const Cut& cut) {
  return slice(x, cut.axis, cut.start, cut.start + cut.count * cut.step, cut.step);
}

/// Narrow and wide, forwards and backwards, along both axes of [40, 48]. Many overlap.
std::vector<Cut> some_cuts(unsigned count) {
  std::mt19937 choices(count);
  const auto pick = [&](unsigned limit) { return static_cast<std::int64_t>(choices() % limit); };
  std::vector<Cut> cuts;
  while (cuts.size() < count) {
    const int axis = static_cast<int>(pick(2));
    const std::int64_t start = 8 + pick(20);
    const std::int64_t step = std::array{1, 1, 3, -2}.at(pick(4));
    cuts.push_back({axis, start, step == 1 && pick(8) == 0 ? 9 : 1 + pick(2), step});
  }
  return cuts;
}

/// Of [40, 48]: for each element, the sum of `1 + i` over the cuts `i` that have it.
Tensor weights_of(const std::vector<Cut>& cuts) {
  std::vector<double> weights(std::size_t{40} * 48);
  for (std::size_t i = 0; i < cuts.size(); ++i) {
    const Cut& cut = cuts[i];
    for (std::int64_t k = 0; k < cut.count; ++k) {
      const std::int64_t place = cut.start + k * cut.step;
      for (std::int64_t j = 0; j < (cut.axis == 0 ? 48 : 40); ++j)
        weights.at(cut.axis == 0 ? place * 48 + j : j * 48 + place) += 1 + static_cast<double>(i);
    }
  }
  return from_vector(weights, {40, 48});
}

TEST_CASE("the gradients of many slices add up, at every order and under every transform") {
  const std::vector<Cut> cuts = some_cuts(GENERATE(1U, 2U, 3U, 7U, 300U));
  const bool is_transposed = GENERATE(false, true);
  CAPTURE(cuts.size(), is_transposed);
  manual_seed(1);
  const Tensor x =
      is_transposed ? transpose(randn({48, 40}, DType::float64)) : randn({40, 48}, DType::float64);
  const auto f = [&](const Tensor& input) {
    const Tensor whole = sin(input);
    Tensor total = zeros({}, DType::float64);
    for (std::size_t i = 0; i < cuts.size(); ++i) {
      if (i == 2) total += sum(square(whole));
      total += sum(square(part_of(whole, cuts[i]))) * (1 + static_cast<double>(i));
    }
    return total + sum(select(input, 0, 3));
  };
  // f is the sum of `weights * sin(x)²`, and of one row.
  const Tensor weights = weights_of(cuts) + (cuts.size() > 2 ? 1 : 0);
  const auto slope = [&](const Tensor& at) {
    return weights * sin(2 * at) + expand_dims(arange(40) == 3, 1);
  };
  const Tensor curvature = 2 * weights * cos(2 * x);

  const Tensor gradient = grad(f)(x);
  CHECK_CLOSE(gradient, slope(x));
  CHECK_CLOSE(grad([&](const Tensor& at) { return sum(grad(f)(at)); })(x), curvature);
  CHECK_CLOSE(jvp(grad(f), x, ones_like(x)).second, curvature);
  CHECK_CLOSE(vmap(grad(f))(stack({x, 2 * x})), stack({slope(x), slope(2 * x)}));
  CHECK_SAME_BITS(grad(checkpoint(f))(x), gradient);
  const auto compiled = compile(grad(f));
  for (int call = 0; call < 3; ++call) CHECK_SAME_BITS(compiled(x), gradient);
}

TEST_CASE("slices of one result of several get their gradients") {
  const auto f = [](const Tensor& x) {
    const Tensor second = split(x, 2, 1)[1];
    return sum(select(second, 0, 1)) + 2 * sum(select(second, 0, 30));
  };
  const Tensor rows = expand_dims((arange(32) == 1) + 2 * (arange(32) == 30), 1);
  CHECK_CLOSE(grad(f)(ones({32, 64})), rows * (arange(64) >= 32));
}

TEST_CASE("a loop over the steps of a sequence makes a few passes over it, and not one for each step") {
  constexpr std::int64_t steps = 400;
  const auto step = compile(grad([](const Tensor& x) {
    Tensor state = select(x, 0, 0);
    for (std::int64_t t = 1; t < steps; ++t) state = tanh(state + select(x, 0, t));
    return sum(state);
  }));
  const Tensor x = ones({steps, 128});
  (void)step(x);
  double bytes = 0;
  for (const Profile::Row& row : profile([&] { (void)step(x); }).rows) bytes += row.bytes;
  CHECK(bytes > 4.0 * steps * 128);
  CHECK(bytes < 30 * 4.0 * steps * 128);
}

TEST_CASE("a weight that meets a few rows at each step gets the sum of their products, on either side") {
  manual_seed(2);
  const std::int64_t rows = GENERATE(1, 3, 9);
  const std::int64_t steps = GENERATE(1, 2, 70);
  const Tensor weight = randn({20, 30}, DType::float64);
  const Tensor x = randn({steps, rows, 30}, DType::float64);
  const Tensor z = randn({steps, rows, 20}, DType::float64);
  // Each of the four forms is the sum of `z (x wᵀ)`.
  const auto total = [&](const Tensor& w) {
    Tensor result = zeros({}, DType::float64);
    for (std::int64_t t = 0; t < steps; ++t) {
      const Tensor in = select(x, 0, t);
      const Tensor out = select(z, 0, t);
      result += sum(out * linear(in, w)) + sum(in * matmul(out, w)) +
                sum(transpose(out) * matmul(w, transpose(in))) +
                sum(in * transpose(matmul(transpose(w), transpose(out))));
    }
    return result;
  };
  const Tensor slope = 4 * sum(expand_dims(z, -1) * expand_dims(x, -2), {0, 1});
  const auto squared = [&](const Tensor& w) { return square(total(w)) / 2; };
  const Tensor gradient = grad(total)(weight);
  CHECK_CLOSE(gradient, slope);
  CHECK_CLOSE(grad([&](const Tensor& w) { return sum(grad(squared)(w)); })(weight), slope * sum(slope));
  CHECK_CLOSE(jvp(grad(squared), weight, weight).second, slope * sum(slope * weight));
  CHECK_CLOSE(vmap(grad(squared))(stack({weight, -weight})), stack({slope, -slope}) * sum(slope * weight));
  const auto compiled = compile(grad(total));
  for (int call = 0; call < 3; ++call) CHECK_SAME_BITS(compiled(weight), gradient);
}

TEST_CASE("rows that are taken a few at a time, again and again, get all their gradients") {
  const int axis = GENERATE(0, 1);
  const std::int64_t steps = GENERATE(1, 5, 90);
  const Tensor indices = reshape(remainder(arange(3 * steps) * 7, 50) - 25, {steps, 3});
  std::vector<double> counts(100);
  for (const std::int64_t index : indices.to_vector<std::int64_t>()) ++counts.at((index + 100) % 100);
  const auto f = [&](const Tensor& table) {
    Tensor total = sum(take(table, zeros({0}, DType::int64), axis));
    for (std::int64_t t = 0; t < steps; ++t) total += sum(square(take(table, select(indices, 0, t), axis)));
    return total;
  };
  const Tensor table = randn(Shape{8, 8}.with(axis, 100), DType::float64);
  const Tensor twice = 2 * expand_dims(from_vector(counts, {100}), 1 - axis);
  CHECK_CLOSE(grad(f)(table), twice * table);
  CHECK_CLOSE(grad([&](const Tensor& at) { return sum(square(grad(f)(at))); })(table),
              2 * square(twice) * table);
  CHECK_CLOSE(vmap(grad(f))(stack({table, -table})), twice * stack({table, -table}));
}

TEST_CASE(
    "picks along an axis at each step get their gradients, whether their indices are broadcast or not") {
  const auto f = [](const Tensor& x) {
    Tensor total = zeros({});
    for (int t = 0; t < 20; ++t) {
      total += sum(take_along_axis(x, reshape(arange(3) + t, {3, 1, 1}), 1));
      total += 2 * sum(take_along_axis(x, reshape(arange(5) + t, {1, 1, 5}), 1));
    }
    return total;
  };
  const auto is_picked = [](const Tensor& first) {
    const Tensor place = reshape(arange(40), {40, 1});
    return (place >= first) * (place < first + 20);
  };
  CHECK_CLOSE(grad(f)(ones({3, 40, 5})), is_picked(reshape(arange(3), {3, 1, 1})) + 2 * is_picked(arange(5)));
}

TEST_CASE("a parameter that each step reads again has one gradient in memory, and not one for each step") {
  Parameter first(ones({128, 128}));
  const Parameter second(ones({128, 128}));
  const bool ends_tape = GENERATE(true, false);
  Tape tape;
  Tensor total = zeros({});
  for (int t = 1; t <= 100; ++t) {
    if (t == 51) first.assign(full({128, 128}, 2));
    total += t * sum(second * first);
  }
  const std::ptrdiff_t before = memory_use().in_use;
  reset_peak_memory();
  // The sum of 1 to 50, and twice that of 51 to 100.
  if (ends_tape) {
    const Gradients gradients = tape.backward(total);
    CHECK_CLOSE(gradients[first], full({128, 128}, 5050));
    CHECK_CLOSE(gradients[second], full({128, 128}, 1275 + 2 * 3775));
    CHECK(memory_use().peak - before < 16 * 4 * 128 * 128);
  } else {
    CHECK_CLOSE(tape.gradient(total, second), full({128, 128}, 1275 + 2 * 3775));
  }
}

TEST_CASE("a parameter that changes its dtype between reads gets the gradients of both") {
  Parameter p(tensor(3));
  Tape tape;
  const Tensor early = square(p);
  p.assign(tensor(5, DType::float64));
  CHECK_CLOSE(tape.backward(early + square(p) + 2 * p)[p], tensor(18));
}

TEST_CASE("windows that overlap are not all held at once") {
  const Tensor x = ones({2048, 64});
  Tape tape;
  const Tensor watched = tape.watch(x);
  Tensor total = zeros({});
  for (std::int64_t t = 0; t + 128 <= 2048; ++t) total += sum(square(slice(watched, 0, t, t + 128)));
  const std::ptrdiff_t before = memory_use().in_use;
  reset_peak_memory();
  const Tensor gradient = tape.backward(total)[watched];
  CHECK(memory_use().peak - before < 8 * 4 * x.size());
  CHECK_CLOSE(select(gradient, 1, 0), 2 * minimum(minimum(arange(2048) + 1, 2048 - arange(2048)), 128));
}

}  // namespace
}  // namespace gradtape::testing
