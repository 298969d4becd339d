#include "cache/history.h"

#include <random>

#include "tests/cache/common.h"

namespace kiln::cache {
namespace {

std::vector<std::string> Labels(History& history) {
  std::vector<std::string> labels;
  for (const History::Entry& entry : Must(history.List(""))) labels.push_back(entry.label);
  return labels;
}

TEST(History, MergesEqualRequestsInMemoryAndOnDisk) {
  TestStore store;
  History history(store.database(), {});
  history.Record({.kind = "k", .request = "r", .first_m = 64, .last_m = 64});
  history.Flush();
  history.Record({.kind = "k", .request = "r", .first_m = 2, .last_m = 8});
  history.Record(
      {.kind = "k", .request = "r", .first_m = 9, .last_m = 99, .launch_path_requests = 1});
  const std::vector<History::Entry> entries = Must(history.List("k"));
  ASSERT_EQ(entries.size(), 1);
  EXPECT_EQ(entries[0].first_m, 2);
  EXPECT_EQ(entries[0].last_m, 99);
  EXPECT_EQ(entries[0].requests, 3);
  EXPECT_EQ(entries[0].launch_path_requests, 1);
}

TEST(History, ListsOnlyTheOpenKindsRequestsAndFindsNoDamagedOne) {
  TestStore store;
  History history(store.database(), {});
  history.Record({.kind = "private", .request = "source"});
  const History::Entry listed = Must(history.List("open")).at(0);
  EXPECT_EQ(listed.request, "");
  EXPECT_EQ(Must(history.Find(listed.id, "open")).request, "source");
  Must(store.database().Transact(
      [](sql::Connection& sql) { return sql.Run("UPDATE history SET request = 'sauce'"); }));
  EXPECT_THAT(history.Find(listed.id, "open"), FailsWith(StatusCode::kNotFound, "no entry"));
}

TEST(History, KeepsTheMostRecentWithinBothLimits) {
  TestStore store;
  History history(store.database(), {.entries = 3, .bytes = 100});
  const auto record = [&](const std::string& label, size_t bytes) {
    history.Record({.kind = "k", .request = std::string(bytes, label[0]), .label = label});
    history.Flush();
  };
  for (const char* label : {"a", "b", "c", "a", "d"}) record(label, 10);
  EXPECT_THAT(Labels(history), ElementsAre("d", "a", "c"));
  record("e", 85);
  EXPECT_THAT(Labels(history), ElementsAre("e", "d"));
}

TEST(History, AFloodCostsOnlyItsOwnOwnerAndKind) {
  TestStore store;
  History history(store.database(), {.entries = 5, .bytes = 100});
  const auto record = [&](const char* kind, Owner owner, const std::string& label, size_t bytes) {
    history.Record(
        {.kind = kind, .request = label + std::string(bytes, ' '), .label = label, .owner = owner});
    history.Flush();
  };
  record("shapes", 1, "served", 1);
  record("sources", 1, "small", 10);
  for (int i = 0; i < 9; ++i) record("sources", 2, "large " + std::to_string(i), 30);
  for (int i = 0; i < 9; ++i) record("shapes", 2, std::to_string(i), 1);
  EXPECT_THAT(Labels(history),
              ElementsAre("8", "7", "6", "5", "large 8", "large 7", "small", "served"));
}

TEST(History, ShowsASourceOnlyToThoseWhoSentItAndAdmins) {
  TestStore store;
  History history(store.database(), {});
  for (const Owner owner : {1, 2}) {
    history.Record({.kind = "open", .request = "shape", .last_m = owner, .owner = owner});
  }
  history.Record({.kind = "private", .request = "source", .owner = 1});
  const Viewer author = {.uid = 1, .admin = false};
  const Viewer other = {.uid = 2, .admin = false};
  const std::vector<History::Entry> all = Must(history.List("open", author));
  ASSERT_EQ(all.size(), 2);
  EXPECT_EQ(Must(history.List("open", other)).size(), 1);
  EXPECT_EQ(Must(history.Find(all[0].id, "open", author)).request, "source");
  EXPECT_THAT(history.Find(all[0].id, "open", other), FailsWith(StatusCode::kNotFound, "no entry"));
  EXPECT_EQ(Must(history.Find(all[1].id, "open", other)).requests, 2);
}

TEST(History, ErasesTheSourcesThatAreOlderThanATime) {
  TestStore store;
  History history(store.database(), {});
  history.Record({.kind = "open", .label = "shape"});
  for (const char fill : {'a', 'b', 'c'}) {
    history.Record({.kind = "private", .request = std::string(700'000, fill), .label = "old"});
  }
  const int64_t between = store.database().Tick();
  history.Record({.kind = "private", .label = "new"});
  EXPECT_EQ(Must(history.EraseSources("open", between)), 3);
  EXPECT_THAT(Labels(history), ElementsAre("new", "shape"));
}

TEST(History, AnErasedSourceLeavesNoByteInAScrubbedFile) {
  std::mt19937 random(1);
  for (int round = 0; round < 10; ++round) {
    TestStore store;
    History history(store.database(), {});
    std::vector<History::Entry> entries;
    for (int i = 0; i < 300; ++i) {
      const bool open = random() % 5 < 2;
      std::string request = std::to_string(i);
      for (auto n = random() % (open ? 20 : 2 << random() % 9) + 1; n > 0; --n) {
        request += open ? "shape" : "SECRET";
      }
      entries.push_back({.kind = open ? "open" : "private", .request = request});
      history.Record(entries.back());
      // A count that grows makes SQLite move its row.
      History::Entry again = entries[random() % entries.size()];
      again.requests = int64_t{1} << random() % 40;
      history.Record(again);
      if (i % 4 == 0) history.Flush();
    }
    Must(history.EraseSources("open", INT64_MAX));
    Must(store.database().Scrub());
    store.Close();
    const std::string file = testing::ReadFile(store.path());
    EXPECT_NE(file.find("shape"), std::string::npos);
    EXPECT_EQ(file.find("SECRET"), std::string::npos) << round;
  }
}

}  // namespace
}  // namespace kiln::cache
