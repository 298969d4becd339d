#include "kernels/families/gemm/sm90/estimate.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "kernels/families/gemm/launch.h"
#include "kernels/families/gemm/sm90/path.h"

namespace kiln::kernels::wgmma {
namespace {

constexpr double kCyclesPerMicrosecond = 1900;
constexpr double kMemoryBytesPerMicrosecond = 3.2e6;
constexpr double kGpcBytesPerMicrosecond = 9.1e6;  // Into all of them together.
// More than L2 can deliver, since it is counted before requests merge.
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

// Stretches of an FP8 product that need scales of their own. Mirrors BlockScales.
int ScaleRuns(const Problem& problem, const Candidate& c) {
  return problem.dtype == Dtype::kFp8 ? RightRows(c) / ScaleRunColumns(c) : 0;
}

// From one k-block to the next, for a warpgroup that never waits for data or for another.
double WarpgroupCycles(const Problem& problem, const Candidate& c) {
  if (problem.dtype == Dtype::kTf32) return 400;
  if (problem.dtype == Dtype::kBf16) return 28 + 1.79 * RightRows(c);
  const int batches = RightRows(c) / c.mma_n;
  return 95.0 * batches + (c.two_products ? 1.69 : 2.08) * RightRows(c) +
         2.2 * ScaleRuns(problem, c);
}

double TensorCoreCycles(const Candidate& c) { return 2.0 * c.warpgroups * RightRows(c); }

// Of one k-block, for a block that never waits for data. `lines` are written to shared memory.
double ComputeCycles(const Problem& problem, const Candidate& c, double lines) {
  const int batches = RightRows(c) / c.mma_n;
  const double lines_read = c.warpgroups * (64.0 * batches + RightRows(c));
  const double per_line = problem.dtype == Dtype::kFp8 ? 0.73 : 0.51;
  const double swap_overhead = c.swap ? 1.16 : 1;
  return swap_overhead *
         Blend<16>({TensorCoreCycles(c) + 4.2 * ScaleRuns(problem, c) * c.warpgroups,
                    per_line * (lines_read + lines), WarpgroupCycles(problem, c)});
}

// Between two tiles. The producer loads on meanwhile.
double EpilogueCycles(const Candidate& c) { return 290 + 0.66 * c.warpgroups * RightRows(c); }

double RoundUp(double x, double step) { return std::ceil(x / step) * step; }

// How the tiles of a group cover its rows. Mirrors loaders.cuh.
struct RowsOfA {
  RowsOfA(const Problem& problem, const Candidate& c, const Workload& work) {
    const auto rows = static_cast<double>(work.group_rows);
    const double tile_m = c.tile_m;
    const bool halves = LoadsAInHalves(problem, c);
    const double box = halves ? tile_m / 2 : tile_m;
    tiles = RoundUp(rows, tile_m * c.cluster_m) / tile_m;
    most = RoundUp(std::min(rows, tile_m), box);
    mean = tile_m;
    if (problem.group_layout != GroupLayout::kNone) return;  // Past a group lies the next one.
    if (ShiftsRows(problem) && rows >= tile_m) {
      distinct = rows / (tiles * tile_m);
      return;
    }
    mean = RoundUp(rows, box) / tiles;
    const double spare = tiles * tile_m - rows;
    past_edge = halves ? std::max(std::fmod(spare, tile_m) - box, 0.0) : std::min(spare, tile_m);
    if (halves && rows > box && rows < tile_m) twice = tile_m - RoundUp(rows, 8);
  }

