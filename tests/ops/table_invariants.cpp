// What must not change a case's results: the dtype, the layout, the route, vmap, compile and the threads.

#include "compile/launch.hpp"
#include "table.hpp"

namespace gradtape::testing {
namespace {

Tensor row_major_copy(const Tensor& x) {
  return with_element_type(x.dtype(), [&]<class T>(T) {
    return generate<T>(x.shape(), [&](std::span<T> out) { x.copy_to(out); });
  });
}

// The same values, lying otherwise in memory.
Tensor column_major(const Tensor& x) {
  Shape backwards;
  for (int axis = x.ndim() - 1; axis >= 0; --axis) backwards.push_back(axis);
  return permute_dims(row_major_copy(permute_dims(x, backwards)), backwards);
}
Tensor channels_last(const Tensor& x) {
  return x.ndim() < 2 ? x : moveaxis(row_major_copy(moveaxis(x, 1, -1)), -1, 1);
}
Tensor reversed_with_gaps(const Tensor& x) {
  return flip(select(row_major_copy(stack({zeros_like(x), flip(x)}, -1)), -1, 1));
}
Tensor with_longer_rows(const Tensor& x) {
  return x.ndim() == 0 ? x : slice(row_major_copy(pad(x, {{1, 2}})), -1, 1, -2);
}

Tensors map_all(const Tensors& tensors, const Function& f) {
  Tensors mapped;
  for (const Tensor& x : tensors) mapped.push_back(f(x));
  return mapped;
}

/// Every subset of up to three operands. Of more: each alone, and all together.
std::vector<unsigned> subsets_of(std::size_t count) {
  std::vector<unsigned> subsets;
  const unsigned all = (1U << count) - 1;
  for (unsigned subset = 1; subset <= all; ++subset) {
    if (count <= 3 || std::has_single_bit(subset) || subset == all) subsets.push_back(subset);
  }
  return subsets;
}

/// Checks `vmap` against a loop. The operands outside `subset` are the same in each row.
void check_vmap(const OpCase& c, unsigned subset, int rows) {
  CAPTURE(subset, rows);
  const Tensors shared = c.inputs(DType::float64);
  const auto is_mapped = [&](std::size_t i) { return (subset >> i & 1) != 0; };
  Tensors inputs = shared;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Tensors versions;
    for (int row = 0; is_mapped(i) && row < rows; ++row) versions.push_back(c.inputs(DType::float64, row)[i]);
    if (is_mapped(i)) inputs[i] = stack(versions);
  }
  const auto by_vmap = [&](const MultiFunction& f) {
    return MultiFunction([&, f](const Tensors& x) {
      const auto on_row = [&](const Tensors& row) {
        Tensors operands;
        for (std::size_t i = 0; i < x.size(); ++i) operands.push_back(is_mapped(i) ? row[i] : x[i]);
        return f(operands);
      };
      Tensors mapped;
      for (std::size_t i = 0; i < x.size(); ++i) mapped.push_back(is_mapped(i) ? x[i] : zeros({rows}));
      return vmap(MultiFunction(on_row))(mapped);
    });
  };
  const auto by_loop = [&](const MultiFunction& f) {
    return MultiFunction([&, f](const Tensors& x) {
      std::vector<Tensors> columns;
      for (int row = 0; row < rows; ++row) {
        Tensors operands;
        for (std::size_t i = 0; i < x.size(); ++i)
          operands.push_back(is_mapped(i) ? select(x[i], 0, row) : x[i]);
        const Tensors results = f(operands);
        columns.resize(results.size());
        for (std::size_t k = 0; k < results.size(); ++k) columns[k].push_back(results[k]);
      }
      Tensors stacked;
      for (const Tensors& column : columns) stacked.push_back(stack(column));
      return stacked;
    });
  };
  CHECK(agree(with_gradients(by_vmap(c.f))(inputs), with_gradients(by_loop(c.f))(inputs), 1e-11));
  CHECK(agree(by_vmap(with_gradients(c.f))(inputs), by_loop(with_gradients(c.f))(inputs), 1e-11));
}

void check_float32(const OpCase& c) {
  const Tensors single = with_gradients(c.f)(c.inputs(DType::float32));
  CHECK(agree(single, with_gradients(c.f)(c.inputs(DType::float64)), 2e-5));
  for (const Tensor& x : single) CHECK((x.dtype() != DType::float64 || c.name == "astype"));
}

void check_strides(const OpCase& c) {
  const Tensors inputs = c.inputs(DType::float64);
  const Tensors expected = with_gradients(c.f)(inputs);
  int layout = 0;
  for (const auto arrange : {column_major, channels_last, reversed_with_gaps, with_longer_rows}) {
    CAPTURE(layout++);
    CHECK(agree(with_gradients(c.f, arrange)(map_all(inputs, arrange)), expected, 1e-11));
  }
  // With one operand out of step with the rest.
  Tensors mixed = inputs;
  mixed[0] = column_major(mixed[0]);
  CHECK(agree(with_gradients(c.f)(mixed), expected, 1e-11));
}

void check_bits(const OpCase& c) {
  const int usual = num_threads();
  const MultiFunction f = with_gradients(c.f);
  const Tensors inputs = c.inputs(DType::float32);
  const Tensors others = c.inputs(DType::float32, 1);
  set_num_threads(1);
  const Tensors expected = f(inputs);
  set_num_threads(2);
  CHECK(are_identical(f(inputs), expected));
  const auto many = detail::most_unfused_elements.exchange(1);
  CHECK(are_identical(f(inputs), expected));
  detail::most_unfused_elements = many;
  // A program is planned at the second call, and reused at the third. The values take turns, so that what
  // one call leaves in memory cannot pass for the result of the next.
  const auto compiled = compile(f);
  CHECK(are_identical(compiled(inputs), expected));
  CHECK(are_identical(compiled(others), f(others)));
  CHECK(are_identical(compiled(inputs), expected));
  set_num_threads(usual);
}

/// Under an outer tape, a gradient goes by ops that can be followed: formulas and definitions.
void check_against_expressions(const OpCase& c) {
  const Tensors inputs = c.inputs(DType::float64);
  const Tensors by_kernels = with_gradients(c.f)(inputs);
  Tape outer;
  const Tensors watched = map_reals(inputs, [&](const Tensor& x) { return outer.watch(x); });
  CHECK(agree(map_reals(with_gradients(c.f)(watched), stop_gradient), by_kernels, 1e-11));
}

}  // namespace

