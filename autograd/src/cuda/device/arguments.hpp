#pragma once

// The one parameter of each kernel. Both the library and NVRTC read this file, so it includes nothing.
// Sizes are arguments, so that a kernel is compiled once for all shapes. An absent operand is null.

namespace gradtape::detail::cuda::device {

using Index = long;
using Byte = unsigned char;
static_assert(sizeof(Index) == 8);

constexpr int block_threads = 256;
constexpr int warp_lanes = 32;
/// The most that every driver passes to a kernel.
constexpr int most_parameter_bytes = 4096;

/// For a fused kernel: its size, and then addresses, numbers and strides in the order that it uses them.
template <int Count>
struct Words {
  Index word[Count];
};

/// A `Walk`: the sizes and strides of an array's axes, innermost first.
struct Steps {
  Index rank;
  Index sizes[8];
  Index strides[8];
};

/// Bytes that travel with the launch.
struct Put {
  static constexpr const char* name = "Put";
  void* to;
  Index count;
  Byte bytes[2048];
};

struct Move {
  static constexpr const char* name = "Move";
  const void* from;
  void* to;
  Index count;
  Steps from_steps;
  Steps to_steps;
};

/// A row-major array seen as [outer, length, inner].
struct Axes {
  Index outer, length, inner;
};

/// `out` is `x`, but for `count` places from `*start` on, which are `values`.
struct Slice {
  static constexpr const char* name = "Slice";
  const void* values;
  const Index* start;
  const void* x;
  void* out;
  Axes axes;
  Index count, step;
  Steps x_steps;
};

/// `out` is `x` where the column less the row is from `low` to `high`, and zero elsewhere.
struct Band {
  static constexpr const char* name = "Band";
  const void* x;
  void* out;
  Index count, rows, columns, low, high;
  Steps x_steps;
};

/// `count` picks from a table of `size` elements, whose indexed axis has `length` of them, `stride` apart.
/// The steps go through the picks, with that axis left at 0 in the table.
struct Lookup {
  static constexpr const char* name = "Lookup";
  const void* from;
  const Index* indices;
  void* to;
  Index count, size, length, stride;
  Steps table_steps;
  Steps index_steps;
  Steps pick_steps;
};

/// Work along the middle axis, in `blocks` of `block` elements. Each block has a team of `lanes` threads.
struct Along {
  static constexpr const char* name = "Along";
  const void* x;
  void* out;
  Axes axes;
  Index block, blocks, lanes;
};

/// Work on the rows of row-major matrices, with the operands and results of the CPU's kernel.
struct Rows {
  static constexpr const char* name = "Rows";
  const void* in[4];
  void* out[2];
  Index rows, length;
  Index setting;  ///< an ignored label, a stride or a block's rows
  double epsilon;
};

/// Windows over channels-last images.
struct Windows {
  static constexpr const char* name = "Windows";
  struct Slide {
    Index taps, stride, padding, size, outputs;
  };
  const void* in;
  void* winners;
  void* out;
  Index images, channels;
  Slide down, across;
};

struct Random {
  static constexpr const char* name = "Random";
  const unsigned long* draw;  ///< the key and the counter
  void* out;
  Index count;
};

}  // namespace gradtape::detail::cuda::device
