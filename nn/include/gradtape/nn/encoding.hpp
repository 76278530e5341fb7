#pragma once

// Text from outside, in whatever encoding it came.

#include <optional>
#include <string>

namespace gradtape::nn {

struct DecodedText {
  std::string text;      ///< in UTF-8, up to the first byte that is not valid
  bool is_whole = true;  ///< whether all were valid
};

/// Converts `bytes` from `encoding`, by the name that iconv has for it. Nothing if it has no such name.
[[nodiscard]] std::optional<DecodedText> to_utf8(std::string bytes, const std::string& encoding);

}  // namespace gradtape::nn
