#include "compile/program_cache.hpp"

#include <algorithm>
#include <gradtape/runtime.hpp>

#include "compile/memory_rise.hpp"

namespace gradtape::detail {
namespace {

std::uint64_t hash_key(Key key) {
  std::uint64_t hash = 0;
  for (const Index word : key)
    hash = (std::rotl(hash, 23) ^ static_cast<std::uint64_t>(word)) * 0x9e3779b97f4a7c15;
  return hash;
}

}  // namespace

/// Returns when `hash` last came, or 0. A new one takes the place of the oldest.
std::uint64_t ProgramCache::note_sighting(std::uint64_t hash) {
  for (Sighting& seen : seen_) {
    if (seen.hash == hash) return std::exchange(seen.time, clock_);
  }
  seen_[sightings_++ % seen_.size()] = {hash, clock_};
  return 0;
}

/// For a key of so many `words`. False if that would drop a program which was used after `seen_at`.
bool ProgramCache::make_room(std::size_t words, std::uint64_t seen_at) {
  std::size_t kept = 0;
  while (kept < std::min(entries_.size(), most_programs - 1) &&
         (words += entries_[kept].key.size()) <= most_key_words)
    ++kept;
  if (kept < entries_.size() && entries_[kept].used_at > seen_at) return false;
  entries_.resize(kept);
  return true;
}

std::unique_ptr<Program> ProgramCache::program_for(Key key, Planning planning) const {
  constexpr std::size_t few_bytes = std::size_t{1} << 20;
  auto program = std::make_unique<Program>(key, passes_);
  if (planning == Planning::at_first_sight)
    return rise_planned(program->plan()) < rise_unplanned(key) + few_bytes ? std::move(program) : nullptr;
  if (const std::size_t rise = rise_planned(program->plan()); is_wasteful(rise, key)) {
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
  ++clock_;
  // A loop seldom takes turns among more than a few programs, and other keys differ in length.
  const auto recent = entries_.begin() + std::min<std::ptrdiff_t>(4, std::ssize(entries_));
  auto found = std::find_if(entries_.begin(), recent, has_key);
  if (found == recent) {
    const std::uint64_t hash = hash_key(key);
    found = std::find_if(recent, entries_.end(),
                         [&](const Entry& entry) { return entry.hash == hash && has_key(entry); });
    if (found == entries_.end()) {
      const std::uint64_t seen_at = planning == Planning::on_repeat ? note_sighting(hash) : clock_;
      if (seen_at == 0 || !make_room(key.size(), seen_at)) return nullptr;
      entries_.push_back({hash, {key.begin(), key.end()}, program_for(key, planning)});
      found = entries_.end() - 1;
    }
  }
  found->used_at = clock_;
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
