#include <gradtape/nn.hpp>

#include "compile/trace.hpp"
#include "testing.hpp"

namespace gradtape::testing {
namespace {

TEST_CASE("a compiled function sees what it captured change") {
  double scale = 1;
  Tensor shift = tensor(0);
  const auto f = compile([&](const Tensor& x) { return scale * x + shift; });
  for (int call = 1; call <= 5; ++call) {
    scale = call;
    shift = tensor(10 * call);
    CHECK_CLOSE(f(tensor({1, 2})), {11 * call, 12 * call});
  }
}

TEST_CASE("a compiled step uses the current learning rate") {
  const Parameter w(tensor(0));
  nn::SGD sgd({w});
  const auto step = compile([&] {
    Tape tape;
    sgd.step(tape.backward(1 * w));
  });
  for (const double rate : {1, 2, 4, 8}) {
    sgd.set_learning_rate(rate);
    step();
  }
  CHECK_CLOSE(w.value(), -15);
}

TEST_CASE("compiled dropout draws the plain function's masks, and none in evaluation mode") {
  nn::Dropout layer(0.5);
  const Tensor x = ones({100});
  const auto f = compile([&] { return layer(x); });
  manual_seed(3);
  const Tensors plain{layer(x), layer(x), layer(x), layer(x)};
  manual_seed(3);
  for (const Tensor& expected : plain) CHECK_SAME_BITS(f(), expected);
  CHECK(any(plain[2] != plain[3]).item<bool>());
  layer.set_training(false);
  CHECK_SAME_BITS(f(), x);
}

TEST_CASE("results that are kept stay as they were, whatever the shape") {
  const auto twice = compile([](const Tensor& x) { return 2 * x; });
  for (const int size : {4, 8, 1000}) {
    const Tensors kept{twice(full({size}, 1)), twice(full({size}, 2)), twice(full({size}, 3))};
    for (int i = 0; i < 3; ++i) CHECK_SAME_BITS(kept[i], full({size}, 2 * (i + 1)));
  }
}

TEST_CASE("each compiled call takes its own branch") {
  const auto f = compile([](const Tensor& x) { return sum(x).item() > 0 ? x * 2 : x - 1; });
  for (int call = 0; call < 3; ++call) {
    CHECK_CLOSE(f(tensor({1, 2})), {2, 4});
    CHECK_CLOSE(f(tensor({1, -2})), {0, -3});
  }
}

TEST_CASE("a model's state is not changed by later steps") {
  const nn::Dense model(16, 16);
  nn::Adam adam(model.parameters());
  const Tensor x = randn({8, 16});
  const auto step = compile([&] {
    Tape tape;
    adam.step(tape.backward(mean(square(model(x)))));
  });
  for (int call = 0; call < 5; ++call) step();
  const NamedTensors state = model.state();
  const std::vector<double> before = state.at("weight").to_vector();
  for (int call = 0; call < 100; ++call) step();
  CHECK(state.at("weight").to_vector() == before);
  CHECK(model.weight.value().to_vector() != before);
}

TEST_CASE("what a compiled function did before it threw stays done") {
  Parameter count(zeros({100}));
  const auto f = compile([&](std::int64_t index) {
    count.assign(count + 1);
    return take(count, tensor(index, DType::int64) * 1);
  });
  for (int call = 0; call < 3; ++call) CHECK_ERROR(f(100), "index 100");
  CHECK_CLOSE(f(0), 4);
  CHECK_ERROR(compile([] { return zeros({1'000'000'000, 1'000'000}); })(), "out of memory");
  CHECK_CLOSE(f(0), 5);
}

TEST_CASE("compile records under a tape, nests, and cuts a long trace") {
  const auto inner = compile([](const Tensor& x) { return x + 1; });
  const auto outer = compile([&](Tensor x) {
    for (int i = 0; i < 3 * detail::CutFinder::most_instructions; ++i) x = inner(x);
    return square(x);
  });
  for (int call = 0; call < 3; ++call)
    CHECK_CLOSE(grad(outer)(tensor(0)), 6 * detail::CutFinder::most_instructions);
}

TEST_CASE("the pieces of a long loop share a few programs") {
  const auto programs = [] {
    return detail::this_trace().with_cache([](detail::ProgramCache& cache) { return cache.size(); });
  };
  detail::this_trace().with_cache([](detail::ProgramCache& cache) { cache.use_passes({}); });
  const auto simulate = [] {
    Tensor state = linspace(0, 1, 8);
    for (int t = 0; t < 8000; ++t)
      state = 0.5 * cos(state) + sin(2 * state) * tanh(state - 1) / exp(state) - abs(-state);
    return state;
  };
  const Tensor expected = simulate();
  for (int call = 0; call < 2; ++call) CHECK_SAME_BITS(compile(simulate)(), expected);
  CHECK(programs() >= 1);
  CHECK(programs() <= 4);  // of 13 pieces or more
}

TEST_CASE("a loop over more graphs than the cache holds keeps some programs, and plans no more") {
  detail::this_trace().with_cache([](detail::ProgramCache& cache) { cache.use_passes({}); });
  constexpr std::int64_t graphs = detail::ProgramCache::most_programs + 10;
  const Tensor x = ones({graphs});
  const auto all_graphs = [&] {
    for (std::int64_t size = 1; size <= graphs; ++size)
      CHECK(compile([&] { return sum(2 * slice(x, 0, 0, size)); })().item() == 2 * size);
  };
  for (int pass = 0; pass < 3; ++pass) all_graphs();
  // Only planned programs show in a profile.
  std::int64_t planned = 0;
  for (const Profile::Row& row : profile(all_graphs).rows)
    planned += row.kernel.starts_with("multiply") ? row.calls : 0;
  CHECK(planned == detail::ProgramCache::most_programs);
}

TEST_CASE("a compiled loop that looks at its state on the way does not keep every state") {
  const Tensor start = reshape(linspace(0, 1, 256 * 256), {256, 256});
  const auto simulate = [&] {
    Tensor state = start;
    Tensor seen = zeros({256});
    for (int t = 0; t < 200; ++t) {
      state += 0.01 * sin(state);
      seen += select(state, 0, t);
    }
    return seen;
  };
  const Tensor expected = simulate();
  const std::ptrdiff_t before = memory_use().in_use;
  reset_peak_memory();
  for (int call = 0; call < 3; ++call) CHECK_SAME_BITS(compile(simulate)(), expected);
  CHECK(memory_use().peak - before < 10 * 4 * start.size());
}

TEST_CASE("ever new shapes leave a bounded cache") {
  const auto f = compile([](const Tensor& x) { return sum(x + 1); });
  for (int size = 1; size <= 300; ++size) {
    for (int call = 0; call < 2; ++call) REQUIRE(f(ones({size})).item() == 2 * size);
  }
  const std::size_t programs =
      detail::this_trace().with_cache([](const auto& cache) { return cache.size(); });
  CHECK(programs == detail::ProgramCache::most_programs);
}

TEST_CASE("a program can be drawn and profiled") {
  const Tensor x = randn({32, 48});
  const auto f = compile([&] { return tanh(matmul(x, transpose(x))); });
  f();
  const Profile report = profile([&] {
    for (int call = 0; call < 4; ++call) f();
  });
  const auto product = std::find_if(report.rows.begin(), report.rows.end(),
                                    [](const Profile::Row& row) { return row.kernel.starts_with("matmul"); });
  REQUIRE(product != report.rows.end());
  CHECK(product->calls == 4);
  CHECK(product->flops == 4 * 2 * 32 * 32 * 48);
  CHECK(to_string(report).find("GFLOP/s") != std::string::npos);
  CHECK(last_program_dot().starts_with("digraph"));
  CHECK(last_program_dot().find("= tanh(") != std::string::npos);
}

}  // namespace
}  // namespace gradtape::testing
