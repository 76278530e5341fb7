// The part of an LSTM or GRU that goes step by step. The inputs' share of the gates comes ready made, from
// one product over all steps. Sequences do not meet, so a thread takes its own through time with no barrier.
// Arrays are row-major. Attributes: whether time runs backwards.

#include "cpu/kernels/carver.hpp"
#include "cpu/kernels/families.hpp"
#include "cpu/kernels/moves.hpp"
#include "cpu/kernels/product.hpp"
#include "cpu/kernels/spans.hpp"
#include "cpu/upcoming_list.hpp"

namespace gradtape::detail::cpu {
namespace {

/// One step of one sequence. Each array is some rows of `size` elements. Going back, all but `saved` and
/// `before` hold gradients.
template <class T>
struct Step {
  Index size;
  T* from_input;  ///< the gates' two shares
  T* from_hidden;
  T* hidden;  ///< the state, updated in place
  T* cell;
  T* saved;
  const T* before;  ///< the hidden state that the step started from
};

struct Lstm {
  static constexpr Index gates = 4;
  static constexpr Index saved = 6;

  template <class T>
  static void forward(Step<T> s) {
    // Each loop is one long chain of arithmetic, and only a short loop lets the processor overlap its turns.
    const auto activate = [&](Index first, Index count, auto f) {
      const Index at = first * s.size;
      for_each_piece<T>(count * s.size, [&](auto piece) {
        piece.store(s.saved + at, f(piece(s.from_input + at) + piece(s.from_hidden + at)));
      });
    };
    const auto gate = [](Vec<T> x) { return sigmoid(x); };
    activate(0, 2, gate);
    activate(2, 1, [](Vec<T> x) { return tanh(x); });
    activate(3, 1, gate);
    for_each_piece<T>(s.size, [&](auto piece) {
      const auto saved_row = [&](Index row) { return piece(s.saved + row * s.size); };
      const Vec<T> cell = multiply_add(saved_row(1), piece(s.cell), saved_row(0) * saved_row(2));
      const Vec<T> squashed = tanh(cell);
      piece.store(s.saved + 4 * s.size, piece(s.cell));
      piece.store(s.saved + 5 * s.size, squashed);
      piece.store(s.cell, cell);
      piece.store(s.hidden, saved_row(3) * squashed);
    });
  }

  template <class T>
  static void backward(Step<T> s) {
    for_each_piece<T>(s.size, [&](auto piece) {
      const auto saved_row = [&](Index row) { return piece(s.saved + row * s.size); };
      const auto give = [&](Index gate, Vec<T> grad) {
        piece.store(s.from_input + gate * s.size, grad);
        piece.store(s.from_hidden + gate * s.size, grad);
      };
      const auto [input, forget, candidate, output, squashed] =
          std::array{saved_row(0), saved_row(1), saved_row(2), saved_row(3), saved_row(5)};
      const Vec<T> hidden = piece(s.hidden);
      const Vec<T> cell = multiply_add(hidden * output, 1 - square(squashed), piece(s.cell));
      give(0, cell * candidate * input * (1 - input));
      give(1, cell * saved_row(4) * forget * (1 - forget));
      give(2, cell * input * (1 - square(candidate)));
      give(3, hidden * squashed * output * (1 - output));
      piece.store(s.cell, cell * forget);
      piece.store(s.hidden, 0);
    });
  }
};

struct Gru {
  static constexpr Index gates = 3;
  static constexpr Index saved = 4;

  template <class T>
  static void forward(Step<T> s) {
    for_each_piece<T>(2 * s.size, [&](auto piece) {
      piece.store(s.saved, sigmoid(piece(s.from_input) + piece(s.from_hidden)));
    });
    for_each_piece<T>(s.size, [&](auto piece) {
      const Vec<T> recalled = piece(s.from_hidden + 2 * s.size);
      const Vec<T> candidate = tanh(multiply_add(piece(s.saved), recalled, piece(s.from_input + 2 * s.size)));
      piece.store(s.saved + 2 * s.size, candidate);
      piece.store(s.saved + 3 * s.size, recalled);
      piece.store(s.hidden, multiply_add(piece(s.saved + s.size), piece(s.hidden) - candidate, candidate));
    });
  }

