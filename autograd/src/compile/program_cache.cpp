#include "compile/program_cache.hpp"

#include <algorithm>
#include <gradtape/runtime.hpp>

namespace gradtape::detail {
namespace {

std::uint64_t hash_key(Key key) {
  std::uint64_t hash = 0;
  for (const Index word : key)
    hash = (std::rotl(hash, 23) ^ static_cast<std::uint64_t>(word)) * 0x9e3779b97f4a7c15;
  return hash;
}

/// How far the memory in use rises when the kernels run one by one, each buffer being freed after its last
/// use.
std::size_t rise_unplanned(Key key) {
  Graph graph;
  graph.decode(key);
  std::vector<bool> is_used_later(graph.buffers.size());
  Index in_use = 0;  // going backwards, from 0 at the end
  Index peak = 0;
  for (auto instruction = graph.instructions.rbegin(); instruction != graph.instructions.rend();
       ++instruction) {
    for (const Use& use : graph.all_uses(*instruction)) {
      if (!use.present() || graph.buffers[use.buffer].is_held || is_used_later[use.buffer]) continue;
      is_used_later[use.buffer] = true;
      in_use += static_cast<Index>(graph.buffers[use.buffer].layout.bytes());
    }
    peak = std::max(peak, in_use);
    for (const Use& use : graph.outputs(*instruction))
      in_use -= static_cast<Index>(graph.layout(use).bytes());
  }
  return static_cast<std::size_t>(peak - in_use);
}

/// The same for a program, which takes all its memory at the start.
std::size_t rise_planned(const Plan& plan) {
  std::size_t bytes = plan.arena_bytes + plan.scratch_bytes * static_cast<std::size_t>(num_threads());
  for (std::size_t b = 0; b < plan.places.size(); ++b) {
    const Buffer& buffer = plan.graph.buffers[b];
    if (buffer.is_held && !buffer.is_argument() && plan.places[b].donor < 0) bytes += buffer.layout.bytes();
  }
  return bytes;
}

}  // namespace

/// Whether `hash` came before. Each has two places, so that two keys that take turns cannot keep evicting
/// each other.
bool ProgramCache::was_seen(std::uint64_t hash) {
  std::uint64_t* seen = &seen_[(hash >> 32) % (seen_.size() / 2) * 2];
  if (seen[0] == hash || seen[1] == hash) return true;
  seen[1] = std::exchange(seen[0], hash);
  return false;
}

std::unique_ptr<Program> ProgramCache::program_for(Key key, Planning planning) const {
  constexpr std::size_t few_bytes = std::size_t{1} << 20;
  auto program = std::make_unique<Program>(key, passes_);
  if (planning == Planning::at_first_sight)
    return rise_planned(program->plan()) < rise_unplanned(key) + few_bytes ? std::move(program) : nullptr;
  if (const std::size_t rise = rise_planned(program->plan());
      rise > 16 * few_bytes && rise > 2 * rise_unplanned(key)) {
    Passes in_order = passes_;
    in_order.hoist = false;
    auto leaner = std::make_unique<Program>(key, in_order);
    if (3 * rise_planned(leaner->plan()) < 2 * rise) program = std::move(leaner);
  }
  // The unplanned run left its blocks in the pool, and the arena now takes their place.
  if (program->plan().arena_bytes >= few_bytes) release_cached_memory();
  return program;
}

Program* ProgramCache::find_or_plan(Key key, Planning planning) {
  const auto has_key = [&](const Entry& entry) {
    return std::equal(key.begin(), key.end(), entry.key.begin(), entry.key.end());
  };
  // A loop seldom takes turns among more than a few programs, and other keys differ in length.
  const auto recent = entries_.begin() + std::min<std::ptrdiff_t>(4, std::ssize(entries_));
  auto found = std::find_if(entries_.begin(), recent, has_key);
  if (found == recent) {
    const std::uint64_t hash = hash_key(key);
    found = std::find_if(recent, entries_.end(),
                         [&](const Entry& entry) { return entry.hash == hash && has_key(entry); });
    if (found == entries_.end()) {
      if (planning == Planning::on_repeat && !was_seen(hash)) return nullptr;
      std::size_t words = key.size();
      std::size_t kept = 0;
      while (kept < std::min(entries_.size(), most_programs - 1) &&
             (words += entries_[kept].key.size()) <= most_key_words)
        ++kept;
      entries_.resize(kept);
      entries_.push_back({hash, {key.begin(), key.end()}, program_for(key, planning)});
      found = entries_.end() - 1;
    }
  }
  std::rotate(entries_.begin(), found, found + 1);
  return entries_.front().program.get();
}

bool ProgramCache::try_to_run(Key key, Planning planning, std::span<const Array> buffers,
                              std::span<const Index> offsets) {
  try {
    Program* program = find_or_plan(key, planning);
    if (program == nullptr) return false;
    program->run(buffers, offsets, profiler_);
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace gradtape::detail
