#include <atomic>
#include <set>
#include <thread>
#include <vector>

#include "tests/cache/common.h"

namespace kiln::cache {
namespace {

v1::GcRequest EverythingUnpinned() {
  v1::GcRequest request;
  request.set_all(true);
  return request;
}

TEST(SourceKey, NeverChangesAndKeepsFieldsApart) {
  const auto key = [](const std::vector<KeyInput>& inputs) { return SourceKey(inputs); };
  // Bundles and fleets outlive a version, and find their entries by this.
  EXPECT_EQ(key({{"body", "x"}}),
            "a68fcb94ce2bd5b4c0d6a380f009e8aff14094a4264c611743d52f01c4dc7114");
  EXPECT_NE(key({{"a", "bc"}}), key({{"ab", "c"}}));
  EXPECT_NE(key({{"option", "-a"}, {"option", "-b"}}), key({{"option", "-aoption-b"}}));
}

TEST(Store, KeepsArtifactsAndUseCountsAcrossRestarts) {
  TestStore store;
  v1::Artifact artifact = SampleArtifact("key'; DROP TABLE entries; --");
  artifact.set_details("log");
  Must(store->Put(artifact));
  const Query query = {artifact.metadata().source_key(), "build"};
  EXPECT_EQ(store->Get(query).value().metadata().use_count(), 2);
  store.Open();
  const v1::Artifact read = store->Get(query, Store::Use::kPeek).value();
  EXPECT_EQ(read.cubin(), artifact.cubin());
  EXPECT_EQ(read.details(), "log");
  EXPECT_EQ(read.metadata().use_count(), 2);
}

TEST(Store, ALocalEntryNeedsItsBuildAndAnImportedOneOnlyADriver) {
  TestStore store;
  Must(store->Put(SampleArtifact("key")));
  EXPECT_EQ(store.Cubin("key", "another build"), "");
  EXPECT_EQ(store.Cubin("key", ""), "");
  EXPECT_FALSE(store->HasImports());

  const v1::Artifact imported = SampleArtifact("key", 1000, "old build", 12080);
  Must(store->Put(imported, Store::Origin::kImported));
  EXPECT_TRUE(store->HasImports());
  EXPECT_EQ(store.Cubin("key", ""), imported.cubin());
  EXPECT_EQ(store.Cubin("key"), SampleArtifact("key").cubin());
  EXPECT_EQ(store->Get({"key", "build", 12020}).value().cubin(), imported.cubin());
  EXPECT_FALSE(store->Get({"key", "build", 11080}));
}

TEST(Store, TheLatestImportIsServedAndTheLatestServedIsCurrent) {
  TestStore store;
  const auto current = [&] {
    std::vector<std::string> builds;
    for (const Query& query : Must(store->Current(false))) builds.push_back(query.compiler_build);
    return builds;
  };
  Must(store->Put(SampleArtifact("key", 1000, "for old drivers", 12080)));
  for (const char* build : {"b", "c", "a"}) {
    Must(store->Put(SampleArtifact("key", 1000, build), Store::Origin::kImported));
    EXPECT_EQ(store->Get({"key"}).value().metadata().compiler_build(), build);
    EXPECT_THAT(current(), ElementsAre("for old drivers", build));
  }
  store->Prefer({"key", "b"});
  EXPECT_THAT(current(), ElementsAre("for old drivers", "b"));
}

TEST(Store, ListsAUsersOptionsOnlyToThatUserAndAdmins) {
  TestStore store;
  v1::Artifact artifact = SampleArtifact("key");
  artifact.mutable_metadata()->add_options("define SEED=secret");
  artifact.mutable_metadata()->set_entry("kernel_secret");
  Must(store->Put(artifact, Store::Origin::kLocal, {.owner = 1000}));
  const auto shown = [&](const Viewer& viewer) {
    return Must(store->List({}, viewer)).entries(0).DebugString();
  };
  EXPECT_THAT(shown({.uid = 1000, .admin = false}), HasSubstr("SEED=secret"));
  EXPECT_THAT(shown({.uid = 1001, .admin = true}), HasSubstr("SEED=secret"));
  EXPECT_THAT(shown({.uid = 1001, .admin = false}),
              ::testing::Not(::testing::AnyOf(HasSubstr("secret"), HasSubstr("sha256"))));
}

TEST(Store, EvictionKeepsTheFileNearTheCapAndGcGivesItBack) {
  constexpr int64_t kCap = 2 << 20;
  TestStore store(kCap);
  for (int i = 0; i < 150; ++i) Must(store->Put(SampleArtifact(std::to_string(i), 100'000)));
  EXPECT_EQ(store->evictions(), 130);
  store.Open();  // Empties the log.
  EXPECT_LT(store.database().DiskBytes(), kCap * 11 / 10);
  EXPECT_EQ(Must(store->Gc(EverythingUnpinned())).evicted_entries(), 20);
  store.Open();
  EXPECT_LT(store.database().DiskBytes(), 100'000);
}

TEST(Store, GcByAgeSparesWhatIsRecentOrPinned) {
  TestStore store;
  for (const char* key : {"idle", "pinned", "used"}) Must(store->Put(SampleArtifact(key)));
  Must(store.database().Transact([](sql::Connection& sql) {
    return sql.Run("UPDATE entries SET last_used_us = last_used_us - 7200e6");
  }));
  Must(store->SetPinned("pinned", true));
  store.Cubin("used");
  v1::GcRequest request;
  request.set_unused_seconds(INT64_MAX);
  EXPECT_EQ(Must(store->Gc(request)).evicted_entries(), 0);
  request.set_unused_seconds(3600);
  EXPECT_EQ(Must(store->Gc(request)).entries(), 2);
  EXPECT_EQ(store.Cubin("idle"), "");
  request.set_unused_seconds(-1);
  EXPECT_THAT(store->Gc(request), FailsWith(StatusCode::kInvalidArgument, "negative"));
}

TEST(Store, ListsInPagesAndResolvesPrefixes) {
  TestStore store;
  for (const char* key : {"ab1", "ab2", "cd"}) Must(store->Put(SampleArtifact(key)));
  v1::ListRequest request;
  request.set_page_size(2);
  request.set_page(Must(store->List(request)).next_page());
  const v1::ListResponse last = Must(store->List(request));
  ASSERT_EQ(last.entries_size(), 1);
  EXPECT_EQ(last.entries(0).metadata().source_key(), "cd");
  EXPECT_EQ(last.next_page(), 0);

  EXPECT_EQ(Must(store->ResolvePrefix("c")), "cd");
  EXPECT_THAT(store->ResolvePrefix("ab"), FailsWith(StatusCode::kInvalidArgument, "several"));
  EXPECT_THAT(store->ResolvePrefix("%"), FailsWith(StatusCode::kNotFound, R"("%")"));
}

TEST(Store, AReaderSeesAMissOrAWholeBlobWhileItIsPutEvictedAndImported) {
  TestStore store;
  const v1::Artifact artifact = SampleArtifact("key", 50'000);
  std::atomic<bool> done = false;
  std::set<std::string> seen;
  std::atomic<size_t> kinds_seen = 0;
  std::thread reader([&] {
    while (!done) {
      seen.insert(store.Cubin("key"));
      kinds_seen = seen.size();
    }
  });
  for (int round = 0; round < 100 || kinds_seen < 2; ++round) {
    Must(store->Put(artifact));
    Must(store->Put(artifact, Store::Origin::kImported));
    Must(store->Gc(EverythingUnpinned()));
  }
  done = true;
  reader.join();
  EXPECT_TRUE(seen == std::set<std::string>({"", artifact.cubin()}));
  EXPECT_EQ(store.database().repairs(), 0);
}

}  // namespace
}  // namespace kiln::cache
