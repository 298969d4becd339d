// Which tiles the Hopper kernel can run.
#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "kernels/families/gemm/sm90/sm90.h"

namespace kiln::kernels::gemm::sm90 {
namespace {

constexpr int kMinStages = 3;
constexpr int kMaxStages = 16;

// Returns the registers that a consumer thread needs: its sums, and a margin that the spill check
// bears out.
int NeededRegisters(const Matmul& matmul, const Tiling& c) {
  constexpr int kBookkeeping = 20;
  int registers = RightRows(c) / 2 + kBookkeeping;
  if (matmul.loop.has_scales) {
    registers += c.mma_n / 2 * (c.two_products ? 2 : 1) + c.mma_n / ScaleRunColumns(c) * 2;
    if (matmul.accumulate) registers += kBookkeeping;  // The widest tiles would spill.
  }
  if (matmul.loop.left_in_registers) registers += 40;
  return registers;
}

// Returns what the launch gives each thread.
int LaunchRegisters(const Tiling& c) { return std::min(255, 65536 / c.Threads() / 8 * 8); }

// This mirrors staged_epilogue.cuh.
int StagingBytes(const Tiling& c) {
  if (c.store_passes == 0) return 0;
  const int box_columns = StoreBoxColumns(c);
  const auto boxes = static_cast<int>(CeilDiv(c.tile_n / box_columns, c.store_passes));
  return c.tile_m * boxes * box_columns * 2;
}

// This mirrors Shared in kernels/device/pipeline/ring.cuh.
int SharedBytes(const Matmul& matmul, const Tiling& c) {
  constexpr int kWorkTileAndBarriers = 32;
  constexpr int kOddsAndPadding = 48;
  return c.stages * (OperandBytes(matmul, c) + kWorkTileAndBarriers) + StagingBytes(c) +
         (matmul.loop.has_scales ? c.stages : 1) * ScaleBytes(c) + kOddsAndPadding;
}

// Gives the tiling as many products as pay. Returns false if its registers do not fit at all.
bool FitRegisters(const Matmul& matmul, Tiling& c) {
  const auto fits = [&] {
    return NeededRegisters(matmul, c) <= std::max(LaunchRegisters(c), ConsumerRegisters(matmul, c));
  };
  // Narrow tiles have little to add, so overlapping it would only grow their code.
  const int narrow = c.warpgroups == 1 ? 64 : 16;
  c.two_products = matmul.loop.has_scales && c.mma_n == RightRows(c) && c.mma_n > narrow;
  if (!fits()) c.two_products = false;
  // ptxas holds any one instruction to the registers of the launch, whatever setmaxnreg adds.
  return fits() && c.mma_n / 2 + 26 <= LaunchRegisters(c);
}

// Gives the tiling as many stages as fit. They fill the SM, because blocks that could share one
// crowd onto whichever SMs their predecessor left idle. Returns false if too few fit.
bool FitStages(const Matmul& matmul, Tiling& c) {
  const auto with_passes = [&](int store_passes) {
    Tiling fitted = c;
    fitted.store_passes = store_passes;
    fitted.stages = kMaxStages;
    while ((fitted.shared_bytes = SharedBytes(matmul, fitted)) > matmul.arch->max_shared_bytes) {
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
std::set<int> SwappedWidths(const Matmul& matmul) {
  constexpr int kNarrowest = 24;
  constexpr int kWidest = 128;
  std::set<int> widths = {64, kWidest};
  if (!matmul.IsDense()) return widths;
  for (const int split : {1, 2, 3, 4}) {
    const int64_t tiles = ResidentClusters(matmul, split) / matmul.groups;
    if (tiles == 0) break;
    const int64_t waves = split == 1 ? CeilDiv(matmul.n, tiles * kWidest) : 1;
    const int64_t width = CeilDiv(matmul.n, tiles * waves * 8) * 8;
    if (width >= kNarrowest && width <= kWidest) widths.insert(static_cast<int>(width));
  }
  return widths;
}

std::vector<Tiling> Tiles(const Matmul& matmul) {
  std::vector<Tiling> tiles;
  for (const int tile_n : SwappedWidths(matmul)) {
    for (const int tile_m : {8, 16, 32})
      tiles.push_back(Tile(matmul, tile_m, tile_n, /*swap=*/true));
  }
  for (const int tile_m : {64, 128, 192}) {
    for (int tile_n = tile_m > 128 ? 64 : 16; tile_n <= 256; tile_n += 16) {
      tiles.push_back(Tile(matmul, tile_m, tile_n));
    }
  }
  return tiles;
}

// Returns `tile` alone, and in each multicast that can share one of its operands.
std::vector<Tiling> Multicasts(const Matmul& matmul, const Tiling& tile) {
  std::vector<Tiling> all = {tile};
  if (tile.swap) return all;
  const bool dense = matmul.IsDense();
  // Larger clusters leave SMs idle, which only a multicast that spans all of a small M repays.
  const int tallest = dense && tile.tile_m == 64 ? 5 : 2;
  for (int size = 2; size <= tallest; ++size) all.emplace_back(tile).cluster_m = size;
  // The hardware merges many reads of A, so sharing it pays only where a group's rows are too few
  // to share B.
  if (!dense) all.emplace_back(tile).cluster_n = 2;
  std::erase_if(all,
                [&](const Tiling& c) { return ResidentClusters(matmul, MulticastPeers(c)) == 0; });
  return all;
}

// Returns the ways in which a cluster can divide the K of `whole`, and store the result.
std::vector<Tiling> Splits(const Matmul& matmul, const Tiling& whole) {
  std::vector<Tiling> all = {whole};
  all[0].store_passes = !whole.swap && !matmul.fp32_output ? 1 : 0;

  // A split changes the order of the sum, and how far K is split depends on M.
  if (!matmul.IsDense() || matmul.batch_invariant) return all;
  if (whole.tile_m > 128 || whole.tile_n > 128) return all;  // It has too many sums to exchange.
  for (const int max_split : kMaxSplits) {
    if (max_split * MulticastPeers(whole) > kLargestCluster) break;
    if (max_split <= matmul.k / whole.tile_k) all.emplace_back(whole).max_split = max_split;
  }
  return all;
}

}  // namespace

int ConsumerRegisters(const Matmul& matmul, const Tiling& c) {
  if (c.warpgroups == 1) return 0;
  // Short of the limit, so that a tile that would only just fit has room to schedule its loads.
  if (NeededRegisters(matmul, c) <= LaunchRegisters(c) - 24) return 0;
  return c.warpgroups == 2 ? 232 : 160;
}

// A cluster lies within one GPC, and GPCs differ in size from card to card. These are the counts
// that 132 SMs can be relied on for.
int64_t ResidentClusters(const Matmul& matmul, int size) {
  constexpr std::array<int, kLargestCluster> kOf132 = {132, 66, 39, 30, 22, 17, 15, 15};
  return int64_t{matmul.sm_count} * kOf132.at(size - 1) / 132;
}

Tiling Tile(const Matmul& matmul, int tile_m, int tile_n, bool swap) {
  // FP8 holds an instruction's product beside the sums, so a wide tile takes two.
  const int instructions = matmul.loop.has_scales && tile_n > 192 ? 2 : 1;
  return {.tile_m = tile_m,
          .tile_n = tile_n,
          .tile_k = matmul.TileK(),
          .warpgroups = static_cast<int>(CeilDiv(swap ? tile_n : tile_m, 64)),
          .mma_n = swap ? tile_m : tile_n / instructions,
          .swap = swap};
}

std::vector<Tiling> Fitted(const Matmul& matmul, std::vector<Tiling> tilings) {
  std::vector<Tiling> fitted;
  for (Tiling& c : tilings) {
    if (TileSuits(matmul, c) && FitRegisters(matmul, c) && FitStages(matmul, c))
      fitted.push_back(c);
  }
  return fitted;
}

std::vector<Tiling> Tilings(const Matmul& matmul) {
  std::vector<Tiling> all;
  for (const Tiling& tile : Tiles(matmul)) {
    for (const Tiling& multicast : Multicasts(matmul, tile)) {
      for (const Tiling& split : Splits(matmul, multicast)) all.push_back(split);
    }
  }
  return Fitted(matmul, std::move(all));
}

}  // namespace kiln::kernels::gemm::sm90

namespace kiln::kernels::gemm {

const Path& Sm90Path() {
  static const Path kPath = {"wgmma",           "sm90",          sm90::Tilings,
                             sm90::WriteConfig, sm90::AddLaunch, sm90::FeatureNames(),
                             sm90::Features};
  return kPath;
}

}  // namespace kiln::kernels::gemm
