#pragma once

#include <array>

#include "core/kernel.hpp"

namespace gradtape::detail::cpu {

/// Links some `Upcoming` runs, in the order that they are added. Those that find no room are left out.
class UpcomingList {
 public:
  UpcomingList() {}  // NOLINT(*-member-init,modernize-use-equals-default): only `count_` links are read
  UpcomingList(const UpcomingList&) = delete;
  UpcomingList& operator=(const UpcomingList&) = delete;
  ~UpcomingList() = default;

  /// `runs` of `bytes` each, which start `stride` apart.
  void add(const std::byte* start, Index bytes, Index stride, Index runs) {
    if (count_ == links_.size() || runs <= 0) return;
    links_[count_] = {start, bytes, stride, round_up(runs, 2), nullptr};
    if (count_ > 0) links_[count_ - 1].then = &links_[count_];
    ++count_;
  }
  /// Consecutive `bytes`, in runs of at most `run_bytes`.
  void add(const std::byte* start, Index bytes, Index run_bytes) {
    const Index runs = 2 * divide_up(bytes, 2 * run_bytes);
    if (runs > 0) add(start, bytes / runs, bytes / runs, runs);
  }
  void clear() { count_ = 0; }

  /// Null if there is none.
  [[nodiscard]] Upcoming* first() { return count_ == 0 ? nullptr : links_.data(); }

 private:
  std::array<Upcoming, 9> links_;
  std::size_t count_ = 0;
};

}  // namespace gradtape::detail::cpu
