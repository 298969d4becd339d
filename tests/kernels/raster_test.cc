#include "kernels/families/gemm/launch.h"

#include <gtest/gtest.h>

#include "tests/kernels/families.h"

namespace kiln::kernels::gemm {
namespace {

int64_t Height(const std::string& form, int n, int64_t rows, int cluster_m = 1) {
  const Matmul matmul = MatmulOf(absl::StrCat(form, " shape { k: 4096 n: ", n, " }"));
  const Tiling tile = {.tile_m = 64, .warpgroups = 1, .cluster_m = cluster_m};
  return RasterHeight(matmul, tile, rows).constant();
}

TEST(RasterTest, IsNoTallerThanTheRowsAndNeverEmpty) {
  EXPECT_EQ(Height("op: 'gemm'", 8192, 0), 1);
  EXPECT_EQ(Height("op: 'gemm'", 8192, 129), 3);
  EXPECT_EQ(Height("op: 'gemm'", 8192, 129, 2), 2);
}

TEST(RasterTest, IsLowOnlyForManyRowsOfANarrowDenseProduct) {
  EXPECT_EQ(Height("op: 'gemm'", 3072, 4096), 4);
  EXPECT_EQ(Height("op: 'gemm'", 3072, 4096, 2), 3);

  EXPECT_EQ(Height("op: 'gemm'", 3072, 448), 7);
  EXPECT_EQ(Height("op: 'gemm'", 3200, 4096), 16);
  EXPECT_EQ(Height("op: 'masked' groups: 8", 3072, 4096), 16);
}

}  // namespace
}  // namespace kiln::kernels::gemm
