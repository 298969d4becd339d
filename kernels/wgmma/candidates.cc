// Which tiles the Hopper kernel can run.
#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "kernels/wgmma/wgmma_path.h"

namespace kiln::kernels::wgmma {
namespace {

constexpr int kMinStages = 3;
constexpr int kMaxStages = 16;
constexpr int kLargestCluster = 8;
// An SM has 228 KiB, and takes 1 KiB of it for each block.
constexpr int kHalfSmBytes = 113 * 1024;

// Registers that a consumer thread needs: its sums, and a margin that the spill check bears out.
int NeededRegisters(const Problem& problem, const Candidate& c) {
  constexpr int kBookkeeping = 20;
  int registers = Strips(c) * RightRows(c) / 2 + kBookkeeping;
  if (problem.dtype == Dtype::kFp8) {
    const int scale_run = c.swap ? 8 : std::gcd(c.mma_n, std::gcd(c.tile_n, 128));
    registers += c.mma_n / 2 * (c.two_products ? 2 : 1) + c.mma_n / scale_run * 2;
  }
  if (problem.dtype == Dtype::kTf32) registers += 40;
  return registers;
}

// What the launch gives each thread. The fullest of an SM's four partitions sets the limit.
int LaunchRegisters(const Candidate& c) {
  const int warps = static_cast<int>(CeilDiv(int64_t{4 * c.warpgroups + 2} * c.blocks_per_sm, 4));
  return std::min(255, 512 / warps / 8 * 8);
}

// Mirrors Shared in pipeline.cuh.
int SharedBytes(const Problem& problem, const Candidate& c) {
  constexpr int kTicketAndBarriers = 32;
  constexpr int kOddsAndPadding = 48;
  const int staging = c.store_passes > 0 ? c.tile_m * c.tile_n * 2 / c.store_passes : 0;
  return c.stages * (OperandBytes(problem, c) + kTicketAndBarriers) + staging +
         (problem.dtype == Dtype::kFp8 ? c.stages : 1) * ScaleBytes(c) + kOddsAndPadding;
}

// Gives the candidate as many stages as fit. False if it does not fit at all.
bool Fit(const Problem& problem, Candidate& c) {
  const int registers = std::max(LaunchRegisters(c), ConsumerRegisters(problem, c));
  if (NeededRegisters(problem, c) > registers) return false;
  // ptxas holds any one instruction to the registers of the launch, whatever setmaxnreg adds.
  if (c.mma_n / 2 + 26 > LaunchRegisters(c)) return false;
  const int budget = c.blocks_per_sm == 2 ? kHalfSmBytes : problem.arch->max_shared_bytes;
  for (c.stages = kMaxStages; c.stages >= kMinStages; --c.stages) {
    c.shared_bytes = SharedBytes(problem, c);
    if (c.shared_bytes <= budget) return true;
  }
  return false;
}

std::vector<Candidate> Tiles(const Problem& problem) {
  std::vector<Candidate> tiles;
  const auto add = [&](int tile_m, int tile_n, int warpgroups, bool swap) {
    tiles.push_back({.tile_m = tile_m,
                     .tile_n = tile_n,
                     .tile_k = TileK(problem),
                     .warpgroups = warpgroups,
                     .mma_n = swap ? tile_m : tile_n,
                     .swap = swap});
  };
  if (problem.dtype == Dtype::kTf32) {
    const int tile_n = static_cast<int>(std::min<int64_t>(CeilDiv(problem.n, 8) * 8, 32));
    for (const int warpgroups : {1, 2}) add(64 * warpgroups, tile_n, warpgroups, false);
    return tiles;
  }
  for (const int tile_m : {8, 16, 32, 64}) {
    for (const int warpgroups : {1, 2}) add(tile_m, 64 * warpgroups, warpgroups, true);
  }
  for (const auto& [tile_m, warpgroups] : {std::pair{64, 1}, {128, 2}, {192, 3}, {256, 2}}) {
    for (int tile_n = tile_m > 128 ? 64 : 16; tile_n <= 256; tile_n += 16) {
      add(tile_m, tile_n, warpgroups, false);
      // FP8 holds an instruction's product beside the sums, so a wide strip takes two.
      if (problem.dtype == Dtype::kFp8 && tile_n > 192) tiles.back().mma_n /= 2;
    }
  }
  if (problem.dtype == Dtype::kFp8) {
    for (Candidate tile : std::vector(tiles)) {
      tile.two_products = true;
      if (Strips(tile) == 1 && tile.mma_n == RightRows(tile)) tiles.push_back(tile);
    }
  }
  return tiles;
}

// The ways in which a cluster can work on `tile`, and store it.
std::vector<Candidate> Arrangements(const Problem& problem, const Candidate& tile) {
  std::vector<Candidate> all;
  const bool dense = problem.group_layout == GroupLayout::kNone;
  const bool staged = !tile.swap && problem.out_dtype == Dtype::kBf16;
  const bool large = tile.tile_m * tile.tile_n >= 128 * 128;
  const int boxes = Strips(tile) * tile.tile_n / std::gcd(tile.tile_n, 64);

  Candidate c = tile;
  for (const auto& [cluster_m, cluster_n] : {std::pair{1, 1}, {1, 2}, {2, 1}}) {
    if (cluster_m * cluster_n >
            (tile.swap || problem.dtype == Dtype::kTf32 ? 1 : problem.sm_count) ||
        (cluster_m > 1 && !large)) {
      continue;
    }
    c.cluster_m = cluster_m;
    c.cluster_n = cluster_n;
    c.store_passes = staged ? 1 : 0;
    all.push_back(c);
    if (staged && large && boxes % 2 == 0) {
      c.store_passes = 2;
      all.push_back(c);
    }
  }

  // A split changes the order of the sum, and how far K is split depends on M.
  if (!dense || problem.batch_invariant || tile.tile_m > 128 || tile.mma_n != RightRows(tile)) {
    return all;
  }
  if (problem.dtype == Dtype::kTf32) all.clear();  // Its split adapts to the partial sums too.
  c = tile;
  for (const int max_split : {2, 3, 4, 6, kLargestCluster}) {
    c.max_split = max_split;
    if (problem.dtype == Dtype::kTf32 || max_split <= problem.k / tile.tile_k) all.push_back(c);
  }
  return all;
}

// The inbox of a split takes the place of the stages.
bool InboxFits(const Problem& problem, const Candidate& c) {
  constexpr int kSlack = 16 * 512;
  return c.max_split == 1 ||
         c.tile_m * c.tile_n * 4 + kSlack <= c.stages * OperandBytes(problem, c);
}

// Epilogues that `check_spills` shows to need more registers than the sums leave them.
bool EpilogueSpills(const Problem& problem, const Candidate& c) {
  const int sums = Strips(c) * RightRows(c) / 2;
  const bool stores_singly = problem.n % 2 == 1 && c.max_split > 1;
  return (stores_singly && sums >= 80) || (problem.accumulate && sums > 192);
}

}  // namespace

int ConsumerRegisters(const Problem& problem, const Candidate& c) {
  if (c.blocks_per_sm > 1 || c.warpgroups == 1) return 0;
  // Short of the limit, so that a tile that would only just fit has room to schedule its loads.
  if (NeededRegisters(problem, c) <= LaunchRegisters(c) - 24) return 0;
  return c.warpgroups == 2 ? 232 : 160;
}

int BlockThreads(const Problem& problem, const Candidate& c) {
  return 128 * c.warpgroups + (ConsumerRegisters(problem, c) > 0 ? 128 : 64);
}

// A cluster lies within one GPC, and GPCs differ in size from card to card. These are the counts
// that 132 SMs can be relied on for.
int64_t ResidentClusters(const Problem& problem, int size) {
  constexpr std::array<int, kLargestCluster> kOf132 = {132, 66, 39, 30, 22, 17, 15, 15};
  return int64_t{problem.sm_count} * kOf132.at(size - 1) / 132;
}

std::vector<Candidate> Candidates(const Problem& problem) {
  std::vector<Candidate> candidates;
  for (const Candidate& tile : Tiles(problem)) {
    for (Candidate c : Arrangements(problem, tile)) {
      for (const int blocks_per_sm : {1, 2}) {
        c.blocks_per_sm = blocks_per_sm;
        if (TileSuits(problem, c) && Fit(problem, c) && InboxFits(problem, c) &&
            !EpilogueSpills(problem, c)) {
          candidates.push_back(c);
        }
      }
    }
  }
  return candidates;
}

}  // namespace kiln::kernels::wgmma
