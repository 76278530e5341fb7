// Attention, one head a row. A block of queries at a time meets every key that it may see, so memory is
// linear in the sequence length. The gradient computes the weights again instead of saving them.
//
// A block's weights are kept as [keys, queries]. A vector then spans queries, and a softmax runs down a
// column with no sums across lanes. Under a causal mask, the part that is needed is a staircase.
//
// Operands: query, key, value, an optional additive mask, and for the gradient that by the result. All are
// [batch, heads, time, width], with a consecutive last axis in the results. A fourth result
// of the gradient is that by the scores before they are scaled. Attributes: whether it is causal.

#include <algorithm>

#include "cpu/kernels/carver.hpp"
#include "cpu/kernels/families.hpp"
#include "cpu/kernels/moves.hpp"
#include "cpu/kernels/product.hpp"
#include "cpu/kernels/vec_math.hpp"
#include "cpu/upcoming_list.hpp"

namespace gradtape::detail::cpu {
namespace {

template <class T>
class Attender {
 public:
  explicit Attender(const Launch& launch)
      : launch_(launch),
        is_causal_(launch.attributes[0] != 0),
        queries_(launch.in[0].shape(2)),
        keys_(launch.in[1].shape(2)),
        width_(launch.in[0].shape(3)),
        value_width_(launch.in[2].shape(3)),
        scale_(1 / std::sqrt(static_cast<T>(width_))),
        scratch_(launch.scratch),
        weights_(scratch_.take<T>(keys_ * row_step)),
        grads_(scratch_.take<T>(keys_ * row_step)),
        transposed_(scratch_.take<T>(std::max(width_, value_width_) * row_step)),
        product_scratch_(scratch_.take<std::byte>(most_product_scratch)) {}

  [[nodiscard]] Work work() const {
    const Index heads = launch_.in[0].shape(0) * launch_.in[0].shape(1);
    const double pairs =
        static_cast<double>(heads * queries_) * static_cast<double>(keys_) * (is_causal_ ? 0.5 : 1);
    const double products = launch_.out.size() == 1 ? 1 : 2.5;
    return {.rows = heads,
            .flops = 2 * pairs * static_cast<double>(width_ + value_width_) * products,
            .scratch = scratch_.bytes()};
  }

  /// Where the heads of a step lie side by side, one head is many short runs, which come slowly from memory.
  /// So the products of one sequence fetch all of the next, if it fits in the cache.
  void fetch_sequence(Index sequence) {
    constexpr Index run_bytes = 1024;
    upcoming_.clear();
    Range last{};
    for (const std::span<const View> views : {launch_.in, launch_.out}) {
      for (const View& view : views) {
        if (!view.present() || view.stride(1) <= 0 || view.stride(1) >= view.stride(2)) continue;
        const Index bytes = view.shape(2) * view.stride(2) * Index{sizeof(T)};
        const auto* start = reinterpret_cast<const std::byte*>(view.as<T>() + sequence * view.stride(0));
        // Queries, keys and values often lie side by side too.
        const auto address = reinterpret_cast<Index>(start);
        if (bytes > 256 << 10 || (address >= last.begin && address < last.end)) continue;
        last = {address, address + bytes};
        upcoming_.add(start, bytes, run_bytes);
      }
    }
  }

  void attend(Index head) {
    head_ = head;
    for (first_ = 0; first_ < queries_; first_ += block) {
      find_weights();
      sum_over_keys(weights_, input(2), value_width_, output(0));
    }
  }

  void pull_back(Index head) {
    head_ = head;
    // The last block sees every key, so it goes first, and sets the sums that the others add to.
    for (first_ = (queries_ - 1) / block * block; first_ >= 0; first_ -= block) {
      find_weights();
      sum_over_queries(weights_, input(4), value_width_, output(2));
      pair_up(input(2), input(4), value_width_, grads_);
      for_each_column([&](Index query, Index keys) {
        const Column weights{weights_ + query};
        const Column grads{grads_ + query};
        const Vec<T> mean = sum_down(keys, [&](Index key) { return chain(weights[key], grads[key]); });
        for (Index key = 0; key < keys; ++key)
          grads.set(key, chain(weights[key], grads[key] - mean) * scale_);
      });
      if (launch_.out.size() > 3) give_score_grads();
      sum_over_keys(grads_, input(1), width_, output(0));
      sum_over_queries(grads_, input(0), width_, output(1));
    }
  }

