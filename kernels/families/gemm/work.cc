#include "kernels/families/gemm/work.h"

#include <algorithm>

namespace kiln::kernels {

Workload::Workload(const Problem& problem, const Candidate& candidate, int64_t m) {
  m = std::max<int64_t>(m, 1);
  int64_t groups = problem.groups;
  if (problem.op == Op::kGroupedContiguous) groups = std::min(groups, CeilDiv(m, kGroupAlignment));
  if (problem.op == Op::kGroupedStacked) groups = std::min(groups, m);
  const int64_t rows = problem.op == Op::kGroupedMasked ? m * groups : m;
  group_rows = CeilDiv(rows, groups);

  const int64_t unit_m = int64_t{candidate.tile_m} * candidate.cluster_m;
  const int64_t unit_n = int64_t{candidate.tile_n} * candidate.cluster_n;
  const int64_t down = problem.op == Op::kGroupedContiguous && unit_m <= kGroupAlignment
                           ? CeilDiv(rows, unit_m)
                           : groups * CeilDiv(group_rows, unit_m);
  // No GPU holds a problem near the cap, which only keeps the products below finite.
  constexpr double kMostTiles = 1e12;
  tiles = static_cast<int64_t>(std::min(
      kMostTiles, static_cast<double>(down * candidate.cluster_m) *
                      static_cast<double>(CeilDiv(problem.n, unit_n) * candidate.cluster_n)));
  k_blocks = CeilDiv(problem.k, candidate.tile_k);

  const auto n = static_cast<double>(problem.n);
  const auto k = static_cast<double>(problem.k);
  weight_bytes = static_cast<double>(groups) * n * k * BElementBytes(problem);
  activation_bytes = static_cast<double>(rows) * k * AElementBytes(problem);
  output_bytes = static_cast<double>(rows) * n * DElementBytes(problem);
}

}  // namespace kiln::kernels
