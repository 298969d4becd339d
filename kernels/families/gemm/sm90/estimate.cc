#include "kernels/families/gemm/sm90/estimate.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "kernels/families/gemm/launch.h"
#include "kernels/families/gemm/sm90/sm90.h"

namespace kiln::kernels::gemm::sm90 {
namespace {

constexpr double kCyclesPerMicrosecond = 1900;
constexpr double kMemoryBytesPerMicrosecond = 3.2e6;
constexpr double kGpcBytesPerMicrosecond = 9.1e6;  // All GPCs together take in this much.
// This is more than L2 can deliver, since it is counted before requests merge.
constexpr double kL2BytesPerMicrosecond = 15.7e6;
constexpr double kGpcs = 8;
constexpr double kGpcBlocks = 16;

// Limits that are close hurt together. The higher the power, the more only the worst one counts.
template <int kPower>
double Blend(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) {
    double power = time;
    for (int i = 1; i < kPower; ++i) power *= time;
    sum += power;
  }
  return std::pow(sum, 1.0 / kPower);
}

// Counts the runs of an FP8 product that need scales of their own, as BlockScales does.
int ScaleRuns(const Matmul& matmul, const Tiling& c) {
  return matmul.loop.has_scales ? RightRows(c) / ScaleRunColumns(c) : 0;
}

// One k-block takes this long, for a warpgroup that never waits for data or for another.
double WarpgroupCycles(const Matmul& matmul, const Tiling& c) {
  if (matmul.loop.left_in_registers) return 400;
  if (!matmul.loop.has_scales) return 28 + 1.79 * RightRows(c);
  const int batches = RightRows(c) / c.mma_n;
  return 95.0 * batches + (c.two_products ? 1.69 : 2.08) * RightRows(c) +
         2.2 * ScaleRuns(matmul, c);
}

double TensorCoreCycles(const Tiling& c) { return 2.0 * c.warpgroups * RightRows(c); }

// One k-block takes this long, for a block that never waits for data and is sent `smem_rows`.
double ComputeCycles(const Matmul& matmul, const Tiling& c, double smem_rows) {
  const int batches = RightRows(c) / c.mma_n;
  const double rows_read = c.warpgroups * (64.0 * batches + RightRows(c));
  const double per_row = matmul.loop.has_scales ? 0.73 : 0.51;
  const double swap_overhead = c.swap ? 1.16 : 1;
  return swap_overhead * Blend<16>({TensorCoreCycles(c) + 4.2 * ScaleRuns(matmul, c) * c.warpgroups,
                                    per_row * (rows_read + smem_rows), WarpgroupCycles(matmul, c)});
}

// This passes between two tiles. The producer loads on meanwhile.
double EpilogueCycles(const Tiling& c) { return 290 + 0.66 * c.warpgroups * RightRows(c); }

double RoundUp(double x, double step) { return std::ceil(x / step) * step; }

// This says how the tiles of a group cover its rows, and mirrors boxes.cuh.
struct RowsOfA {
  RowsOfA(const Matmul& matmul, const Tiling& c, const Work& work) {
    const auto rows = static_cast<double>(work.group_rows);
    const double tile_m = c.tile_m;
    const bool halves = LoadsAInHalves(matmul, c);
    const double box = halves ? tile_m / 2 : tile_m;
    tiles = RoundUp(rows, tile_m * c.cluster_m) / tile_m;
    most = RoundUp(std::min(rows, tile_m), box);
    mean = tile_m;
    if (!matmul.IsDense()) return;  // Past a group lies the next one.
    if (ShiftsRows(matmul) && rows >= tile_m) {
      distinct = rows / (tiles * tile_m);
      return;
    }
    mean = RoundUp(rows, box) / tiles;
    const double spare = tiles * tile_m - rows;
    past_edge = halves ? std::max(std::fmod(spare, tile_m) - box, 0.0) : std::min(spare, tile_m);
    if (halves && rows > box && rows < tile_m) twice = tile_m - RoundUp(rows, 8);
  }

