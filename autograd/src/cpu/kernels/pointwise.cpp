// The vector loops of the formulas, and of conversions between dtypes.

#include <algorithm>

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/floored_division.hpp"
#include "cpu/kernels/spans.hpp"

namespace gradtape::detail::cpu {
namespace {

using formulas::Domain;

/// Reads one operand of type `Stored`, a vector of `T` at a time.
template <class T, class Stored>
class Reader {
 public:
  using Spread = std::array<Native<Stored, lanes<T>>, 2>;

  GRADTAPE_INLINE Reader(const std::byte* data, bool is_scalar, Spread& spread)
      : next_(reinterpret_cast<const Stored*>(data)), step_(is_scalar ? 0 : lanes<T>), spread_(spread) {}

  /// Readies it for `peek`. A scalar is spread over a buffer that the reader never moves on from, so that one
  /// loop serves every mix of arrays and scalars.
  GRADTAPE_INLINE void spread() {
    if (step_ != 0) return;
    spread_.fill(*next_ - Native<Stored, lanes<T>>{});
    next_ = reinterpret_cast<const Stored*>(spread_.data());
  }

  [[nodiscard]] GRADTAPE_INLINE Vec<T> peek(Index vector) const {
    Native<Stored, lanes<T>> values;
    std::memcpy(&values, next_ + vector * lanes<T>, sizeof values);
    if constexpr (sizeof(Stored) < sizeof(T)) {
      // GCC converts lane by lane unless each step at most doubles the width.
      const auto shorts = __builtin_convertvector(values, Native<std::uint16_t, lanes<T>>);
      const auto words = __builtin_convertvector(shorts, Native<std::int32_t, lanes<T>>);
      return __builtin_convertvector(words, Native<T>);
    } else {
      return values;
    }
  }
  GRADTAPE_INLINE void skip(Index vectors) { next_ += vectors * step_; }

  /// The unused lanes hold 1, which sends no function down its slow path.
  GRADTAPE_INLINE Vec<T> part(Index count) {
    if (count == 1 || step_ == 0) return *next_;
    if (count == lanes<T>) return peek(0);
    if constexpr (std::is_same_v<T, Stored>) {
      return Vec<T>::load(next_, count, 1);
    } else {
      Vec<T> values = 1;
      for (Index i = 0; i < count; ++i) values.raw[i] = next_[i];
      return values;
    }
  }

 private:
  const Stored* next_;
  Index step_;
  Spread& spread_;
};

template <class T>
GRADTAPE_INLINE void write(Vec<T> values, std::byte* out, Index at, Index count) {
  T* to = reinterpret_cast<T*>(out) + at;
  if (count == lanes<T>) return values.store(to);
  if (count == 1)
    *to = values[0];
  else
    values.store(to, count);
}

template <class T>
GRADTAPE_INLINE void write(Mask<T> mask, std::byte* out, Index at, Index count) {
  const auto bytes = __builtin_convertvector(mask.bits & 1, Native<std::int8_t, lanes<T>>);
  if (count == lanes<T>)
    std::memcpy(out + at, &bytes, sizeof bytes);
  else
    std::memcpy(out + at, &bytes, static_cast<std::size_t>(count));
}

/// The tail goes through the same vector code, so an element's bits do not depend on its position.
/// The operand at `Condition`, if there is one, is bool.
template <class T, class F, std::size_t Condition, std::size_t... I>
[[gnu::flatten]] void loop(const std::byte* const* in, unsigned scalars, std::byte* out, Index count) {
  std::array<typename Reader<T, T>::Spread, sizeof...(I)> spreads;  // NOLINT(*-member-init)
  typename Reader<T, std::uint8_t>::Spread spread_condition;
  const auto reader = [&]<std::size_t At>() {
    if constexpr (At == Condition) {
      return Reader<T, std::uint8_t>(in[At], (scalars >> At & 1) != 0, spread_condition);
    } else {
      return Reader<T, T>(in[At], (scalars >> At & 1) != 0, spreads[At]);
    }
  };
  [&](auto... readers) {
    Index at = 0;
    if (Vec<T>::is_real && count >= 2 * lanes<T>) (readers.spread(), ...);
    // Two vectors a turn: cheap ops share the pointer arithmetic, and costly ones overlap their long chains.
    for (; Vec<T>::is_real && at + 2 * lanes<T> <= count; at += 2 * lanes<T>) {
      const auto first = F{}(readers.peek(0)...);
      const auto second = F{}(readers.peek(1)...);
      write(first, out, at, lanes<T>);
      write(second, out, at + lanes<T>, lanes<T>);
      (readers.skip(2), ...);
    }
    for (; at < count; at += lanes<T>, (readers.skip(1), ...)) {
      const Index left = std::min<Index>(count - at, lanes<T>);
      write(F{}(readers.part(left)...), out, at, left);
    }
  }(reader.template operator()<I>()...);
}

constexpr std::size_t no_condition = most_loop_inputs;

template <class T, class F, std::size_t Inputs, std::size_t Condition = no_condition>
constexpr Loop loop_for = []<std::size_t... I>(std::index_sequence<I...>) {
  return loop<T, F, Condition, I...>;
}
(std::make_index_sequence<Inputs>());

/// `Value` on bools, which must stay 0 or 1.
template <class Value>
struct AsBool {
  auto operator()(auto... x) const { return Value{}(x...) != 0; }
};

/// `incoming × Partial`, given only the arguments that it uses.
template <class Partial, std::size_t Operands>
struct Chained {
  static constexpr unsigned used = formulas::uses<Partial, Vec<float>, Operands>;
  static constexpr std::size_t inputs = 1 + std::popcount(used);

