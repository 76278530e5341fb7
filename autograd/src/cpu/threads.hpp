#pragma once

#include <algorithm>
#include <atomic>

#include "core/kernel.hpp"

namespace gradtape::detail::cpu {

/// A rough time for some arithmetic and memory traffic, on one core.
constexpr double nanoseconds(double flops, double bytes) { return flops / 64 + bytes / 64; }

/// The least work that pays for one more thread.
inline constexpr double nanoseconds_per_thread = 3000;

/// How many threads to use, for work that takes one of them this long and divides into `pieces`.
int threads_for(double nanoseconds, Index pieces);
/// The same, of at most `most`.
constexpr int threads_for(double nanoseconds, Index pieces, int most) {
  if (nanoseconds < 2 * nanoseconds_per_thread || pieces < 2) return 1;
  return static_cast<int>(std::min(
      {nanoseconds / nanoseconds_per_thread, static_cast<double>(pieces), static_cast<double>(most)}));
}

/// Thread `thread`'s share of `rows`, in whole grains. It is the same each time, so that a thread
/// finds its rows in its own cache.
constexpr Range share_of(Index rows, Index grain, int thread, int threads) {
  const auto edge = [&](Index t) {
    return t == threads ? rows : std::min(rows, (rows * t / threads + grain / 2) / grain * grain);
  };
  return {edge(thread), edge(thread + 1)};
}

using Task = void (*)(const void* context, int thread, int threads);
void run_on_team(int threads, Task task, const void* context);

/// Calls `f(thread, count)` on each of at most `threads` threads. `f` must not throw.
template <class F>
void in_parallel(int threads, const F& f) {
  if (threads == 1) return f(0, 1);
  run_on_team(
      threads,
      [](const void* context, int thread, int count) { (*static_cast<const F*>(context))(thread, count); },
      &f);
}

/// Where all the threads of one `in_parallel` wait for each other, any number of times. It costs a fraction
/// of ending that call and making another.
class Barrier {
 public:
  void wait(int thread, int threads);

 private:
  alignas(64) std::atomic<Index> arrivals_{0};
};

}  // namespace gradtape::detail::cpu
