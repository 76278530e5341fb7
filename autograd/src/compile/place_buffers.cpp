// The memory pass: gives each buffer the smallest home that its lifetime allows.

#include <algorithm>
#include <map>

#include "compile/plan.hpp"
#include "core/block.hpp"
#include "cpu/tiles.hpp"

namespace gradtape::detail {
namespace {

/// Hands out offsets in a stretch of memory, each in the smallest gap that fits.
class Ledger {
 public:
  std::size_t take(std::size_t bytes) {
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    // If none fits, the memory grows, from the gap at its end if there is one.
    if (best == gaps_.end() && !gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == extent_)
      --best;
    const auto [offset, size] =
        best == gaps_.end() ? std::pair<const std::size_t, std::size_t>{extent_, 0} : *best;
    gaps_.erase(offset);
    if (size > bytes) gaps_[offset + bytes] = size - bytes;
    extent_ = std::max(extent_, offset + bytes);
    return offset;
  }

  void give_back(std::size_t offset, std::size_t bytes) {
    if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
      bytes += next->second;
      gaps_.erase(next);
    }
    const auto after = gaps_.lower_bound(offset);
    if (after != gaps_.begin() && std::prev(after)->first + std::prev(after)->second == offset) {
      std::prev(after)->second += bytes;
    } else {
      gaps_[offset] = bytes;
    }
  }

  [[nodiscard]] std::size_t extent() const { return extent_; }

 private:
  std::map<std::size_t, std::size_t> gaps_;  // from offset to size
  std::size_t extent_ = 0;
};

/// Hands out offsets too, but reuses a place only for its own size, the latest first. Threads divide buffers
/// of one size alike, so each then writes over lines that its own cache holds, instead of taking them from
/// another core's.
class Shelves {
 public:
  std::size_t take(std::size_t bytes) {
    std::vector<std::size_t>& free = free_[bytes];
    if (free.empty()) return std::exchange(extent_, extent_ + bytes);
    const std::size_t offset = free.back();
    free.pop_back();
    return offset;
  }
  void give_back(std::size_t offset, std::size_t bytes) { free_[bytes].push_back(offset); }
  [[nodiscard]] std::size_t extent() const { return extent_; }

 private:
  std::map<std::size_t, std::vector<std::size_t>> free_;  // by size
  std::size_t extent_ = 0;
};

/// When an instruction runs. A stage is one kernel, or a run of pointwise ones over the same tiles.
struct Moment {
  int phase = -1;
  int group = -1;
  int stage = -1;
  int step = -1;
};

struct Lifetime {
  Moment first;
  Moment last;
  bool is_only_streamed = true;  ///< read only by pointwise loops, element for element
  bool is_sliced = false;        ///< read at an offset that only a run knows
};

std::vector<Lifetime> find_lifetimes(const Plan& plan) {
  const Graph& graph = plan.graph;
  std::vector<Lifetime> lifetimes(graph.buffers.size());
  Moment now;
  for (const Group& group : plan.groups) {
    now.phase = group.phase;
    ++now.group;
    int previous = -1;
    for (const int i : group.instructions) {
      ++now.step;
      if (previous < 0 || !plan.share_tiles(previous, i)) ++now.stage;
      previous = i;
      const Instruction& instruction = graph.instructions[i];
      for (int k = 0; k < instruction.inputs; ++k) {
        const Use& use = graph.inputs(instruction)[k];
        if (!use.present()) continue;
        lifetimes[use.buffer].last = now;
        lifetimes[use.buffer].is_sliced |= use.offset >= 0;
        lifetimes[use.buffer].is_only_streamed &=
            plan.aligned_rows(i, k) == graph.buffers[use.buffer].layout.size;
      }
      for (const Use& use : graph.outputs(instruction))
        lifetimes[use.buffer] = {now, now, instruction.kernel->is_pointwise()};
    }
  }
  return lifetimes;
}

/// A buffer's need for memory: its bytes, from one time to another, both included.
struct Claim {
  int buffer;
  std::size_t bytes;
  int begin;
  int end;
};

/// Sets the offsets, from `base` on, and returns the bytes that they span.
template <class Book = Ledger>
std::size_t settle_claims(std::vector<Claim> claims, bool share, std::size_t base,
                          std::vector<Place>& places) {
  std::stable_sort(claims.begin(), claims.end(),
                   [](const Claim& a, const Claim& b) { return a.begin < b.begin; });
  Book ledger;
  std::multimap<int, Claim> living;
  for (Claim& claim : claims) {
    for (; share && !living.empty() && living.begin()->first < claim.begin; living.erase(living.begin())) {
      const Claim& ended = living.begin()->second;
      ledger.give_back(places[ended.buffer].offset - base, ended.bytes);
    }
    // One spare line keeps buffers whose sizes are powers of two out of each other's cache sets.
    claim.bytes = whole_lines(claim.bytes) + 64;
    places[claim.buffer].offset = base + ledger.take(claim.bytes);
    living.emplace(claim.end, claim);
  }
  return ledger.extent();
}

}  // namespace

void place_buffers(Plan& plan, bool share) {
  const std::vector<Lifetime> lifetimes = find_lifetimes(plan);
  plan.places.resize(lifetimes.size());
  std::vector<Claim> arena;
  std::vector<Claim> rows;
  std::vector<Claim> tiles;
  std::vector<int> last_stages(plan.groups.size());
  for (const Lifetime& lifetime : lifetimes) {
    if (const Moment& made = lifetime.first; made.group >= 0)
      last_stages[made.group] = std::max(last_stages[made.group], made.stage);
  }
  for (int b = 0; b < std::ssize(lifetimes); ++b) {
    const Buffer& buffer = plan.graph.buffers[b];
    const auto& [first, last, is_only_streamed, is_sliced] = lifetimes[b];
    const std::size_t bytes = buffer.layout.bytes();
    Place::Kind& kind = plan.places[b].kind;
    if (buffer.is_argument() || buffer.is_held) {
      kind = Place::own;
    } else if (first.group < 0) {
      kind = Place::nowhere;
    } else if (plan.groups[first.group].is_repeated) {
      kind = Place::copies;
      // Its last reader comes round again, for each few rows.
      rows.push_back({b, bytes, first.stage, last_stages[last.group]});
    } else if (first.group != last.group || is_sliced || !plan.work[buffer.producer].row_outputs ||
               bytes == 0) {
      kind = Place::arena;
      arena.push_back({b, bytes, first.phase, last.phase});
    } else if (first.stage == last.stage && is_only_streamed) {
      kind = Place::tile;
      tiles.push_back({b, std::min(bytes, cpu::tile_bytes), first.step, last.step});
    } else {
      const Group& group = plan.groups[first.group];
      kind = Place::rows;
      rows.push_back({b, bytes / static_cast<std::size_t>(group.rows) * static_cast<std::size_t>(group.tile),
                      first.stage, last.stage});
    }
  }
  const std::size_t tightest = settle_claims(arena, share, 0, plan.places);
  plan.arena_bytes = settle_claims<Shelves>(arena, share, 0, plan.places);
  if (plan.arena_bytes > tightest + tightest / 4)
    plan.arena_bytes = settle_claims(arena, share, 0, plan.places);
  plan.scratch_bytes = settle_claims(std::move(tiles), share, 0, plan.places);
  plan.scratch_bytes += settle_claims(std::move(rows), share, plan.scratch_bytes, plan.places);
}

}  // namespace gradtape::detail