  template <class T>
  static void backward(Step<T> s) {
    for_each_piece<T>(s.size, [&](auto piece) {
      const auto saved_row = [&](Index row) { return piece(s.saved + row * s.size); };
      const auto give = [&](Index gate, Vec<T> input_share, Vec<T> hidden_share) {
        piece.store(s.from_input + gate * s.size, input_share);
        piece.store(s.from_hidden + gate * s.size, hidden_share);
      };
      const auto [reset, update, candidate] = std::array{saved_row(0), saved_row(1), saved_row(2)};
      const Vec<T> hidden = piece(s.hidden);
      const Vec<T> by_candidate = hidden * (1 - update) * (1 - square(candidate));
      const Vec<T> by_reset = by_candidate * saved_row(3) * reset * (1 - reset);
      const Vec<T> by_update = hidden * (piece(s.before) - candidate) * update * (1 - update);
      give(0, by_reset, by_reset);
      give(1, by_update, by_update);
      give(2, by_candidate, by_candidate * reset);
      piece.store(s.hidden, hidden * update);
    });
  }
};

/// What both directions share. Their first operands are the packed weights, the hidden state, the cell (or
/// nothing) and the lengths (or nothing). Their first results are the hidden state and the cell at the other
/// end, and an array of [batch, time, ...].
template <class Cell, class T>
struct Recurrent {
  static constexpr Index most_sequences = 48;

  explicit Recurrent(const Launch& l)
      : launch(l),
        size(l.in[1].shape(1)),
        steps(l.out[2].shape(1)),
        width(Cell::gates * size),
        gate_row(round_up(width, 32) + 16),
        scratch(l.scratch),
        gates(scratch.take<T>(most_sequences * gate_row)),
        spare(scratch.take<T>(Cell::saved * size)) {}

  [[nodiscard]] Work work() const {
    const Index batch = launch.in[1].shape(0);
    return {.rows = batch,
            .grain = 2,
            .stint = most_sequences,
            .row_outputs = true,
            .flops = 2.0 * static_cast<double>(batch * steps) * static_cast<double>(width * size),
            .scratch = scratch.bytes()};
  }

  /// Calls `f(sequences, time)` for each step of each block of sequences, after setting their state.
  template <class F>
  void for_each_step(Range batch, bool backwards, F f) const {
    for (std::size_t i = 0; i < 2; ++i) {
      if (launch.in[1 + i].present())
        copy_run(launch.in[1 + i].as<T>() + batch.begin * size, 1, (batch.end - batch.begin) * size,
                 state(i, batch.begin));
    }
    for (Index first = batch.begin; first < batch.end; first += most_sequences) {
      const Range block{first, std::min(first + most_sequences, batch.end)};
      for (Index i = 0; i < steps; ++i)
        f(block, backwards != (launch.attributes[0] != 0) ? steps - 1 - i : i);
    }
  }

  [[nodiscard]] T* state(std::size_t which, Index sequence) const {
    return launch.out[which].as<T>() + sequence * launch.out[which].shape(1);
  }
  [[nodiscard]] T* row(const View& view, Index sequence, Index time) const {
    return view.as<T>() + (sequence * steps + time) * view.shape(2);
  }
  [[nodiscard]] bool has_ended(Index sequence, Index time) const {
    return launch.in[3].present() && time >= launch.in[3].as<Index>()[sequence];
  }

  /// The rows of `view` for one step of some sequences, which lie too far apart for the processor to foresee.
  void want_rows(const View& view, Range block, Index time, UpcomingList& list) const {
    const Index bytes = view.shape(2) * Index{sizeof(T)};
    list.add(reinterpret_cast<const std::byte*>(row(view, block.begin, time)), bytes, steps * bytes,
             block.end - block.begin);
  }

  /// `product`, with the weights as its B.
  void multiply_by_weights(MatrixProduct<T> product, UpcomingList& wanted) const {
    product.b.data = launch.in[0].as<T>();
    product.b_is_packed = product.has_few_rows = true;
    product.upcoming = wanted.first();
    multiply(product, nullptr);
  }

  /// The inputs' share of the gates at one step.
  [[nodiscard]] T* input_share(Index sequence, Index time) const {
    if (!launch.in[6].present()) return row(launch.in[4], sequence, time);
    return launch.in[4].as<T>() + launch.in[6].as<Index>()[sequence * steps + time] * width;
  }