  double tiles;
  double most, mean;  // A tile loads so many rows.
  // Shifted tiles overlap, and their requests merge, so only this share of the rows is distinct.
  double distinct = 1;
  // The last tile has so many rows past the edge, which TMA zeroes more slowly than it loads one.
  double past_edge = 0;
  double twice = 0;  // A lone tile's two boxes overlap by so many rows.
};

// A stage receives so many. The peers' shares of a panel may overlap, as in boxes.cuh.
double SmemRowsOfB(const Matmul& matmul, const Tiling& c) {
  const int panel_rows = matmul.b_k_major ? c.tile_n : c.tile_k;
  const int received = ShareOfRows(panel_rows, c.cluster_m) * c.cluster_m;
  return 1.0 * c.tile_n * received / panel_rows * matmul.loop.b_bytes / matmul.loop.a_bytes;
}

// A k-block takes this long to issue, or to wait for the ring to come round. `share_from_memory` of
// the stages miss L2, and `occupancy` of the SMs compete.
double LoadCycles(const Tiling& c, const RowsOfA& a, double share_from_memory, double occupancy) {
  const double latency =
      (MulticastPeers(c) > 1 ? 1105 : 920) + 810 * share_from_memory + 390 * occupancy;
  return Blend<2>({129 + 3.2 * a.past_edge + 1.6 * a.twice, latency / (c.stages - 1.24)});
}

// A k-block takes this long to enter the SM, whichever block asked for it.
double IntakeCycles(const Estimate& launch) {
  // On at most half the SMs, a block need not share its TPC's link with another.
  const bool alone = launch.cluster == 1 && launch.LeavesRoom();
  return launch.stage_rows * (1.24 + 0.19 * launch.occupancy) * (alone ? 0.78 : 1);
}

// Returns the share of a buffer that goes through memory: the larger it is, the less of it stays in
// L2.
double ShareBeyondL2(double bytes, double none_until, double all_from) {
  return std::clamp((bytes - none_until) / (all_from - none_until), 0.0, 1.0);
}

double ShareOfABeyondL2(const Work& work) {
  return ShareBeyondL2(work.activation_bytes, 1.3e6, 8.9e6);
}

// This follows `streams_weights` in scheduler.cuh, for groups of equal size that all have rows.
bool KeepsWeights(const Matmul& matmul, const Work& work, double waves, double height) {
  constexpr double kFewBytes = 16 << 20;  // See HasFewRows there.
  switch (matmul.grouping) {
    case Groups::kNone:
      return height > 2 && (waves > 1 || matmul.has_partial_sums);
    case Groups::kIndex:
      return height > 1;
    default:
      return height > 1 || work.activation_bytes + work.output_bytes > kFewBytes;
  }
}

// Returns the share of the requests that a GPC passes on, if `readers` of its blocks ask for each
// row.
double Unmerged(const Matmul& matmul, const Estimate& launch, double readers) {
  // Requests merge only while their blocks keep in step.
  const double astray = 0.235 * (matmul.IsDense() ? 1 : 1.87) * (launch.waves > 1 ? 1.33 : 1) *
                        (launch.cluster > 1 ? 1.8 : 1);
  return astray + (1 - astray) / std::max(readers, 1.0);
}

// These are the operands on their way from L2 to the SMs.
struct Traffic {
  double a_bytes, b_bytes;  // All blocks together ask for this much.
  double height;            // This is the raster's height.
  // A single wave has so many passes of the raster. With more, a GPC shares more of B, less of A.
  double passes;
};

// Neighbouring SMs merge best, and an odd raster height parts some that read the same weights.
double OddRasterPenalty(const Estimate& launch, double height) {
  return launch.cluster == 1 && height > 1 && std::fmod(height, 2) == 1 ? 1 + 0.4 / height : 1;
}

double GpcTimeOfA(const Matmul& matmul, const Tiling& c, const Estimate& launch,
                  const Traffic& traffic) {
  // Lone blocks fill one GPC after another, down the raster. Clusters are dealt out in turn.
  const double blocks = launch.cluster > 1 ? launch.blocks / kGpcs : kGpcBlocks;
  double bytes = traffic.a_bytes / c.cluster_n * std::pow(traffic.passes, 0.25) *
                 Unmerged(matmul, launch, blocks / (launch.cluster * traffic.height));
  // With room, the readers of a row all start together, and so keep in step.
  if (launch.LeavesRoom() && matmul.n > c.tile_n) bytes *= 0.67;
  if (MulticastPeers(c) > 1 && launch.split > 1)
    bytes *= 1.28;  // This is measured; its cause is unknown.
  return bytes / kGpcBytesPerMicrosecond;
}

double GpcTimeOfB(const Matmul& matmul, const Estimate& launch, const Traffic& traffic) {
  double bytes = traffic.b_bytes / std::pow(traffic.passes, 0.4) *
                 Unmerged(matmul, launch, launch.cluster > 1 ? 1 : traffic.height);
  // Clusters that must wait for a place fill some GPCs and leave others half empty.
  if (launch.cluster > 1 && !launch.LeavesRoom()) bytes *= 1 + 0.8 * (1 - launch.crowding);
  return bytes / kGpcBytesPerMicrosecond;
}

double L2Time(const Tiling& c, const Work& work, const Estimate& launch, const Traffic& traffic) {
  // A deep ring lets blocks drift apart, and those of a split read different k-blocks.
  const double drift = (0.71 + 0.036 * c.stages) * (launch.split > 1 ? 1.08 : 1);
  const double reads = (traffic.passes > 1 ? 0.64 : 0.43) * traffic.a_bytes +
                       (MulticastPeers(c) > 1 ? 1.78 : 1) * traffic.b_bytes;
  // They drift on until their tiles end.
  const double length = std::pow(launch.steps / launch.waves / 32, 0.05);
  return length * (drift * reads + work.output_bytes) / kL2BytesPerMicrosecond;
}

}  // namespace

