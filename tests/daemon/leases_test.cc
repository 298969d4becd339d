#include "daemon/frontends/commands/leases.h"

#include <gtest/gtest.h>

#include <future>

#include "tests/support/process.h"

namespace kiln::commands {
namespace {

constexpr Resources kOneCore = {.cores = 1, .memory_bytes = 1};

bool AtOnce() { return true; }
bool Never() { return false; }

// Returns 0 if the build would have to wait.
Leases::Id TryStart(Leases& leases, const cache::Query& command, Resources needs = kOneCore) {
  const std::optional<Leases::Id> id = leases.Claim(command, AtOnce);
  if (id && leases.Admit(*id, needs, {}, AtOnce)) return *id;
  if (id) leases.End(*id);
  return 0;
}

TEST(Leases, ACommandHasOneBuilderInEachScopeUnlessItLeavesNoResult) {
  Leases leases({.budget = {8, 8}});
  EXPECT_NE(TryStart(leases, {"key", "ours"}), 0);
  EXPECT_EQ(TryStart(leases, {"key", "ours"}), 0);
  EXPECT_NE(TryStart(leases, {"key", "theirs"}), 0);
  leases.StopMerging({"key", "ours"});
  EXPECT_NE(TryStart(leases, {"key", "ours"}), 0);
}

TEST(Leases, OneThatIsNotRenewedLapses) {
  Leases leases({.lapse = std::chrono::milliseconds(1)});
  const Leases::Id id = TryStart(leases, {"key", "scope"});
  EXPECT_TRUE(leases.AwaitEnd(id, Never));
  EXPECT_FALSE(leases.Renew(id));
  EXPECT_NE(TryStart(leases, {"key", "scope"}), 0);
}

TEST(Leases, RenewingDoesNotKeepOneForEver) {
  Leases leases({.lapse = std::chrono::hours(1), .longest = std::chrono::milliseconds(1)});
  const Leases::Id id = TryStart(leases, {"key", "scope"});
  EXPECT_TRUE(testing::Eventually([&] { return !leases.Renew(id); }));
}

TEST(Leases, TwentyBuildsKeepWithinCoresAndMemory) {
  for (const Resources budget : {Resources{3, 100}, Resources{100, 3}}) {
    Leases leases({.budget = budget});
    for (int i = 0; i < 20; ++i) TryStart(leases, {std::to_string(i), "scope"});
    EXPECT_EQ(leases.load().running, 3);
    EXPECT_NE(TryStart(leases, {"light", "scope"}, {}), 0);
    EXPECT_NE(TryStart(leases, {"too large", "idle scope"}, {1000, 1000}), 0);
  }
}

TEST(Leases, TheSmallestInLineGoesFirst) {
  Leases leases({.budget = {2, 100}, .lapse = std::chrono::hours(1)});
  TryStart(leases, {"stays", "scope"});
  const Leases::Id leaving = TryStart(leases, {"leaves", "scope"});
  const auto queue = [&](Leases::Id id, int64_t memory) {
    const int64_t before = leases.load().queued;
    auto admitted = std::async([&, id, memory] {
      return leases.Admit(id, {1, memory}, {}, Never);
    });
    EXPECT_TRUE(testing::Eventually([&] { return leases.load().queued > before; }));
    return admitted;
  };
  const Leases::Id small_id = *leases.Claim({"small", "scope"}, AtOnce);
  auto large = queue(*leases.Claim({"large", "scope"}, AtOnce), 4);
  auto small = queue(small_id, 1);
  leases.End(leaving);
  EXPECT_TRUE(small.get());
  EXPECT_EQ(leases.load().queued, 1);
  leases.End(small_id);
  EXPECT_TRUE(large.get());
}

}  // namespace
}  // namespace kiln::commands
