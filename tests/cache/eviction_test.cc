#include "tests/cache/common.h"

namespace kiln::cache {
namespace {

// A store with room for ten kernels of the usual size.
class Eviction : public ::testing::Test {
 protected:
  static constexpr size_t kUsualBytes = 10'000;

  bool Put(const std::string& key, const Claim& claim = {}, size_t bytes = kUsualBytes) {
    return Must(store_->Put(SampleArtifact(key, bytes), Store::Origin::kLocal, claim));
  }

  void Flood(const std::string& prefix, Owner owner, int count) {
    for (int i = 0; i < count; ++i) EXPECT_TRUE(Put(prefix + std::to_string(i), {owner}));
  }

  // The first letter of each key, oldest entry first.
  std::string Initials() {
    const v1::ListResponse page = Must(store_->List({}));
    std::string initials;
    for (const auto& entry : page.entries()) initials += entry.metadata().source_key()[0];
    return initials;
  }

  void ShiftUses(int64_t seconds) {
    Must(store_.database().Transact([&](sql::Connection& sql) {
      return sql.Run("UPDATE entries SET last_used_us = last_used_us + ? * 1000000", {seconds});
    }));
    store_.Open();
  }

  TestStore store_{kUsualBytes * 21 / 2};
};

TEST_F(Eviction, AUsersFloodTakesFreeRoomAndThenOnlyItsOwn) {
  Flood("k", kBuiltIn, 3);
  Flood("a", 1000, 2);
  Flood("b", 1001, 30);
  EXPECT_EQ(Initials(), "kkkaabbbbb");
}

TEST_F(Eviction, BuiltInKernelsAndEachUserCanAlwaysClaimTheirShare) {
  Flood("a", 1000, 10);
  Flood("k", kBuiltIn, 30);
  Flood("b", 1001, 30);
  EXPECT_EQ(Initials(), "aakkkkkbbb");
}

TEST_F(Eviction, PinsCountForNoSide) {
  for (int i = 0; i < 6; ++i) Must(store_->SetPinned("p" + std::to_string(i), true));
  Flood("p", kBuiltIn, 6);
  Flood("a", 1000, 4);
  Flood("k", kBuiltIn, 5);
  EXPECT_EQ(Initials(), "ppppppaakk");
}

TEST_F(Eviction, AnEntryThatCannotStayEvictsNothing) {
  Flood("k", kBuiltIn, 4);
  Flood("a", 1000, 4);
  EXPECT_FALSE(Put("larger than the cap", {}, 11 * kUsualBytes));
  EXPECT_FALSE(Put("larger than a share", {1000}, 7 * kUsualBytes));
  EXPECT_EQ(Initials(), "kkkkaaaa");
  EXPECT_THAT(store_->Problem(Must(store_->GetTotals())), HasSubstr("--max-cache-size"));
  EXPECT_EQ(Must(store_->Verify()).damaged_size(), 0);
}

TEST_F(Eviction, AReplayDisplacesOnlyWhatWasUsedBeforeIt) {
  const int64_t long_ago = store_.database().Tick();
  Flood("a", 1000, 1);
  const int64_t lately = store_.database().Tick();
  Flood("h", 1000, 9);
  EXPECT_FALSE(Put("cold", {1000, long_ago}));
  EXPECT_FALSE(Put("double", {1000, lately}, 2 * kUsualBytes));
  EXPECT_TRUE(Put("warm", {1000, lately}));
  EXPECT_EQ(Initials(), "hhhhhhhhhw");
  EXPECT_EQ(store_->Problem(Must(store_->GetTotals())), "");

  Must(store_->SetPinned("pinned", true));
  EXPECT_TRUE(Put("pinned", {1000, long_ago}));
  EXPECT_EQ(Initials(), "hhhhhhhhhp");
}

TEST_F(Eviction, UsesFromAClockThatWasAheadKeepTheirOrderAndAge) {
  Flood("a", kBuiltIn, 10);
  ShiftUses(86'400);
  store_.Cubin("a0");
  Flood("n", kBuiltIn, 2);
  EXPECT_NE(store_.Cubin("a0"), "");
  EXPECT_EQ(store_.Cubin("a1") + store_.Cubin("a2"), "");

  v1::GcRequest by_age;
  by_age.set_unused_seconds(3600);
  EXPECT_EQ(Must(store_->Gc(by_age)).evicted_entries(), 0);
  Flood("m", kBuiltIn, 7);
  EXPECT_EQ(Initials(), "annmmmmmmm");
  ShiftUses(-7200);
  EXPECT_EQ(Must(store_->Gc(by_age)).entries(), 0);
}

}  // namespace
}  // namespace kiln::cache
