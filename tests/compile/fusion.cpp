// What large tensors get without `compile`.

#include <gradtape/nn.hpp>

#include "compile/launch.hpp"
#include "testing.hpp"

namespace gradtape::testing {
namespace {

/// `f()`, with every op run by itself.
template <class F>
auto unfused(F f) {
  const auto usual = detail::most_unfused_elements.exchange(std::numeric_limits<detail::Index>::max());
  auto result = f();
  detail::most_unfused_elements = usual;
  return result;
}

std::ptrdiff_t rise_in_memory(const std::function<void()>& f) {
  const std::ptrdiff_t before = memory_use().in_use;
  reset_peak_memory();
  f();
  return memory_use().peak - before;
}

TEST_CASE("a large loss has the bits that its ops give one by one, in both modes and at second order") {
  const Tensor x = rand({396, 333});
  const Tensor y = rand({396, 333});
  const Tensor labels = randint(0, 333, {396});
  const std::vector<std::pair<nn::Loss, Tensor>> losses{
      {nn::Huber({.delta = 0.25}), y},
      {nn::BinaryCrossEntropy({.positive_weight = rand({333})}), y},
      {nn::CrossEntropy({.label_smoothing = 0.1}), labels},
      {nn::SoftmaxCrossEntropy(), y},
      {nn::KLDivergence({.reduction = nn::Reduction::sum}), y}};
  for (const auto& loss : losses) {
    const Function f = [&](const Tensor& at) { return loss.first(at, loss.second); };
    const auto derivatives = [&] {
      return Tensors{f(x), grad(f)(x), jvp(f, x, y).second, jvp(grad(f), x, y).second};
    };
    const Tensors expected = unfused(derivatives);
    const Tensors actual = derivatives();
    for (std::size_t i = 0; i < actual.size(); ++i) CHECK_SAME_BITS(actual[i], expected[i]);
  }
}

TEST_CASE("a large loss stores nothing but its gradient") {
  const Tensor x = rand({1024, 1024});
  const Tensor y = rand({1024, 1024});
  const Function f = [&](const Tensor& at) { return nn::Huber()(at, y); };
  CHECK(rise_in_memory([&] { f(x); }) < 500'000);
  CHECK(rise_in_memory([&] { grad(f)(x); }) < 5'000'000);
}

TEST_CASE("a fused sweep takes no more memory than its ops would one by one") {
  // Each layer's gradients by its scale and shift are sums, which cannot run beside the rest.
  const Tensor x = rand({509, 1021});
  const Parameter scale(ones({1021}));
  const Parameter shift(zeros({1021}));
  const auto rise = [&] {
    return rise_in_memory([&] {
      Tape tape;
      Tensor y = x;
      for (int layer = 0; layer < 8; ++layer) y = tanh(y * scale - shift);
      (void)tape.backward(sum(y));
    });
  };
  CHECK(rise() < unfused(rise) + 1'500'000);
}

TEST_CASE("a sweep leaves compile's programs alone, and a backward may call compile") {
  const auto triple = compile([](const Tensor& g) { return 2 * g + g; });
  const CustomOp op = custom_op(
      "triple", [](const Tensors& in) { return 3 * in[0]; },
      [&](const Tensors&, const Tensor&, const Tensor& g) { return Tensors{triple(g)}; });
  const Tensor x = zeros({200'000});
  for (int call = 0; call < 2; ++call)
    CHECK_SAME_BITS(grad([&](const Tensor& at) { return sum(exp(op(sin(at)))); })(x), full(x.shape(), 3));
  CHECK(last_program_text().find("add") != std::string::npos);
  CHECK(last_program_text().find("sin") == std::string::npos);
}

TEST_CASE(
    "an operand that repeats with any period, or holds one number for long runs, acts as its copy does") {
  for (const std::int64_t length : {3, 8, 33, 101, 512, 1500}) {
    const Tensor x = rand({3, 24'000 / length, length});
    const Tensor row = rand({length});
    const Tensor column = rand({x.shape(1), 1});
    const auto copy = [&](const Tensor& part) {
      return from_vector(broadcast_to(part, x.shape()).to_vector<float>(), x.shape());
    };
    const Tensor expected = multiply_add(x, copy(row), copy(column));
    const auto f = compile([&] { return multiply_add(x, row, column); });
    for (const Tensor& actual : {multiply_add(x, row, column), f(), f()}) CHECK_SAME_BITS(actual, expected);
  }
}

TEST_CASE("a result that is larger than the cache is whole") {
  constexpr std::int64_t rows = 8209;
  const Tensor row = arange(513, DType::float64);
  const Tensor x = broadcast_to(row, {rows, 513}) + 1;
  CHECK_CLOSE(sum(x, 0), (row + 1) * rows, 0);
  const Tensor y = layer_norm(x, {}, {});
  CHECK_SAME_BITS(min(y, 0), layer_norm(row + 1, {}, {}));
  CHECK_SAME_BITS(max(y, 0), min(y, 0));
}

}  // namespace
}  // namespace gradtape::testing
