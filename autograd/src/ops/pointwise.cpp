// Makes an op of each formula. They all share these rules.

#include "ops/pointwise.hpp"

#include <algorithm>
#include <gradtape/shaping.hpp>

#include "compile/direct_call.hpp"
#include "core/fail.hpp"
#include "ops/pointwise_launch.hpp"
#include "ops/promotion.hpp"
#include "tape/apply.hpp"
#include "tape/rules.hpp"

namespace gradtape::detail {
namespace {

using formulas::Domain;
using formulas::most_operands;

struct Partial {
  /// The formula on Tensors; null if it is the constant.
  Tensor (*expression)(const Recorded&) = nullptr;
  int constant = 0;
  unsigned uses = 0;  ///< one bit for each operand, and then one for the result
};

struct PointwiseOp : Op {
  std::size_t index = 0;
  Domain domain = Domain::real;
  std::array<Partial, most_operands> partials;
};

const PointwiseOp& as_pointwise(const Op& op) { return static_cast<const PointwiseOp&>(op); }

/// The operands, and then the result.
const Tensor& argument(const Recorded& r, int position) {
  return position < r.input_count() ? r.input(position) : r.output();
}

const Kernel& kernel_of(const PointwiseOp& op, int partial = -1) {
  return (*cpu::kernels().formulas)[op.index][1 + partial];
}

[[gnu::noinline]] Array launch_formula(const PointwiseOp& op, Operands operands) {
  std::array<Input, most_operands> storage;
  const std::span<Input> in(storage.data(), static_cast<std::size_t>(operands.size()));
  for (int i = 0; i < operands.size(); ++i) in[i] = operands[i];
  const DType dtype = op.domain == Domain::comparison ? DType::boolean : in.back().node->layout.dtype;
  return launch_pointwise(op.name, kernel_of(op), in, in, dtype);
}

void evaluate_pointwise(const Call& call) {
  const PointwiseOp& op = as_pointwise(call.op);
  DirectCall::Addresses addresses;
  DirectCall direct(addresses);
  bool is_direct = op.domain != Domain::comparison && op.domain != Domain::choice;
  for (int i = 0; i < call.in.size(); ++i) is_direct = is_direct && direct.add(*call.in[i].array());
  if (is_direct && direct.is_possible()) [[likely]]
    return call.give(direct.run(kernel_of(op), call.layout(0).dtype));
  call.give(launch_formula(op, call.in));
}

[[gnu::noinline]] Array launch_partial(const Recorded& r, int i, const Tensor& incoming) {
  const PointwiseOp& op = as_pointwise(r.op);
  std::array<Input, most_loop_inputs + 1> in{incoming};
  std::size_t count = 1;
  for (unsigned left = op.partials[i].uses; left != 0; left &= left - 1)
    in[count++] = argument(r, std::countr_zero(left));
  // The gradient takes after the saved values, since it will meet others like them.
  in[count] = incoming;
  return launch_pointwise(op.name, kernel_of(op, i), std::span(in).first(count),
                          std::span(in).subspan(1, count), incoming.array()->layout.dtype);
}

[[gnu::noinline]] Tensor times_partial_by_ops(const Recorded& r, int i, const Tensor& incoming) {
  const PointwiseOp& op = as_pointwise(r.op);
  if (op.domain != Domain::choice) return chain(incoming, op.partials[i].expression(r));
  return i == 1 ? where(r.input(0), incoming, 0) : where(r.input(0), 0, incoming);
}

/// `incoming × partial i`: by one kernel if `is_plain`, and otherwise by ops that can be followed.
[[gnu::always_inline]] inline Tensor times_partial(const Recorded& r, int i, const Tensor& incoming,
                                                   bool is_plain) {
  const PointwiseOp& op = as_pointwise(r.op);
  const Partial& partial = op.partials[i];
  if (partial.expression == nullptr) return partial.constant > 0 ? incoming : -incoming;
  if (op.domain == Domain::choice || !is_plain) [[unlikely]]
    return times_partial_by_ops(r, i, incoming);

  DirectCall::Addresses addresses;
  DirectCall direct(addresses);
  const auto add_next = [&](unsigned uses) __attribute__((always_inline)) {
    return direct.add(*argument(r, std::countr_zero(uses)).array());
  };
  bool is_direct = direct.add(*incoming.array()) && add_next(partial.uses);
  for (unsigned left = partial.uses; (left &= left - 1) != 0;) is_direct = is_direct && add_next(left);
  if (is_direct && direct.is_possible()) [[likely]]
    return Tensor(direct.run(kernel_of(op, i), incoming.array()->layout.dtype));
  return Tensor(launch_partial(r, i, incoming));
}

bool is_zero(const Partial& partial) { return partial.expression == nullptr && partial.constant == 0; }

[[gnu::flatten]] void reverse_pointwise(const Reverse& r) {
  const bool is_plain = r.is_plain();
  for (int i = 0; i < r.input_count(); ++i) {
    if (r.wants(i) && !is_zero(as_pointwise(r.op).partials[i]))
      r.sink().take(r, i, times_partial(r, i, r.grad(), is_plain));
  }
}

void forward_pointwise(const Tangent& t) {
  const bool is_plain = t.is_plain();
  for (int i = 0; i < t.input_count(); ++i) {
    if (t.of(i).defined() && !is_zero(as_pointwise(t.op).partials[i]))
      t.give(times_partial(t, i, t.of(i), is_plain));
  }
}

/// Broadcasting lines axes up from the end, so the axis of rows is moved out in front of all of them.
void batch_pointwise(const BatchCall& call) {
  int rank = 0;
  for (int i = 0; i < call.in.size(); ++i)
    rank = std::max(rank, call.layout(i).rank() + (call.is_batched(i) ? 0 : 1));
  PoolVector<Tensor> operands;
  for (int i = 0; i < call.in.size(); ++i) {
    Shape shape = call.layout(i).shape;
    while (call.is_batched(i) && shape.size() < rank) shape = shape.inserting(1, 1);
    operands.push_back(reshape(call.in[i], shape));
  }
  detail::apply(call.op, refs_to(operands), call.attributes, call.out);
}

template <std::size_t Operands, int Value>
constexpr Partial describe_partial(formulas::Constant<Value> /*constant*/) {
  return {.constant = Value};
}

template <std::size_t Operands, class Expression>
constexpr Partial describe_partial(Expression /*expression*/) {
  const auto on_tensors = [](const Recorded& r) {
    return [&]<int... I>(std::integer_sequence<int, I...>)->Tensor { return Expression{}(argument(r, I)...); }
    (std::make_integer_sequence<int, Operands + 1>());
  };
  return {.expression = on_tensors, .uses = formulas::uses<Expression, Tensor, Operands>};
}

constinit std::array<PointwiseOp, formulas::count> pointwise_ops = [] {
  std::array<PointwiseOp, formulas::count> ops;
  std::size_t next = 0;
  formulas::for_each([&]<Domain D, class... Partials>(const char* name, formulas::In<D>, formulas::Cost, auto,
                                                      Partials... partials) {
    constexpr std::size_t operands = sizeof...(Partials);
    PointwiseOp& op = ops[next];
    op.name = name;
    op.index = next++;
    op.domain = D;
    op.evaluate = evaluate_pointwise;
    op.batch = batch_pointwise;
    if (operands == 0) return;
    op.reverse = reverse_pointwise;
    op.forward = forward_pointwise;
    op.partials = {describe_partial<operands>(partials)...};
    for (std::size_t i = 0; i < operands; ++i) {
      const unsigned uses = op.partials[i].uses;
      if (i < op.reads.size()) op.reads[i] = reads_nothing;
      op.reads[std::min(i, op.reads.size() - 1)] |=
          (uses & ((1U << operands) - 1)) | (uses >> operands != 0 ? reads_outputs : reads_nothing);
    }
  });
  return ops;
}();

constinit Op astype_op{
    .name = "astype",
    .evaluate =
        [](const Call& call) {
          std::array<Input, 1> in{call.in[0]};
          const auto dtype = static_cast<DType>(call.attributes[0]);
          call.give(
              launch_pointwise("astype", (*cpu::kernels().conversions)[call.attributes[0]], in, in, dtype));
        },
    .reverse = [](const Reverse& r) { r.give(0, r.grad()); },
    .reads = each_reads(reads_nothing),
    .forward = [](const Tangent& t) { t.give(t.of(0)); },
    .batch = batch_leading_axes,
};

[[maybe_unused]] const bool pointwise_ops_are_registered = [] {
  for (Op& op : pointwise_ops) registered_ops().push_back(&op);
  registered_ops().push_back(&astype_op);
  return true;
}();

[[gnu::noinline]] DType working_dtype(const PointwiseOp& op, std::span<const Operand* const> operands) {
  const DType dtype = common_dtype(op.name, operands.subspan(op.domain == Domain::choice ? 1 : 0));
  if (is_floating(dtype)) return dtype;
  if (op.domain == Domain::real) return DType::float32;
  if (op.domain == Domain::number && dtype == DType::boolean) return DType::int64;
  // `bytes < 300` must not become `bytes < 44`. Only sums and products may wrap around.
  const auto overflows_a_byte = [](const Operand* operand) {
    return operand->integer() < 0 || operand->integer() > 255;
  };
  if (dtype == DType::int64 || std::none_of(operands.begin(), operands.end(), overflows_a_byte)) return dtype;
  constexpr std::array<std::string_view, 4> wrapping{"add", "subtract", "multiply", "multiply_add"};
  return std::find(wrapping.begin(), wrapping.end(), op.name) != wrapping.end() ? dtype : DType::int64;
}

/// The usual case: whether the operands are numbers, and tensors of one floating dtype, which is set.
bool agree_on_dtype(std::span<const Operand* const> operands, DType& dtype, bool& has_numbers) {
  for (const Operand* operand : operands) {
    const Tensor* x = operand->tensor();
    has_numbers |= x == nullptr;
    if (x == nullptr) continue;
    if (!x->defined() || (dtype != DType::boolean && dtype != x->array()->layout.dtype)) [[unlikely]]
      return false;
    dtype = x->array()->layout.dtype;
    if (!is_floating(dtype)) [[unlikely]]
      return false;
  }
  return is_floating(dtype);
}

[[gnu::noinline]] Tensor apply_converted(const PointwiseOp& op, std::span<const Operand* const> operands,
                                         DType dtype) {
  std::array<Tensor, most_operands> converted;
  std::array<Ref, most_operands> refs;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const DType wanted = i == 0 && op.domain == Domain::choice ? DType::boolean : dtype;
    const Tensor* x = operands[i]->tensor();
    refs[i] = x != nullptr && layout_of(*x, op.name).dtype == wanted
                  ? *x
                  : converted[i] = as_tensor(*operands[i], wanted);
  }
  return detail::apply(op, std::span<const Ref>(refs.data(), operands.size()));
}

/// `apply_with_numbers`, for a launch that is more than a bare call.
template <class T>
[[gnu::noinline]] Tensor launch_with_numbers(const PointwiseOp& op,
                                             std::span<const Operand* const> operands) {
  if (op.domain == Domain::comparison || has_accelerator()) return apply_converted(op, operands, dtype_of<T>);
  std::array<Array, most_operands> numbers;
  std::array<Input, most_operands> storage;
  const std::span<Input> in(storage.data(), operands.size());
  for (std::size_t i = 0; i < in.size(); ++i) {
    const Tensor* x = operands[i]->tensor();
    if (x != nullptr && !is_bare(*x)) return apply_converted(op, operands, dtype_of<T>);
    in[i] = x != nullptr ? x->array() : numbers[i] = scalar(static_cast<T>(operands[i]->real()));
  }
  return Tensor(launch_pointwise(op.name, kernel_of(op), in, in, dtype_of<T>));
}

/// Where no tape or vmap follows an operand, as in an optimizer's update, numbers need not become tensors.
template <class T, std::size_t Count>
[[gnu::noinline, gnu::flatten]] Tensor apply_with_numbers(const PointwiseOp& op,
                                                          const std::array<const Operand*, Count>& operands) {
  std::array<T, Count> numbers;  // NOLINT(*-member-init)
  DirectCall::Addresses addresses;
  DirectCall direct(addresses);
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Tensor* x = operands[i]->tensor();
    if (x == nullptr)
      direct.add_number(&(numbers[i] = static_cast<T>(operands[i]->real())));
    else if (!is_bare(*x)) [[unlikely]]
      return apply_converted(op, operands, dtype_of<T>);
    else if (!direct.add(*x->array())) [[unlikely]]
      return launch_with_numbers<T>(op, operands);
  }
  if (op.domain == Domain::comparison || !direct.is_possible()) [[unlikely]]
    return launch_with_numbers<T>(op, operands);
  return Tensor(direct.run(kernel_of(op), dtype_of<T>));
}

}  // namespace

