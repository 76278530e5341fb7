#include <iconv.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <functional>
#include <gradtape/nn/encoding.hpp>
#include <memory>
#include <numeric>

namespace gradtape::nn {

std::optional<DecodedText> to_utf8(std::string bytes, const std::string& encoding) {
  const auto bits_in_use =
      std::accumulate(bytes.begin(), bytes.end(), std::uint8_t{0}, std::bit_or<std::uint8_t>());
  // ASCII needs no second copy.
  if (bits_in_use < 0x80 && encoding == "UTF-8") return DecodedText{std::move(bytes)};

  iconv_t handle = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<std::intptr_t>(handle) == -1) return {};
  const std::unique_ptr<void, int (*)(iconv_t)> converter(handle, iconv_close);
  DecodedText decoded;
  decoded.text.reserve(bytes.size());
  char* in = bytes.data();
  for (std::size_t left = bytes.size(); left > 0 && decoded.is_whole;) {
    std::array<char, 1 << 14> chunk;
    char* out = chunk.data();
    std::size_t room = chunk.size();
    decoded.is_whole = iconv(handle, &in, &left, &out, &room) != std::size_t(-1) || errno == E2BIG;
    decoded.text.append(chunk.data(), out);
  }
  return decoded;
}

}  // namespace gradtape::nn
