#pragma once

// What a kernel is. It sees memory and strides, allocates nothing and cannot fail.

#include <array>
#include <bit>
#include <initializer_list>
#include <span>

#include "core/layout.hpp"

namespace gradtape::detail {

/// The fixed settings of an op or kernel, such as an axis or a stride. `compile` plans a program
/// for each set of them, so a number that changes from call to call belongs in an operand.
class Attributes {
 public:
  static constexpr int capacity = 14;

  // NOLINTBEGIN(*-member-init): only the first `count_` values are ever read
  Attributes() {}  // NOLINT(modernize-use-equals-default): `= default` would zero them
  Attributes(std::initializer_list<Index> values) {
    for (const Index value : values) push_back(value);
  }
  explicit Attributes(const Shape& values) {
    for (const Index value : values) push_back(value);
  }
  Attributes(const Attributes& other) { *this = other; }
  // NOLINTEND(*-member-init)
  Attributes& operator=(const Attributes& other) {  // NOLINT(*-self-assignment): it is harmless
    count_ = other.count_;
    if (count_ != 0) values_ = other.values_;
    return *this;
  }
  ~Attributes() = default;

  /// Stores a floating number, for `real` to read.
  static Index of(double value) { return std::bit_cast<Index>(value); }

  void push_back(Index value) { values_[count_++] = value; }
  Index operator[](int i) const { return values_[i]; }
  [[nodiscard]] double real(int i) const { return std::bit_cast<double>(values_[i]); }
  [[nodiscard]] Shape shape() const { return {begin(), end()}; }
  [[nodiscard]] int size() const { return count_; }
  [[nodiscard]] const Index* begin() const { return values_.data(); }
  [[nodiscard]] const Index* end() const { return values_.data() + count_; }

 private:
  int count_ = 0;
  std::array<Index, capacity> values_;
};

/// One operand or result of a kernel. An absent operand has neither layout nor data.
struct View {
  const Layout* layout;
  std::byte* data;

  template <class T>
  [[nodiscard]] T* as() const {
    return reinterpret_cast<T*>(data);
  }
  [[nodiscard]] Index shape(int axis) const { return layout->shape[axis]; }
  [[nodiscard]] Index stride(int axis) const { return layout->stride(axis); }
  [[nodiscard]] Index size() const { return layout->size; }
  [[nodiscard]] DType dtype() const { return layout->dtype; }
  [[nodiscard]] bool present() const { return layout != nullptr; }
};

/// Runs of memory that will be wanted soon. A matrix product leaves the memory idle, so it fetches two of
/// them with each tile that it computes. Asked for all at once, most lines would be dropped.
struct Upcoming {
  const std::byte* next;
  Index bytes;
  Index stride;
  Index runs;
  const Upcoming* then;  ///< what to fetch after these, or null

  void take_two() {
    next += 2 * stride;
    runs -= 2;
    if (runs < 2 && then != nullptr) *this = *then;
  }
};

struct Launch {
  /// The most operands and results, together.
  static constexpr std::size_t most_views = 24;

  std::span<const View> in;
  std::span<const View> out;
  const Attributes& attributes;
  std::byte* scratch = nullptr;  ///< `Work::scratch` bytes of this thread's own, aligned to 64
  Upcoming* upcoming = nullptr;  ///< what the next kernels will want, if `Work::fetches`
};

struct Range {
  Index begin;
  Index end;
};

/// How a kernel's work divides. It follows from layouts and attributes alone.
///
/// The rows are independent pieces, which may run in any grouping on any thread, and must give the
/// same bits however they are grouped. An array is *row-wise* if rows [b, e) touch only the part
/// [b / rows, e / rows) of its memory. Kernels that pass row-wise arrays to each other are chained
/// by `compile`: a few rows go through all of them while they are in the cache.
struct Work {
  Index rows = 1;
  Index grain = 1;           ///< threads get multiples of this many rows, where they can
  Index stint = 1;           ///< the fewest rows that make an efficient call
  Index unit = 1;            ///< every call must start at a multiple of this many rows
  unsigned row_inputs = 0;   ///< one bit for each row-wise operand
  bool row_outputs = false;  ///< whether every result is row-wise
  bool fetches = false;      ///< whether it has time to fetch memory for other kernels
  double flops = 0;          ///< a rough count, which decides whether threads pay
  std::size_t scratch = 0;   ///< bytes for each thread
};

/// A pointwise kernel for one dtype: `out[i] = f(in[0][i], in[1][i], ...)`. An operand whose bit is
/// set in `scalars` is one number. `out` may be the same memory as an operand.
using Loop = void (*)(const std::byte* const* in, unsigned scalars, std::byte* out, Index count);
inline constexpr std::size_t most_loop_inputs = 5;

struct Kernel {
  const char* name = nullptr;

  Work (*work)(const Launch&) = nullptr;
  void (*run)(const Launch&, Range rows) = nullptr;
  /// Whether it only readies an operand for another kernel, and so may wait until that one runs.
  bool prepares = false;

  // A pointwise kernel has these instead of `work` and `run`. Its operands broadcast to its result.
  std::array<Loop, 5> loops{};  ///< by the dtype of the last operand
  float flops = 1;              ///< for each element
  bool is_derivative = false;

  [[nodiscard]] bool is_pointwise() const { return run == nullptr; }
  [[nodiscard]] Loop loop(const Launch& launch) const {
    return loops[static_cast<std::size_t>(launch.in.back().dtype())];
  }
};

constexpr Index divide_up(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return divide_up(a, b) * b; }

/// A sum over a small batch is taken in blocks of this many rows, or 0 for a batch too small or too
/// large for that. All such sums use the same blocks, so that a thread can take its own rows through a whole
/// forward and backward pass, and meet the others only to add up the blocks.
constexpr Index batch_block(Index rows, Index elements) {
  if (rows < 64 || rows > 512 || elements < 2048) return 0;
  return divide_up(rows, rows <= 128 ? 2 : (rows <= 256 ? 4 : 8));
}

}  // namespace gradtape::detail