template <std::size_t Count>
[[gnu::flatten]] Tensor apply_formula(Formula formula, const std::array<const Operand*, Count>& operands) {
  const PointwiseOp& op = pointwise_ops[formula.index];
  DType dtype = DType::boolean;
  bool has_numbers = false;
  if (op.domain == Domain::choice || !agree_on_dtype(operands, dtype, has_numbers)) [[unlikely]] {
    return apply_converted(op, operands, working_dtype(op, operands));
  }
  if (has_numbers)
    return dtype == DType::float32 ? apply_with_numbers<float>(op, operands)
                                   : apply_with_numbers<double>(op, operands);
  std::array<Ref, Count> refs;
  for (std::size_t i = 0; i < Count; ++i) refs[i] = *operands[i]->tensor();
  Tensor result;
  apply_inline({op, std::span<const Ref>(refs), {}, std::span(&result, 1)},
               [](const Call& call) { evaluate_pointwise(call); });
  return result;
}

template Tensor apply_formula(Formula, const std::array<const Operand*, 1>&);
template Tensor apply_formula(Formula, const std::array<const Operand*, 2>&);
template Tensor apply_formula(Formula, const std::array<const Operand*, 3>&);
template Tensor apply_formula(Formula, const std::array<const Operand*, 4>&);
template Tensor apply_formula(Formula, const std::array<const Operand*, 5>&);

