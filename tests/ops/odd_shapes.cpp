// Kernels that take other paths for very short or very long rows, against plain loops.

#include <algorithm>
#include <numeric>

#include "table.hpp"

namespace gradtape::testing {
namespace {

/// The same values of three axes: row-major, in two other orders, and backwards with gaps.
Tensors in_each_layout(const Tensor& x) {
  const auto reordered = [&](int axis) {
    const Tensor moved = moveaxis(x, axis, -1);
    return moveaxis(reshape(flatten(moved), moved.shape()), -1, axis);
  };
  return {x, reordered(0), reordered(1), flip(select(stack({x, flip(x)}, -1), -1, 1))};
}

/// Whether `f` gives the bits of `expected` on one, two and three threads.
bool gives_on_any_threads(const std::function<Tensor()>& f, const Tensor& expected) {
  const int usual = num_threads();
  bool all_agree = true;
  for (const int threads : {1, 2, 3}) {
    set_num_threads(threads);
    all_agree = all_agree && are_identical({f()}, {expected});
  }
  set_num_threads(usual);
  return all_agree;
}

}  // namespace

TEST_CASE("picks are taken and added back as a loop would, however the arrays lie and the work divides") {
  manual_seed(0);
  struct Sizes {
    Shape table;
    Shape indices;
  };
  // The axis is the middle one. Threads divide outer indices, columns, or rows of the table.
  for (const Sizes& sizes : {Sizes{{1, 9, 300}, {1, 200, 1}},
                             {{2, 400, 130}, {1, 90, 1}},
                             {{1, 1100, 129}, {1, 600, 1}},
                             {{1, 50, 17}, {1, 2000, 1}},
                             {{2, 4, 5003}, {2, 3, 5003}},
                             {{4001, 4, 1}, {1, 3, 1}},
                             {{3001, 5, 1}, {3001, 6, 1}},
                             {{9, 30, 3}, {9, 700, 1}},
                             {{3, 900, 1}, {3, 5000, 1}},
                             {{700, 3, 2}, {1, 5, 2}}}) {
    CAPTURE(to_string(sizes.table), to_string(sizes.indices));
    const std::int64_t length = sizes.table[1];
    const std::int64_t inner = sizes.table[2];
    const Shape shape = sizes.table.with(1, sizes.indices[1]);
    const Tensor table = randn(sizes.table);
    const Tensor indices = randint(-length, length, sizes.indices);
    const Tensor values = randn(shape);
    const auto places = broadcast_to(remainder(indices, length), shape).to_vector<std::int64_t>();
    const auto entries = table.view<float>();
    const auto terms = values.view<float>();
    std::vector<float> picks(places.size());
    std::vector<float> sums(entries.size());
    for (std::int64_t i = 0; i < std::ssize(places); ++i) {
      const std::int64_t entry = (i / inner / shape[1] * length + places[i]) * inner + i % inner;
      picks[i] = entries[entry];
      sums[entry] += terms[i];
    }
    const Tensors tables = in_each_layout(table);
    const Tensors given = in_each_layout(values);
    for (const Tensor& at : in_each_layout(indices)) {
      for (std::size_t i = 0; i < tables.size(); ++i) {
        CAPTURE(i);
        CHECK(gives_on_any_threads([&] { return take_along_axis(tables[i], at, 1); },
                                   from_vector(picks, shape)));
        CHECK(gives_on_any_threads([&] { return scatter_add(zeros(sizes.table), at, given[i], 1); },
                                   from_vector(sums, sizes.table)));
      }
    }
  }
}

TEST_CASE("many picks for few rows are added in blocks, to the same bits on any number of threads") {
  manual_seed(0);
  for (const Shape& shape : {Shape{1024, 130}, {70'000, 1}}) {
    const Tensor indices = randint(0, 11, {shape[0], 1});
    const auto sums = [&](const Tensor& values) {
      return scatter_add(zeros({11, shape[1]}), indices, values);
    };
    const Tensor whole_numbers = round(10 * randn(shape));
    CHECK_SAME_BITS(sums(whole_numbers),
                    matmul(transpose(astype(indices == arange(11), DType::float32)), whole_numbers));
    const Tensor values = randn(shape);
    CHECK(gives_on_any_threads([&] { return sums(values); }, sums(values)));
  }
}

TEST_CASE("an index out of range is found wherever it is among many") {
  for (const std::int64_t place : {0, 70'000, 149'999}) {
    const Tensor indices =
        with_slice(zeros({150'000}, DType::int64), 0, place, place + 1, tensor(-3, DType::int64));
    CHECK_ERROR(take(ones({2}), indices), "index -3 is out of range");
    CHECK_ERROR(take(ones({2}), flip(indices)), "index -3 is out of range");
    const Function along = [](const Tensor& at) { return take_along_axis(ones({2}), at); };
    CHECK_ERROR(along(indices), "take_along_axis: index -3 is out of range");
    CHECK_ERROR(compile(along)(indices), "take_along_axis: index -3 is out of range");
    CHECK_ERROR(vmap(along)(reshape(indices, {3, -1})), "take_along_axis: index -3 is out of range");
  }
  CHECK_ERROR(take_along_axis(ones({0}), arange(1)), "index 0 is out of range");
  CHECK_ERROR(take(ones({0}), arange(1)), "index 0 is out of range for an axis of size 0");
}

TEST_CASE("triangles, joins and copies of tall, wide and tiny matrices do not depend on how they lie") {
  manual_seed(0);
  for (const Shape& shape : {Shape{1, 3, 9001}, {2, 5003, 2}, {3001, 4, 3}, {3, 130, 70}}) {
    CAPTURE(to_string(shape));
    const Tensor x = randn(shape);
    const Tensor diagonals = arange(shape[2]) - expand_dims(arange(shape[1]), 1);
    const Tensor rolled = take(x, remainder(arange(shape[2]) - 1, shape[2]), 2);
    for (const Tensor& same : in_each_layout(x)) {
      for (const std::int64_t offset : {-4000, -2, 0, 1, 69}) {
        CHECK(gives_on_any_threads([&] { return tril(same, offset); }, where(diagonals <= offset, x, 0)));
        CHECK(gives_on_any_threads([&] { return triu(same, offset); }, where(diagonals >= offset, x, 0)));
      }
      CHECK(gives_on_any_threads([&] { return roll(same, 1, 2); }, rolled));
      CHECK(same.to_vector<float>() == x.to_vector<float>());
    }
    const auto rejoined = [&] { return stack(unstack(slice(x, 2, 0, 70), 2), 2); };
    CHECK(gives_on_any_threads(rejoined, slice(x, 2, 0, 70)));
    CHECK(gives_on_any_threads(compile(rejoined), slice(x, 2, 0, 70)));
  }
}

TEST_CASE("operands that lie crosswise, and joins of long rows, go through a chain a few rows at a time") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  for (const Shape& shape : {Shape{3, 203, 251}, {1, 1030, 131}, {17, 150, 141}}) {
    CAPTURE(to_string(shape), dtype);
    const auto [batch, rows, columns] = std::array{shape[0], shape[1], shape[2]};
    const Tensor matrix = reshape(arange(batch) * rows * columns, {batch, 1, 1});
    const Tensor row = expand_dims(arange(rows), 1);
    const Tensor x = astype(matrix + row * columns + arange(columns), dtype);
    const Tensor turned = transpose(reshape(x, {batch, columns, rows}));
    const Tensor from_turned = matrix + arange(columns) * rows + row;
    const Tensor from_rolled = matrix + remainder(row + 1, rows) * columns + arange(columns);
    const auto chain = [&] { return roll(x, -1, 1) + x - 2 * turned; };
    const Tensor expected = astype(from_rolled - 2 * from_turned, dtype) + x;
    CHECK(gives_on_any_threads(chain, expected));
    CHECK(gives_on_any_threads(compile(chain), expected));
  }
}

TEST_CASE("broadcast and sliced operands line up, whether their rows are shorter or longer than a tile") {
  for (const std::int64_t width : {191, 193, 501, 1027, 2500}) {
    CAPTURE(width);
    const Tensor column = expand_dims(arange(67), 1);
    const Tensor wider = astype(reshape(arange(67 * (width + 3)), {67, width + 3}), DType::float32);
    const auto chain = [&] {
      const Tensor part = slice(wider, 1, 2, width + 2);
      return multiply_add(astype(column, DType::float32), astype(arange(width), DType::float32), part) - part;
    };
    std::vector<float> expected;
    for (std::int64_t i = 0; i < 67 * width; ++i) {
      const std::int64_t row = i / width;
      expected.push_back(static_cast<float>(row * (i % width)));
    }
    CHECK(gives_on_any_threads(chain, from_vector(expected, {67, width})));
    CHECK(gives_on_any_threads(compile(chain), from_vector(expected, {67, width})));
  }
}

TEST_CASE("a product's gradient is that of the other elements, along long rows and across many columns") {
  const int axis = GENERATE(0, 1);
  // Powers of two multiply exactly. The first row and column have one zero.
  manual_seed(0);
  const Tensor powers = pow(2, astype(randint(-1, 2, {70, 1100}), DType::float64));
  const Tensor is_zero = reshape(arange(powers.size()), powers.shape()) == 0;
  const Tensor whole = prod(powers, axis, true);
  const Tensor expected = where(any(is_zero, axis, true) && !is_zero, 0, whole / powers);
  CHECK_SAME_BITS(grad([&](const Tensor& x) { return sum(prod(x, axis)); })(where(is_zero, 0, powers)),
                  expected);
}

TEST_CASE("adaptive pooling takes the means of its windows, whether it shrinks or enlarges") {
  manual_seed(0);
  const Tensor x = randn({2, 19, 5, 11}, DType::float64);
  for (const Size2 size : {Size2{2, 4}, Size2{5, 1}, Size2{8, 25}}) {
    Tensors means;
    for (std::int64_t i = 0; i < size.height; ++i) {
      const Tensor band = slice(x, 2, i * 5 / size.height, ((i + 1) * 5 - 1) / size.height + 1);
      for (std::int64_t j = 0; j < size.width; ++j)
        means.push_back(
            mean(slice(band, 3, j * 11 / size.width, ((j + 1) * 11 - 1) / size.width + 1), {2, 3}));
    }
    CHECK_CLOSE(flatten(adaptive_avg_pool2d(x, size), 2), stack(means, -1));
  }
}

TEST_CASE("short rows are broadcast, joined, placed, reduced and picked from as loops would") {
  const std::int64_t rows = 2503;
  const std::int64_t width = GENERATE(2, 3, 7);
  const Tensor x = astype(arange(rows * width), DType::float32);
  const Tensor table = reshape(x, {rows, width});
  const Tensor last = slice(table, 1, -1, width);
  const auto expected = [&](std::int64_t columns, auto value_at) {
    return generate<float>({rows, columns}, [&](std::span<float> out) {
      for (std::int64_t i = 0; i < rows * columns; ++i) out[i] = value_at(i / columns * width, i % columns);
    });
  };
  const auto same = [](const Tensor& a, const Tensor& b) { return are_identical({a}, {b}); };
  CHECK(same(last - slice(x, 0, 0, width),
             expected(width, [&](auto first, auto j) { return first + width - 1 - j; })));
  CHECK(same(concat({flip(table, 1), last}, 1),
             expected(width + 1, [&](auto first, auto j) { return first + width - 1 - j % width; })));
  CHECK(same(with_slice(table, 1, 0, width, last, 2),
             expected(width, [&](auto first, auto j) { return first + (j % 2 == 0 ? width - 1 : j); })));
  CHECK(same(sum(table, 1, true),
             expected(1, [&](auto first, auto) { return first * width + width * (width - 1) / 2; })));
  CHECK(same(max(table, 1, true), last));
  CHECK(same(take(table, tensor({-1, 0, 0}, DType::int64), 1),
             expected(3, [&](auto first, auto j) { return first + (j == 0 ? width - 1 : 0); })));
}

TEST_CASE("threads share one long row in placing a slice") {
  const std::int64_t step = GENERATE(1, 3, -2);
  const std::int64_t start = step > 0 ? 1001 : 250'000;
  const std::int64_t stop = step > 0 ? 250'000 : 1001;
  const Tensor x = arange(300'000);
  const Tensor expected = generate<std::int64_t>(x.shape(), [&](std::span<std::int64_t> out) {
    std::iota(out.begin(), out.end(), 0);
    for (std::int64_t i = start; step > 0 ? i < stop : i > stop; i += step) out[i] = -i;
  });
  CHECK(are_identical({with_slice(x, 0, start, stop, -slice(x, 0, start, stop, step), step)}, {expected}));
}

TEST_CASE("a long row of wide keys is sorted stably, whichever of their halves differ") {
  manual_seed(0);
  const std::int64_t length = GENERATE(500, 3000, 40'000);
  for (const std::int64_t upper_halves : {1, 5, 900, 1 << 30}) {
    const Tensor x =
        randint(-2, upper_halves - 2, {length}) * (std::int64_t{1} << 32) + randint(0, 300, {length});
    const std::vector<std::int64_t> keys = x.to_vector<std::int64_t>();
    std::vector<std::int64_t> order(keys.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](auto i, auto j) { return keys[i] > keys[j]; });
    CHECK(argsort(x, 0, true).to_vector<std::int64_t>() == order);
    order.resize(5);
    CHECK(topk(x, 5).indices.to_vector<std::int64_t>() == order);
  }
}

TEMPLATE_TEST_CASE("a remainder is exact, however near the quotient is to a whole number", "", float,
                   double) {
  const DType dtype = dtype_of<TestType>;
  manual_seed(0);
  const Tensor b = randn({4000}, dtype);
  const Tensor multiples = round(randn({4000}, dtype) * pow(10, randint(0, 19, {4000})));
  const Tensor a = multiples * b;
  const auto rests = remainder(a, b).to_vector<TestType>();
  const auto quotients = floor_divide(a, b).to_vector<TestType>();
  int wrong = 0;
  for (std::size_t i = 0; i < rests.size(); ++i) {
    const TestType divisor = b.view<TestType>()[i];
    const TestType rest = std::fmod(a.view<TestType>()[i], divisor);
    const bool wraps = rest != 0 && (rest < 0) != (divisor < 0);
    wrong += rests[i] != (wraps ? rest + divisor : rest);
    const TestType multiple = multiples.view<TestType>()[i];
    const bool falls_short = std::abs(rests[i]) > std::abs(divisor) / 2;
    wrong += std::abs(multiple) < 1e6 && quotients[i] != multiple - (falls_short ? 1 : 0);
  }
  CHECK(wrong == 0);
}

}  // namespace gradtape::testing
