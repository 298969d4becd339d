#include "kernels/families/gemm/launch.h"

#include <algorithm>

namespace kiln::kernels::gemm {

Value RasterHeight(const Matmul& matmul, const Tiling& tiling, Value rows) {
  // A wave of tiles reads least from memory when it is about square: this many rows, on 132 SMs.
  constexpr int kWaveRows = 2048;
  const int cluster_rows = tiling.tile_m * tiling.cluster_m;
  Value tallest = std::clamp(kWaveRows / cluster_rows, 1, 16);

  // A wave across a narrow D is about square anyway. There a low raster gives the blocks of one GPC
  // a square of their own, where a tall one would send all of A to every GPC.
  constexpr int kNarrowColumns = 3072;
  constexpr int kFewRows = 448;  // A second pass over so few would cost more than it saves.
  if (tiling.OnSm90() && matmul.IsDense() && !matmul.has_partial_sums &&
      matmul.n <= kNarrowColumns) {
    tallest = Select(Less(kFewRows, rows), tiling.cluster_m > 1 ? 3 : 4, tallest);
  }
  return Max(Min(CeilDiv(rows, cluster_rows), tallest), 1);
}

Value CountClusterTiles(const Matmul& matmul, const Tiling& tiling, const Matrices& matrices) {
  const Value m = matrices.m();
  const int64_t across = CeilDiv(matmul.n, int64_t{tiling.tile_n} * tiling.cluster_n);
  const Value down = CeilDiv(m, int64_t{tiling.tile_m} * tiling.cluster_m);
  switch (matmul.grouping) {
    case Groups::kIndex:
      return down * across;
    case Groups::kNone:
    case Groups::kCounts:
      return down * matrices.partial_sums * (matmul.groups * across);
    default:  // Each group may end in a partial tile.
      return Min(down + (matmul.groups - 1), m) * across;
  }
}

void AddView(const View& view, RecipeBuilder& builder) {
  builder.AddPointer(view.address);
  builder.AddScalar64(view.batch_stride);
  builder.AddScalar64(view.row_stride);
  builder.AddScalar64(view.column_stride);
}

void AddArguments(const Matmul& matmul, const Tiling& tiling, const Matrices& matrices,
                  RecipeBuilder& builder) {
  for (const View& view :
       {matrices.a, matrices.b, matrices.c, matrices.d, matrices.a_scales, matrices.b_scales})
    AddView(view, builder);
  builder.AddPointer(matrices.groups);
  builder.AddScalar32(matrices.m());
  builder.AddScalar32(matmul.groups);

  // An index says nothing of where groups end, so the raster is kept to a group's usual height.
  const Value rows =
      matmul.grouping == Groups::kIndex ? matrices.m() / matmul.groups : matrices.m();
  builder.AddScalar32(RasterHeight(matmul, tiling, rows));
  builder.AddScalar32(builder.ConstantWeights());
  builder.AddScalar32(matmul.zero_padding ? 1 : 0);

  for (const View& view : matrices.further_outputs) AddView(view, builder);
  if (matmul.has_partial_sums) builder.AddScalar32(matrices.partial_sums);
}

}  // namespace kiln::kernels::gemm