  double tiles;
  double most, mean;    // Rows that a tile loads.
  double distinct = 1;  // Of all rows loaded. Shifted tiles overlap, and their requests merge.
  // Of the last tile. TMA fills such a row with zeros more slowly than it loads one.
  double past_edge = 0;
  double twice = 0;  // Where a lone tile's two boxes overlap.
};

// That a stage receives. A team's shares of a panel may overlap; mirrors OperandLoader.
double LinesOfB(const Problem& problem, const Candidate& c) {
  const int panel_lines = problem.b_k_major ? c.tile_n : c.tile_k;
  const int received = ShareOfLines(panel_lines, c.cluster_m) * c.cluster_m;
  return 1.0 * c.tile_n * received / panel_lines * BElementBytes(problem) / AElementBytes(problem);
}

// Of one k-block: issuing its copies, or waiting for the ring to come round. `share_from_memory` of
// the stages miss L2, and `occupancy` of the SMs compete.
double LoadCycles(const Candidate& c, const RowsOfA& a, double share_from_memory,
                  double occupancy) {
  const double latency = (TeamSize(c) > 1 ? 1105 : 920) + 810 * share_from_memory + 390 * occupancy;
  return Blend<2>({129 + 3.2 * a.past_edge + 1.6 * a.twice, latency / (c.stages - 1.24)});
}

// Of one k-block: for its lines to enter the SM, whichever block asked for them.
double IntakeCycles(const Estimate& launch) {
  // On at most half the SMs, a block need not share its TPC's link with another.
  const bool alone = launch.cluster == 1 && launch.LeavesRoom();
  return launch.stage_lines * (1.24 + 0.19 * launch.occupancy) * (alone ? 0.78 : 1);
}

// The share of a buffer that goes through memory: the larger it is, the less of it stays in L2.
double ShareBeyondL2(double bytes, double none_until, double all_from) {
  return std::clamp((bytes - none_until) / (all_from - none_until), 0.0, 1.0);
}

double ShareOfABeyondL2(const Workload& work) {
  return ShareBeyondL2(work.activation_bytes, 1.3e6, 8.9e6);
}

// Follows `streams_weights` in scheduler.cuh, for groups of equal size that all have rows.
bool KeepsWeights(const Problem& problem, const Workload& work, double waves, double band) {
  constexpr double kFewBytes = 16 << 20;  // See HasFewRows there.
  switch (problem.group_layout) {
    case GroupLayout::kNone:
      return band > 2 && (waves > 1 || problem.dtype == Dtype::kTf32);
    case GroupLayout::kIndex:
      return band > 1;
    default:
      return band > 1 || work.activation_bytes + work.output_bytes > kFewBytes;
  }
}

// The share of the requests that a GPC passes on, if `readers` of its blocks ask for each line.
double Unmerged(const Problem& problem, const Estimate& launch, double readers) {
  // Requests merge only while their blocks keep in step.
  const double astray = 0.235 * (problem.group_layout == GroupLayout::kNone ? 1 : 1.87) *
                        (launch.waves > 1 ? 1.33 : 1) * (launch.cluster > 1 ? 1.8 : 1);
  return astray + (1 - astray) / std::max(readers, 1.0);
}

// The operands on their way from L2 to the SMs.
struct Traffic {
  double a_bytes, b_bytes;  // That all blocks ask for.
  double band;              // The teams in a column of the tiles in flight.
  double bands;             // In a single wave. With more, a GPC shares more of B and less of A.
};

// Neighbouring SMs merge best, and an odd band parts some that read the same weights.
double OddBandPenalty(const Estimate& launch, double band) {
  return launch.cluster == 1 && band > 1 && std::fmod(band, 2) == 1 ? 1 + 0.4 / band : 1;
}

double GpcTimeOfA(const Problem& problem, const Candidate& c, const Estimate& launch,
                  const Traffic& traffic) {
  // Lone blocks fill one GPC after another, down the band. Clusters are dealt out in turn.
  const double blocks = launch.cluster > 1 ? launch.blocks / kGpcs : kGpcBlocks;
  double bytes = traffic.a_bytes / c.cluster_n * std::pow(traffic.bands, 0.25) *
                 Unmerged(problem, launch, blocks / (launch.cluster * traffic.band));
  // With room, the readers of a row all start together, and so keep in step.
  if (launch.LeavesRoom() && problem.n > c.tile_n) bytes *= 0.67;
  if (TeamSize(c) > 1 && launch.split > 1) bytes *= 1.28;  // Measured; the cause is unknown.
  return bytes / kGpcBytesPerMicrosecond;
}

double GpcTimeOfB(const Problem& problem, const Estimate& launch, const Traffic& traffic) {
  double bytes = traffic.b_bytes / std::pow(traffic.bands, 0.4) *
                 Unmerged(problem, launch, launch.cluster > 1 ? 1 : traffic.band);
  // Clusters that must wait for a place fill some GPCs and leave others half empty.
  if (launch.cluster > 1 && !launch.LeavesRoom()) bytes *= 1 + 0.8 * (1 - launch.crowding);
  return bytes / kGpcBytesPerMicrosecond;
}

double L2Time(const Candidate& c, const Workload& work, const Estimate& launch,
              const Traffic& traffic) {
  // A deep ring lets blocks drift apart, and those of a split read different k-blocks.
  const double drift = (0.71 + 0.036 * c.stages) * (launch.split > 1 ? 1.08 : 1);
  const double reads = (traffic.bands > 1 ? 0.64 : 0.43) * traffic.a_bytes +
                       (TeamSize(c) > 1 ? 1.78 : 1) * traffic.b_bytes;
  // They drift on until their tiles end.
  const double length = std::pow(launch.steps / launch.waves / 32, 0.05);
  return length * (drift * reads + work.output_bytes) / kL2BytesPerMicrosecond;
}

}  // namespace

Estimate::Estimate(const Problem& problem, const Candidate& c, const Workload& work)
    : split(c.max_split) {
  while (split > 1 && work.tiles > ResidentTiles(problem, c, split)) --split;
  cluster = split * TeamSize(c);
  usable_sms = static_cast<double>(ResidentTiles(problem, c, split) * split);
  const double slices = static_cast<double>(work.tiles) * split;
  blocks = std::min(slices, usable_sms);
  occupancy = blocks / problem.sm_count;
  crowding = blocks / usable_sms;
  waves = std::ceil(slices / usable_sms);
  const auto k_blocks = static_cast<double>(CeilDiv(work.k_blocks, split));
  steps = waves * k_blocks;

  const RowsOfA a(problem, c, work);
  const auto n = static_cast<double>(problem.n);
  const double b_lines = LinesOfB(problem, c);
  stage_lines = a.most + b_lines;

  const bool dense = problem.group_layout == GroupLayout::kNone;
  const auto band = static_cast<double>(BandHeight(problem, c, work.group_rows).constant());
  keeps_weights = KeepsWeights(problem, work, waves, band);

  // Mirrors RunAhead in producer.cuh. Not all of it arrives in the gap between two kernels.
  const double b_bytes = b_lines * kLineBytes;
  const double tile_bytes = std::min(RoundUp(40 * 1024, b_bytes), k_blocks * b_bytes);
  const double top_tiles =
      std::min(std::ceil(blocks / split / (band * c.cluster_m)), n / c.tile_n) * split;
  const double early_bytes =
      std::min(0.55 * std::min(top_tiles * tile_bytes, work.weight_bytes), 3.7e6);
  prefetch = dense ? early_bytes / kMemoryBytesPerMicrosecond : 0;

  const double per_cycle = k_blocks / kCyclesPerMicrosecond;  // Of one more in each k-block.
  const double edge_rows = ShiftsColumns(problem, c)
                               ? 0
                               : std::min<double>(RoundUp(n, c.tile_n * c.cluster_n) - n, c.tile_n);
  const double edge_of_b = per_cycle * 1.75 * edge_rows;
  tensor_cores = slices / problem.sm_count * per_cycle * TensorCoreCycles(c);
  warpgroup = waves * per_cycle * WarpgroupCycles(problem, c);

  const double read_bytes = work.weight_bytes + ShareOfABeyondL2(work) * work.activation_bytes;
  const double written_bytes = ShareBeyondL2(work.output_bytes, 0, 37e6) * work.output_bytes;
  // The fewer the columns of tiles, the fewer blocks pull on each row of A.
  const double narrowness = 1 + 0.2 / std::ceil(n / (c.tile_n * c.cluster_n));
  memory = narrowness * (read_bytes + written_bytes) / kMemoryBytesPerMicrosecond - prefetch;

  const double per_line = slices * k_blocks * kLineBytes;  // Bytes of one more in each stage.
  const Traffic traffic = {
      .a_bytes = per_line * a.mean,
      .b_bytes = per_line * b_lines / c.cluster_m * OddBandPenalty(*this, band),
      .band = band,
      .bands = waves > 1 ? 1 : std::ceil(a.tiles / c.cluster_m / band)};
  gpc_weights = GpcTimeOfB(problem, *this, traffic);
  const double gpc_rows = a.distinct * GpcTimeOfA(problem, c, *this, traffic);
  // A launch that leaves SMs idle does not load the GPCs evenly.
  gpc = ((1 + 0.14 * ShareOfABeyondL2(work)) * gpc_rows +
         (TeamSize(c) > 1 ? 0.64 : 1) * gpc_weights) /
        std::pow(occupancy, 0.26);
  const double shared = Blend<5>({memory, gpc, L2Time(c, work, *this, traffic)});

  const double share_from_memory =
      std::min(1.0, 2.8 * read_bytes / (per_line * (a.mean + b_lines)));
  const double tile =
      per_cycle * Blend<12>({ComputeCycles(problem, c, stage_lines) + EpilogueCycles(c) / k_blocks,
                             LoadCycles(c, a, share_from_memory, occupancy), IntakeCycles(*this)});
  // A last wave of few tiles is bound by each SM, though the others be bound by memory.
  const double last_share = 1 - (waves - 1) * usable_sms / slices;
  main_loop = Blend<6>({(waves - 1) * tile, (1 - last_share) * shared}) +
              Blend<6>({tile, last_share * shared, edge_of_b});
}

}  // namespace kiln::kernels::wgmma