  /// More operands: the inputs' share of the gates, an optional hidden bias, and optional indices by which
  /// each step looks its share up. More results: the outputs and, if a gradient will be wanted, each step's
  /// starting state and saved values.
  void forward(Range batch) const {
    const bool saves = launch.out.size() > 3;
    for_each_step(batch, false, [&](Range block, Index time) {
      UpcomingList wanted;
      if (saves) want_rows(launch.out[4], block, time, wanted);
      if (!launch.in[6].present()) want_rows(launch.in[4], block, time, wanted);
      if (saves) want_rows(launch.out[3], block, time, wanted);
      want_rows(launch.out[2], block, time, wanted);
      multiply_by_weights({.a = {state(0, block.begin), size, 1},
                           .c = gates,
                           .c_row = gate_row,
                           .m = block.end - block.begin,
                           .n = width,
                           .k = size,
                           .bias = launch.in[5].as<T>()},
                          wanted);
      for (Index b = block.begin; b < block.end; ++b) {
        T* saved = saves ? row(launch.out[4], b, time) : spare;
        if (saves) copy_run(state(0, b), 1, size, row(launch.out[3], b, time));
        if (has_ended(b, time)) {
          std::fill_n(saved, Cell::saved * size, T{});
          std::fill_n(row(launch.out[2], b, time), size, T{});
          continue;
        }
        Cell::forward(Step<T>{size, input_share(b, time), gates + (b - block.begin) * gate_row, state(0, b),
                              state(1, b), saved});
        copy_run(state(0, b), 1, size, row(launch.out[2], b, time));
      }
    });
  }

  /// More operands: the gradient by the outputs, the starting states, the saved values. More results: the
  /// gradient by the inputs' share of the gates and, for a GRU, by the hidden share.
  void backward(Range batch) const {
    for_each_step(batch, true, [&](Range block, Index time) {
      for (Index b = block.begin; b < block.end; ++b) {
        T* hidden = state(0, b);
        T* from_hidden = gates + (b - block.begin) * gate_row;
        if (has_ended(b, time)) {
          std::fill_n(from_hidden, width, T{});
          std::fill_n(row(launch.out[2], b, time), width, T{});
        } else {
          const T* grad = row(launch.in[4], b, time);
          // A gradient that fades over many steps would otherwise end among the slow subnormals.
          for_each_piece<T>(
              size, [&](auto piece) { piece.store(hidden, flush_subnormal(piece(hidden) + piece(grad))); });
          Cell::backward(Step<T>{size, row(launch.out[2], b, time), from_hidden, hidden, state(1, b),
                                 row(launch.in[6], b, time), row(launch.in[5], b, time)});
        }
        if (launch.out.size() > 3) copy_run(from_hidden, 1, width, row(launch.out[3], b, time));
      }
      const Index next = std::clamp<Index>(launch.attributes[0] != 0 ? time + 1 : time - 1, 0, steps - 1);
      UpcomingList wanted;
      for (const View& view : {launch.in[6], launch.out[2], launch.in[4]})
        want_rows(view, block, next, wanted);
      multiply_by_weights({.a = {gates, gate_row, 1},
                           .c = state(0, block.begin),
                           .c_row = size,
                           .m = block.end - block.begin,
                           .n = size,
                           .k = width,
                           .accumulate = true},
                          wanted);
    });
  }

  const Launch& launch;
  Index size, steps, width, gate_row;
  Carver scratch;
  T* gates;
  T* spare;
};

template <class Cell, bool IsBackward>
constexpr Kernel recurrence_kernel(const char* name) {
  return {name,
          [](const Launch& launch) {
            return with_real_type(launch.out[0].dtype(),
                                  [&]<class T>(T) { return Recurrent<Cell, T>(launch).work(); });
          },
          [](const Launch& launch, Range batch) {
            with_real_type(launch.out[0].dtype(), [&]<class T>(T) {
              if constexpr (IsBackward)
                Recurrent<Cell, T>(launch).backward(batch);
              else
                Recurrent<Cell, T>(launch).forward(batch);
            });
          }};
}

constexpr std::array recurrence_kernels{
    recurrence_kernel<Lstm, false>("lstm"),
    recurrence_kernel<Lstm, true>("lstm'"),
    recurrence_kernel<Gru, false>("gru"),
    recurrence_kernel<Gru, true>("gru'"),
};

}  // namespace

extern constinit Family recurrence_family{recurrence_kernels};

}  // namespace gradtape::detail::cpu
