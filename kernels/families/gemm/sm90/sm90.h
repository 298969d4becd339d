// The host side of the Hopper pipeline.
#pragma once

#include <array>
#include <numeric>

#include "kernels/families/gemm/tiling.h"

namespace kiln::kernels::gemm::sm90 {

// These are the parts of Sm90Path().
std::vector<Tiling> Tilings(const Matmul& matmul);
void WriteConfig(const Matmul& matmul, const Tiling& tiling, SourceWriter& writer);
void AddLaunch(const Matmul& matmul, const Tiling& tiling, const Matrices& matrices,
               RecipeBuilder& builder);
std::span<const char* const> FeatureNames();
std::vector<double> Features(const Matmul& matmul, const Tiling& tiling, int64_t m);

// These are the steps of AddLaunch, for a family that has a step of its own.
RecipeBuilder::TensorMap MapOfB(const Matmul& matmul, const Tiling& tiling, const View& b);
void AddParameters(const Matmul& matmul, const Tiling& tiling, const Matrices& matrices,
                   const RecipeBuilder::TensorMap& map_of_b, RecipeBuilder& builder);
RecipeBuilder::Launch LaunchOver(const Matmul& matmul, const Tiling& tiling, Value cluster_tiles);

// Split-K may use up to so many blocks, if that many multicast groups fit a cluster.
inline constexpr int kLargestCluster = 8;
inline constexpr std::array kMaxSplits = {2, 3, 4, 6, kLargestCluster};

// Returns a lone block's tile, with nothing fitted yet.
Tiling Tile(const Matmul& matmul, int tile_m, int tile_n, bool swap = false);

// Gives each tiling its registers and stages, and drops those for which they do not suffice.
std::vector<Tiling> Fitted(const Matmul& matmul, std::vector<Tiling> tilings);

// This mirrors kRightRows in stage_reader.cuh.
inline int RightRows(const Tiling& c) { return c.swap ? c.tile_m : c.tile_n; }

// So many columns of an FP8 product share their scales; see block_scales.cuh.
inline int ScaleRunColumns(const Tiling& c) {
  return c.swap ? 8 : std::gcd(c.mma_n, c.ScaleSpan());
}

// This mirrors staged_epilogue.cuh.
inline int StoreBoxColumns(const Tiling& c) { return std::gcd(c.tile_n, 64); }

// So many blocks share an operand; see cluster_roles.cuh.
inline int MulticastPeers(const Tiling& c) { return c.cluster_m * c.cluster_n; }

// This mirrors Boxes in boxes.cuh.
inline int ShareOfRows(int smem_rows, int sharers) {
  return static_cast<int>(CeilDiv(smem_rows / 8, sharers)) * 8;
}

// See ShiftInside in boxes.cuh. A result that two tiles store must not be read back as C, a box
// must start at a multiple of 16 bytes, and columns that share an FP8 scale must stay together.
inline bool ShiftsRows(const Matmul& matmul) {
  return matmul.IsDense() && matmul.a_k_major && !matmul.accumulate;
}
inline bool ShiftsColumns(const Matmul& matmul, const Tiling& c) {
  const int alignment = matmul.loop.has_scales ? std::gcd(c.tile_n, 128) : 8;
  return matmul.n >= c.tile_n && matmul.n % alignment == 0 && !matmul.accumulate;
}

// See HalfBoxes in boxes.cuh. Past the rows of a group lie the next one's, a low tile has few
// rows to fill, and a multicast serves more rows than one tile has.
inline bool LoadsAInHalves(const Matmul& matmul, const Tiling& c) {
  return matmul.IsDense() && matmul.a_k_major && c.tile_m >= 64 && MulticastPeers(c) == 1;
}

// Returns what setmaxnreg gives a consumer thread, or 0 if the registers of the launch are enough.
int ConsumerRegisters(const Matmul& matmul, const Tiling& tiling);

// Returns how many clusters of `size` blocks run at once with a multiprocessor for each block.
int64_t ResidentClusters(const Matmul& matmul, int size);

// Returns how many tiles are in flight at once, if each one's K is divided `split` ways.
inline int64_t ResidentTiles(const Matmul& matmul, const Tiling& c, int split) {
  return ResidentClusters(matmul, split * MulticastPeers(c)) * MulticastPeers(c);
}

}  // namespace kiln::kernels::gemm::sm90
