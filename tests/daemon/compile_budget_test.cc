#include "daemon/build/compile_budget.h"

#include <gmock/gmock.h>

#include <filesystem>

#include "daemon/compiler/cores.h"
#include "tests/support/temp_dir.h"

namespace kiln::daemon {
namespace {

using ::testing::FieldsAre;

constexpr int64_t kGiB = int64_t{1} << 30;

TEST(CompileBudget, TheWorstCaseFitsTheCgroup) {
  EXPECT_THAT(CompileBudget::Within(8, 16 * kGiB, {}), FieldsAre(8, 4 * kGiB, 2));
  for (int64_t limit = 2 * kGiB; limit <= 512 * kGiB; limit += limit / 3) {
    const CompileBudget budget = CompileBudget::Within(192, limit, {});
    EXPECT_LT(budget.running_sources * budget.compile_memory + (budget.workers + 1) * kGiB / 3,
              limit);
  }
}

TEST(CompileBudget, WhatWasAskedStandsWithoutALimitAndATinyOneStillCompiles) {
  EXPECT_THAT(CompileBudget::Within(64, std::nullopt, {}), FieldsAre(64, 4 * kGiB, INT_MAX));
  EXPECT_EQ(CompileBudget::Within(64, 4 * kGiB, {.workers = 32}).workers, 32);
  EXPECT_THAT(CompileBudget::Within(64, kGiB / 4, {}), FieldsAre(1, kGiB / 2, 1));
}

TEST(CgroupMemory, IsTheTightestLimitOfAGroupAndItsAncestorsInEitherVersion) {
  const testing::TempDir mount;
  std::filesystem::create_directories(mount / "pod/container");
  std::filesystem::create_directories(mount / "memory/job");
  testing::WriteFile(mount / "pod/container/memory.max", "max\n");
  EXPECT_EQ(compiler::CgroupMemory("0::/pod/container\n", mount.path()), std::nullopt);
  testing::WriteFile(mount / "pod/memory.max", "8589934592\n");
  EXPECT_EQ(compiler::CgroupMemory("0::/pod/container\n", mount.path()), 8 * kGiB);
  testing::WriteFile(mount / "memory/memory.limit_in_bytes", "9223372036854771712\n");
  testing::WriteFile(mount / "memory/job/memory.limit_in_bytes", "1073741824\n");
  EXPECT_EQ(compiler::CgroupMemory("2:cpu:/\n1:memory:/job\n", mount.path()), kGiB);
}

}  // namespace
}  // namespace kiln::daemon