TEST_CASE("the gradient kernels agree with the expressions that higher orders use") {
  for_each_case(large_extents, check_against_expressions);
}

TEST_CASE("float32 gives what float64 gives, to its precision") {
  for (const Extents extents : {small_extents, large_extents, even_extents})
    for_each_case(extents, check_float32);
}

TEST_CASE("integers and bools give what the same numbers give as floats, wrapped into the result's dtype") {
  for_each_case({3, 4, 71}, [](const OpCase& c) {
    if ((c.traits & reals_only) != 0) return;
    for (const DType dtype : {DType::int64, DType::uint8, DType::boolean}) {
      CAPTURE(to_string(dtype));
      Tensors whole = c.inputs(DType::float64);
      Tensors real = whole;
      for (std::size_t i = 0; i < whole.size(); ++i) {
        if (!is_floating(whole[i].dtype())) continue;
        whole[i] = astype(round(dtype == DType::int64 ? whole[i] : abs(whole[i])), dtype);
        real[i] = astype(whole[i], DType::float32);
      }
      const Tensors actual = c.f(whole);
      Tensors expected = c.f(real);
      for (std::size_t k = 0; k < expected.size(); ++k) {
        if (!is_floating(actual[k].dtype()))
          expected[k] = astype(astype(expected[k], DType::int64), actual[k].dtype());
      }
      CHECK(agree(actual, expected, 1e-5));
    }
  });
}

TEST_CASE("strides change nothing") {
  for (const Extents extents : {small_extents, large_extents}) for_each_case(extents, check_strides);
}

TEST_CASE("a broadcast view acts as its copy does") {
  for_each_case({3, 18, 35}, [](const OpCase& c) {
    for (const int axis : {0, -1}) {
      CAPTURE(axis);
      const Function view = [&](const Tensor& x) {
        return x.ndim() == 0 || x.size() == 0 ? x : broadcast_to(slice(x, axis, 0, 1), x.shape());
      };
      const Function copy = [&](const Tensor& x) { return row_major_copy(view(x)); };
      const Tensors inputs = c.inputs(DType::float64);
      CHECK(agree(with_gradients(c.f, view)(map_all(inputs, view)),
                  with_gradients(c.f, copy)(map_all(inputs, copy)), 1e-9));
    }
  });
}

TEST_CASE("vmap acts as a loop does, inside and outside a derivative") {
  for_each_case(small_extents, [](const OpCase& c) {
    for (const unsigned subset : subsets_of(c.operands.size())) check_vmap(c, subset, 3);
    check_vmap(c, 1, 1);
  });
}

TEST_CASE("neither compile, fusion nor the number of threads changes a bit") {
  for (const Extents extents : {small_extents, large_extents, even_extents})
    for_each_case(extents, check_bits);
}

// Too slow for every run. Name it after changing a kernel or the planner: test_ops [.sweep]
TEST_CASE("the table holds at many other sizes", "[.sweep]") {
  const auto one_of = [](const std::vector<std::int64_t>& sizes) {
    return sizes[randint(0, std::ssize(sizes), {}).item<int>()];
  };
  for (int trial = 0; trial < 20; ++trial) {
    manual_seed(trial);
    const Extents extents{one_of({2, 3, 4, 7, 8, 13, 16, 25}), one_of({3, 4, 6, 8, 12, 17, 32, 49, 64}),
                          one_of({2, 3, 8, 16, 24, 31, 48, 65, 128, 260})};
    for (const auto check : {check_float32, check_strides, check_bits, check_against_expressions})
      for_each_case(extents, check);
  }
}

TEST_CASE("an empty handle is an Error, unless the operand is optional") {
  for_each_case(small_extents, [](const OpCase& c) {
    const std::size_t required = (c.traits & optional_operands) != 0 ? 1 : c.operands.size();
    for (std::size_t i = 0; i < c.operands.size(); ++i) {
      CAPTURE(i);
      Tensors inputs = c.inputs(DType::float32);
      inputs[i] = Tensor();
      const Verdict refused = throws_error([&] { c.f(inputs); }, "empty");
      CHECK((refused || (i >= required && refused.fault == "no Error was thrown")));
    }
  });
}

}  // namespace gradtape::testing