 private:
  static constexpr Index block = 64;
  static constexpr Index stair = 16;  ///< the queries in one step of the staircase
  /// An odd number of cache lines, so that a column falls in all the cache's sets.
  static constexpr Index row_step = block + 64 / sizeof(T);

  /// One vector of queries, for each key.
  struct Column {
    T* top;
    GRADTAPE_INLINE Vec<T> operator[](Index key) const { return Vec<T>::load(top + key * row_step); }
    GRADTAPE_INLINE void set(Index key, Vec<T> values) const { values.store(top + key * row_step); }
  };

  /// In blocks, which keep a long sum accurate.
  template <class Term>
  [[gnu::flatten]] static Vec<T> sum_down(Index keys, Term term) {
    Vec<T> total = 0;
    for (Index first = 0; first < keys; first += 128) {
      Vec<T> sum = 0;
      for (Index key = first; key < std::min(first + 128, keys); ++key) sum += term(key);
      total += sum;
    }
    return total;
  }

  template <class Element>
  [[nodiscard]] Matrix<Element> matrix_of(const View& view) const {
    const Index heads = view.shape(1);
    return {view.as<T>() + head_ / heads * view.stride(0) + head_ % heads * view.stride(1), view.stride(2),
            view.stride(3)};
  }
  [[nodiscard]] Matrix<const T> input(std::size_t i) const { return matrix_of<const T>(launch_.in[i]); }
  [[nodiscard]] Matrix<T> output(std::size_t i) const { return matrix_of<T>(launch_.out[i]); }

  /// The queries in this block. Below, they are numbered from its first.
  [[nodiscard]] Index count() const { return std::min(block, queries_ - first_); }
  /// How many keys `query` may see.
  [[nodiscard]] Index visible(Index query) const {
    return is_causal_ ? std::clamp<Index>(first_ + query + 1 + keys_ - queries_, 0, keys_) : keys_;
  }
  /// How many keys the staircase has for `query`.
  [[nodiscard]] Index reach(Index query) const { return visible(query / stair * stair + stair - 1); }

  /// Calls `f(first key, keys, query)` for each step: some keys, which meet `query` and all after it.
  template <class F>
  void for_each_stair(F f) const {
    for (Index query = 0, key = 0; query < count(); key = reach(query), query += stair) {
      if (query == 0 || reach(query) > key) f(key, reach(query) - key, query);
    }
  }
  template <class F>
  [[gnu::flatten]] void for_each_column(F f) const {
    for (Index query = 0; query < count(); query += lanes<T>) f(query, reach(query));
  }

  void product(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, Index m, Index n, Index k,
               bool adds) const {
    multiply<T>({.a = a,
                 .b = b,
                 .c = c.data,
                 .c_row = c.row,
                 .m = m,
                 .n = n,
                 .k = k,
                 .accumulate = adds,
                 .upcoming = upcoming_.first()},
                product_scratch_);
  }

