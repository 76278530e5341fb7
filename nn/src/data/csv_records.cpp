#include "data/csv_records.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <gradtape/nn/encoding.hpp>

namespace gradtape::nn::csv {
namespace {

bool is_line_end(char c) { return c == '\n' || c == '\r'; }

/// "\n", "\r\n" and "\r" each count once.
std::size_t count_line_ends(std::string_view text) {
  std::size_t count = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (is_line_end(text[i]) && !text.substr(i).starts_with("\r\n")) ++count;
  }
  return count;
}

std::string_view trimmed(std::string_view cell) {
  const auto solid = [](char c) { return c > ' ' && c <= '~'; };
  if (cell.empty() || (solid(cell.front()) && solid(cell.back()))) return cell;
  for (std::size_t before = 0; before != cell.size();) {
    before = cell.size();
    for (const std::string_view space : {" ", "\t", "\u00A0", "\u3000"}) {
      if (cell.starts_with(space)) cell.remove_prefix(space.size());
      if (cell.ends_with(space)) cell.remove_suffix(space.size());
    }
  }
  return cell;
}

std::string decode_or_refuse(const InputFile& file, std::string bytes, const std::string& encoding) {
  std::optional<DecodedText> decoded = to_utf8(std::move(bytes), encoding);
  if (!decoded) file.fail(fmt::format("the encoding \"{}\" is unknown", encoding));
  if (!decoded->is_whole) {
    file.fail(
        fmt::format("line {} is not {} text; save the file as CSV in UTF-8, or set `encoding`, "
                    "such as to \"windows-1252\"",
                    count_line_ends(decoded->text) + 1, encoding));
  }
  return std::move(decoded->text);
}

}  // namespace

std::string read_text(InputFile& file, std::string encoding) {
  std::string text = file.read_rest(most_bytes);
  if (encoding.empty()) {
    encoding = text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ? "UTF-16" : "UTF-8";
  }
  text = decode_or_refuse(file, std::move(text), encoding);
  if (const std::string_view mark = "\uFEFF"; text.starts_with(mark)) text.erase(0, mark.size());
  if (const std::size_t nul = text.find('\0'); nul != std::string::npos) {
    file.fail(
        fmt::format("line {} has a NUL byte, which text does not; for UTF-16 without a byte-order "
                    "mark, set `encoding` to \"UTF-16LE\"",
                    count_line_ends(std::string_view(text).substr(0, nul)) + 1));
  }
  return text;
}

std::size_t Record::length() const {
  std::size_t length = cells.size();
  while (length > 0 && cells[length - 1].empty()) --length;
  return length;
}

std::string unescaped(std::string_view cell) {
  std::string text;
  for (std::size_t pair = 0; (pair = cell.find("\"\"")) != std::string_view::npos;) {
    text += cell.substr(0, pair + 1);
    cell.remove_prefix(pair + 2);
  }
  return text.append(cell);
}

bool Records::next(Record& record) {
  while (!rest_.empty()) {
    read_record(record);
    if (record.length() > 0 || !record.fault.empty()) return true;
  }
  return false;
}

void Records::skip_line() {
  rest_.remove_prefix(std::find_if(rest_.begin(), rest_.end(), is_line_end) - rest_.begin());
  rest_.remove_prefix(rest_.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, rest_.size()));
  ++line_;
}

void Records::read_record(Record& record) {
  record.line = line_;
  record.cells.clear();
  record.fault = {};
  while (record.cells.size() < most_columns) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    record.cells.push_back(trimmed(rest_.starts_with('"') ? quoted_cell(record) : plain_cell()));
    if (!rest_.starts_with(separator_)) return skip_line();
    rest_.remove_prefix(1);
  }
  record.fault = "it has more cells than the limit of 100,000";
  skip_line();
}

std::string_view Records::plain_cell() {
  const auto ends_cell = [separator = separator_](char c) { return c == separator || is_line_end(c); };
  const std::string_view cell(rest_.begin(), std::find_if(rest_.begin(), rest_.end(), ends_cell));
  rest_.remove_prefix(cell.size());
  return cell;
}

std::string_view Records::quoted_cell(Record& record) {
  std::size_t close = rest_.find('"', 1);
  while (close != std::string_view::npos && rest_.substr(close).starts_with("\"\"")) {
    close = rest_.find('"', close + 2);
  }
  if (close == std::string_view::npos) {
    record.fault = "a quote is never closed";
    return plain_cell();
  }
  const std::string_view cell = rest_.substr(1, close - 1);
  line_ += count_line_ends(cell);
  rest_.remove_prefix(close + 1);
  if (!trimmed(plain_cell()).empty()) record.fault = "there is text after a closing quote";
  return cell;
}

}  // namespace gradtape::nn::csv
