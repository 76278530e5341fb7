#include <cmath>
#include <gradtape/creation.hpp>
#include <gradtape/pointwise.hpp>
#include <gradtape/shaping.hpp>
#include <limits>
#include <numeric>

#include "core/fail.hpp"
#include "cpu/threads.hpp"
#include "ops/arrays.hpp"

namespace gradtape {

using namespace detail;

namespace {

/// An `Error` unless `value`, once truncated, is one that `T` can hold.
template <Element T, class Real>
T fitted(const char* call, Real value) {
  if constexpr (Integer<T>) {
    using Limits = std::numeric_limits<T>;
    if (!(std::trunc(value) >= static_cast<Real>(Limits::min()) &&
          value < std::ldexp(Real{1}, Limits::digits))) {
      fail("{}: {} does not fit in {}", call, static_cast<double>(value), dtype_of<T>);
    }
  }
  return static_cast<T>(value);
}

/// 0, 1, 2, ...: loading a vector of these is quicker than converting one.
constexpr std::array<double, 512> counting = [] {
  std::array<double, 512> numbers{};
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}();

/// `start + i * step` for each `i`, except that the last is `last`.
Tensor evenly_spaced(const char* call, Index count, DType dtype, double start, double step, double last) {
  return with_element_type(dtype, [&]<class T>(T) {
    return generate<T>({count}, [&](std::span<T> out) {
      if (count == 0) return;
      // The numbers only rise or only fall, so all fit if these do.
      for (const Index i : {Index{0}, std::max<Index>(count - 2, 0)})
        (void)fitted<T>(call, start + static_cast<double>(i) * step);
      out.back() = fitted<T>(call, last);
      cpu::in_parallel(cpu::threads_for(static_cast<double>(count) / 4, count), [=](int thread, int threads) {
        const Range own = cpu::share_of(count - 1, 64, thread, threads);
        for (Index first = own.begin; first < own.end; first += std::ssize(counting)) {
          T* to = out.data() + first;
          const Index length = std::min(std::ssize(counting), own.end - first);
#pragma GCC unroll 4
          for (Index i = 0; i < length; ++i)
            to[i] = static_cast<T>(start + (static_cast<double>(first) + counting[i]) * step);
        }
      });
    });
  });
}

}  // namespace

Literal::Literal(std::initializer_list<Literal> items) {
  for (const Literal& item : items) {
    if (item.shape_ != items.begin()->shape_) {
      fail("tensor: the items in one pair of braces differ in shape: {} and {}", items.begin()->shape_,
           item.shape_);
    }
    values_.insert(values_.end(), item.values_.begin(), item.values_.end());
  }
  shape_ = (items.size() == 0 ? Shape() : items.begin()->shape_).inserting(0, std::ssize(items));
}

Tensor tensor(const Literal& values, DType dtype) {
  return with_element_type(dtype, [&]<class T>(T) {
    return generate<T>(values.shape(), [&](std::span<T> out) {
      for (std::size_t i = 0; i < out.size(); ++i) out[i] = fitted<T>("tensor", values.values()[i]);
    });
  });
}

std::pair<Tensor, void*> detail::unfilled(const Shape& shape, DType dtype) {
  const Array array = unfilled(Layout(shape, dtype));
  return {Tensor(array), array->memory()};
}

void detail::check_count(const char* call, std::size_t count, const Shape& shape) {
  if (static_cast<Index>(count) != shape.elements())
    fail("{}: shape {} needs {} values, got {}", call, shape, shape.elements(), count);
}

Tensor full(const Shape& shape, double value, DType dtype, Device device) {
  Array number = with_element_type(dtype, [&]<class T>(T) { return scalar(fitted<T>("full", value)); });
  if (device != Device::cpu) number = Tensor(number).to(device).array();
  if (shape.empty()) return Tensor(std::move(number));
  const Layout layout(shape, dtype);
  return Tensor(layout.size == 1 ? view_of(number, layout) : copy_as(number, layout));
}

Tensor zeros(const Shape& shape, DType dtype, Device device) { return full(shape, 0, dtype, device); }
Tensor ones(const Shape& shape, DType dtype, Device device) { return full(shape, 1, dtype, device); }

Tensor full_like(const Tensor& x, double value) {
  const Layout& layout = layout_of(x, "full_like");
  return full(layout.shape, value, layout.dtype, device_of(x.array()));
}
Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
Tensor ones_like(const Tensor& x) { return full_like(x, 1); }

Tensor arange(std::int64_t stop, DType dtype) { return arange(0.0, static_cast<double>(stop), 1.0, dtype); }

Tensor arange(double start, double stop, double step, DType dtype) {
  const double count = std::ceil((stop - start) / step);
  if (step == 0 || !(count < 0x1p59)) fail("arange: steps of {} from {} never reach {}", step, start, stop);
  if (!is_floating(dtype) && std::max(std::abs(start), std::abs(stop)) >= 0x1p53) {
    fail("arange: integer bounds must be below 2^53, got {} and {}; add an offset to a smaller range", start,
         stop);
  }
  return evenly_spaced("arange", static_cast<Index>(std::max(count, 0.0)), dtype, start, step,
                       start + (count - 1) * step);
}

Tensor linspace(double start, double stop, std::int64_t count, DType dtype) {
  if (count < 0) fail("linspace: the count cannot be negative, got {}", count);
  const double step = (stop - start) / static_cast<double>(std::max<Index>(count - 1, 1));
  return evenly_spaced("linspace", count, dtype, start, step, count == 1 ? start : stop);
}

Tensor eye(std::int64_t rows, std::int64_t columns, DType dtype) {
  return with_element_type(dtype, [&]<class T>(T) {
    return generate<T>({rows, columns}, [&](std::span<T> out) {
      const Index size = std::ssize(out);
      const int team = cpu::threads_for(cpu::nanoseconds(0, static_cast<double>(out.size_bytes())), size);
      cpu::in_parallel(team, [&](int thread, int threads) {
        const Range own = cpu::share_of(size, 64, thread, threads);
        std::fill(out.begin() + own.begin, out.begin() + own.end, T{});
      });
      for (Index i = 0; i < std::min(rows, columns); ++i) out[static_cast<std::size_t>(i * columns + i)] = 1;
    });
  });
}

Tensor eye(std::int64_t size, DType dtype) { return eye(size, size, dtype); }

}  // namespace gradtape
