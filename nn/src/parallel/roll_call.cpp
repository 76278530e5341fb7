// How ranks keep in step, and hear of each other's failures.

#include <algorithm>
#include <array>
#include <gradtape/nn/ranks.hpp>

#include "checks/arguments.hpp"
#include "parallel/signature.hpp"

namespace gradtape::nn {
namespace {

/// The line of `text` that has the character at `position`.
std::string_view line_at(std::string_view text, std::size_t position) {
  const std::size_t start = text.substr(0, position).rfind('\n') + 1;
  return text.substr(start, text.find('\n', position) - start);
}

}  // namespace

Ranks::Share Ranks::share(std::int64_t count, std::int64_t least) const {
  checks::not_negative("share", "the count", count);
  const std::int64_t takers =
      std::clamp<std::int64_t>(count / checks::positive("share", "least", least), 1, size_);
  const auto edge = [&](std::int64_t rank) {
    return std::min(rank, takers) * (count / takers) + std::min(rank, count % takers);
  };
  return {edge(rank_), edge(rank_ + 1)};
}

Ranks::Roll Ranks::meet(const char* call, std::uint64_t signature, bool raised) {
  for (const char letter : std::string_view(call)) signature = parallel::signed_with(signature, letter);
  const auto own = static_cast<std::int64_t>(signature);
  Roll roll{.call = own, .inverse = ~own, .raised = raised ? mark() : 0, .ended = ended_};
  if (!has_ended()) take_largest(roll);
  ended_ = roll.ended;
  if (has_ended())
    throw RankError(fmt::format("rank {} has ended, but the others still need it", size_ - ended_));
  if (roll.failed != 0) {
    throw RankError(fmt::format("rank {} failed: {}", size_ - roll.failed, hear_reason(roll, "")));
  }
  if (roll.call != ~roll.inverse) {
    throw RankError(fmt::format(
        "{}: the ranks made different calls, or passed tensors that differ in number, shape or dtype", call));
  }
  return roll;
}

void Ranks::report_failure(std::string_view reason) {
  if (has_ended()) return;
  Roll roll{.failed = mark()};
  take_largest(roll);
  ended_ = roll.ended;
  if (!has_ended()) (void)hear_reason(roll, reason);
}

std::string Ranks::hear_reason(const Roll& roll, std::string_view own) {
  std::array<char, 1024> reason{};  // not on the heap, whose exhaustion may be the reason
  own.copy(reason.data(), reason.size() - 1);
  copy_from(static_cast<int>(size_ - roll.failed), std::as_writable_bytes(std::span(reason)));
  return reason.data();
}

std::optional<int> Ranks::first_with(bool condition) {
  if (size_ == 1) return condition ? std::optional(0) : std::nullopt;
  const Roll roll = meet("any", 0, condition);
  if (roll.raised == 0) return {};
  return static_cast<int>(size_ - roll.raised);
}

void Ranks::barrier() { meet("barrier", 0); }

void Ranks::agree(std::string_view problem, std::string_view text) {
  const std::string first = broadcast_text(text);
  const std::optional<int> rank = first_with(text != first);
  if (!rank) return;
  const std::string other = broadcast_text(text, *rank);
  const auto position = static_cast<std::size_t>(
      std::mismatch(first.begin(), first.end(), other.begin(), other.end()).first - first.begin());
  throw RankError(fmt::format(R"({}: rank 0 has "{}" where rank {} has "{}")", problem,
                              line_at(first, position), *rank, line_at(other, position)));
}

}  // namespace gradtape::nn
