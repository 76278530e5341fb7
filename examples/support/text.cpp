#include "support/text.hpp"

#include <fstream>
#include <gradtape/creation.hpp>
#include <gradtape/nn/encoding.hpp>

#include "support/process.hpp"

namespace example {
namespace {

using gradtape::Error;

/// In UTF-8, a character is a byte and those of the form 10xxxxxx after it.
template <class F>
void for_each_character(std::string_view text, F f) {
  for (std::size_t start = 0, end = 0; start < text.size(); start = end) {
    for (++end; end < text.size() && (text[end] & 0xC0) == 0x80;) ++end;
    f(std::string(text.substr(start, end - start)));
  }
}

std::string as_text(const gradtape::Tensor& bytes) {
  const auto values = bytes.to_vector<std::uint8_t>();
  return {values.begin(), values.end()};
}

}  // namespace

std::string read_text(const std::filesystem::path& file) {
  if (is_directory(file)) throw Error(file.string() + " is a folder");
  if (!is_regular_file(file)) throw Error(file.string() + ": there is no such file");
  if (file_size(file) > 200'000'000) throw Error(file.string() + " is over 200 MB");
  std::string text(file_size(file), '\0');
  if (!std::ifstream(file, std::ios::binary).read(text.data(), std::ssize(text))) {
    throw Error(file.string() + " cannot be read");
  }
  auto decoded = gradtape::nn::to_utf8(std::move(text), "UTF-8");
  if (!decoded) throw Error("the C library's iconv cannot read UTF-8");
  text = std::move(decoded->text);
  if (!decoded->is_whole)
    throw Error(file.string() + " is not in UTF-8, at byte " + std::to_string(text.size() + 1) +
                "; save it as UTF-8");
  // What Windows adds: a byte order mark, and a carriage return before each line feed.
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  if (text.find("\r\n") != std::string::npos) std::erase(text, '\r');
  return text;
}

std::string king_james_bible() {
  const std::optional<Finished> bible = run_program({"bible", "-l0", "gen1:1-rev22:21"});
  if (!bible || !bible->succeeded) throw Error("cannot run `bible`; install bible-kjv, or give --text");
  return bible->output;
}

Alphabet::Alphabet(std::string_view text) {
  for_each_character(text, [&](const std::string& character) {
    if (codes_.try_emplace(character, size()).second) characters_.push_back(character);
    if (size() > 20'000) throw Error("the text has over 20,000 different characters");
  });
}

Alphabet::Alphabet(const gradtape::Tensor& bytes) : Alphabet(as_text(bytes)) {}

std::vector<std::int64_t> Alphabet::encode(std::string_view text) const {
  std::vector<std::int64_t> codes;
  for_each_character(text, [&](const std::string& character) {
    const auto found = codes_.find(character);
    if (found == codes_.end()) throw Error("\"" + character + "\" is not among the model's characters");
    codes.push_back(found->second);
  });
  return codes;
}

gradtape::Tensor Alphabet::bytes() const {
  std::vector<std::uint8_t> all;
  for (const std::string& character : characters_) all.insert(all.end(), character.begin(), character.end());
  return gradtape::from_vector(all, {all.size()});
}

}  // namespace example
