#pragma once

#include <numeric>

#include "kernels/families/gemm/path.h"

namespace kiln::kernels::wgmma {

// The parts of WgmmaPath().
std::vector<Candidate> Candidates(const Problem& problem);
KernelSource Source(const Problem& problem, const Candidate& candidate);
v1::Recipe Recipe(const Problem& problem, const Candidate& candidate);
std::span<const char* const> FeatureNames();
std::vector<double> Features(const Problem& problem, const Candidate& candidate, int64_t m);

inline constexpr int kLineBytes = 128;

// The tile as wgmma sees it; see Geometry in pipeline.cuh.
inline int RightRows(const Candidate& c) { return c.swap ? c.tile_m : c.tile_n; }

// Columns of an FP8 product that share their scales; see BlockScales in block_scales.cuh.
inline int ScaleRunColumns(const Candidate& c) {
  return c.swap ? 8 : std::gcd(c.mma_n, std::gcd(c.tile_n, 128));
}

// See Staging in pipeline.cuh.
inline int StoreBoxColumns(const Candidate& c) { return std::gcd(c.tile_n, 64); }

// Blocks that share an operand; see Roles in cluster_roles.cuh.
inline int TeamSize(const Candidate& c) { return c.cluster_m * c.cluster_n; }

// See OperandLoader in loaders.cuh.
inline int ShareOfLines(int lines, int sharers) {
  return static_cast<int>(CeilDiv(lines / 8, sharers)) * 8;
}

// See ShiftInside in loaders.cuh. A result that two tiles store must not be read back as C, a box
// must start at a multiple of 16 bytes, and columns that share an FP8 scale must stay together.
inline bool ShiftsRows(const Problem& problem) {
  return problem.group_layout == GroupLayout::kNone && problem.a_k_major && !problem.accumulate;
}
inline bool ShiftsColumns(const Problem& problem, const Candidate& c) {
  const int alignment = problem.dtype == Dtype::kFp8 ? std::gcd(c.tile_n, 128) : 8;
  return problem.n >= c.tile_n && problem.n % alignment == 0 && !problem.accumulate;
}

// See HalvesLoader in loaders.cuh. Past the rows of a group lie the next one's, a low tile has few
// rows to fill, and a team serves more rows than one tile has.
inline bool LoadsAInHalves(const Problem& problem, const Candidate& c) {
  return problem.group_layout == GroupLayout::kNone && problem.a_k_major && c.tile_m >= 64 &&
         TeamSize(c) == 1;
}

// What setmaxnreg gives a consumer thread, or 0 if the registers of the launch are enough.
int ConsumerRegisters(const Problem& problem, const Candidate& candidate);
inline int BlockThreads(const Candidate& c) { return 128 * (c.warpgroups + 1); }

// How many clusters of `size` blocks run at once with a multiprocessor for each block.
int64_t ResidentClusters(const Problem& problem, int size);

// How many tiles are in flight at once, if each one's K is divided `split` ways.
inline int64_t ResidentTiles(const Problem& problem, const Candidate& c, int split) {
  return ResidentClusters(problem, split * TeamSize(c)) * TeamSize(c);
}

}  // namespace kiln::kernels::wgmma
