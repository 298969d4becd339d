// The host side of the mma.sync kernel.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "kernels/core/source_writer.h"
#include "kernels/families/gemm/launch.h"
#include "kernels/families/gemm/path.h"
#include "kernels/families/gemm/work.h"

namespace kiln::kernels {
namespace mma {
namespace {

struct Tiling {
  int tile_m, tile_n, warps_m, warps_n;
};

constexpr auto kTilings = std::to_array<Tiling>({{16, 32, 1, 2},
                                                 {16, 64, 1, 4},
                                                 {32, 32, 2, 2},
                                                 {32, 64, 1, 4},
                                                 {64, 32, 4, 1},
                                                 {64, 64, 2, 2},
                                                 {64, 128, 2, 4},
                                                 {128, 128, 2, 4}});

int Threads(const Candidate& c) { return 32 * c.warps_m * c.warps_n; }

// Mirrors Shared in kernel.cuh.
int SharedBytes(const Problem& problem, const Candidate& c) {
  return c.stages * OperandBytes(problem, c) +
         (problem.dtype == Dtype::kFp8 ? c.stages : 1) * ScaleBytes(c);
}

std::vector<Candidate> Candidates(const Problem& problem) {
  constexpr int kReservedBytes = 1024;  // Of an SM's shared memory, for each block.
  std::vector<Candidate> candidates;
  for (const Tiling& tiling : kTilings) {
    if (problem.dtype == Dtype::kTf32 && tiling.tile_n > 32) continue;
    // These widen FP8 fragments to 16 bits first, and the largest tile then spills.
    const bool widens = problem.dtype == Dtype::kFp8 && problem.arch->capability / 10 == 10;
    if (widens && tiling.tile_m * tiling.tile_n > 64 * 128) continue;
    for (const int stages : {3, 4, 8}) {
      Candidate c{.path = Path::kMma,
                  .tile_m = tiling.tile_m,
                  .tile_n = tiling.tile_n,
                  .tile_k = TileK(problem),
                  .stages = stages,
                  .warps_m = tiling.warps_m,
                  .warps_n = tiling.warps_n};
      c.shared_bytes = SharedBytes(problem, c);
      // Each thread is promised the most registers that there are, so that none spills.
      c.blocks_per_sm =
          std::min(256 / Threads(c), (problem.arch->max_shared_bytes + kReservedBytes) /
                                         (c.shared_bytes + kReservedBytes));
      if (c.blocks_per_sm > 0 && TileSuits(problem, c)) candidates.push_back(c);
    }
  }
  return candidates;
}

KernelSource Source(const Problem& problem, const Candidate& c) {
  SourceWriter writer(problem, c);
  writer.Number("kWarpsM", c.warps_m);
  writer.Number("kWarpsN", c.warps_n);
  writer.Number("kThreads", Threads(c));
  return writer.Finish("kernels/device/pipeline/sm80.cuh", "kiln::portable", Threads(c));
}

v1::Recipe Recipe(const Problem& problem, const Candidate& c) {
  RecipeBuilder builder;
  const Operands operands = DeclareOperands(problem, builder);
  AddArguments(problem, c, operands, builder);
  const Value grid =
      Min(CountUnits(problem, c, operands), int64_t{problem.sm_count} * c.blocks_per_sm);
  return std::move(builder).Finish(grid, /*cluster_blocks=*/1, Threads(c), c.shared_bytes,
                                   /*supports_pdl=*/problem.arch->capability >= 90);
}

constexpr std::array kFeatureNames = {"launch",  "products", "fragment_loads", "copies",
                                      "k_steps", "latency",  "stores",         "memory"};

// Counts are of the busiest multiprocessor, scaled to about a microsecond each.
std::vector<double> Features(const Problem& problem, const Candidate& c, int64_t m) {
  const Workload work(problem, c, m);
  const auto tiles = static_cast<double>(CeilDiv(work.tiles, problem.sm_count));
  const double rounds = std::ceil(tiles / c.blocks_per_sm);
  const auto k_blocks = static_cast<double>(work.k_blocks);
  const double area = c.tile_m * c.tile_n;
  const double per_warp = area / (c.warps_m * c.warps_n);
  return {1,
          tiles * k_blocks * area / 4e4,
          tiles * k_blocks * (c.tile_m * c.warps_n + c.tile_n * c.warps_m) / 2e3,
          tiles * k_blocks * OperandBytes(problem, c) / 1e5,
          rounds * k_blocks * (0.1 + per_warp / 1e4),
          rounds * (1 + k_blocks / (c.stages - 1)) / 2,
          tiles * area / 1e4,
          (work.weight_bytes + work.activation_bytes + work.output_bytes) / 3e6};
}

}  // namespace
}  // namespace mma

const PathTraits& MmaPath() {
  static const PathTraits kTraits = {"mma",       mma::Candidates,    mma::Source,
                                     mma::Recipe, mma::kFeatureNames, mma::Features};
  return kTraits;
}

}  // namespace kiln::kernels
