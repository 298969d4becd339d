#include "cache/history.h"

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
  EXPECT_EQ(Must(history.Find(listed.id)).request, "source");
  Must(store.database().Transact(
      [](sql::Connection& sql) { return sql.Run("UPDATE history SET request = 'sauce'"); }));
  EXPECT_THAT(history.Find(listed.id), FailsWith(StatusCode::kNotFound, "no entry"));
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

}  // namespace
}  // namespace kiln::cache
