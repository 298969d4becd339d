// What a launch of the Hopper kernel costs.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/wgmma/wgmma_path.h"
#include "kernels/workload.h"

namespace kiln::kernels::wgmma {
namespace {

constexpr std::array kNames = {"launch", "bound", "epilogue", "split", "alone"};

}  // namespace

std::span<const char* const> FeatureNames() { return kNames; }

std::vector<double> Features(const Problem& problem, const Candidate& c, int64_t m) {
  const Workload work(problem, c, m);
  const bool hc = problem.dtype == Dtype::kTf32;
  const int64_t split = std::clamp<int64_t>(problem.sm_count / work.tiles, 1, c.max_split);
  if (split < c.max_split && !hc) return {};
  if (c.swap && work.group_rows > 128) return {};
  const int multicast = c.cluster_m * c.cluster_n;
  const double waves = CeilDiv(work.tiles * split, problem.sm_count / multicast * multicast);
  const double k_blocks = CeilDiv(work.k_blocks, split);
  const double steps = waves * k_blocks / 1700;
  const double area = c.tile_m * c.tile_n;
  const double stage = OperandBytes(problem, c);
  const double fragments = Strips(c) * RightRows(c) / c.mma_n;
  const bool fp8 = problem.dtype == Dtype::kFp8;
  const double tensor = steps * area / 32;
  const double shared = steps *
                        (LeftRows(c) * (RightRows(c) / c.mma_n) +
                         RightRows(c) * LeftRows(c) / 64.0 + stage / 128) *
                        0.9;
  const double chain = steps * (fp8 && c.two_products ? std::max(area / 32 / c.warpgroups, 110 + c.mma_n * (c.swap ? 1.2 : 0.7)) : area / 32 / c.warpgroups + (fp8 ? fragments * (200 + c.mma_n * (c.swap ? 1.0 : 0.5)) : 50));
  if (split > 2 && work.tiles * split > 120 && c.blocks_per_sm == 1) return {};
  const double ingress = steps * stage / 60;
  const double l2 = work.tiles * work.k_blocks * 128.0 *
                    (c.tile_m / 1.0 / c.cluster_n + c.tile_n / 1.0 / c.cluster_m) / 6e6;
  const double dram = (work.weight_bytes + work.activation_bytes + work.output_bytes) / 4.2e6;
  double bound = 0;
  for (const double t : {tensor, shared, chain, ingress, l2, dram}) bound += std::pow(t, 6);
  return {1, std::pow(bound, 1.0 / 6), waves * (0.1 + area / 1e5 * (c.store_passes == 1 ? 1 : 2)),
          split > 1 ? 0.3 + area / 6e3 : 0, c.blocks_per_sm == 1 ? 0.0 : 0.1};
}

}  // namespace kiln::kernels::wgmma
