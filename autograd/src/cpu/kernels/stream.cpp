// A copy whose stores bypass the cache. Other threads may not see them until `finish_streaming`.

#include <algorithm>

#include "cpu/kernels/families.hpp"
#include "cpu/kernels/vec.hpp"

namespace gradtape::detail::cpu {
namespace {

void stream_bytes(const std::byte* from, std::byte* to, std::size_t bytes) {
#ifdef GRADTAPE_X86
  const std::byte* const end = from + bytes;
  // The ends are streamed too, a word at a time: one ordinary store would hold up all that follow it, until
  // its line has been read.
  const auto stream_words = [&](const std::byte* last) {
    if (reinterpret_cast<std::uintptr_t>(to) % sizeof(int) == 0) {
      for (int word = 0; last - from >= 4; from += sizeof word, to += sizeof word) {
        std::memcpy(&word, from, sizeof word);
        _mm_stream_si32(reinterpret_cast<int*>(to), word);
      }
    }
    while (from != last) *to++ = *from++;
  };
  stream_words(from + std::min<std::size_t>(bytes, -reinterpret_cast<std::uintptr_t>(to) % vector_bytes));
  for (; end - from >= vector_bytes; from += vector_bytes, to += vector_bytes) {
    GRADTAPE_X86(stream_ps)
    (reinterpret_cast<float*>(to), Vec<float>::load(reinterpret_cast<const float*>(from)).raw);
  }
  stream_words(end);
#else
  std::memcpy(to, from, bytes);
#endif
}

template <std::size_t Width>
void stream_loop(const std::byte* const* in, unsigned /*scalars*/, std::byte* out, Index count) {
  stream_bytes(in[0], out, Width * static_cast<std::size_t>(count));
}

constexpr std::array stream_kernels{
    Kernel{.name = "stream",
           .loops = {stream_loop<1>, stream_loop<1>, stream_loop<8>, stream_loop<4>, stream_loop<8>}}};

}  // namespace

extern constinit Family stream_family{stream_kernels};

}  // namespace gradtape::detail::cpu
