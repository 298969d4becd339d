// How the Hopper kernel is launched.
#include <numeric>
#include <utility>

#include "kernels/launch.h"
#include "kernels/wgmma/wgmma_path.h"

namespace kiln::kernels::wgmma {
namespace {

constexpr int kLineBytes = 128;

// Mirrors OperandLoader in producer.cuh: a box is one of `sharers` shares of a panel's lines.
RecipeBuilder::TensorMap OperandMap(const View& view, bool k_major, int element_bytes, int rows,
                                    int tile_k, int sharers, int experiment) {
  RecipeBuilder::TensorMap map = {.type = view.type,
          .address = view.address,
          .extents = {k_major ? view.columns : view.rows, k_major ? view.rows : view.columns,
                      view.batches},
          .stride_bytes = {k_major ? view.row_stride : view.column_stride, view.batch_stride},
          .box = {kLineBytes / element_bytes, (k_major ? rows : tile_k) / sharers, 1},
          .swizzle_bytes = kLineBytes,
          .l2_promotion_bytes = experiment & 0x10000 ? 0 : experiment & 0x20000 ? 256 : 128};
  if (experiment & 1024) { map.extents.pop_back(); map.stride_bytes.pop_back(); map.box.pop_back(); }
  return map;
}

// Mirrors StagedStore in staged_store.cuh.
RecipeBuilder::TensorMap OutputMap(const View& d, const Candidate& c) {
  const int box_columns = std::gcd(c.tile_n, 64);
  return {.type = d.type,
          .address = d.address,
          .extents = {d.columns, d.rows, d.batches},
          .stride_bytes = {d.row_stride, d.batch_stride},
          .box = {box_columns, 16, 1},
          .swizzle_bytes = 2 * box_columns,
          .l2_promotion_bytes = 0};
}

}  // namespace

v1::Recipe Recipe(const Problem& problem, const Candidate& c) {
  RecipeBuilder builder;
  const Operands operands = DeclareOperands(problem, builder);
  builder.AddTensorMap(OperandMap(operands.a, problem.a_k_major, AElementBytes(problem), c.experiment & 256 ? 1 : c.tile_m,
                                  c.tile_k, c.cluster_n, c.experiment));
  builder.AddTensorMap(OperandMap(operands.b, problem.b_k_major, BElementBytes(problem), c.tile_n,
                                  c.tile_k, c.cluster_m, c.experiment));
  if (c.store_passes > 0) builder.AddTensorMap(OutputMap(operands.d, c));
  AddArguments(problem, c, operands, builder);

  // K is split only as far as every unit still gets a cluster of its own.
  const Value units = CountUnits(problem, c, operands);
  const Value cluster = c.max_split > 1 ? Max(Min(problem.sm_count / units, c.max_split), 1)
                                        : Value(int64_t{c.cluster_m} * c.cluster_n);
  const Value grid = Min(units, problem.sm_count / cluster) * cluster;
  return std::move(builder).Finish(grid, cluster, BlockThreads(problem, c), c.shared_bytes,
                                   /*supports_pdl=*/true);
}

}  // namespace kiln::kernels::wgmma