  /// The dot product of each key's row with each query's.
  void pair_up(Matrix<const T> of_keys, Matrix<const T> of_queries, Index width, T* pairs) const {
    copy_padded(of_queries.at(first_, 0).transposed(), width, count(), transposed_, row_step);
    for_each_stair([&](Index key, Index keys, Index query) {
      product(of_keys.at(key, 0), {transposed_ + query, row_step, 1},
              Matrix<T>{pairs, row_step, 1}.at(key, query), keys, round_up(count(), lanes<T>) - query, width,
              false);
    });
  }
  /// For each query, the keys' rows weighted by `pairs`.
  void sum_over_keys(const T* pairs, Matrix<const T> rows, Index width, Matrix<T> sums) const {
    const Index step = reach(0) < reach(count() - 1) ? stair : block;
    for (Index query = 0; query < count(); query += step) {
      product({pairs + query, 1, row_step}, rows, sums.at(first_ + query, 0), std::min(step, count() - query),
              width, reach(query), false);
    }
  }
  /// For each key, the queries' rows weighted by `pairs`.
  void sum_over_queries(const T* pairs, Matrix<const T> rows, Index width, Matrix<T> sums) const {
    for_each_stair([&](Index key, Index keys, Index query) {
      product({pairs + key * row_step + query, row_step, 1}, rows.at(first_ + query, 0), sums.at(key, 0),
              keys, width, count() - query, first_ + block < queries_);
    });
  }

  void give_score_grads() const {
    const Matrix<T> out = output(3).at(first_, 0);
    std::fill_n(out.data, count() * keys_, T{});
    for_each_stair([&](Index key, Index keys, Index query) {
      copy_transposed(grads_ + key * row_step + query, row_step, keys, count() - query,
                      out.at(query, key).data, out.row);
    });
  }

  void find_weights() const {
    pair_up(input(1), input(0), width_, weights_);
    const bool has_mask = launch_.in[3].present();
    if (has_mask)
      copy_padded(input(3).at(first_, 0).transposed(), reach(count() - 1), count(), grads_, row_step);
    for_each_column([&, scale = scale_](Index query, Index keys) {
      const Column weights{weights_ + query};
      const Column mask{grads_ + query};
      const Vec<T> lowest = -infinity<T>;
      const Index seen_by_all = visible(query);
      const Index diagonal = first_ + query + keys_ - queries_;
      Vec<T> largest = lowest;
      for (Index key = 0; key < keys; ++key) {
        Vec<T> score = weights[key] * scale;
        if (has_mask) score = where(mask[key] == lowest, lowest, score + mask[key]);
        if (key >= seen_by_all) score = where(Mask<T>::first(key - diagonal), lowest, score);
        weights.set(key, score);
        largest = larger(score, largest);
      }
      const Vec<T> shift = where(largest == lowest, 0, largest);
      const Vec<T> total = sum_down(keys, [&](Index key) {
        const Vec<T> exponential = exp_of_negative(weights[key] - shift);
        weights.set(key, exponential);
        return exponential;
      });
      const Vec<T> inverse = where(total == 0, 0, 1 / total);
      for (Index key = 0; key < keys; ++key) weights.set(key, weights[key] * inverse);
    });
  }

  const Launch& launch_;
  bool is_causal_;
  Index queries_, keys_, width_, value_width_;
  T scale_;
  Carver scratch_;
  T* weights_;
  T* grads_;  ///< by the weights, and then by the scores; before that, the mask
  T* transposed_;
  std::byte* product_scratch_;
  mutable UpcomingList upcoming_;
  Index head_ = 0;
  Index first_ = 0;  ///< the block's first query
};

Work attention_work(const Launch& launch) {
  return with_real_type(launch.out[0].dtype(), [&]<class T>(T) { return Attender<T>(launch).work(); });
}

void run_attention(const Launch& launch, Range heads) {
  with_real_type(launch.out[0].dtype(), [&]<class T>(T) {
    Attender<T> attender(launch);
    for (Index head = heads.begin; head < heads.end; ++head) {
      const Index per_sequence = launch.in[0].shape(1);
      if (head % per_sequence == 0 && head + per_sequence < heads.end)
        attender.fetch_sequence(head / per_sequence + 1);
      if (launch.out.size() == 1)
        attender.attend(head);
      else
        attender.pull_back(head);
    }
  });
}

constexpr std::array attention_kernels{
    Kernel{"attention", attention_work, run_attention},
    Kernel{"attention'", attention_work, run_attention},
};

}  // namespace

extern constinit Family attention_family{attention_kernels};

}  // namespace gradtape::detail::cpu
