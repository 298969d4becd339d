#include "kernels/families/gemm/launch.h"

#include <gtest/gtest.h>

#include "tests/kernels/families.h"

namespace kiln::kernels {
namespace {

int64_t Band(const std::string& form, int n, int64_t rows, int cluster_m = 1) {
  const Problem problem = MustParse(Key(absl::StrCat(form, " shape { k: 4096 n: ", n, " }")));
  const Candidate tile = {.path = Path::kWgmma, .tile_m = 64, .cluster_m = cluster_m};
  return BandHeight(problem, tile, rows).constant();
}

TEST(BandTest, IsNoTallerThanTheRowsAndNeverEmpty) {
  EXPECT_EQ(Band("op: 'gemm'", 8192, 0), 1);
  EXPECT_EQ(Band("op: 'gemm'", 8192, 129), 3);
  EXPECT_EQ(Band("op: 'gemm'", 8192, 129, 2), 2);
}

TEST(BandTest, IsLowOnlyForManyRowsOfANarrowDenseProduct) {
  EXPECT_EQ(Band("op: 'gemm'", 3072, 4096), 4);
  EXPECT_EQ(Band("op: 'gemm'", 3072, 4096, 2), 3);

  EXPECT_EQ(Band("op: 'gemm'", 3072, 448), 7);
  EXPECT_EQ(Band("op: 'gemm'", 3200, 4096), 16);
  EXPECT_EQ(Band("op: 'masked' groups: 8", 3072, 4096), 16);
}

}  // namespace
}  // namespace kiln::kernels
