#include "kernels/families/gemm/sm90/estimate.h"

#include <gtest/gtest.h>

#include "tests/kernels/families.h"

namespace kiln::kernels::gemm::sm90 {
namespace {

TEST(EstimateTest, MulticastSharesOverlapByHowAPanelDivides) {
  const auto rows_of_b = [](const std::string& layout) {
    const Matmul matmul =
        MatmulOf("dtype: 'bf16' shape { n: 3840 k: 4096 } layout: '" + layout + "'");
    const Tiling tile = {.tile_m = 64,
                         .tile_n = 192,
                         .tile_k = 64,
                         .stages = 6,
                         .warpgroups = 1,
                         .mma_n = 192,
                         .cluster_m = 3};
    return Estimate(matmul, tile, Work(matmul, tile, 192)).stage_rows - tile.tile_m;
  };
  // One panel of 192 rows divides evenly. Each of three panels of 64 takes three shares of 24.
  EXPECT_EQ(rows_of_b("nt"), 192);
  EXPECT_EQ(rows_of_b("nn"), 3 * 3 * 24);
}

}  // namespace
}  // namespace kiln::kernels::gemm::sm90
