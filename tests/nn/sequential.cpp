// Layers that a Sequential runs together must act as they do one at a time.

#include <gradtape/nn.hpp>

#include "reference.hpp"

namespace gradtape::testing {
namespace {

/// The output, the gradients, and the state that the call leaves.
Tensors effects(const nn::Sequential& model, const Tensor& input, bool one_at_a_time) {
  Tape tape;
  const Tensor x = is_floating(input.dtype()) ? tape.watch(input) : input;
  Tensor y = one_at_a_time ? x : model(x);
  for (std::int64_t i = 0; one_at_a_time && i < model.size(); ++i) y = model[i](y);
  const Gradients gradients = tape.backward(sum(y * reshape(sin(arange(y.size(), y.dtype())), y.shape())));
  Tensors all{y};
  if (x.is_tracked()) all.push_back(gradients[x]);
  for (const Parameter& parameter : model.parameters()) all.push_back(gradients[parameter]);
  for (const auto& [name, value] : model.state()) all.push_back(where(isnan(value), 0, value));
  return all;
}

void check_acts_as_its_layers(nn::Sequential& model, const Tensor& x) {
  model.to(DType::float64);
  const NamedTensors start = model.state();
  const Tensors expected = effects(model, x, /*one_at_a_time=*/true);
  plain_and_compiled([&] {
    model.load_state(start);
    const Tensors found = effects(model, x, /*one_at_a_time=*/false);
    for (std::size_t i = 0; i < expected.size(); ++i) CHECK(max(abs(found[i] - expected[i])).item() < 1e-11);
  });
}

TEST_CASE("pooling comes first, whatever the signs of batch norm's weights") {
  const std::int64_t side = GENERATE(8, 9);
  const bool training = GENERATE(true, false);
  nn::Sequential model(nn::BatchNorm(3), nn::ReLU(), nn::MaxPool2d(2), nn::ReLU(), nn::MaxPool2d(1));
  nn::Sequential bare(nn::BatchNorm(3, {.affine = false}), nn::MaxPool2d(3, {.stride = 2, .padding = 1}));
  check_acts_as_its_layers(bare, randn({4, 3, side, side}, DType::float64));
  model.parameter("0.weight").assign(tensor({-1.5, 0, 0.5}));
  model.parameter("0.bias").assign(tensor({-0.5, 0.25, 0}));
  model.set_training(training);
  check_acts_as_its_layers(model, randn({4, 3, side, side}, DType::float64));
  CHECK(model.summary(zeros({4, 3, 8, 8})).find("[4, 3, 8, 8]") != std::string::npos);
}

TEMPLATE_TEST_CASE("a recurrent layer looks its gates up, leaving padding and unused rows alone", "",
                   nn::LSTM, nn::GRU) {
  nn::Sequential model(nn::Embedding(5, 3, {.padding_index = 1}),
                       TestType(3, 4, {.layers = 2, .bidirectional = true}));
  Parameter& table = model.parameter("0.weight");
  table.assign(with_slice(table.value(), 0, 4, 5, full({}, std::numeric_limits<double>::quiet_NaN())));
  check_acts_as_its_layers(model, randint(0, 4, {3, 7}));
  check_acts_as_its_layers(model, astype(randint(0, 4, {2, 3}), DType::uint8));
}

TEST_CASE("the shortcuts are taken") {
  const auto program_of = [](const nn::Sequential& model, const Tensor& x) {
    for (int call = 0; call < 2; ++call) compile([&] { return model(x); })();
    return last_program_text();
  };
  const nn::Sequential images(nn::BatchNorm(3), nn::ReLU(), nn::MaxPool2d(2));
  CHECK(program_of(images, randn({4, 3, 8, 8})).find("signed_max_pool2d") != std::string::npos);
  const nn::Sequential text(nn::Embedding(9, 8), nn::LSTM(8, 4));
  CHECK(program_of(text, randint(0, 9, {4, 8})).find("= take") == std::string::npos);
}

TEST_CASE("layers that would run together are still named in errors") {
  const nn::Sequential images(nn::BatchNorm(3), nn::ReLU(), nn::MaxPool2d(4));
  CHECK_ERROR(images(zeros({2, 3, 2, 2})), "layer 2 (MaxPool2d)");
  CHECK(images.state().at("0.num_batches_tracked").item() == 1);
  CHECK_ERROR(images(zeros({2, 5, 4, 4})), "layer 0 (BatchNorm)");
  const nn::Sequential text(nn::Embedding(5, 3), nn::GRU(2, 4));
  CHECK_ERROR(text(full({4, 4}, -1, DType::int64)), "layer 0 (Embedding)");
  CHECK_ERROR(text(zeros({4, 4}, DType::int64)), "layer 1 (GRU)");
}

TEST_CASE("a derived layer's own forward is called") {
  struct Negated : nn::ReLU {
    [[nodiscard]] Tensor forward(const Tensor& x) const override { return -x; }
  };
  const nn::Sequential model(Negated(), nn::MaxPool2d(2));
  CHECK(model(reshape(arange(4) + 1.0, {1, 1, 2, 2})).item() == -1);
}

}  // namespace
}  // namespace gradtape::testing
