// The host side of the mma.sync pipeline.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/families/gemm/launch.h"
#include "kernels/families/gemm/work.h"

namespace kiln::kernels::gemm {
namespace sm80 {
namespace {

struct WarpTile {
  int tile_m, tile_n, warps_m, warps_n;
};

constexpr auto kWarpTiles = std::to_array<WarpTile>({{16, 32, 1, 2},
                                                     {16, 64, 1, 4},
                                                     {32, 32, 2, 2},
                                                     {32, 64, 1, 4},
                                                     {64, 32, 4, 1},
                                                     {64, 64, 2, 2},
                                                     {64, 128, 2, 4},
                                                     {128, 128, 2, 4}});

// This mirrors Shared in kernels/device/pipeline/sm80.cuh.
int SharedBytes(const Matmul& matmul, const Tiling& c) {
  return c.stages * OperandBytes(matmul, c) +
         (matmul.loop.has_scales ? c.stages : 1) * ScaleBytes(c);
}

std::vector<Tiling> Tilings(const Matmul& matmul) {
  constexpr int kReservedBytes = 1024;  // Each block costs an SM this much more shared memory.
  std::vector<Tiling> tilings;
  for (const WarpTile& tile : kWarpTiles) {
    // These widen FP8 fragments to 16 bits first, and the largest tile then spills.
    const bool widens = matmul.loop.has_scales && matmul.arch->capability / 10 == 10;
    if (widens && tile.tile_m * tile.tile_n > 64 * 128) continue;
    for (const int stages : {3, 4, 8}) {
      Tiling c{.tile_m = tile.tile_m,
               .tile_n = tile.tile_n,
               .tile_k = matmul.TileK(),
               .stages = stages,
               .warps_m = tile.warps_m,
               .warps_n = tile.warps_n};
      c.shared_bytes = SharedBytes(matmul, c);
      // Each thread is promised the most registers that there are, so that none spills.
      c.blocks_per_sm =
          std::min(256 / c.Threads(), (matmul.arch->max_shared_bytes + kReservedBytes) /
                                          (c.shared_bytes + kReservedBytes));
      if (c.blocks_per_sm > 0 && TileSuits(matmul, c)) tilings.push_back(c);
    }
  }
  return tilings;
}

void WriteConfig(const Matmul& /*matmul*/, const Tiling& c, SourceWriter& writer) {
  writer.Number("kWarpsM", c.warps_m);
  writer.Number("kWarpsN", c.warps_n);
  writer.Number("kThreads", c.Threads());
}

void AddLaunch(const Matmul& matmul, const Tiling& c, const Matrices& matrices,
               RecipeBuilder& builder) {
  AddArguments(matmul, c, matrices, builder);
  const int64_t resident_blocks = int64_t{matmul.sm_count} * c.blocks_per_sm;
  builder.AddLaunch({.grid_blocks = Min(CountClusterTiles(matmul, c, matrices), resident_blocks),
                     .block_threads = c.Threads(),
                     .shared_bytes = c.shared_bytes,
                     .supports_pdl = matmul.arch->capability >= 90});
}

constexpr std::array kFeatureNames = {"launch",  "products", "fragment_loads", "copies",
                                      "k_steps", "latency",  "stores",         "memory"};

// Counts are of the busiest multiprocessor, scaled to about a microsecond each.
std::vector<double> Features(const Matmul& matmul, const Tiling& c, int64_t m) {
  const Work work(matmul, c, m);
  const auto tiles = static_cast<double>(CeilDiv(work.tiles, matmul.sm_count));
  const double rounds = std::ceil(tiles / c.blocks_per_sm);
  const auto k_blocks = static_cast<double>(work.k_blocks);
  const double area = c.tile_m * c.tile_n;
  const double per_warp = area / (c.warps_m * c.warps_n);
  return {1,
          tiles * k_blocks * area / 4e4,
          tiles * k_blocks * (c.tile_m * c.warps_n + c.tile_n * c.warps_m) / 2e3,
          tiles * k_blocks * OperandBytes(matmul, c) / 1e5,
          rounds * k_blocks * (0.1 + per_warp / 1e4),
          rounds * (1 + k_blocks / (c.stages - 1)) / 2,
          tiles * area / 1e4,
          (work.weight_bytes + work.activation_bytes + work.output_bytes) / 3e6};
}

}  // namespace
}  // namespace sm80

const Path& Sm80Path() {
  static const Path kPath = {
      "mma",         "sm80", sm80::Tilings, sm80::WriteConfig, sm80::AddLaunch, sm80::kFeatureNames,
      sm80::Features};
  return kPath;
}

}  // namespace kiln::kernels::gemm
