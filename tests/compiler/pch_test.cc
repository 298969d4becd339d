#include <atomic>
#include <thread>

#include "daemon/compiler/versions.h"
#include "tests/compiler/fixture.h"

namespace kiln::compiler {

class PchTest : public CompilerTest {
 protected:
  void SetUp() override {
    if (Must(compiler().Identify(Backend::kNvrtc)).toolkit_version < kFirstWithPch) {
      GTEST_SKIP() << "this NVRTC has no precompiled headers";
    }
  }
};

TEST_F(PchTest, SecondCompileIsAHitWithTheSameCodeAsWithout) {
  EXPECT_FALSE(MustCompile(ScaleJob(1)).used_pch);
  const Output with = MustCompile(ScaleJob(2));
  const Output without = MustCompile(ScaleJob(2, Backend::kNvrtcNoPch));
  EXPECT_TRUE(with.used_pch);
  EXPECT_FALSE(without.used_pch);
  EXPECT_TRUE(with.cubin == without.cubin);
}

TEST_F(PchTest, ChangedNestedHeaderGivesANewPchAndNewCodeAndRevertingHitsTheOld) {
  const Output before = MustCompile(ScaleJob(5, Backend::kNvrtc, 3));
  const Output after = MustCompile(ScaleJob(5, Backend::kNvrtc, 4));
  EXPECT_FALSE(after.used_pch);
  EXPECT_EQ(PchFiles().size(), 2);
  EXPECT_FALSE(after.cubin == before.cubin);
  EXPECT_TRUE(after.cubin == MustCompile(ScaleJob(5, Backend::kNvrtcNoPch, 4)).cubin);

  const Output reverted = MustCompile(ScaleJob(5, Backend::kNvrtc, 3));
  EXPECT_TRUE(reverted.used_pch);
  EXPECT_TRUE(reverted.cubin == before.cubin);
}

TEST_F(PchTest, DamagedOrDeletedPchIsRebuilt) {
  const std::string cubin = MustCompile(ScaleJob(1)).cubin;
  std::filesystem::resize_file(PchFiles().at(0), 100'000);
  EXPECT_TRUE(MustCompile(ScaleJob(1)).cubin == cubin);
  std::filesystem::remove_all(options_.directory);
  EXPECT_TRUE(MustCompile(ScaleJob(1)).cubin == cubin);
  EXPECT_TRUE(MustCompile(ScaleJob(1)).used_pch);
}

TEST_F(PchTest, ForgettingUsersHeadersKeepsThoseOfBuiltInKernels) {
  Restart();
  options_.allow_unconfined = true;
  Job users = ScaleJob(1);
  users.file_name = "mine.cu";
  users.untrusted = true;
  MustCompile(ScaleJob(1));
  MustCompile(users);
  ASSERT_EQ(PchFiles().size(), 2);
  compiler().ForgetUsersHeaders();
  EXPECT_EQ(PchFiles().size(), 1);
  EXPECT_TRUE(MustCompile(ScaleJob(2)).used_pch);
}

TEST_F(PchTest, CompilesWithNowhereToWrite) {
  Restart();
  options_.directory = "/dev/null/compiler";
  MustCompile(ScaleJob(1));
  EXPECT_FALSE(MustCompile(ScaleJob(2)).used_pch);
}

TEST_F(PchTest, BudgetEvictsTheLeastRecentlyUsed) {
  const auto hits = [&](int factor) {
    return MustCompile(ScaleJob(1, Backend::kNvrtc, factor)).used_pch;
  };
  hits(1);
  options_.pch_budget_bytes = static_cast<int64_t>(file_size(PchFiles().at(0))) * 5 / 2;
  Restart();
  for (const int factor : {1, 2, 1, 3}) hits(factor);
  EXPECT_EQ(PchFiles().size(), 2);
  EXPECT_TRUE(hits(1));
  EXPECT_TRUE(hits(3));
  EXPECT_FALSE(hits(2));
}

// In two rounds with a restart between, each worker making half of its 50 compiles in each.
TEST_F(PchTest, EightWorkersShareOnePchAcrossFiftyCompilesEach) {
  constexpr int kWorkers = 8;
  constexpr int kEachRound = 25;
  options_.workers = kWorkers;
  for (int round = 0; round < 2; ++round) {
    Restart();
    const std::string expected = MustCompile(ScaleJob(round)).cubin;
    std::atomic<int> right_hits = 0;
    std::vector<std::jthread> threads(kWorkers);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (int i = 0; i < kEachRound; ++i) {
          const absl::StatusOr<Output> output = compiler().Compile(ScaleJob(round));
          ASSERT_TRUE(output.ok()) << output.status();
          right_hits += output->used_pch && output->cubin == expected;
        }
      });
    }
    threads.clear();
    EXPECT_EQ(right_hits, kWorkers * kEachRound);
    EXPECT_EQ(PchFiles().size(), 1);
  }
}

}  // namespace kiln::compiler
