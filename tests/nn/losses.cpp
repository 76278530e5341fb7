// Losses at their extremes, and on bad input.

#include <gradtape/nn.hpp>
#include <limits>
#include <numbers>

#include "reference.hpp"

namespace gradtape::testing {
namespace {

Tensor class_labels(const Literal& values) { return tensor(values, DType::int64); }

void check_loss(const nn::Loss& loss, const Tensor& prediction, const Tensor& target, double value,
                const Literal& gradient) {
  plain_and_compiled([&] {
    const Function f = [&](const Tensor& x) { return loss(x, target); };
    const auto [found, slope] = value_and_grad(f)(prediction);
    CHECK_CLOSE(found, value);
    CHECK_CLOSE(slope, gradient);
  });
}

TEST_CASE("a target may lack or add a last axis of size 1, and differ in no other way") {
  const Tensor column = tensor({{1}, {2}, {3}});
  check_loss(nn::MSE(), column, tensor({1, 2, 6}), 3, {{0}, {0}, {-2}});
  check_loss(nn::MSE(), tensor({1, 2, 6}), column, 3, {0, 0, 2});
  for (const nn::Loss& loss :
       std::vector<nn::Loss>{nn::MSE(), nn::L1(), nn::Huber(), nn::BinaryCrossEntropy(),
                             nn::SigmoidCrossEntropy(), nn::KLDivergence()}) {
    CHECK_ERROR(loss(zeros({3, 1}), zeros({1, 3})), "differ in shape: [3, 1] and [1, 3]");
    CHECK_ERROR(loss(zeros({3, 3}), zeros({3})), "differ in shape");
    CHECK_ERROR(loss(zeros({3}), zeros({})), "differ in shape");
    CHECK_ERROR(loss(zeros({3}, DType::int64), zeros({3})), "must be floating");
  }
  CHECK_ERROR(nn::SigmoidCrossEntropy({.weight = ones({3})})(column, column),
              "a weight of [3] does not broadcast");
}

TEST_CASE("a target takes the prediction's dtype") {
  CHECK(nn::MSE()(ones({2}), ones({2}, DType::float64)).dtype() == DType::float32);
  CHECK_CLOSE(nn::L1()(tensor({1, 2}), tensor({3, 0}, DType::uint8)), 2);
  CHECK_CLOSE(nn::BinaryCrossEntropy()(tensor({0.5}), tensor({1}, DType::boolean)), std::numbers::ln2);
}

TEST_CASE("sigmoid cross-entropy is exact at logit 0, at every order") {
  check_loss(nn::SigmoidCrossEntropy(), tensor(0), tensor(0), 0.693147, 0.5);
  plain_and_compiled([] {
    Function f = [](const Tensor& z) { return nn::SigmoidCrossEntropy()(z, tensor(1)); };
    for (const double derivative : {-0.5, 0.25, 0.0, -0.125}) {
      f = grad(f);
      CHECK_CLOSE(f(tensor(0, DType::float64)), derivative);
    }
  });
}

TEST_CASE("sigmoid cross-entropy keeps its digits far from 0") {
  check_loss(nn::SigmoidCrossEntropy(), tensor(40), tensor(0), 40, 1);
  check_loss(nn::SigmoidCrossEntropy(), tensor(-1000), tensor(1), 1000, -1);
  constexpr double infinity = std::numeric_limits<double>::infinity();
  check_loss(nn::SigmoidCrossEntropy(), tensor({-infinity, infinity}), tensor({0, 1}), 0, {0, 0});
  const Tensor small =
      nn::SigmoidCrossEntropy({.reduction = nn::Reduction::none})(tensor({20, -20}), tensor({1, 0}));
  CHECK_CLOSE(small, {std::exp(-20.0), std::exp(-20.0)}, {.relative = 1e-5});
}

TEST_CASE("softmax cross-entropy is exact at large logits") {
  const nn::SoftmaxCrossEntropy loss;
  check_loss(loss, tensor({1e8, 1e8}), class_labels(0), 0.693147, {-0.5, 0.5});
  check_loss(loss, tensor({1e8, 1e8}), tensor({1, 0}), 0.693147, {-0.5, 0.5});
  check_loss(loss, tensor({-431, 279, 427}), class_labels(0), 858, {-1, 0, 1});
  check_loss(loss, tensor({-431, 279, 427}), tensor({1, 0, 0}), 858, {-1, 0, 1});
}

TEST_CASE("a masked class that the target does not ask for costs nothing") {
  const Tensor logits = tensor({0, 0, -std::numeric_limits<double>::infinity()});
  check_loss(nn::SoftmaxCrossEntropy(), logits, class_labels(0), 0.693147, {-0.5, 0.5, 0});
  check_loss(nn::SoftmaxCrossEntropy(), logits, tensor({1, 0, 0}), 0.693147, {-0.5, 0.5, 0});
  CHECK_CLOSE(grad([&](const Tensor& y) { return nn::SoftmaxCrossEntropy()(logits, y); })(tensor({1, 0, 0})),
              {0.693147, 0.693147, 0});
  check_loss(nn::KLDivergence(), log_softmax(logits), tensor({1, 0, 0}), 0.693147, {-1, 0, 0});
}

TEST_CASE("probabilities of exactly 0 and 1 give a finite loss in both dtypes") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const double worst = -std::log(1e-15);
  const Tensor p = tensor({0, 1}, dtype);
  CHECK_CLOSE(nn::BinaryCrossEntropy()(p, tensor({1, 0})), worst);
  CHECK_CLOSE(nn::CrossEntropy()(p, class_labels(0)), worst);
  check_loss(nn::BinaryCrossEntropy(), p, tensor({0, 1}), 0, {0.5, -0.5});
  check_loss(nn::CrossEntropy(), p, tensor({0, 1}), 0, {0, -1});
}

TEST_CASE("a loss over probabilities refuses logits, and gives the value") {
  plain_and_compiled([] {
    CHECK_ERROR(nn::CrossEntropy()(tensor({0.5, 1.25}) * 2, class_labels(0)),
                "got 2.5; for logits, use SoftmaxCrossEntropy");
    CHECK_ERROR(nn::BinaryCrossEntropy()(tensor({-3}), tensor({0})),
                "got -3; for logits, use SigmoidCrossEntropy");
    CHECK_ERROR(nn::BinaryCrossEntropy()(tensor({0.5}), tensor({-1})), "a target must be in [0, 1], got -1");
  });
  const Function row_loss = [](const Tensor& p) { return nn::CrossEntropy()(p, class_labels(0)); };
  CHECK_ERROR(vmap(row_loss)(tensor({{0.5, 0.5}, {7, 0}})), "got 7");
}

TEST_CASE("among many probabilities, each that the loss depends on is checked, and so are the first rows") {
  const Tensor labels = zeros({700}, DType::int64);
  const auto with_bad = [](int row, int column) {
    return where(reshape(arange(2800), {700, 4}) == 4 * row + column, 1.5, full({700, 4}, 0.25));
  };
  CHECK_ERROR(nn::CrossEntropy()(with_bad(699, 0), labels), "got 1.5");
  CHECK_ERROR(nn::CrossEntropy()(with_bad(200, 3), labels), "got 1.5");
  CHECK_ERROR(nn::CrossEntropy({.label_smoothing = 0.1})(with_bad(699, 3), labels), "got 1.5");
  CHECK_ERROR(nn::CrossEntropy()(with_bad(699, 3), one_hot(labels, 4)), "got 1.5");
  CHECK_CLOSE(nn::CrossEntropy()(with_bad(699, 3), labels), std::log(4.0));
  CHECK_ERROR(nn::CrossEntropy()(full({2000, 2}, 0.5), floor_divide(arange(2000), 1999) * 2), "got 2");
}

TEST_CASE("a target may lie in memory otherwise than the prediction") {
  const Tensor x = permute_dims(rand({2, 3, 4}), {1, 2, 0});
  const Tensor y = rand({3, 4, 2});
  CHECK_CLOSE(nn::MSE({.reduction = nn::Reduction::none})(x, y), square(x - y));
  CHECK_CLOSE(grad([&](const Tensor& target) { return nn::MSE()(x, target); })(y), (y - x) / 12);
}

TEST_CASE("a label outside the classes is an error that gives it") {
  const Tensor p = full({2, 4}, 0.25);
  const nn::ClassOptions options{.weight = ones({4}), .label_smoothing = 0.1, .ignored_label = -100};
  for (const nn::Loss& loss :
       std::vector<nn::Loss>{nn::CrossEntropy(), nn::SoftmaxCrossEntropy(), nn::CrossEntropy(options),
                             nn::SoftmaxCrossEntropy(options)}) {
    plain_and_compiled([&] {
      CHECK_ERROR(loss(p, class_labels({0, -1})), "-1");
      CHECK_ERROR(loss(p, class_labels({4, 0})), "4");
    });
    CHECK_ERROR(loss(p, tensor({0, 1})), "integer labels of [2] or probabilities of [2, 4], got float32 [2]");
    CHECK_ERROR(loss(p, class_labels({0, 1, 2})), "got int64 [3]");
  }
  CHECK_ERROR(nn::CrossEntropy({.weight = ones({3})})(p, p), "a weight for each of 4 classes, got [3]");
  CHECK_ERROR(nn::CrossEntropy({.label_smoothing = 2})(p, p), "label_smoothing must be in [0, 1], got 2");
}

TEST_CASE("labels may be bytes, booleans, a column or one-hot rows, under any leading axes") {
  const Tensor logits = randn({2, 3, 2});
  const Tensor labels = class_labels({{0, 1, 1}, {1, 0, 0}});
  const nn::SoftmaxCrossEntropy loss;
  const Tensor expected = loss(reshape(logits, {6, 2}), flatten(labels));
  for (const Tensor& target : {labels, astype(labels, DType::uint8), labels == 1, expand_dims(labels, -1),
                               one_hot(labels, 2, DType::int64)}) {
    CHECK_CLOSE(loss(logits, target), expected);
    CHECK_CLOSE(nn::CrossEntropy()(softmax(logits), target), expected);
  }
}

TEST_CASE("with every target ignored, the loss and its gradient are 0") {
  const Tensor p = tensor({{0.25, 0.75}, {1, 0}});
  for (const nn::ClassOptions& options :
       {nn::ClassOptions{.ignored_label = 1},
        {.weight = tensor({1, 2}), .label_smoothing = 0.1, .ignored_label = -100}}) {
    const Tensor ignored = full({2}, static_cast<double>(*options.ignored_label), DType::int64);
    check_loss(nn::SoftmaxCrossEntropy(options), p, ignored, 0, {{0, 0}, {0, 0}});
    check_loss(nn::CrossEntropy(options), p, ignored, 0, {{0, 0}, {0, 0}});
  }
}

}  // namespace
}  // namespace gradtape::testing
