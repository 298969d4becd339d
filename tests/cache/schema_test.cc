#include "cache/schema.h"

#include "cache/history.h"
#include "tests/cache/common.h"
#include "tests/cache/failing_vfs.h"

namespace kiln::cache {
namespace {

// A store as version 0.1 wrote it, with one pinned built-in kernel and its request.
class ReleasedStore : public ::testing::Test {
 protected:
  ReleasedStore() {
    store_.Close();
    testing::WriteFile(store_.path(), testing::ReadFile(RELEASED_STORE));
  }

  std::unique_ptr<sql::Connection> Connect() {
    return Must(sql::Connection::Open(store_.path(), ""));
  }

  TestStore store_;
};

TEST_F(ReleasedStore, OpensWholeAndItsUsersKernelsBecomeTheAdmins) {
  v1::ArtifactMetadata metadata;
  metadata.add_options("file own.cu");
  metadata.add_options("define SEED=7");
  Must(Connect()->Run("INSERT INTO entries VALUES (NULL, 'own', 'build', 0, ?, '', 500, 1, 1)",
                      {sql::Blob{metadata.SerializeAsString()}}));
  const int64_t bytes = Must(Connect()->Int("SELECT bytes FROM totals"));

  store_.Open();
  const Store::Totals totals = Must(store_->GetTotals());
  EXPECT_EQ(std::tie(totals.entries, totals.bytes, totals.pinned_entries), std::tuple(2, bytes, 1));
  const v1::ListResponse to_a_user = Must(store_->List({}, {.uid = 1000, .admin = false}));
  const v1::ArtifactMetadata& built_in = to_a_user.entries(0).metadata();
  EXPECT_GT(built_in.options_size(), 0);
  EXPECT_NE(store_.Cubin(built_in.source_key(), built_in.compiler_build()), "");
  EXPECT_EQ(to_a_user.entries(1).metadata().options_size(), 0);
  EXPECT_EQ(Must(store_->List({})).entries(1).metadata().options_size(), 2);
  Must(History(store_.database(), {}).Find(1, "kernels", {.uid = 1000, .admin = false}));
  EXPECT_EQ(store_.database().repairs(), 0);
}

TEST_F(ReleasedStore, IsNotTakenForDamagedBeforeOrAfterItsMigration) {
  const auto sql = Connect();
  EXPECT_FALSE(SchemaIsDamaged(*sql));
  Must(Migrate(*sql, 1));
  EXPECT_EQ(Must(ReadSchemaVersion(*sql)), kSchemaVersion);
  EXPECT_FALSE(SchemaIsDamaged(*sql));
}

TEST_F(ReleasedStore, SurvivesADiskThatDiesAtAnyPointOfItsMigration) {
  int interrupted = 0;
  for (int nth = 1;; ++nth) {
    SCOPED_TRACE(nth);
    TestStore store;
    store.Close();
    testing::WriteFile(store.path(), testing::ReadFile(RELEASED_STORE));
    {
      const FailingVfs vfs(FailingVfs::Fault::kDeadDisk, nth);
      store.Open(FailingVfs::kName);
      interrupted += store.database().in_memory() ? 1 : 0;
      store.Close();
    }
    if (!FailingVfs::Reached()) break;
    store.Open();
    ASSERT_EQ(Must(store->Verify()).checked(), 1);
    ASSERT_EQ(Must(History(store.database(), {}).List("kernels")).size(), 1);
    ASSERT_EQ(store.database().repairs(), 0);
  }
  EXPECT_GT(interrupted, 10);
}

TEST(Schema, AnErrorSetsTheStoreAsideOnlyIfItsTablesAreWrong) {
  TestStore store;
  Must(store->Put(SampleArtifact("key")));
  const auto run = [&](const char* statement) {
    return store.database().Use([&](sql::Connection& sql) { return sql.Run(statement); });
  };
  Must(run("ANALYZE"));
  EXPECT_THAT(run("SELECT abs(-9223372036854775807 - 1)"),
              FailsWith(StatusCode::kUnknown, "overflow"));
  EXPECT_THAT(run("SELECT of_a_newer_sqlite()"), FailsWith(StatusCode::kUnknown, "function"));
  EXPECT_NE(store.Cubin("key"), "");
  EXPECT_EQ(store.database().repairs(), 0);

  Must(run("DROP TABLE pins"));
  EXPECT_TRUE(Must(store->Put(SampleArtifact("next"))));
  EXPECT_EQ(store.database().repairs(), 1);
}

}  // namespace
}  // namespace kiln::cache
