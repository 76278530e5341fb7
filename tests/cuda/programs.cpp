// Whole programs on the device: transforms, training, and what goes wrong.

#include <gradtape/nn.hpp>
#include <thread>

#include "cuda/compiler.hpp"
#include "device_test.hpp"
#include "problems.hpp"

namespace gradtape::testing {
namespace {

struct Model {
  nn::NeuralNetwork net;
  Tensor x;
  Tensor y;
};

Model perceptron_model() {
  Model model{.x = randn({24, 5}), .y = randn({24, 2})};
  model.net.add(nn::Dense(5, 9));
  model.net.add(nn::Tanh());
  model.net.add(nn::Dropout(0.25));
  model.net.add(nn::Dense(9, 2));
  model.net.set_loss(nn::MSE());
  return model;
}

Model image_model() {
  Model model{.x = randn({24, 2, 6, 6}), .y = randint(0, 3, {24})};
  model.net.add(nn::Conv2d(2, 3, 3, {.padding = 1}));
  model.net.add(nn::BatchNorm(3));
  model.net.add(nn::ReLU());
  model.net.add(nn::MaxPool2d(2));
  model.net.add(nn::Flatten());
  model.net.add(nn::Dense(27, 3));
  model.net.set_loss(nn::SoftmaxCrossEntropy({.label_smoothing = 0.1}));
  return model;
}

Model text_model() {
  Model model{.x = randint(0, 7, {24, 3}), .y = randint(0, 7, {24, 3})};
  model.net.add(nn::Embedding(7, 4));
  model.net.add(nn::LSTM(4, 4));
  model.net.add(nn::TransformerBlock(4, 2, {.hidden = 6, .causal = true}));
  model.net.add(nn::Dense(4, 7));
  model.net.set_loss(nn::SoftmaxCrossEntropy());
  return model;
}

/// Seeded, and on `device`. Momentum, unlike Adam, does not magnify the rounding errors of a gradient that is
/// 0.
Model prepared(Model (*make)(), Device device) {
  manual_seed(1);
  Model model = make();
  model.net.set_optimizer<nn::SGD>({.lr = 0.05, .momentum = 0.9});
  model.net.to(device);
  model.x = model.x.to(device);
  model.y = model.y.to(device);
  return model;
}

Tensors weights_of(const nn::Module& module) {
  Tensors weights;
  for (const auto& [name, value] : module.state()) weights.push_back(value);
  return weights;
}

bench::Problem workload_on(Device device, std::string_view name) {
  bench::Problem problem = bench::make_problem(name);
  problem.move_to(device);
  return problem;
}

}  // namespace

TEST_CASE_METHOD(DeviceTest, "a tensor comes back from the device as it went") {
  const Tensor x = randn({70, 300});
  for (const Tensor& sent : {x, transpose(x), slice(x, 1, 5, 2, -1), select(x, 0, 3),
                             broadcast_to(tensor(2), {3, 4}), x > 0, argmax(x, 0), zeros({0, 2})}) {
    const Tensor there = on_device(sent);
    CHECK(there.device() == Device::cuda);
    CHECK(there.to(Device::cpu).device() == Device::cpu);
    CHECK_SAME_BITS(there.to(Device::cpu), sent);
    CHECK(to_string(there) == to_string(sent));
  }
  const Tensor row = select(on_device(x), 0, 69);
  CHECK(row.view<float>()[299] == x.view<float>().back());
  CHECK(is_available(Device::cuda));
}

TEST_CASE_METHOD(DeviceTest,
                 "operands on different devices are an Error, unless they are numbers or indices") {
  const Tensor here = tensor({{1, 2}, {3, 4}});
  const Tensor there = on_device(here);
  CHECK_ERROR(there + here, "add: the operands are on different devices: the float32 [2, 2] is on the cpu");
  CHECK_ERROR(matmul(here, there), "different devices");
  CHECK_ERROR(layer_norm(there, ones({2}), {}), "different devices");
  CHECK_ERROR(nn::Dense(2, 2)(there), "different devices");
  CHECK_ERROR(vmap([&](const Tensor& row) { return row * there; })(here), "different devices");
  CHECK_ERROR(take(there, on_device(tensor({2}, DType::int64))), "index 2 is out of range");
  CHECK(
      agree_on_device({there * sum(here), take(there, tensor({1}, DType::int64)), where(here > 2, there, 0)},
                      {tensor({{10, 20}, {30, 40}}), tensor({{3, 4}}), tensor({{0, 0}, {3, 4}})}, 0));
}

TEST_CASE_METHOD(DeviceTest, "each gradient is on the device of its value") {
  Tape tape;
  const Tensor here = tape.watch(tensor({1, 2, 3}));
  const Tensor number = tape.watch(tensor(2));
  const Tensor there = tape.watch(on_device(tensor({4, 5, 6})));
  const Tensor unused = tape.watch(on_device(tensor({7, 8})));
  const Gradients grads = tape.backward(sum((number * on_device(here) * there).to(Device::cpu)));
  CHECK(grads[here].device() == Device::cpu);
  CHECK(grads[number].device() == Device::cpu);
  CHECK_CLOSE(grads[here], {8, 10, 12});
  CHECK_CLOSE(grads[number], 32);
  CHECK(agree_on_device({grads[there], grads[unused]}, {tensor({2, 4, 6}), tensor({0, 0})}, 0));
}

TEST_CASE_METHOD(DeviceTest, "transforms and custom ops work on the device") {
  const CustomOp cube = custom_op(
      "cube", [](const Tensors& in) { return in[0] * in[0] * in[0]; },
      [](const Tensors& in, const Tensor&, const Tensor& g) { return Tensors{3 * g * square(in[0])}; });
  const auto twice = [](const Tensor& x) {
    return generate<double>(x.shape(), [&](std::span<double> out) {
      std::transform(x.view<double>().begin(), x.view<double>().end(), out.begin(),
                     [](double v) { return 2 * v; });
    });
  };
  const CustomOp by_loops = custom_op(
      "twice", [&](const Tensors& in) { return twice(in[0]); },
      [&](const Tensors&, const Tensor&, const Tensor& g) { return Tensors{twice(g)}; });
  const Function f = [&](const Tensor& x) {
    return sum(cube(layer_norm(x, {}, {})) * softmax(dropout(x, 0.25)));
  };
  const auto transformed = [&](const Tensor& x) {
    manual_seed(5);
    const Tensor row = select(x, 0, 0);
    return Tensors{vmap(grad(f))(x),
                   hessian(f, row),
                   jvp(f, x, x).second,
                   compile(grad(checkpoint(f)))(x),
                   jacobian([](const Tensor& v) { return tile(sin(v), {2}); }, row),
                   grad([&](const Tensor& v) { return sum(by_loops(v) * v); })(x)};
  };
  const Tensor x = randn({3, 4}, DType::float64);
  CHECK(agree_on_device(transformed(on_device(x)), transformed(x), 1e-11));
  CHECK(gradcheck(Forward([](const Tensors& v) { return sin(v[0]) * v[0]; }), {on_device(x)}).ok());
  CHECK(find_non_finite([&] { (void)log(-exp(on_device(x))); }) == "log, on [3, 4]");
}

TEST_CASE_METHOD(DeviceTest, "train takes the same steps on the device as on the CPU", "[sanitized]") {
  const auto make = GENERATE(perceptron_model, image_model, text_model);
  const auto trained = [&](Device device) {
    Model model = prepared(make, device);
    const nn::History history = model.net.train(model.x, model.y,
                                                {.epochs = 2,
                                                 .batch_size = 8,
                                                 .progress = nn::Progress::silent,
                                                 .validation_split = 1.0 / 3,
                                                 .clip_norm = 1});
    Tensors results = weights_of(model.net);
    results.push_back(model.net.predict(model.x, 8));
    results.push_back(from_vector(history.validation_loss, {2}).to(device));
    return results;
  };
  CHECK(agree_on_device(trained(Device::cuda), trained(Device::cpu), 1e-4));
}

TEST_CASE_METHOD(DeviceTest, "a checkpoint written on one device resumes on the other") {
  const auto trained = [](std::initializer_list<Device> devices) {
    const TempDir folder;
    Tensors weights;
    int epochs = 0;
    for (const Device device : devices) {
      Model model = prepared(perceptron_model, device);
      model.net.train(model.x, model.y,
                      {.epochs = ++epochs,
                       .batch_size = 8,
                       .progress = nn::Progress::silent,
                       .clip_norm = 1,
                       .checkpoint = {folder / "run"}});
      weights = weights_of(model.net);
    }
    return weights;
  };
  CHECK(agree_on_device(trained({Device::cuda, Device::cpu, Device::cuda}),
                        trained({Device::cpu, Device::cpu, Device::cpu}), 1e-4));
}

TEST_CASE_METHOD(DeviceTest, "Adam's steps on second derivatives agree with the CPU's") {
  const auto losses = [](Device device) {
    bench::Problem problem = workload_on(device, "pinn");
    const auto step = compile([&](int batch) { return problem.step(batch); });
    return Tensors{step(0), step(0), step(0)};
  };
  CHECK(agree_on_device(losses(Device::cuda), losses(Device::cpu), 1e-5));
}

TEST_CASE_METHOD(DeviceTest, "threads share the device") {
  const Tensor x = randn({4, 9}, DType::float64);
  const Tensor shared = on_device(x);
  const auto f = compile([](const Tensor& v) { return sum(exp(v), 0); });
  Tensors results(3);
  {
    std::vector<std::jthread> threads;
    for (Tensor& result : results)
      threads.emplace_back([&] {
        for (int i = 0; i < 20; ++i) result = f(shared).to(Device::cpu);
      });
  }
  CHECK(agree(results, Tensors(3, f(x)), 1e-11));
}

TEST_CASE_METHOD(DeviceTest, "a tensor too large for the device is an Error, after which work goes on") {
  const Tensor x = on_device(tensor({1, 2, 3}));
  const auto too_large = [&] { return exp(broadcast_to(x, {std::int64_t{1} << 38, 3})); };
  CHECK_ERROR(too_large(), "out of memory: could not allocate 3298534883328 bytes on the cuda device");
  CHECK_ERROR(compile(too_large)(), "on the cuda device");
  CHECK(agree_on_device({x * 2}, {tensor({2, 4, 6})}, 0));
}

TEST_CASE_METHOD(DeviceTest, "a step that runs out of device memory loses nothing", "[stand-in]") {
  const auto stepped = [&](Device device, std::size_t room) {
    Model model = prepared(image_model, device);
    const auto step = compile([&] {
      Tape tape;
      model.net.optimizer().step(tape.backward(nn::SoftmaxCrossEntropy()(model.net(model.x), model.y)));
    });
    stand_in.capacity = stand_in.bytes_in_use + room;
    if (device == Device::cuda)
      CHECK_ERROR(step(), "out of memory");
    else
      step();
    // The device is still full, and yet the weights can be read.
    Tensors weights;
    for (const Tensor& weight : weights_of(model.net)) weights.push_back(weight.to(Device::cpu));
    stand_in.capacity = StandIn().capacity;
    step();
    weights.push_back(model.net(model.x).to(Device::cpu));
    return weights;
  };
  for (const std::size_t room : {0, 10'000, 30'000})
    CHECK(agree(stepped(Device::cuda, room), stepped(Device::cpu, 0), 1e-4));

  manual_seed(0);
  Model model = perceptron_model();
  stand_in.capacity = stand_in.bytes_in_use + 200;
  CHECK_ERROR(model.net.to(Device::cuda), "out of memory");
  for (const Tensor& weight : weights_of(model.net)) CHECK(weight.device() == Device::cpu);
}

TEST_CASE_METHOD(DeviceTest, "compile fuses launches without changing a bit, and frees what it has used",
                 "[stand-in]") {
  const auto f = [](const Tensor& x) { return tanh(2 * x + 1) * select(x, 0, 0) - 0.5; };
  const Tensor x = on_device(randn({7, 9}));
  const Tensor plain = f(x);
  const int launches = stand_in.launches;
  const std::size_t bytes = stand_in.bytes_in_use;
  const Tensor fused = compile(f)(x);
  CHECK(stand_in.launches == launches + 1);
  CHECK(stand_in.bytes_in_use == bytes + 63 * sizeof(float));
  CHECK_SAME_BITS(fused, plain);
}

TEST_CASE_METHOD(DeviceTest, "a loop's slices, picks and weights get their gradients on the device") {
  const MultiFunction loop = [](const Tensors& x) {
    Tensor state = select(x[0], 0, 0);
    for (int t = 1; t < 4; ++t)
      state = tanh(linear(state, x[1]) + select(x[0], 0, t % 2) + take(x[2], tensor({t, 1}, DType::int64)));
    return Tensors{state};
  };
  const Tensors operands{randn({16, 2, 32}), randn({32, 32}) / 6, randn({32, 32})};
  CHECK(agree_on_device(with_gradients(loop)(on_device(operands)), with_gradients(loop)(operands), 1e-4));
}

TEST_CASE_METHOD(DeviceTest, "a compiled loop does not keep every state on the device", "[stand-in]") {
  const Tensor start = on_device(ones({512, 512}));
  stand_in.computes = false;
  stand_in.capacity = stand_in.bytes_in_use + (std::size_t{8} << 20);
  const auto simulate = compile([&] {
    Tensor state = start;
    Tensor seen = select(state, 0, 0);
    for (int t = 0; t < 40; ++t) {
      state = sin(state);
      seen += select(state, 0, t);
    }
    return seen;
  });
  CHECK_NOTHROW(simulate());
}

TEST_CASE_METHOD(DeviceTest, "TF32 is used only when it is asked for", "[stand-in]") {
  const Tensor x = on_device(randn({3, 3}));
  (void)matmul(x, x);
  CHECK(!stand_in.has_seen_tf32);
  allow_tf32(true);
  (void)matmul(x, x);
  allow_tf32(false);
  CHECK(std::exchange(stand_in.has_seen_tf32, false));
}

TEST_CASE("a device that NVRTC does not know is an Error") {
  CHECK(!detail::cuda::compile_to_cubin("", 80).empty());
  CHECK_ERROR(detail::cuda::compile_to_cubin("", 13), "a kernel did not compile for sm_13");
}

// The steps are too large to compute here. What they show is their kernels, which the fixture compiles.
TEST_CASE_METHOD(DeviceTest, "no step of a workload waits for the device, or leaks its memory",
                 "[stand-in]") {
  const std::string name = GENERATE("xor", "control", "pinn", "mlp", "cnn", "lstm", "gpt", "wide");
  CAPTURE(name);
  bench::Problem problem = workload_on(Device::cuda, name);
  stand_in.computes = false;
  const auto step = [&] { problem.step(0); };
  const int waits = stand_in.waits;
  step();
  const std::size_t bytes = stand_in.bytes_in_use;
  compile(step)();
  CHECK(stand_in.waits == waits);
  CHECK(stand_in.bytes_in_use == bytes);
  synchronize(Device::cuda);
}

}  // namespace gradtape::testing
