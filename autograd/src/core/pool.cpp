#include "core/pool.hpp"

#include <gradtape/detail/pool_allocator.hpp>
#include <memory>
#include <utility>

#include "core/fail.hpp"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace gradtape::detail {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;
constexpr std::size_t largest_possible = std::size_t{1} << 40;
// What a thread may keep beyond the most that it has used itself. It bounds a thread that only frees.
constexpr std::size_t spare_bytes = std::size_t{4} << 20;

std::align_val_t alignment_for(std::size_t bytes) {
  return std::align_val_t{bytes >= 2 * huge_page ? huge_page : 64};
}

/// glibc cannot serve an aligned request from a freed block of the same size, so its heap would grow as sizes
/// come and go. These blocks are aligned here instead, and the byte before each says by how much.
bool is_aligned_by_hand([[maybe_unused]] std::size_t bytes) {
#ifdef GRADTAPE_ADDRESS_SANITIZER
  return false;  // so that it sees each block's true ends
#else
  return bytes >= 4096 && bytes < 2 * huge_page;
#endif
}

void* try_to_allocate(std::size_t bytes) {
  if (bytes > largest_possible) return nullptr;
  if (!is_aligned_by_hand(bytes)) return ::operator new(bytes, alignment_for(bytes), std::nothrow);
  auto* start = static_cast<std::uint8_t*>(::operator new(bytes + 64, std::nothrow));
  if (start == nullptr) return nullptr;
  const auto skipped = static_cast<std::uint8_t>(64 - reinterpret_cast<std::uintptr_t>(start) % 64);
  start[skipped - 1] = skipped;
  return start + skipped;
}

/// `free` may keep a block's pages, and glibc seldom finds an aligned one of its own again. So a loop that
/// needs a large block now and then would grow, unless the pages go back first.
void drop_pages([[maybe_unused]] void* block, [[maybe_unused]] std::size_t bytes) noexcept {
#ifdef __linux__
  constexpr std::size_t stride = std::size_t{64} << 10;  // a whole number of pages on any machine
  if (bytes < 2 * stride || std::align(stride, stride, block, bytes) == nullptr) return;
  madvise(block, bytes / stride * stride, MADV_DONTNEED);
#endif
}

}  // namespace

void Pool::free_block(void* block, std::size_t bytes) noexcept {
  if (!is_aligned_by_hand(bytes)) return ::operator delete(block, alignment_for(bytes));
  auto* data = static_cast<std::uint8_t*>(block);
  ::operator delete(data - data[-1]);
}

void Pool::drop_workspace() noexcept {
  const std::span<std::byte> block = std::exchange(workspace_, {});
  use.cached -= block.size();
  if (!block.empty()) free_block(block.data(), block.size());
}

std::span<std::byte> Pool::take_workspace(std::size_t bytes) {
  if (bytes <= largest_cached) return {static_cast<std::byte*>(take(bytes)), bytes};
  workspace_is_wanted_ = true;
  const SizeClass size = classify(std::max(bytes, workspace_.size()));
  if (size.bytes > workspace_.size()) {
    drop_workspace();
    return {static_cast<std::byte*>(take_fresh(size)), size.bytes};
  }
  const std::span<std::byte> block = std::exchange(workspace_, {});
  use.cached -= block.size();
  count_in(size);
  return block;
}

void Pool::give_back_workspace(std::span<std::byte> block) noexcept {
  if (!caches || budget_ == 0 || block.size() <= largest_cached) return give_back(block.data(), block.size());
  drop_workspace();
  workspace_ = block;
  use.in_use -= std::ssize(block);
  use.cached += block.size();
}

/// A small block that only makes room keeps its pages: the next size will take them over, without a fault for
/// each.
void Pool::evict(std::size_t index, std::size_t most_cached) noexcept {
  while (free_[index] != nullptr && use.cached > most_cached) {
    FreeBlock* block = std::exchange(free_[index], free_[index]->next);
    const std::size_t bytes = block->bytes;
    use.cached -= bytes;
    if (most_cached == 0 || bytes >= 2 * huge_page) drop_pages(block, bytes);
    free_block(block, bytes);
  }
}

void Pool::release(bool only_idle) noexcept {
  if (!std::exchange(workspace_is_wanted_, false) || !only_idle) drop_workspace();
  for (std::size_t index = 0; index < classes; ++index) {
    if (std::exchange(wanted_[index], false) && only_idle) continue;
    evict(index, 0);
  }
}

void* Pool::take_fresh(SizeClass size) {
  static_assert(classify(largest_cached).index + 1 == classes);
  struct Closer {
    ~Closer() {
      pool.release(/*only_idle=*/false);
      pool.budget_ = 0;
    }
  };
  if (!std::exchange(started_, true)) {
    thread_local const Closer closer;
    budget_ = spare_bytes;
  }
  void* block = try_to_allocate(size.bytes);
  if (block == nullptr && use.cached > 0) {
    release(/*only_idle=*/false);
    block = try_to_allocate(size.bytes);
  }
  if (block == nullptr) fail("out of memory: could not allocate {} bytes", size.bytes);
#ifdef __linux__
  // Fewer page faults and TLB misses. It is only advice, so failure does not matter.
  if (size.bytes >= 2 * huge_page) madvise(block, size.bytes / huge_page * huge_page, MADV_HUGEPAGE);
#endif
  count_in(size);
  if (budget_ != 0 && size.index < classes) {
    const auto in_use = static_cast<std::size_t>(std::max<std::ptrdiff_t>(use.in_use, 0));
    budget_ = std::clamp(2 * in_use + spare_bytes, budget_, 8 * largest_cached);
    // Large blocks of other sizes make room, or those now in use could never be kept. The clock picks the
    // first to go, so that sizes which are not asked for any more leave in the end.
    constexpr std::size_t first_large = classify(huge_page / 8).index;
    const std::size_t room = budget_ - std::min(in_use, budget_ / 2);
    for (std::size_t turn = 0; size.index >= first_large && turn < classes - first_large; ++turn)
      evict(first_large + (clock_ + turn) % (classes - first_large), room + workspace_.size());
  }
  return block;
}

void* allocate(std::size_t bytes) { return pool.take(std::min(bytes, std::size_t{1} << 63)); }

void deallocate(void* block, std::size_t bytes) noexcept { pool.give_back(block, bytes); }

}  // namespace gradtape::detail

namespace gradtape {

MemoryUse memory_use() { return detail::pool.use; }

void reset_peak_memory() { detail::pool.use.peak = detail::pool.use.in_use; }

void release_cached_memory() { detail::pool.release(/*only_idle=*/false); }

}  // namespace gradtape
