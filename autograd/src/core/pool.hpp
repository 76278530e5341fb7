#pragma once

// Each thread keeps the blocks that it frees, in size classes, and reuses them without a lock. The
// quick paths are here, so that they fold to a few instructions where the size is a constant.

#include <algorithm>
#include <array>
#include <bit>
#include <gradtape/runtime.hpp>
#include <new>
#include <span>

#if defined(__SANITIZE_ADDRESS__)
#define GRADTAPE_ADDRESS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define GRADTAPE_ADDRESS_SANITIZER
#endif
#endif

namespace gradtape::detail {

class Pool {
 public:
  static constexpr std::size_t largest_cached = std::size_t{256} << 20;

  [[gnu::always_inline]] void* take(std::size_t bytes) {
    const SizeClass size = classify(bytes);
    FreeBlock* block = size.index < classes ? free_[size.index] : nullptr;
    if (block == nullptr) return take_fresh(size);
    free_[size.index] = block->next;
    __builtin_prefetch(block->next, 1);
    use.cached -= size.bytes;
    count_in(size);
    return block;
  }

  [[gnu::always_inline]] void give_back(void* block, std::size_t bytes) noexcept {
    const SizeClass size = classify(bytes);
    use.in_use -= static_cast<std::ptrdiff_t>(size.bytes);
    if (!caches || size.index >= classes || use.cached + size.bytes > budget_ + workspace_.size())
      return free_block(block, size.bytes);
    free_[size.index] = new (block) FreeBlock{free_[size.index], size.bytes};
    use.cached += size.bytes;
  }

  /// For memory that each step of a loop needs again. The latest such block is cached however large it is.
  std::span<std::byte> take_workspace(std::size_t bytes);
  void give_back_workspace(std::span<std::byte> block) noexcept;

  /// Gives cached blocks back to the system: all, or those of the classes that were not wanted lately.
  void release(bool only_idle) noexcept;

  MemoryUse use;

 private:
#ifdef GRADTAPE_ADDRESS_SANITIZER
  static constexpr bool caches = false;  // so that the sanitizer sees each block's life
#else
  static constexpr bool caches = true;
#endif
  static constexpr std::size_t classes = 160;  // up to `largest_cached`
  /// A class that this many allocations in a row have passed by is idle.
  static constexpr unsigned patience = 1U << 17;

  struct SizeClass {
    std::size_t index;
    std::size_t bytes;
  };
  struct FreeBlock {
    FreeBlock* next;
    std::size_t bytes;
  };

  /// Whole cache lines for small blocks, and then eight classes to each doubling.
  static constexpr SizeClass classify(std::size_t bytes) {
    if (bytes <= 512) {
      const std::size_t lines = bytes == 0 ? 1 : (bytes + 63) / 64;
      return {lines - 1, lines * 64};
    }
    const auto shift = static_cast<std::size_t>(std::bit_width(bytes - 1)) - 4;
    const std::size_t steps = ((bytes - 1) >> shift) + 1;
    return {(shift - 6) * 8 + steps - 1, steps << shift};
  }

  [[gnu::always_inline]] void count_in(SizeClass size) {
    use.in_use += static_cast<std::ptrdiff_t>(size.bytes);
    use.peak = std::max(use.peak, use.in_use);
    if (size.index < classes) wanted_[size.index] = true;
    if (++clock_ % patience == 0) release(/*only_idle=*/true);
  }

  void* take_fresh(SizeClass size);
  /// Gives the blocks of one class back to the system, while more than `most_cached` bytes are cached.
  void evict(std::size_t index, std::size_t most_cached) noexcept;
  void drop_workspace() noexcept;
  static void free_block(void* block, std::size_t bytes) noexcept;

  std::size_t budget_ = 0;  // for cached bytes; 0 before the thread's first allocation and after its end
  unsigned clock_ = 0;
  bool started_ = false;
  std::array<FreeBlock*, classes> free_{};
  std::array<bool, classes> wanted_{};
  std::span<std::byte> workspace_;  // larger than `largest_cached`, or empty
  bool workspace_is_wanted_ = false;
};

inline constinit thread_local Pool pool;

}  // namespace gradtape::detail
