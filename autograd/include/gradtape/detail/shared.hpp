#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#if __has_include(<sys/single_threaded.h>)
#include <sys/single_threaded.h>
#endif

namespace gradtape::detail {

/// True until the process starts a second thread. Counts and locks then need no atomic
/// instruction, which would cost as much as a small op's arithmetic.
inline bool single_threaded() {
#if __has_include(<sys/single_threaded.h>)
  return __libc_single_threaded != 0;
#else
  return false;
#endif
}

/// The base of an object that counts its owners.
class Counted {
 public:
  [[nodiscard]] std::int64_t owners() const { return owners_.load(std::memory_order_acquire); }

  /// `is_unseen` vouches that no other thread can reach it yet.
  void retain(bool is_unseen = false) {
    if (is_unseen || single_threaded()) {
      owners_.store(owners() + 1, std::memory_order_relaxed);
    } else {
      owners_.fetch_add(1, std::memory_order_relaxed);
    }
  }

  /// Returns whether the caller was the last owner.
  [[nodiscard]] bool release() {
    const std::int64_t count = owners();
    if (count == 1) return true;
    if (!single_threaded()) return owners_.fetch_sub(1, std::memory_order_acq_rel) == 1;
    owners_.store(count - 1, std::memory_order_relaxed);
    return false;
  }

 private:
  std::atomic<std::int64_t> owners_{1};
};

/// Shared ownership of a `T` derived from `Counted`, which may be incomplete where it is copied.
template <class T, void (*Destroy)(Counted*) noexcept>
class Shared {
 public:
  constexpr Shared() = default;
  /// Takes over the count that a new object starts with.
  explicit Shared(T* fresh) : object_(fresh) {}
  Shared(const Shared& other) : object_(other.object_) {
    if (object_ != nullptr) object_->retain();
  }
  Shared(Shared&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Shared& operator=(Shared other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Shared() {
    if (object_ != nullptr && object_->release()) Destroy(object_);
  }

  [[nodiscard]] T* get() const { return static_cast<T*>(object_); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  Counted* object_ = nullptr;
};

}  // namespace gradtape::detail
