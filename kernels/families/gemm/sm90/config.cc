// The Config of the Hopper kernel.
#include <string>

#include "absl/strings/str_cat.h"
#include "kernels/core/wgmma_source.h"
#include "kernels/families/gemm/sm90/sm90.h"

namespace kiln::kernels::gemm::sm90 {
namespace {

// Where each k-block has its own scales, its product is formed apart from the sums.
std::string MmaFunction(const Matmul& matmul, const Tiling& c) {
  const MainLoop& loop = matmul.loop;
  if (loop.has_scales) return WgmmaMultiply(c.mma_n, loop.wgmma_form, kSmemRowBytes / 32);
  const bool left_k_major = c.swap ? matmul.b_k_major : matmul.a_k_major;
  const bool right_k_major = c.swap ? matmul.a_k_major : matmul.b_k_major;
  const std::string transposes =
      absl::StrCat(left_k_major ? ", 0" : ", 1", right_k_major ? ", 0" : ", 1");
  return WgmmaAddStep(c.mma_n, loop.wgmma_form, loop.left_in_registers,
                      loop.b_bytes == 2 ? transposes : "");
}

}  // namespace

void WriteConfig(const Matmul& matmul, const Tiling& tiling, SourceWriter& writer) {
  writer.Number("kTensorMaps", (tiling.loads_a ? 2 : 1) + (tiling.store_passes > 0 ? 1 : 0));
  writer.Flag("kLoadsA", tiling.loads_a);
  writer.Number("kWarpgroups", tiling.warpgroups);
  writer.Number("kConsumerRegisters", ConsumerRegisters(matmul, tiling));
  writer.Number("kMmaN", tiling.mma_n);
  writer.Flag("kTwoProducts", tiling.two_products);
  writer.Flag("kShiftsRows", ShiftsRows(matmul));
  writer.Flag("kShiftsColumns", ShiftsColumns(matmul, tiling));
  writer.Flag("kAInHalves", LoadsAInHalves(matmul, tiling));
  writer.Number("kStorePasses", tiling.store_passes);
  writer.Member(MmaFunction(matmul, tiling));
}

}  // namespace kiln::kernels::gemm::sm90
