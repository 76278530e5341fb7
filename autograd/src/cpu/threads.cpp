#include "cpu/threads.hpp"

#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <gradtape/runtime.hpp>
#include <thread>

#include "core/fail.hpp"
#include "cpu/backoff.hpp"

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace gradtape::detail::cpu {
namespace {

using Clock = Backoff::Clock;
using namespace std::chrono_literals;

constexpr int most_threads = 1024;
constinit std::atomic<int> thread_limit{0};
// One team at a time: callers on other threads already use the other cores.
constinit std::atomic<bool> team_is_busy{false};

constinit Backoff backoff;
/// When the caller of the team last went back to work.
constinit Clock::time_point working_since;

/// Rounding and subnormal handling, which helpers copy from the caller to get the caller's bits.
unsigned floating_point_mode() {
#ifdef __SSE2__
  return _mm_getcsr() & ~0x3fU;
#else
  return 0;
#endif
}

void set_floating_point_mode([[maybe_unused]] unsigned mode) {
#ifdef __SSE2__
  _mm_setcsr(mode);
#endif
}

// OpenMP orders the start and the end of a region, but the thread sanitizer cannot see that. These
// two functions say it again in a way that it can.
#ifdef __SANITIZE_THREAD__
constinit std::atomic<int> handover{0};
[[gnu::noinline]] void hand_over() { handover.fetch_add(1, std::memory_order_acq_rel); }
#else
void hand_over() {}
#endif

/// The caller's own share, before and after which it waits for the others.
struct Stint {
  Clock::time_point began, ended;
};

__attribute__((no_sanitize("thread"))) Stint fork_and_join(int threads, Task task, const void* context) {
  const unsigned mode = floating_point_mode();
  Stint stint;
  hand_over();
#pragma omp parallel num_threads(threads) firstprivate(task, context, mode)
  {
    hand_over();
    const unsigned own_mode = floating_point_mode();
    if (own_mode != mode) set_floating_point_mode(mode);
    const int thread = omp_get_thread_num();
    if (thread == 0) stint.began = working_since = Clock::now();
    task(context, thread, omp_get_num_threads());
    if (thread == 0) stint.ended = Clock::now();
    if (own_mode != mode) set_floating_point_mode(own_mode);
    hand_over();
  }
  hand_over();
  return stint;
}

}  // namespace

int threads_for(double nanoseconds, Index pieces) {
  return nanoseconds < 2 * nanoseconds_per_thread ? 1 : threads_for(nanoseconds, pieces, num_threads());
}

void Barrier::wait(int thread, int threads) {
  const Index all = round_up(arrivals_.fetch_add(1, std::memory_order_acq_rel) + 1, threads);
  const auto is_open = [&] { return arrivals_.load(std::memory_order_acquire) >= all; };
  const Clock::time_point arrived = Clock::now();
  Clock::time_point now = arrived;
  for (; !is_open(); now = Clock::now()) {
    // By now the straggler may well be waiting for this core. Unlike a yield, a sleep is sure to give it up,
    // and may end on another.
    if (now - arrived > 500us) std::this_thread::sleep_for(20us);
  }
  if (thread != 0) return;
  backoff.observe(arrived - working_since, now - arrived, now);
  working_since = now;
}

void run_on_team(int threads, Task task, const void* context) {
  // A forked child has none of its parent's helpers, and OpenMP would wait for them for ever.
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { team_is_busy = true; });
  if (team_is_busy.exchange(true, std::memory_order_acquire)) return task(context, 0, 1);
  const Clock::time_point start = Clock::now();
  if (backoff.is_resting(start)) {
    task(context, 0, 1);
  } else {
    const Stint stint = fork_and_join(threads, task, context);
    const Clock::time_point joined = Clock::now();
    backoff.observe(stint.ended - working_since, (stint.began - start) + (joined - stint.ended), joined);
  }
  team_is_busy.store(false, std::memory_order_release);
}

}  // namespace gradtape::detail::cpu

namespace gradtape {

void set_num_threads(int count) {
  if (count < 1 || count > detail::cpu::most_threads) {
    detail::fail("set_num_threads: the count must be from 1 to {}, got {}", detail::cpu::most_threads, count);
  }
  detail::cpu::thread_limit = count;
}

int num_threads() {
  static const int initial = omp_get_max_threads();
  const int limit = detail::cpu::thread_limit.load(std::memory_order_relaxed);
  return limit == 0 ? initial : limit;
}

}  // namespace gradtape
