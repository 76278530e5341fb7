// Memory over many steps, over many threads, and at the ends of threads and of the process.

#include <cstdlib>
#include <thread>

#include "../trainer/networks.hpp"
#include "heap.hpp"

namespace gradtape::testing {
namespace {

struct Footprint {
  std::int64_t live = heap::live_bytes();
  std::int64_t resident = heap::resident_bytes();
};

/// One leaked block for each repeat would be more than this allows, even in the short runs.
void check_flat(std::string_view what, const Footprint& warm, const Footprint& last) {
  fmt::print("{}: the heap went from {} to {} bytes, and resident memory from {} to {}\n", what, warm.live,
             last.live, warm.resident, last.resident);
  CHECK(last.live - warm.live < 16'000);
  CHECK(last.resident - warm.resident < 2'000'000);
}

void train_for_long(int steps) {
  constexpr int epochs = 10;
  const nn::Batch data = labelled_points(4 * steps / epochs);
  Footprint warm;
  Footprint last;
  const auto measure = [&](nn::TrainStatus& status) { (status.epoch < 3 ? warm : last) = {}; };
  classifier(1).train(data.x, data.y,
                      {.epochs = epochs, .batch_size = 4, .progress = silent, .on_epoch = measure});
  check_flat(fmt::format("{} steps of train", steps), warm, last);
}

/// One step of gradient descent towards 1, which halves the distance.
void descend(Parameter& weight) {
  Tape tape;
  const Gradients gradients = tape.backward(sum(square(weight - 1)));
  weight.assign(weight - 0.25 * gradients[weight]);
}

void descend_for_long(int steps) {
  Parameter weight(zeros({100}));
  release_cached_memory();
  for (int i = 0; i < 100; ++i) descend(weight);
  const Footprint warm;
  for (int i = 100; i < steps; ++i) descend(weight);
  check_flat(fmt::format("{} plain steps", steps), warm, {});
  CHECK_CLOSE(weight.value(), ones({100}));
}

/// Each thread frees the value that an ended thread made, and leaves one of its own.
void pass_through_threads(int threads) {
  Parameter weight(zeros({1000}));
  const auto work = [&] {
    for (int i = 0; i < 3; ++i) compile(descend)(weight);
    weight.assign(weight * (rand({1000}) < 2));
  };
  for (int i = 0; i < 10; ++i) std::thread(work).join();
  const Footprint warm;
  for (int i = 10; i < threads; ++i) std::thread(work).join();
  check_flat(fmt::format("{} threads", threads), warm, {});
  CHECK_CLOSE(weight.value(), ones({1000}));
}

/// Computes in its destructor. Catch2 may be gone by then, so a wrong result ends the process.
struct LateWorker {
  Parameter weight;
  ~LateWorker() {
    if (!weight.defined()) return;
    for (int i = 0; i < 3; ++i) compile(descend)(weight);
    descend(weight);
    if (mean(weight).item() != 15.0 / 16) std::_Exit(EXIT_FAILURE);
  }
};
LateWorker after_main;

}  // namespace

TEST_CASE("the heap stays small while large tensors keep changing their sizes", "[long]") {
  const auto slope = grad([](const Tensor& x) { return sum(tanh(x * 2) * x); });
  const Footprint before;
  for (std::int64_t i = 0; i < 1500; ++i) (void)slope(ones({50'000 + i * i * 7919 % 500'000}));
  CHECK(heap::resident_bytes() - before.resident < 70'000'000);
  release_cached_memory();
}

TEST_CASE("memory stays flat over many steps and threads") {
  train_for_long(2'000);
  descend_for_long(5'000);
  pass_through_threads(500);
}

TEST_CASE("memory stays flat over a million steps and 10,000 threads", "[.slow]") {
  train_for_long(1'000'000);
  descend_for_long(1'000'000);
  pass_through_threads(10'000);
}

TEST_CASE("large blocks go back to the system") {
  release_cached_memory();
  const Footprint before;
  const auto check_returned = [&] {
    const Footprint after;
    CHECK(after.live - before.live < 1'000'000);
    CHECK(after.resident - before.resident < 4'000'000);
  };
  SECTION("at once, if they are too large to cache") {
    (void)ones({70'000'000});
    check_returned();
  }
  SECTION("on request, if a compiled function keeps using them") {
    const auto spread = compile([](const Tensor& x) {
      const Tensor wide = x + zeros({1, 8400});
      return sum(wide - mean(wide)).item();
    });
    for (int call = 0; call < 3; ++call) CHECK(spread(ones({8400, 1})) == 0);
    release_cached_memory();
    check_returned();
  }
  SECTION("when their thread ends") {
    std::thread([] { (void)ones({10'000'000}); }).join();
    check_returned();
  }
  SECTION("when their size is no longer asked for") {
    // Blocks that `malloc` takes from its heap, with a small one above each, so that it cannot shrink that.
    Tensors fences;
    for (int round = 0; round < 3; ++round) {
      const Tensors large{ones({800'000}), ones({800'000})};
      fences.push_back(ones({10'000}));
      release_cached_memory();
    }
    for (int i = 0; i < 300'000; ++i) gradtape::detail::deallocate(gradtape::detail::allocate(1), 1);
    check_returned();
  }
}

TEST_CASE("tensors can be used and freed as a thread ends, and after main returns") {
  Parameter shared(zeros({1024}));
  std::thread([&] {
    thread_local LateWorker worker;  // older than the thread's pool and tapes, and so it ends after them
    worker.weight = shared;
    compile(descend)(shared);
    shared.assign(zeros({1024}));
  }).join();
  CHECK_CLOSE(mean(shared), 15.0 / 16);
  after_main.weight = Parameter(zeros({1024}));
}

}  // namespace gradtape::testing