  template <class V>
  V operator()(V incoming, auto... given) const {
    const std::array<V, inputs> arguments{incoming, given...};
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      // Each used argument comes one after the used ones before it. An unused one gets any.
      return chain(incoming, Partial{}(arguments[std::popcount(used & ((2U << I) - 1))]...));
    }
    (std::make_index_sequence<Operands + 1>());
  }
};

template <Domain D, class Value, std::size_t Operands>
constexpr std::array<Loop, 5> value_loops() {
  constexpr std::size_t condition = D == Domain::choice ? 0 : no_condition;
  std::array<Loop, 5> loops{nullptr, nullptr, nullptr, loop_for<float, Value, Operands, condition>,
                            loop_for<double, Value, Operands, condition>};
  if constexpr (D != Domain::real) {
    loops[0] = loops[1] = loop_for<std::uint8_t, Value, Operands, condition>;
    loops[2] = loop_for<std::int64_t, Value, Operands, condition>;
  }
  if constexpr (D == Domain::any) loops[0] = loop_for<std::uint8_t, AsBool<Value>, Operands>;
  return loops;
}

template <Domain D, class Partial, std::size_t Operands>
constexpr Kernel derivative_kernel(Kernel kernel) {
  kernel.is_derivative = true;
  kernel.loops = {};
  // A choice's partials are made of its bool, and so have no loop of one dtype.
  if constexpr (!formulas::is_constant<Partial> && D != Domain::choice) {
    using F = Chained<Partial, Operands>;
    kernel.loops = value_loops<Domain::real, F, F::inputs>();
  }
  return kernel;
}

/// Truncates towards zero, and saturates; NaN becomes 0.
template <class To, class From>
GRADTAPE_INLINE Native<To, lanes<From>> to_integers(Vec<From> x) {
  using Limits = std::numeric_limits<To>;
  using Whole = Native<std::conditional_t<sizeof(To) == 8, std::int64_t, std::int32_t>, lanes<From>>;
  const Mask<From> is_over = x >= static_cast<From>(Limits::max());
  const Vec<From> rest = only_where(!is_over && !is_nan(x), larger(x, Vec<From>(Limits::min())));
  const Whole whole = __builtin_convertvector(rest.raw, Whole) |
                      (__builtin_convertvector(is_over.bits, Whole) & Limits::max());
  return __builtin_convertvector(whole, Native<To, lanes<From>>);
}

template <class To, class From>
void convert_loop(const std::byte* const* in, unsigned scalars, std::byte* out, Index count) {
  const auto* from = reinterpret_cast<const From*>(in[0]);
  auto* to = reinterpret_cast<To*>(out);
  const Index distinct = scalars != 0 ? 1 : count;
  if constexpr (Integer<To> && std::is_floating_point_v<From>) {
    for_each_piece<From>(distinct, [&](auto piece) {
      const auto integers = to_integers<To>(piece(from));
      std::memcpy(to + piece.start, &integers, static_cast<std::size_t>(piece.count) * sizeof(To));
    });
  } else {
    for (Index i = 0; i < distinct; ++i) to[i] = static_cast<To>(from[i]);
  }
  if (distinct < count) std::fill(to + 1, to + count, To{*to});
}

template <class To>
constexpr Kernel conversion{
    .name = "astype",
    .loops = {convert_loop<To, std::uint8_t>, convert_loop<To, std::uint8_t>, convert_loop<To, std::int64_t>,
              convert_loop<To, float>, convert_loop<To, double>}};

}  // namespace

constinit const std::array<FormulaKernels, formulas::count> formula_kernels = [] {
  std::array<FormulaKernels, formulas::count> all;
  std::size_t next = 0;
  formulas::for_each([&]<Domain D, class Value, class... Partials>(const char* name, formulas::In<D>,
                                                                   formulas::Cost cost, Value, Partials...) {
    constexpr std::size_t operands = D == Domain::comparison ? 2 : sizeof...(Partials);
    const Kernel value{
        .name = name, .loops = value_loops<D, Value, operands>(), .flops = static_cast<float>(cost)};
    all[next++] = {value, derivative_kernel<D, Partials, operands>(value)...};
  });
  return all;
}();

constinit const std::array<Kernel, 5> conversion_kernels{conversion<bool>, conversion<std::uint8_t>,
                                                         conversion<std::int64_t>, conversion<float>,
                                                         conversion<double>};

}  // namespace gradtape::detail::cpu
