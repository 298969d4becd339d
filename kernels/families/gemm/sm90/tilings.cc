// Which tiles the Hopper kernel can run.
#include <algorithm>
#include <array>
#include <set>

#include "kernels/families/gemm/sm90/path.h"

namespace kiln::kernels::wgmma {
namespace {

constexpr int kMinStages = 3;
constexpr int kMaxStages = 16;
constexpr int kLargestCluster = 8;

// Registers that a consumer thread needs: its sums, and a margin that the spill check bears out.
int NeededRegisters(const Problem& problem, const Candidate& c) {
  constexpr int kBookkeeping = 20;
  int registers = RightRows(c) / 2 + kBookkeeping;
  if (problem.dtype == Dtype::kFp8) {
    registers += c.mma_n / 2 * (c.two_products ? 2 : 1) + c.mma_n / ScaleRunColumns(c) * 2;
  }
  if (problem.dtype == Dtype::kTf32) registers += 40;
  return registers;
}

// What the launch gives each thread.
int LaunchRegisters(const Candidate& c) { return std::min(255, 65536 / BlockThreads(c) / 8 * 8); }

// Mirrors Staging in pipeline.cuh.
int StagingBytes(const Candidate& c) {
  if (c.store_passes == 0) return 0;
  const int box_columns = StoreBoxColumns(c);
  const auto boxes = static_cast<int>(CeilDiv(c.tile_n / box_columns, c.store_passes));
  return c.tile_m * boxes * box_columns * 2;
}

// Mirrors Shared in pipeline.cuh.
int SharedBytes(const Problem& problem, const Candidate& c) {
  constexpr int kTicketAndBarriers = 32;
  constexpr int kOddsAndPadding = 48;
  return c.stages * (OperandBytes(problem, c) + kTicketAndBarriers) + StagingBytes(c) +
         (problem.dtype == Dtype::kFp8 ? c.stages : 1) * ScaleBytes(c) + kOddsAndPadding;
}

// Gives the candidate as many products as pay. False if its registers do not fit at all.
bool FitRegisters(const Problem& problem, Candidate& c) {
  const auto fits = [&] {
    return NeededRegisters(problem, c) <=
           std::max(LaunchRegisters(c), ConsumerRegisters(problem, c));
  };
  // Narrow tiles have little to add, so overlapping it would only grow their code.
  const int narrow = c.warpgroups == 1 ? 64 : 16;
  c.two_products = problem.dtype == Dtype::kFp8 && c.mma_n == RightRows(c) && c.mma_n > narrow;
  if (!fits()) c.two_products = false;
  // ptxas holds any one instruction to the registers of the launch, whatever setmaxnreg adds.
  return fits() && c.mma_n / 2 + 26 <= LaunchRegisters(c);
}

// Gives the candidate as many stages as fit. They fill the SM, because blocks that could share one
// crowd onto whichever SMs their predecessor left idle. False if too few fit.
bool FitStages(const Problem& problem, Candidate& c) {
  const auto with_passes = [&](int store_passes) {
    Candidate fitted = c;
    fitted.store_passes = store_passes;
    fitted.stages = kMaxStages;
    while ((fitted.shared_bytes = SharedBytes(problem, fitted)) > problem.arch->max_shared_bytes) {
      --fitted.stages;
    }
    return fitted;
  };
  c = with_passes(c.store_passes);
  // A second pass over D pays only if it deepens the shallowest ring.
  if (c.store_passes == 1 && c.stages <= kMinStages && with_passes(2).stages > c.stages) {
    c = with_passes(2);
  }
  return c.stages >= kMinStages;
}

// A few rows of A are bound by reading the weights, which goes fastest and most evenly when every
// SM has an equal share. So beside the whole warpgroups come the widths that just fill the GPU.
std::set<int> SwappedWidths(const Problem& problem) {
  constexpr int kNarrowest = 24;
  constexpr int kWidest = 128;
  std::set<int> widths = {64, kWidest};
  if (problem.group_layout != GroupLayout::kNone) return widths;
  for (const int split : {1, 2, 3, 4}) {
    const int64_t tiles = ResidentClusters(problem, split);
    if (tiles == 0) break;
    const int64_t waves = split == 1 ? CeilDiv(problem.n, tiles * kWidest) : 1;
    const int64_t width = CeilDiv(problem.n, tiles * waves * 8) * 8;
    if (width >= kNarrowest && width <= kWidest) widths.insert(static_cast<int>(width));
  }
  return widths;
}

std::vector<Candidate> Tiles(const Problem& problem) {
  std::vector<Candidate> tiles;
  const auto add = [&](int tile_m, int tile_n, bool swap) {
    tiles.push_back({.tile_m = tile_m,
                     .tile_n = tile_n,
                     .tile_k = TileK(problem),
                     .warpgroups = static_cast<int>(CeilDiv(swap ? tile_n : tile_m, 64)),
                     .mma_n = swap ? tile_m : tile_n,
                     .swap = swap});
  };
  if (problem.dtype == Dtype::kTf32) {
    const int tile_n = static_cast<int>(std::min<int64_t>(CeilDiv(problem.n, 8) * 8, 32));
    for (const int tile_m : {64, 128}) add(tile_m, tile_n, false);
    return tiles;
  }
  for (const int tile_n : SwappedWidths(problem)) {
    for (const int tile_m : {8, 16, 32}) add(tile_m, tile_n, true);
  }
  for (const int tile_m : {64, 128, 192}) {
    for (int tile_n = tile_m > 128 ? 64 : 16; tile_n <= 256; tile_n += 16) {
      add(tile_m, tile_n, false);
      // FP8 holds an instruction's product beside the sums, so a wide tile takes two.
      if (problem.dtype == Dtype::kFp8 && tile_n > 192) tiles.back().mma_n /= 2;
    }
  }
  return tiles;
}

// `tile` alone, and in the teams that can share one of its operands.
std::vector<Candidate> Teams(const Problem& problem, const Candidate& tile) {
  std::vector<Candidate> teams = {tile};
  if (tile.swap || problem.dtype == Dtype::kTf32) return teams;
  const bool dense = problem.group_layout == GroupLayout::kNone;
  // Larger clusters leave SMs idle, which only a team that spans all of a small M repays.
  const int tallest = dense && tile.tile_m == 64 ? 5 : 2;
  for (int size = 2; size <= tallest; ++size) teams.emplace_back(tile).cluster_m = size;
  // The hardware merges many reads of A, so sharing it pays only where a group's rows are too few
  // to share B.
  if (!dense) teams.emplace_back(tile).cluster_n = 2;
  std::erase_if(teams,
                [&](const Candidate& c) { return ResidentClusters(problem, TeamSize(c)) == 0; });
  return teams;
}

// The ways in which a cluster of such teams can divide K, and store the result.
std::vector<Candidate> Splits(const Problem& problem, const Candidate& team) {
  Candidate whole = team;
  whole.store_passes = !team.swap && problem.out_dtype == Dtype::kBf16 ? 1 : 0;
  std::vector<Candidate> all = {whole};

  // A split changes the order of the sum, and how far K is split depends on M.
  if (problem.group_layout != GroupLayout::kNone || problem.batch_invariant) return all;
  if (team.tile_m > 128 || team.tile_n > 128) return all;  // Too many sums to exchange.
  if (problem.dtype == Dtype::kTf32) all.clear();  // Its split adapts to the partial sums too.
  for (const int max_split : {2, 3, 4, 6, kLargestCluster}) {
    if (max_split * TeamSize(team) > kLargestCluster) break;
    if (problem.dtype == Dtype::kTf32 || max_split <= problem.k / team.tile_k) {
      all.emplace_back(team).max_split = max_split;
    }
  }
  return all;
}

}  // namespace

int ConsumerRegisters(const Problem& problem, const Candidate& c) {
  if (c.warpgroups == 1) return 0;
  // Short of the limit, so that a tile that would only just fit has room to schedule its loads.
  if (NeededRegisters(problem, c) <= LaunchRegisters(c) - 24) return 0;
  return c.warpgroups == 2 ? 232 : 160;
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
    for (const Candidate& team : Teams(problem, tile)) {
      for (Candidate c : Splits(problem, team)) {
        if (TileSuits(problem, c) && FitRegisters(problem, c) && FitStages(problem, c)) {
          candidates.push_back(c);
        }
      }
    }
  }
  return candidates;
}

}  // namespace kiln::kernels::wgmma
