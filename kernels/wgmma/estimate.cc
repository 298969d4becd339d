#include "kernels/wgmma/estimate.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "kernels/launch.h"
#include "kernels/wgmma/wgmma_path.h"

namespace kiln::kernels::wgmma {
namespace {

constexpr double kCyclesPerMicrosecond = 1900;
constexpr double kMemoryBytesPerMicrosecond = 3e6;
// More than L2 can deliver, because the hardware merges the requests of neighbouring SMs.
constexpr double kL2BytesPerMicrosecond = 14e6;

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
  const double multiply = c.two_products ? 0 : 1.15;
  const double add = problem.dtype != Dtype::kFp8 ? 0 : c.two_products ? 1.25 : 0.9;
  const int batches = RightRows(c) / c.mma_n;
  return 20.0 * batches + (multiply + add) * RightRows(c) + 6.5 * ScaleRuns(problem, c);
}

double TensorCoreCycles(const Candidate& c) { return 2.0 * c.warpgroups * RightRows(c); }

// Of one k-block, for a block that never waits for data. `lines` are written to shared memory.
double ComputeCycles(const Problem& problem, const Candidate& c, double lines) {
  const int batches = RightRows(c) / c.mma_n;
  const double lines_read = c.warpgroups * (64.0 * batches + RightRows(c));
  return Blend<6>({TensorCoreCycles(c) + 3.25 * ScaleRuns(problem, c) * c.warpgroups,
                   0.64 * (lines_read + lines), WarpgroupCycles(problem, c)});
}

// Of one k-block: issuing its copies, or waiting for the ring to come round. TMA fills a row past
// the edge with zeros more slowly than it loads one. `share_from_memory` of the stages miss L2.
double LoadCycles(const Candidate& c, double rows_past_a, double share_from_memory) {
  const double latency = 740 + 880 * share_from_memory;
  return Blend<6>({170 + 1.25 * rows_past_a, latency / (c.stages - 1.5)});
}

// What of a buffer goes through memory: the larger it is, the less of it stays in L2.
double BeyondL2(double bytes, double all_from) { return bytes * std::min(1.0, bytes / all_from); }

double RoundUp(double x, double step) { return std::ceil(x / step) * step; }

}  // namespace

Estimate::Estimate(const Problem& problem, const Candidate& c, const Workload& work)
    : split(c.max_split) {
  while (split > 1 && work.tiles > ResidentClusters(problem, split)) --split;
  const int multicast = c.cluster_m * c.cluster_n;
  const int usable_sms = problem.sm_count / multicast * multicast;
  const double sms = usable_sms;
  const double slices = static_cast<double>(work.tiles) * split;
  blocks = std::min(slices, sms);
  waves = std::ceil(slices / sms);
  const auto k_blocks = static_cast<double>(CeilDiv(work.k_blocks, split));
  steps = waves * k_blocks;

  const bool dense = problem.group_layout == GroupLayout::kNone;
  const auto rows = static_cast<double>(work.group_rows);
  const auto n = static_cast<double>(problem.n);
  const double tile_m = c.tile_m;
  const double down = RoundUp(rows, tile_m * c.cluster_m) / tile_m;
  const double box_rows = LoadsAInHalves(problem, c) ? tile_m / 2 : tile_m;
  const double b_lines = 1.0 * c.tile_n * BElementBytes(problem) / AElementBytes(problem);
  stage_lines = RoundUp(std::min(rows, tile_m), box_rows) + b_lines;
  const double mean_lines = (dense ? RoundUp(rows, box_rows) / down : tile_m) + b_lines;

  // Mirrors RunAhead in producer.cuh. Not all of it arrives in the gap between two kernels.
  const double b_bytes = b_lines * kLineBytes;
  prefetched_bytes = dense ? std::min(RoundUp(40 * 1024, b_bytes), k_blocks * b_bytes) : 0;
  const double band = std::min<double>(down, TallestBand(c) * c.cluster_m);
  const double first_tiles = std::min(std::ceil(blocks / split / band), n / c.tile_n) * split;
  const double hidden_bytes = std::min(0.75 * first_tiles * prefetched_bytes, 4e6);

  const double per_cycle = k_blocks / kCyclesPerMicrosecond;  // Of one more in each k-block.
  tensor_cores = slices / sms * per_cycle * TensorCoreCycles(c);
  warpgroup = waves * per_cycle * WarpgroupCycles(problem, c);
  const double read_bytes = work.weight_bytes + BeyondL2(work.activation_bytes, 24e6);
  const double loaded_bytes = slices * k_blocks * mean_lines * kLineBytes;
  memory = (read_bytes - std::min(hidden_bytes, 0.75 * work.weight_bytes) +
            BeyondL2(work.output_bytes, 32e6)) /
           kMemoryBytesPerMicrosecond;
  l2 = loaded_bytes / kL2BytesPerMicrosecond;

  // Past the rows of a group lie the next one's.
  const double last_rows = rows - RoundUp(rows, tile_m) + tile_m;
  const double rows_past_a = dense ? std::max(box_rows - last_rows, 0.0) : 0;
  const double rows_past_b = std::min<double>(RoundUp(n, c.tile_n * c.cluster_n) - n, c.tile_n);
  const double share_from_memory = std::min(1.0, 2 * read_bytes / loaded_bytes);
  const double tile = per_cycle * Blend<6>({ComputeCycles(problem, c, stage_lines),
                                            LoadCycles(c, rows_past_a, share_from_memory)});
  // The blocks of a split read different k-blocks, so fewer of their requests merge.
  const double shared = Blend<4>({memory, split > 1 ? 1.35 * l2 : l2});
  // A last wave of few tiles is bound by each SM, though the others be bound by memory.
  const double last_share = 1 - (waves - 1) * sms / slices;
  main_loop = Blend<4>({(waves - 1) * tile, (1 - last_share) * shared}) +
              Blend<4>({tile, last_share * shared, per_cycle * 2.4 * rows_past_b});
}

}  // namespace kiln::kernels::wgmma
