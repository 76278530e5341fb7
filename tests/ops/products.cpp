// Products too large for the table: those that go in blocks, are packed, or are fetched ahead.

#include "table.hpp"

namespace gradtape::testing {
namespace {

/// Small whole numbers, so that every sum is exact in any order.
Tensor whole_numbers(const Shape& shape, DType dtype, int seed) {
  return astype(floor(7 * scattered(shape, seed)) - 3, dtype);
}

/// `matrix · vector` in float64, by pointwise ops.
Tensor applied(const Tensor& matrix, const Tensor& vector) {
  return sum(astype(matrix, DType::float64) * vector, 1);
}

}  // namespace

TEST_CASE("a large product is exact on whole numbers, whichever way its operands lie") {
  const Shape sizes = GENERATE(Shape{61, 530, 523}, Shape{1030, 70, 300}, Shape{259, 40, 1027},
                               Shape{37, 700, 3}, Shape{7, 300, 1025}, Shape{521, 517, 515});
  const DType dtype = GENERATE(DType::float32, DType::float64);
  const auto matrix = [&](std::int64_t rows, std::int64_t columns, bool is_transposed, int seed) {
    return is_transposed ? transpose(whole_numbers({columns, rows}, dtype, seed))
                         : whole_numbers({rows, columns}, dtype, seed);
  };
  // No element of it is 0, so any one wrong element of the product shows.
  const Tensor probe = floor(1000 * scattered({sizes[2]}, 3)) + 1;
  for (const int transposed : {0, 1, 2, 3}) {
    CAPTURE(sizes, dtype, transposed);
    const Tensor a = matrix(sizes[0], sizes[1], (transposed & 1) != 0, 1);
    const Tensor b = matrix(sizes[1], sizes[2], (transposed & 2) != 0, 2);
    const Tensor expected = applied(a, applied(b, probe)) + sum(probe);
    // Under compile, the rows go through the product and the addition a few at a time.
    const auto step = compile([&] { return matmul(a, b) + 1; });
    for (int call = 0; call < 2; ++call) CHECK(max(abs(applied(step(), probe) - expected)).item() == 0);
  }
}

TEST_CASE("stacks of tiny matrices multiply as their elements do, however they lie") {
  const std::int64_t side = GENERATE(2, 3, 4, 5);
  const std::int64_t columns = GENERATE(1, 2, 3, 4);
  const DType dtype = GENERATE(DType::float32, DType::float64);
  CAPTURE(side, columns, dtype);
  const Tensor a = whole_numbers({7, 301, 3, side}, dtype, 1);
  for (const Tensor& b : {whole_numbers({7, 301, side, columns}, dtype, 2),
                          transpose(whole_numbers({7, 1, columns, side}, dtype, 3))})
    CHECK(all(matmul(a, b) == sum(expand_dims(a, -1) * expand_dims(b, -3), -2)).item<bool>());
}

TEST_CASE("a convolution with many channels, and its gradients, are sums of matrix products") {
  const std::int64_t outputs = GENERATE(1, 3, 130, 512);  // by dot products, by images, by channels
  const Tensors operands{whole_numbers({2, 83, 3, 4}, DType::float32, 1),
                         whole_numbers({outputs, 83, 3, 3}, DType::float32, 2)};
  const MultiFunction by_kernel = [](const Tensors& x) {
    return Tensors{conv2d(x[0], x[1], {}, {.padding = 1})};
  };
  const MultiFunction by_taps = [](const Tensors& x) {
    const Tensor padded = moveaxis(pad(x[0], {{1, 1}, {1, 1}}), 1, -1);
    Tensor total = zeros({});
    for (int i = 0; i < 3; ++i) {
      for (int j = 0; j < 3; ++j)
        total += linear(slice(slice(padded, 1, i, i + 3), 2, j, j + 4), select(select(x[1], 3, j), 2, i));
    }
    return Tensors{moveaxis(total, -1, 1)};
  };
  const Tensors expected = with_gradients(by_taps)(operands);
  const auto step = compile([&] { return with_gradients(by_kernel)(operands); });
  for (int call = 0; call < 2; ++call) CHECK(agree(step(), expected, 1e-5));
}

TEST_CASE("Winograd's convolution and its gradients are exact on whole numbers") {
  // Batch, inputs, outputs, height, width: by images, tiles and channels, in one patch and in several.
  const Shape s = GENERATE(Shape{9, 16, 19, 9, 11}, Shape{1, 17, 16, 6, 141}, Shape{3, 70, 131, 14, 16},
                           Shape{4, 17, 512, 8, 8}, Shape{68, 16, 16, 12, 14});
  const Size2 padding = GENERATE(Size2(1), Size2(0, 2), Size2(3, 0));
  CAPTURE(s, padding.height, padding.width);
  const auto results_in = [&](DType dtype) {
    const MultiFunction convolve = [&](const Tensors& x) {
      return Tensors{conv2d(x[0], x[1], x[2], {.padding = padding})};
    };
    auto [results, pull] =
        vjp(convolve, Tensors{whole_numbers({s[0], s[1], s[3], s[4]}, dtype, 1),
                              whole_numbers({s[2], s[1], 3, 3}, dtype, 2), whole_numbers({s[2]}, dtype, 3)});
    for (const Tensor& gradient : pull({whole_numbers(results[0].shape(), dtype, 4)}))
      results.push_back(gradient);
    return results;
  };
  const Tensors plain_sums = results_in(DType::float64);
  const auto step = compile([&] { return results_in(DType::float32); });
  for (int call = 0; call < 2; ++call) {
    const Tensors results = step();
    for (std::size_t i = 0; i < results.size(); ++i) CHECK(max(abs(results[i] - plain_sums[i])).item() == 0);
  }
  CHECK(last_program_text().find("winograd_filter_gradient") != std::string::npos);
}

TEST_CASE("Winograd's convolution rounds no worse than plain sums, and keeps a NaN within its windows") {
  const Tensor x = astype(scattered({4, 32, 12, 12}, 1) - 0.3, DType::float32);
  const Tensor weight = astype(scattered({32, 32, 3, 3}, 2) - 0.5, DType::float32);
  const Tensor exact = conv2d(astype(x, DType::float64), weight);
  Tensors singly;  // one image has too few pixels for it
  for (const Tensor& image : split(x, 4)) singly.push_back(conv2d(image, weight));
  CHECK(vector_norm(conv2d(x, weight) - exact).item() <= vector_norm(concat(singly) - exact).item());

  const Tensor is_spoiled = reshape(arange(144), {12, 12}) == 5 * 12 + 6;
  const Tensor spoiled = conv2d(where(is_spoiled, std::numeric_limits<double>::quiet_NaN(), x), weight);
  CHECK(sum(isnan(spoiled)).item() == 4 * 32 * 9);
}

}  // namespace gradtape::testing
