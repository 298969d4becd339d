// How the Hopper kernel is launched.
#include <numeric>
#include <utility>

#include "kernels/launch.h"
#include "kernels/wgmma/wgmma_path.h"

namespace kiln::kernels::wgmma {
namespace {

constexpr int kLineBytes = 128;

// A box is `box_lines` runs of `box_length` elements along the contiguous axis.
RecipeBuilder::TensorMap MatrixMap(const View& view, bool k_major, int element_bytes, bool batched,
                                   int box_length, int box_lines) {
  const Value length = k_major ? view.columns : view.rows;
  const Value lines = k_major ? view.rows : view.columns;
  RecipeBuilder::TensorMap map = {
      .type = view.type,
      .address = view.address,
      .extents = {length, lines},
      .stride_bytes = {Select(Less(1, lines), k_major ? view.row_stride : view.column_stride,
                              CeilDiv(length * element_bytes, 16) * 16)},
      .box = {box_length, box_lines},
      .swizzle_bytes = box_length * element_bytes};
  if (batched) {
    map.extents.push_back(view.batches);
    map.stride_bytes.push_back(view.batch_stride);
    map.box.push_back(1);
  }
  return map;
}

// Mirrors OperandLoader in producer.cuh: a box is one of `sharers` shares of a panel's lines.
RecipeBuilder::TensorMap OperandMap(const View& view, bool k_major, int element_bytes, bool batched,
                                    int rows, int tile_k, int sharers) {
  RecipeBuilder::TensorMap map =
      MatrixMap(view, k_major, element_bytes, batched, kLineBytes / element_bytes,
                (k_major ? rows : tile_k) / sharers);
  map.l2_promotion_bytes = kLineBytes;
  return map;
}

// K is split only as far as every unit still gets a resident cluster of its own.
Value SplitOf(const Problem& problem, const Candidate& c, Value units) {
  Value split = 1;
  for (int size = 2; size <= c.max_split; ++size) {
    split = Select(Less(ResidentClusters(problem, size), units), split, size);
  }
  return split;
}

}  // namespace

v1::Recipe Recipe(const Problem& problem, const Candidate& c) {
  RecipeBuilder builder;
  const Operands operands = DeclareOperands(problem, builder);
  const bool masked = problem.group_layout == GroupLayout::kCounts;
  const bool grouped = problem.group_layout != GroupLayout::kNone;
  builder.AddTensorMap(OperandMap(operands.a, problem.a_k_major, AElementBytes(problem), masked,
                                  c.tile_m, c.tile_k, c.cluster_n));
  builder.AddTensorMap(OperandMap(operands.b, problem.b_k_major, BElementBytes(problem), grouped,
                                  c.tile_n, c.tile_k, c.cluster_m));
  if (c.store_passes > 0) {
    // Mirrors StagedStore in staged_store.cuh.
    builder.AddTensorMap(MatrixMap(operands.d, /*k_major=*/true, DElementBytes(problem), masked,
                                   std::gcd(c.tile_n, 64), 16));
  }
  AddArguments(problem, c, operands, builder);

  const Value units = CountUnits(problem, c, operands);
  const Value cluster = SplitOf(problem, c, units) * (int64_t{c.cluster_m} * c.cluster_n);
  const Value grid = Min(units, problem.sm_count / cluster) * cluster;
  return std::move(builder).Finish(grid, cluster, BlockThreads(problem, c), c.shared_bytes,
                                   /*supports_pdl=*/true);
}

}  // namespace kiln::kernels::wgmma
