#pragma once

#include <algorithm>
#include <chrono>

namespace gradtape::detail::cpu {

/// OpenMP's threads spin while they wait for each other, which is ruinous once other programs want
/// the same cores. A long wait for a straggler is the sign of that. After repeated signs the caller
/// works alone, for twice as long each time. Results do not depend on the thread count.
class Backoff {
 public:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] bool is_resting(Clock::time_point now) const { return now < resting_until_; }

  void observe(Clock::duration worked, Clock::duration waited, Clock::time_point now) {
    using namespace std::chrono_literals;
    // A program that has begun with a team ends with it, and its later waits are no news.
    if (waited < 1ms || waited < 2 * worked || is_resting(now)) return;
    // Time lost to stragglers is forgiven at a tenth of the time that passes.
    debt_ = std::max<Clock::duration>(debt_ - (now - last_sign_) / 10, 0ms) + waited;
    last_sign_ = now;
    if (debt_ < 10ms) return;
    rest_ = now - resting_until_ < 200ms ? std::min<Clock::duration>(2 * rest_, 1600ms) : 50ms;
    resting_until_ = last_sign_ = now + rest_;
    debt_ = 8ms;
  }

 private:
  Clock::time_point resting_until_;
  Clock::time_point last_sign_;
  Clock::duration debt_{};
  Clock::duration rest_ = std::chrono::milliseconds(50);
};

}  // namespace gradtape::detail::cpu
