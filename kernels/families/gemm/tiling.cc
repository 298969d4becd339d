#include "kernels/families/gemm/tiling.h"

#include "absl/strings/str_cat.h"

namespace kiln::kernels::gemm {

std::string Tiling::TileName() const { return absl::StrCat(tile_m, "x", tile_n, "x", tile_k); }

std::string Tiling::Name() const {
  if (!OnSm90()) return absl::StrCat("mma-", TileName(), "-s", stages);
  std::string name = absl::StrCat(TileName(), "-w", warpgroups, "-s", stages);
  if (swap) name += "-swap";
  if (cluster_m * cluster_n > 1) absl::StrAppend(&name, "-c", cluster_m, "x", cluster_n);
  if (store_passes > 0) absl::StrAppend(&name, "-t", store_passes);
  if (max_split > 1) absl::StrAppend(&name, "-k", max_split);
  return name;
}

std::string Tiling::CubinName() const {
  Tiling whole = *this;
  whole.max_split = 1;
  return whole.Name() + (max_split > 1 ? "-k" : "");
}

int OperandBytes(const Matmul& matmul, const Tiling& tiling) {
  const int b_rows = tiling.swap ? 64 * tiling.warpgroups : tiling.tile_n;
  return tiling.tile_k * (tiling.tile_m * matmul.loop.a_bytes + b_rows * matmul.loop.b_bytes);
}

int ScaleBytes(const Tiling& tiling) {
  const int scales = tiling.tile_m + tiling.tile_n / tiling.ScaleSpan();
  return 4 * (scales + scales % 2);
}

bool TileSuits(const Matmul& matmul, const Tiling& tiling) {
  constexpr int kPanelRows = 64;
  if (!matmul.a_k_major && tiling.tile_m % kPanelRows != 0) return false;
  if (!matmul.b_k_major && tiling.tile_n % kPanelRows != 0) return false;
  // Under an index each block finds its group alone, so a pair that shares B could disagree on
  // whether there is a tile at all.
  return matmul.grouping != Groups::kIndex ||
         (kGroupAlignment % tiling.tile_m == 0 && tiling.cluster_m == 1);
}

}  // namespace kiln::kernels::gemm