Estimate::Estimate(const Matmul& matmul, const Tiling& c, const Work& work) : split(c.max_split) {
  while (split > 1 && work.tiles > ResidentTiles(matmul, c, split)) --split;
  cluster = split * MulticastPeers(c);
  usable_sms = static_cast<double>(ResidentTiles(matmul, c, split) * split);
  const double slices = static_cast<double>(work.tiles) * split;
  blocks = std::min(slices, usable_sms);
  occupancy = blocks / matmul.sm_count;
  crowding = blocks / usable_sms;
  waves = std::ceil(slices / usable_sms);
  const auto k_blocks = static_cast<double>(CeilDiv(work.k_blocks, split));
  steps = waves * k_blocks;

  const RowsOfA a(matmul, c, work);
  const auto n = static_cast<double>(matmul.n);
  const double b_rows = SmemRowsOfB(matmul, c);
  stage_rows = a.most + b_rows;

  const bool dense = matmul.IsDense();
  const auto height = static_cast<double>(RasterHeight(matmul, c, work.group_rows).constant());
  keeps_weights = KeepsWeights(matmul, work, waves, height);

  // This mirrors RunAhead in loader.cuh. Not all of it arrives in the gap between two kernels.
  const double b_bytes = b_rows * kSmemRowBytes;
  const double tile_bytes = std::min(RoundUp(40 * 1024, b_bytes), k_blocks * b_bytes);
  const double top_tiles =
      std::min(std::ceil(blocks / split / (height * c.cluster_m)), n / c.tile_n) * split;
  const double early_bytes =
      std::min(0.55 * std::min(top_tiles * tile_bytes, work.weight_bytes), 3.7e6);
  prefetch = dense ? early_bytes / kMemoryBytesPerMicrosecond : 0;

  // A tile takes this much longer for each further cycle of its k-blocks.
  const double per_cycle = k_blocks / kCyclesPerMicrosecond;
  const double edge_rows = ShiftsColumns(matmul, c)
                               ? 0
                               : std::min<double>(RoundUp(n, c.tile_n * c.cluster_n) - n, c.tile_n);
  const double edge_of_b = per_cycle * 1.75 * edge_rows;
  tensor_cores = slices / matmul.sm_count * per_cycle * TensorCoreCycles(c);
  warpgroup = waves * per_cycle * WarpgroupCycles(matmul, c);

  const double read_bytes = work.weight_bytes + ShareOfABeyondL2(work) * work.activation_bytes;
  const double written_bytes = ShareBeyondL2(work.output_bytes, 0, 37e6) * work.output_bytes;
  // The fewer the columns of tiles, the fewer blocks pull on each row of A.
  const double narrowness = 1 + 0.2 / std::ceil(n / (c.tile_n * c.cluster_n));
  memory = narrowness * (read_bytes + written_bytes) / kMemoryBytesPerMicrosecond - prefetch;

  // The launch moves so many more bytes for each further smem row of a stage.
  const double per_row = slices * k_blocks * kSmemRowBytes;
  const Traffic traffic = {
      .a_bytes = per_row * a.mean,
      .b_bytes = per_row * b_rows / c.cluster_m * OddRasterPenalty(*this, height),
      .height = height,
      .passes = waves > 1 ? 1 : std::ceil(a.tiles / c.cluster_m / height)};
  gpc_weights = GpcTimeOfB(matmul, *this, traffic);
  const double gpc_rows = a.distinct * GpcTimeOfA(matmul, c, *this, traffic);
  // A launch that leaves SMs idle does not load the GPCs evenly.
  gpc = ((1 + 0.14 * ShareOfABeyondL2(work)) * gpc_rows +
         (MulticastPeers(c) > 1 ? 0.64 : 1) * gpc_weights) /
        std::pow(occupancy, 0.26);
  const double shared = Blend<5>({memory, gpc, L2Time(c, work, *this, traffic)});

  const double share_from_memory = std::min(1.0, 2.8 * read_bytes / (per_row * (a.mean + b_rows)));
  const double tile =
      per_cycle * Blend<12>({ComputeCycles(matmul, c, stage_rows) + EpilogueCycles(c) / k_blocks,
                             LoadCycles(c, a, share_from_memory, occupancy), IntakeCycles(*this)});
  // A last wave of few tiles is bound by each SM, though the others be bound by memory.
  const double last_share = 1 - (waves - 1) * usable_sms / slices;
  main_loop = Blend<6>({(waves - 1) * tile, (1 - last_share) * shared}) +
              Blend<6>({tile, last_share * shared, edge_of_b});
}

}  // namespace kiln::kernels::gemm::sm90