[[gnu::flatten]] void accumulate(Tensor& total, Tensor&& term) {
  const bool are_bare = is_bare(total) && is_bare(term);
  // The two change places only if they lie alike, since the sum lies as the first of them does.
  const bool lie_alike =
      total.array()->layout.size == 1 || total.array()->layout.matches(term.array()->layout);
  if (are_bare && lie_alike && !is_unshared(total.array())) std::swap(total, term);
  if (are_bare && lie_alike && is_unshared(total.array())) [[likely]] {
    const Kernel& add = kernel_of(pointwise_ops[Formula("add").index]);
    Node& target = *total.array();
    DirectCall::Addresses addresses;
    DirectCall direct(addresses);
    if (direct.add(target) && direct.add(*term.array()) && direct.is_possible()) [[likely]]
      return direct.run_into(add, target.layout.dtype, target.memory());
    if (launcher.is_direct(target.layout.size) && !is_pending(*term.array()))
      return launch_in_place(add, total.array(), term.array());
  }
  total += term;
}

}  // namespace gradtape::detail

gradtape::Tensor gradtape::astype(const Tensor& x, DType dtype) {
  if (detail::layout_of(x, "astype").dtype == dtype) return x;
  return detail::apply(detail::astype_op, {x}, {static_cast<detail::Index>(dtype)});
}
