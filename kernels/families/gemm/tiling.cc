#include "kernels/families/gemm/tiling.h"

#include <numeric>

#include "absl/strings/str_cat.h"

namespace kiln::kernels {

std::string Candidate::TileName() const { return absl::StrCat(tile_m, "x", tile_n, "x", tile_k); }

std::string Candidate::Name() const {
  if (path == Path::kMma) return absl::StrCat("mma-", TileName(), "-s", stages);
  std::string name = absl::StrCat(TileName(), "-w", warpgroups, "-s", stages);
  if (swap) name += "-swap";
  if (cluster_m * cluster_n > 1) absl::StrAppend(&name, "-c", cluster_m, "x", cluster_n);
  if (store_passes > 0) absl::StrAppend(&name, "-t", store_passes);
  if (max_split > 1) absl::StrAppend(&name, "-k", max_split);
  return name;
}

int TileK(const Problem& problem) { return 128 / AElementBytes(problem); }

int AElementBytes(const Problem& problem) { return problem.dtype == Dtype::kFp8 ? 1 : 2; }

int BElementBytes(const Problem& problem) {
  return problem.dtype == Dtype::kTf32 ? 4 : AElementBytes(problem);
}

int DElementBytes(const Problem& problem) { return problem.out_dtype == Dtype::kFp32 ? 4 : 2; }

int OperandBytes(const Problem& problem, const Candidate& candidate) {
  const int b_rows = candidate.swap ? 64 * candidate.warpgroups : candidate.tile_n;
  return candidate.tile_k *
         (candidate.tile_m * AElementBytes(problem) + b_rows * BElementBytes(problem));
}

int ScaleBytes(const Candidate& candidate) {
  const int scales = candidate.tile_m + candidate.tile_n / std::gcd(candidate.tile_n, 128);
  return 4 * (scales + scales % 2);
}

bool TileSuits(const Problem& problem, const Candidate& candidate) {
  constexpr int kPanelRows = 64;
  if (!problem.a_k_major && candidate.tile_m % kPanelRows != 0) return false;
  if (!problem.b_k_major && candidate.tile_n % kPanelRows != 0) return false;
  // Under an index each block finds its group alone, so a pair that shares B could disagree on
  // whether there is a tile at all.
  return problem.group_layout != GroupLayout::kIndex ||
         (kGroupAlignment % candidate.tile_m == 0 && candidate.cluster_m == 1);
}

}  // namespace kiln::kernels
