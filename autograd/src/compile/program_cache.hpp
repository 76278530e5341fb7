#pragma once

#include <memory>
#include <vector>

#include "compile/program.hpp"

namespace gradtape::detail {

enum class Planning : unsigned char {
  on_repeat,       ///< planning pays only for what repeats
  at_first_sight,  ///< for a few large ops, whose program is used unless it takes more memory than they would
};

/// One thread's programs, by key. The one that has gone unused the longest makes way for a new one, unless it
/// has been used since that one last came. Otherwise a loop over more than fit would plan each anew every
/// time.
class ProgramCache {
 public:
  static constexpr std::size_t most_programs = 64;
  static constexpr std::size_t most_key_words = std::size_t{1} << 20;

  /// Runs the program for `key`. Returns false, having changed nothing, if `planning` says so or if there is
  /// not the memory to plan it and run it in one piece.
  bool try_to_run(Key key, Planning planning, std::span<const Array> buffers, std::span<const Index> offsets);

  /// The program that ran last, or null.
  [[nodiscard]] const Program* latest() const {
    return entries_.empty() ? nullptr : entries_.front().program.get();
  }

  [[nodiscard]] std::size_t size() const { return entries_.size(); }

  /// Forgets every program, and plans with these passes from now on.
  void use_passes(Passes passes) {
    entries_.clear();
    passes_ = passes;
  }
  /// Returns the one that was set before.
  Profiler* exchange_profiler(Profiler* profiler) { return std::exchange(profiler_, profiler); }

 private:
  struct Entry {
    std::uint64_t hash;
    std::vector<Index> key;
    std::unique_ptr<Program> program;  ///< null if it is not to be used
    std::uint64_t used_at = 0;
  };
  struct Sighting {
    std::uint64_t hash = 0;
    std::uint64_t time = 0;
  };

  std::uint64_t note_sighting(std::uint64_t hash);
  bool make_room(std::size_t words, std::uint64_t seen_at);
  [[nodiscard]] std::unique_ptr<Program> program_for(Key key, Planning planning) const;
  Program* find_or_plan(Key key, Planning planning);

  std::vector<Entry> entries_;  // the most recently used first
  std::array<Sighting, 256> seen_{};
  std::size_t sightings_ = 0;
  std::uint64_t clock_ = 0;  // counts the keys that have come
  Passes passes_;
  Profiler* profiler_ = nullptr;
};

}  // namespace gradtape::detail
