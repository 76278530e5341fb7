#include "compile/trace.hpp"
#include "random_program.hpp"

namespace gradtape::testing {
namespace {

using detail::Passes;

/// Sets the passes and the thread count for as long as it lives.
class Setting {
 public:
  Setting(Passes passes, int threads) { apply(passes, threads); }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;
  ~Setting() { apply({}, threads_before_); }

 private:
  static void apply(Passes passes, int threads) {
    set_num_threads(threads);
    detail::this_trace().with_cache([&](detail::ProgramCache& cache) { cache.use_passes(passes); });
  }
  int threads_before_ = num_threads();
};

/// All that eight calls give. Each variant runs unplanned, is planned, and is then found again.
Tensors history_of(unsigned seed, bool is_compiled) {
  RandomProgram program(seed);
  Tensors history;
  double factor = 0.25;
  for (const unsigned variant : {0, 0, 0, 1, 0, 1, 1, 0}) {
    factor += 0.03;
    const Tensors kept = is_compiled ? compile(std::ref(program))(variant, factor) : program(variant, factor);
    history.insert(history.end(), kept.begin(), kept.end());
  }
  for (const Tensor& value : program.state()) history.push_back(value);
  return history;
}

TEST_CASE(
    "random programs give the same bits under compile, with each pass on and off, at any thread count") {
  const std::array<Passes, 9> settings{Passes{},
                                       {.drop_dead_work = false},
                                       {.merge_repeated_work = false},
                                       {.fuse = false},
                                       {.share_arena = false},
                                       {.reuse_inputs = false},
                                       {false, false, false, false, false},
                                       {.least_streamed_bytes = 1},
                                       {.hoist = false}};
  for (unsigned seed = 0; seed < 60; ++seed) {
    const Setting alone({}, 1);
    const Tensors expected = history_of(seed, false);
    const auto check = [&](std::size_t passes, int threads, bool is_compiled) {
      CAPTURE(seed, passes, threads, is_compiled);
      const Setting setting(settings.at(passes), threads);
      const Tensors actual = history_of(seed, is_compiled);
      REQUIRE(actual.size() == expected.size());
      for (std::size_t i = 0; i < actual.size(); ++i) REQUIRE_SAME_BITS(actual[i], expected[i]);
    };
    for (int threads = 1; threads <= 3; ++threads) check(0, threads, true);
    check(1 + seed % 6, 1 + static_cast<int>(seed / 6 % 3), true);
    check(7, 1 + static_cast<int>(seed % 3), true);
    check(8, 1 + static_cast<int>(seed / 3 % 3), true);
    check(0, 2, false);
    // The sweeps and the functions of several ops fuse by themselves, as they do on large tensors.
    const auto many = detail::most_unfused_elements.exchange(seed % 2 == 0 ? 0 : 256);
    check(0, 2, false);
    detail::most_unfused_elements = many;
    // Some results at once, and the others put off.
    const auto none = detail::most_elements_at_once.exchange(seed % 2 == 0 ? 64 : 256);
    check(0, 2, true);
    detail::most_elements_at_once = none;
  }
}

TEST_CASE("each pass shows in the program, and can be switched off") {
  Parameter w(ones({64, 64}));
  const auto step = compile([&] {
    (void)exp(w);
    w.assign(tanh(w) * tanh(w) + w);
  });
  const auto text_with = [&](Passes passes) {
    const Setting setting(passes, 1);
    for (int call = 0; call < 3; ++call) step();
    return last_program_text();
  };
  const auto has = [](const std::string& text, const char* part) {
    return text.find(part) != std::string::npos;
  };
  const std::string all = text_with({});
  CAPTURE(all);
  CHECK(!has(all, "exp"));
  CHECK(all.find("tanh") == all.rfind("tanh"));
  CHECK(all.starts_with("1 groups; arena 0 bytes"));
  CHECK(has(all, "over %0"));
  CHECK(has(text_with({.drop_dead_work = false}), "exp"));
  const std::string repeated = text_with({.merge_repeated_work = false});
  CHECK(repeated.find("tanh") != repeated.rfind("tanh"));
  CHECK(text_with({.fuse = false}).starts_with("3 groups"));
  CHECK(!has(text_with({.reuse_inputs = false}), "over"));
}

TEST_CASE("each thread packs small weights for itself, and keeps them through all its rows") {
  manual_seed(2);
  const Tensor x = randn({3000, 48});
  const Tensors weights{randn({48, 48}), randn({48, 48}), randn({48, 48})};
  const auto network = [&] {
    Tensor hidden = x;
    for (const int layer : {0, 1, 0}) hidden = sin(linear(hidden, weights[layer]));
    return linear(hidden - mean(hidden, 0), weights[2]);
  };
  const Tensor expected = network();
  const Setting setting({}, GENERATE(1, 2, 3));
  for (int call = 0; call < 3; ++call) CHECK_SAME_BITS(compile(network)(), expected);
  const std::string text = last_program_text();
  CAPTURE(text);
  CHECK(text.find("(copies)") < text.find("matmul"));
  CHECK(text.find("matmul") < text.find("phase 1"));
}

TEST_CASE("a program takes the latest value of each single number, of any dtype") {
  const Tensor x = arange(100);
  const auto f = [&](const Tensor& number) { return where(x > 50, x * number, number); };
  for (const DType dtype : {DType::boolean, DType::uint8, DType::int64, DType::float32, DType::float64}) {
    for (const Shape& shape : {Shape{}, Shape{1}}) {
      for (const int value : {1, 0, 1, 7, 0}) {
        const Tensor number = astype(full(shape, value), dtype);
        CHECK_SAME_BITS(compile(f)(number), f(number));
      }
    }
  }
}

TEST_CASE("a sum in long blocks does not make a chain keep more rows at hand than the cache holds") {
  const Tensor x = ones({256, 8192});
  const auto step = compile([&] { return sum(softmax(exp(x)), 0); });
  for (int call = 0; call < 2; ++call) CHECK_CLOSE(step(), full({8192}, 256.0 / 8192));
  const std::string text = last_program_text();
  CAPTURE(text);
  CHECK(text.find("256 rows, 1 at a time") < text.find("softmax"));
}

TEST_CASE("threads meet only where a sum over the batch makes them") {
  const Tensor x = randn({256, 32});
  const Parameters weights{Parameter(randn({32, 32})), Parameter(randn({32, 32}))};
  const auto step = compile([&] {
    Tape tape;
    // Two chains that start apart, and a column taken out of each.
    const Tensor first = tanh(matmul(x, weights[0]));
    const Tensor second = tanh(matmul(x, weights[1]));
    const Gradients gradients = tape.backward(sum(select(first * second, 1, 3) * select(first, 1, 5)));
    return Tensors{gradients[weights[0]], gradients[weights[1]]};
  });
  for (int call = 0; call < 3; ++call) (void)step();
  const std::string text = last_program_text();
  CAPTURE(text);
  CHECK(text.find("phase 1") != std::string::npos);
  CHECK(text.find("phase 2") == std::string::npos);
}

}  // namespace
}  // namespace gradtape::testing
