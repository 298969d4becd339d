#include <filesystem>
#include <random>
#include <vector>

#include "cache/profiles.h"
#include "tests/cache/common.h"
#include "tests/cache/failing_vfs.h"

namespace kiln::cache {
namespace {

class NthOperationFails : public ::testing::TestWithParam<FailingVfs::Fault> {};
INSTANTIATE_TEST_SUITE_P(, NthOperationFails,
                         ::testing::Values(FailingVfs::Fault::kOneError,
                                           FailingVfs::Fault::kDeadDisk,
                                           FailingVfs::Fault::kFullDisk));

// Returns the keys that the store has acknowledged on disk.
std::vector<std::string> WorkThroughFaults(TestStore& store) {
  std::vector<std::string> acknowledged;
  for (const std::string key : {"a", "b"}) {
    const v1::Artifact artifact = SampleArtifact(key, 5000);
    if (store->Put(artifact).ok() && !store.database().in_memory()) acknowledged.push_back(key);
    const std::string cubin = store.Cubin(key);
    EXPECT_TRUE(cubin.empty() || cubin == artifact.cubin());
    store->Gc({}).IgnoreError();
  }
  return acknowledged;
}

TEST_P(NthOperationFails, NothingAcknowledgedIsLostAndNothingWrongIsServed) {
  int faults_noticed = 0;
  for (int nth = 1;; ++nth) {
    SCOPED_TRACE(nth);
    TestStore store;
    Must(store->Put(SampleArtifact("before", 5000)));
    std::vector<std::string> acknowledged;
    {
      const FailingVfs vfs(GetParam(), nth);
      store.Open(FailingVfs::kName);
      acknowledged = WorkThroughFaults(store);
      faults_noticed += store.database().errors() > 0 ? 1 : 0;
      store.Close();
    }
    if (!FailingVfs::Reached()) break;
    store.Open();
    acknowledged.emplace_back("before");
    for (const std::string& key : acknowledged) {
      ASSERT_TRUE(store.Cubin(key) == SampleArtifact(key, 5000).cubin()) << key;
    }
    Must(store->Verify());
    ASSERT_EQ(store.database().repairs(), 0);
  }
  EXPECT_GT(faults_noticed, 50);
}

class DamagedEntry : public ::testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(
    , DamagedEntry,
    ::testing::Values("UPDATE records SET record = x'' WHERE id = 1",
                      "UPDATE records SET record = substr(record, 1, 500) WHERE id = 1",
                      "UPDATE records SET record = (SELECT record FROM records WHERE id = 2)",
                      "DELETE FROM records WHERE id = 1",
                      "UPDATE entries SET imported = 1 WHERE id = 1"));

TEST_P(DamagedEntry, IsSetAsideAloneByAReadOrByVerify) {
  for (const bool verify : {false, true}) {
    TestStore store;
    Must(store->Put(SampleArtifact("damaged")));
    Must(store->Put(SampleArtifact("sound")));
    Must(store.database().Transact([&](sql::Connection& sql) { return sql.Run(GetParam()); }));
    if (verify) {
      EXPECT_THAT(Must(store->Verify()).damaged(), ElementsAre("damaged"));
    }
    EXPECT_EQ(store.Cubin("damaged"), "");
    EXPECT_EQ(store.Cubin("sound"), SampleArtifact("sound").cubin());
    EXPECT_EQ(store.database().repairs(), 1);
    EXPECT_EQ(Must(store->GetTotals()).entries, 1);
    EXPECT_TRUE(std::filesystem::exists(store.path() + ".damaged-record"));
  }
}

TEST(DamagedDatabase, NoFlippedBitOrCutServesWrongBytesOrStopsTheStore) {
  const std::vector<std::string> keys = {"a", "b", "c"};
  TestStore sound;
  for (const std::string& key : keys) Must(sound->Put(SampleArtifact(key, 6000)));
  sound.Close();
  const std::string file = testing::ReadFile(sound.path());
  std::mt19937 random(1);
  int64_t repairs = 0;
  for (int round = 0; round < 300; ++round) {
    SCOPED_TRACE(round);
    std::string damaged = file;
    // Most of a page is empty: its header and its cells are at the two ends.
    const size_t page = random() % (file.size() / 4096) * 4096;
    const size_t at = page + (round % 2 == 0 ? random() % 16 : 4095 - random() % 400);
    damaged[at] = static_cast<char>(damaged[at] ^ 1 << random() % 8);
    if (round % 10 == 0) damaged.resize(at);
    TestStore store;
    store.Close();
    testing::WriteFile(store.path(), damaged);
    store.Open();
    for (const std::string& key : keys) {
      const v1::Artifact artifact = SampleArtifact(key, 6000);
      if (store.Cubin(key).empty()) Must(store->Put(artifact));
      const std::string cubin = store.Cubin(key);
      ASSERT_TRUE(cubin == artifact.cubin() || (cubin.empty() && store.database().repairs() > 0));
    }
    repairs += store.database().repairs();
  }
  EXPECT_GT(repairs, 50);
}

TEST(DamagedDatabase, GcMendsTheTotalsAndVerifyFindsABadIndex) {
  TestStore store;
  Must(store->Put(SampleArtifact("the key")));
  Must(store.database().Use(
      [](sql::Connection& sql) { return sql.Run("UPDATE totals SET bytes = 1 << 50"); }));
  EXPECT_EQ(Must(store->Gc({})).bytes(), SampleArtifact("the key").ByteSizeLong());

  int64_t index_page = 0;
  Must(store.database().Use([&](sql::Connection& sql) {
    index_page =
        Must(sql.Int("SELECT rootpage FROM sqlite_schema WHERE name LIKE '%index_entries%'"));
    return absl::OkStatus();
  }));
  store.Close();
  std::string file = testing::ReadFile(store.path());
  file.at(file.find("the key", (index_page - 1) * 4096)) ^= 1;
  testing::WriteFile(store.path(), file);
  store.Open();
  EXPECT_TRUE(Must(store->Verify()).database_rebuilt());
}

TEST(DamagedDatabase, ADamagedProfileIsAbsentUnlessAllAreNeeded) {
  TestStore store;
  Profiles profiles(store.database());
  Must(profiles.Put({v1::Profile()}));
  EXPECT_EQ(Must(profiles.ListWhole()).size(), 1);
  Must(store.database().Use(
      [](sql::Connection& sql) { return sql.Run("UPDATE profiles SET digest = ''"); }));
  EXPECT_EQ(Must(profiles.List()).size(), 0);
  EXPECT_THAT(profiles.ListWhole(), FailsWith(StatusCode::kDataLoss, "profile"));
}

TEST(DamagedDatabase, ANewerFormatIsLeftAloneForMemory) {
  TestStore store;
  Must(store.database().Use(
      [](sql::Connection& sql) { return sql.Run("PRAGMA user_version = 99"); }));
  store.Close();
  const std::string newer = testing::ReadFile(store.path());
  store.Open();
  Must(store->Put(SampleArtifact("key")));
  EXPECT_EQ(store.Cubin("key"), SampleArtifact("key").cubin());
  EXPECT_THAT(store.database().Problem(), HasSubstr("version 99"));
  store.Close();
  EXPECT_TRUE(testing::ReadFile(store.path()) == newer);
}

}  // namespace
}  // namespace kiln::cache
