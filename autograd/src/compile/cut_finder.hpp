#pragma once

#include <algorithm>
#include <cstdint>

#include "core/kernel.hpp"

namespace gradtape::detail {

/// Says where to cut a long trace. Cut after a fixed count, each piece of a loop would start at another place
/// in its body, and need a program of its own. So it picks a landmark among the kernels, and cuts where that
/// comes round again.
class CutFinder {
 public:
  /// This bounds the time and memory of planning.
  static constexpr int most_instructions = 8192;

  [[nodiscard]] int count() const { return count_; }
  [[nodiscard]] bool is_due() const {
    return count_ >= first_cut && (recent_ == landmark_ || count_ >= most_instructions);
  }

  void note(const Kernel& kernel) {
    // Only the place within a page is the same in every run of a program.
    recent_ = 2 * recent_ + reinterpret_cast<std::uintptr_t>(&kernel) % 4096 * 0x9e3779b97f4a7c15;
    if (++count_ >= first_cut - longest_body && count_ < first_cut) landmark_ = std::min(landmark_, recent_);
  }

 private:
  static constexpr int longest_body = 2048;
  static constexpr int first_cut = most_instructions - longest_body;

  int count_ = 0;
  std::uint64_t recent_ = 0;  // a hash of the last 64 kernels
  std::uint64_t landmark_ = ~std::uint64_t{0};
};

}  // namespace gradtape::detail
