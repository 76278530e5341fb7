// When threads give way to other programs, on a clock that the test turns.

#include "cpu/backoff.hpp"

#include "testing.hpp"

namespace gradtape::testing {
namespace {

using namespace std::chrono_literals;
using detail::cpu::Backoff;

/// A caller whose team takes turns at some work, and then keeps it waiting.
struct Team {
  void take_turn(Backoff::Clock::duration worked, Backoff::Clock::duration waited) {
    now += worked + waited;
    backoff.observe(worked, waited, now);
  }
  /// Passes the time until the team may run again, and returns it in milliseconds.
  int rest() {
    int milliseconds = 0;
    for (; backoff.is_resting(now); now += 1ms) ++milliseconds;
    return milliseconds;
  }

  Backoff backoff;
  Backoff::Clock::time_point now{1h};
};

TEST_CASE("threads keep working through short waits, uneven shares and a rare long wait") {
  Team team;
  for (int turn = 0; turn < 1000; ++turn) {
    team.take_turn(20us, 900us);
    team.take_turn(10ms, 15ms);
    if (turn % 4 == 0) team.take_turn(20us, 8ms);
    REQUIRE(team.rest() == 0);
  }
}

TEST_CASE("threads rest for twice as long each time that the cores are still shared, and then forget it") {
  Team team;
  team.take_turn(20us, 8ms);
  for (const int expected : {50, 100, 200, 400, 800, 1600, 1600}) {
    team.take_turn(20us, 4ms);
    CHECK(team.rest() == expected);
  }
  team.take_turn(1s, 0ms);
  team.take_turn(20us, 12ms);
  CHECK(team.rest() == 50);
}

TEST_CASE("the later waits of a program that has begun do not lengthen a rest") {
  Team team;
  for (int phase = 0; phase < 4; ++phase) team.take_turn(0us, 12ms);
  CHECK(team.rest() == 50 - 3 * 12);
}

}  // namespace
}  // namespace gradtape::testing
