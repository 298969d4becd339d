// How the Hopper kernel is launched.
#include <utility>

#include "kernels/families/gemm/launch.h"
#include "kernels/families/gemm/sm90/path.h"

namespace kiln::kernels::wgmma {
namespace {

// A box is `box_lines` runs of `box_length` elements along the contiguous axis.
RecipeBuilder::TensorMap MatrixMap(const View& view, bool k_major, int element_bytes,
                                   int box_length, int box_lines) {
  const Value length = k_major ? view.columns : view.rows;
  const Value lines = k_major ? view.rows : view.columns;
  // A lone line has no stride of its own, and TMA wants one that spans it.
  const Value pitch = Select(Less(1, lines), k_major ? view.row_stride : view.column_stride,
                             CeilDiv(length * element_bytes, 16) * 16);
  return {.type = view.type,
          .address = view.address,
          .extents = {length, lines, view.batches},
          .stride_bytes = {pitch, view.batch_stride},
          .box = {box_length, box_lines, 1},
          .swizzle_bytes = box_length * element_bytes};
}

// For A and B alike. Memory streams faster in runs of two lines, but they make a short launch
// slower to start. Groups stream many matrices of weights, and HyperConnection a wide A.
int L2PromotionBytes(const Problem& problem) {
  constexpr double kLongStreamBytes = 48e6;
  const double weight_bytes =
      static_cast<double>(problem.n) * static_cast<double>(problem.k) * BElementBytes(problem);
  const bool streams = problem.group_layout != GroupLayout::kNone ||
                       problem.dtype == Dtype::kTf32 || weight_bytes > kLongStreamBytes;
  return streams ? 2 * kLineBytes : kLineBytes;
}

// Mirrors loaders.cuh: a box is one of `shares` of a panel's lines.
RecipeBuilder::TensorMap OperandMap(const Problem& problem, const View& view, bool k_major,
                                    int element_bytes, int rows, int shares) {
  RecipeBuilder::TensorMap map = MatrixMap(view, k_major, element_bytes, kLineBytes / element_bytes,
                                           ShareOfLines(k_major ? rows : TileK(problem), shares));
  map.l2_promotion_bytes = L2PromotionBytes(problem);
  map.round_to_tf32 = view.type == v1::ELEMENT_TYPE_FP32;
  return map;
}

// K is split only as far as every unit still gets a resident cluster of its own.
Value SplitOf(const Problem& problem, const Candidate& c, Value units) {
  Value split = 1;
  for (int size = 2; size <= c.max_split; ++size) {
    split = Select(Less(ResidentClusters(problem, size * TeamSize(c)), units), split, size);
  }
  return split;
}

}  // namespace

v1::Recipe Recipe(const Problem& problem, const Candidate& c) {
  RecipeBuilder builder;
  const Operands operands = DeclareOperands(problem, builder);
  builder.AddTensorMap(OperandMap(problem, operands.a, problem.a_k_major, AElementBytes(problem),
                                  c.tile_m, LoadsAInHalves(problem, c) ? 2 : c.cluster_n));
  builder.AddTensorMap(OperandMap(problem, operands.b, problem.b_k_major, BElementBytes(problem),
                                  c.tile_n, c.cluster_m));
  if (c.store_passes > 0) {
    builder.AddTensorMap(
        MatrixMap(operands.d, /*k_major=*/true, DElementBytes(problem), StoreBoxColumns(c), 16));
  }
  AddArguments(problem, c, operands, builder);

  const Value units = CountUnits(problem, c, operands);
  const Value cluster = SplitOf(problem, c, units) * TeamSize(c);
  const Value grid = Min(units, ResidentClusters(problem, TeamSize(c))) * cluster;
  return std::move(builder).Finish(grid, cluster, BlockThreads(c), c.shared_bytes,
                                   /*supports_pdl=*/true);
}

}  // namespace kiln::kernels::wgmma
