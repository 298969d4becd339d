#include "kernels/families/gemm/work.h"

#include <algorithm>

namespace kiln::kernels::gemm {

Work::Work(const Matmul& matmul, const Tiling& tiling, int64_t m) {
  m = std::max<int64_t>(m, 1);
  const bool contiguous =
      matmul.grouping == Groups::kIndex || matmul.grouping == Groups::kPrefixSum;
  const bool m_is_per_group = matmul.grouping == Groups::kCounts || matmul.IsDense();
  int64_t groups = matmul.groups;
  if (!m_is_per_group) groups = std::min(groups, CeilDiv(m, contiguous ? kGroupAlignment : 1));
  const int64_t rows = m_is_per_group ? m * groups : m;
  group_rows = CeilDiv(rows, groups);

  const int64_t cluster_rows = int64_t{tiling.tile_m} * tiling.cluster_m;
  const int64_t cluster_columns = int64_t{tiling.tile_n} * tiling.cluster_n;
  const int64_t down = contiguous && cluster_rows <= kGroupAlignment
                           ? CeilDiv(rows, cluster_rows)
                           : groups * CeilDiv(group_rows, cluster_rows);
  // No GPU holds a problem near the cap, which only keeps the products below finite.
  constexpr double kMostTiles = 1e12;
  tiles = static_cast<int64_t>(std::min(
      kMostTiles, static_cast<double>(down * tiling.cluster_m) *
                      static_cast<double>(CeilDiv(matmul.n, cluster_columns) * tiling.cluster_n)));
  k_blocks = CeilDiv(matmul.k, tiling.tile_k);

  const auto n = static_cast<double>(matmul.n);
  const auto k = static_cast<double>(matmul.k);
  weight_bytes = static_cast<double>(groups) * n * k * matmul.loop.b_bytes;
  activation_bytes = static_cast<double>(rows) * k * matmul.loop.a_bytes;
  output_bytes = static_cast<double>(rows) * n * matmul.DBytes();
}

}  // namespace kiln::kernels::gemm
