// What a launch of the Hopper kernel costs. Times are in nominal microseconds, from round figures
// for an H200; the coefficients correct them for the card at hand.
#include <algorithm>
#include <array>
#include <cmath>
#include <initializer_list>

#include "kernels/wgmma/wgmma_path.h"
#include "kernels/workload.h"

namespace kiln::kernels::wgmma {
namespace {

constexpr double kCyclesPerMicrosecond = 1900;
constexpr double kMemoryBytesPerMicrosecond = 4.2e6;
constexpr double kL2BytesPerMicrosecond = 7.5e6;
constexpr double kLoadLatencyCycles = 1000;
constexpr double kOutOfBoundsRowCycles = 7;  // TMA fills a row with zeros slower than it loads one.

constexpr std::array kNames = {
    "launch",      "bottleneck",   "near_bottlenecks", "tensor_cores",   "warpgroup",
    "latency",     "l2",           "memory",           "power",          "ragged_edge",
    "in_turns",    "multicast",    "alone_on_sm",      "shares_sm",      "tiles",
    "staged_once", "staged_twice", "direct_stores",    "split_exchange", "split_blocks"};

// What each resource would take over the main loop, if nothing else held it up.
struct Limits {
  double tensor_cores, warpgroup, latency, ragged_edge;  // Of the busiest multiprocessor.
  double l2, memory;                                     // Of the whole GPU.
};

// Limits that are close hurt together, so their cubes add up.
double Blend(std::initializer_list<double> times) {
  double cubes = 0;
  for (const double time : times) cubes += time * time * time;
  return std::cbrt(cubes);
}

// From one k-block to the next, for a warpgroup that never waits for data or for another.
double WarpgroupCycles(const Problem& problem, const Candidate& c) {
  const double multiply = c.tile_m * c.tile_n / 32.0 / c.warpgroups;
  if (problem.dtype == Dtype::kTf32) return 480;
  if (problem.dtype == Dtype::kBf16) return std::max(multiply, 130.0);
  const double add = c.mma_n * (c.swap ? 1.2 : 0.6);
  if (c.two_products) return std::max(multiply, 70.0) + 60 + add / 2;
  const int instructions = Strips(c) * RightRows(c) / c.mma_n;
  return multiply + instructions * (200 + add / 2);
}

// Rows past the edge of A and of B, in the block that has most.
double OutOfBoundsRows(const Problem& problem, const Candidate& c, int64_t rows) {
  const auto overhang = [](int64_t extent, int tile, int cluster) {
    const int64_t unit = int64_t{tile} * cluster;
    return static_cast<double>(std::min<int64_t>(CeilDiv(extent, unit) * unit - extent, tile));
  };
  const double of_a = problem.group_layout == GroupLayout::kNone
                          ? overhang(rows, c.tile_m, c.cluster_m)
                          : 0;  // Past a group lies the next one.
  constexpr int kBatchedPenalty = 5;
  return of_a + overhang(problem.n, c.tile_n, c.cluster_n) *
                    (problem.group_layout == GroupLayout::kNone ? 1 : kBatchedPenalty);
}

bool Pointless(const Problem& problem, const Candidate& c, const Workload& work) {
  const int unit_m = c.tile_m * c.cluster_m;
  if (unit_m > 64 && unit_m >= 2 * work.group_rows) return true;
  if (c.swap && work.group_rows > 4 * c.tile_m) return true;
  return c.max_split > 1 && problem.dtype != Dtype::kTf32 &&
         work.tiles > ResidentClusters(problem, c.max_split);
}

}  // namespace

std::span<const char* const> FeatureNames() { return kNames; }

std::vector<double> Features(const Problem& problem, const Candidate& c, int64_t m) {
  const Workload work(problem, c, m);
  if (Pointless(problem, c, work)) return {};
  int split = c.max_split;
  while (split > 1 && work.tiles > ResidentClusters(problem, split)) --split;

  const int multicast = c.cluster_m * c.cluster_n;
  const auto waves =
      static_cast<double>(CeilDiv(work.tiles * split, problem.sm_count / multicast * multicast));
  const double per_tile =
      static_cast<double>(CeilDiv(work.k_blocks, split)) / kCyclesPerMicrosecond;
  const double per_cycle = waves * per_tile;  // What one more cycle in each k-block costs.
  const double all_k_blocks = static_cast<double>(work.tiles) * static_cast<double>(work.k_blocks);
  const double area = c.tile_m * c.tile_n;
  const double l2_bytes = c.tile_k * (1.0 * c.tile_m * AElementBytes(problem) / c.cluster_n +
                                      1.0 * c.tile_n * BElementBytes(problem) / c.cluster_m);
  const double ragged_cycles = OutOfBoundsRows(problem, c, work.group_rows) * kOutOfBoundsRowCycles;
  const bool holds_two_stages = c.two_products || problem.dtype == Dtype::kBf16;
  const Limits limits = {
      .tensor_cores = per_cycle * area / 32,
      .warpgroup = per_cycle * WarpgroupCycles(problem, c),
      .latency = per_cycle * kLoadLatencyCycles / (c.stages - (holds_two_stages ? 1.5 : 1)),
      .ragged_edge = per_tile * ragged_cycles,
      .l2 = all_k_blocks * l2_bytes / kL2BytesPerMicrosecond,
      .memory = (work.weight_bytes + work.activation_bytes + work.output_bytes) /
                kMemoryBytesPerMicrosecond};
  const double block =
      Blend({limits.tensor_cores, limits.warpgroup, limits.latency, limits.ragged_edge});
  const double stores = waves * area / 1e4;
  const auto only_if = [](bool condition, double value) { return condition ? value : 0; };
  return {1,
          std::max({limits.tensor_cores, limits.warpgroup, limits.latency, limits.ragged_edge,
                    limits.l2, limits.memory}),
          Blend({block, limits.l2, limits.memory}),
          limits.tensor_cores,
          limits.warpgroup,
          limits.latency,
          limits.l2,
          limits.memory,
          all_k_blocks / problem.sm_count * area / 32 / kCyclesPerMicrosecond,
          limits.ragged_edge,
          only_if(problem.dtype == Dtype::kFp8 && !c.two_products, per_cycle * 100),
          only_if(multicast > 1, 1),
          only_if(c.blocks_per_sm == 1, 1),
          only_if(c.blocks_per_sm > 1, block),  // Two blocks of one launch may land on one SM.
          waves - 1,
          only_if(c.store_passes == 1, stores),
          only_if(c.store_passes == 2, stores),
          only_if(c.store_passes == 0 && split == 1, stores),
          only_if(split > 1, stores),
          split - 1.0};
}

}  // namespace kiln::kernels::wgmma
