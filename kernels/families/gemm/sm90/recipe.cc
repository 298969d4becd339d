// How the Hopper kernel is launched.
#include "kernels/families/gemm/launch.h"
#include "kernels/families/gemm/sm90/sm90.h"

namespace kiln::kernels::gemm::sm90 {
namespace {

// A box is `box_rows` runs of `box_length` elements along the contiguous axis.
RecipeBuilder::TensorMap MatrixMap(const View& view, bool k_major, int element_bytes,
                                   int box_length, int box_rows) {
  const Value length = k_major ? view.columns : view.rows;
  const Value smem_rows = k_major ? view.rows : view.columns;
  // A lone row has no stride of its own, and TMA wants one that spans it.
  const Value pitch = Select(Less(1, smem_rows), k_major ? view.row_stride : view.column_stride,
                             CeilDiv(length * element_bytes, 16) * 16);
  return {.type = view.type,
          .address = view.address,
          .extents = {length, smem_rows, view.batches},
          .stride_bytes = {pitch, view.batch_stride},
          .box = {box_length, box_rows, 1},
          .swizzle_bytes = box_length * element_bytes};
}

// A and B get the same. Memory streams faster in runs of 256 bytes, but they make a short launch
// slower to start. Groups stream many matrices of weights, and partial sums a wide A.
int L2PromotionBytes(const Matmul& matmul) {
  constexpr double kLongStreamBytes = 48e6;
  const double weight_bytes =
      static_cast<double>(matmul.n) * static_cast<double>(matmul.k) * matmul.loop.b_bytes;
  const bool streams =
      !matmul.IsDense() || matmul.has_partial_sums || weight_bytes > kLongStreamBytes;
  return streams ? 2 * kSmemRowBytes : kSmemRowBytes;
}

// This mirrors boxes.cuh: a box is one of `shares` of a panel's smem rows.
RecipeBuilder::TensorMap OperandMap(const Matmul& matmul, const View& view, bool k_major,
                                    int element_bytes, int rows, int shares) {
  RecipeBuilder::TensorMap map =
      MatrixMap(view, k_major, element_bytes, kSmemRowBytes / element_bytes,
                ShareOfRows(k_major ? rows : matmul.TileK(), shares));
  map.l2_promotion_bytes = L2PromotionBytes(matmul);
  map.round_to_tf32 = view.type == v1::ELEMENT_TYPE_FP32;
  return map;
}

// K is split only as far as every cluster tile still gets a resident cluster of its own.
Value SplitOf(const Matmul& matmul, const Tiling& c, Value cluster_tiles) {
  Value split = 1;
  for (int size = 2; size <= c.max_split; ++size) {
    split = Select(Less(ResidentClusters(matmul, size * MulticastPeers(c)), cluster_tiles), split,
                   size);
  }
  return split;
}

}  // namespace

RecipeBuilder::TensorMap MapOfB(const Matmul& matmul, const Tiling& c, const View& b) {
  return OperandMap(matmul, b, matmul.b_k_major, matmul.loop.b_bytes, c.tile_n, c.cluster_m);
}

void AddParameters(const Matmul& matmul, const Tiling& c, const Matrices& matrices,
                   const RecipeBuilder::TensorMap& map_of_b, RecipeBuilder& builder) {
  if (c.loads_a) {
    builder.AddTensorMap(OperandMap(matmul, matrices.a, matmul.a_k_major, matmul.loop.a_bytes,
                                    c.tile_m, LoadsAInHalves(matmul, c) ? 2 : c.cluster_n));
  }
  builder.AddTensorMap(map_of_b);
  if (c.store_passes > 0) {
    builder.AddTensorMap(
        MatrixMap(matrices.d, /*k_major=*/true, matmul.DBytes(), StoreBoxColumns(c), 16));
  }
  AddArguments(matmul, c, matrices, builder);
}

RecipeBuilder::Launch LaunchOver(const Matmul& matmul, const Tiling& c, Value cluster_tiles) {
  const Value cluster = SplitOf(matmul, c, cluster_tiles) * MulticastPeers(c);
  return {.grid_blocks = Min(cluster_tiles, ResidentClusters(matmul, MulticastPeers(c))) * cluster,
          .cluster_blocks = cluster,
          .block_threads = c.Threads(),
          .shared_bytes = c.shared_bytes};
}

void AddLaunch(const Matmul& matmul, const Tiling& c, const Matrices& matrices,
               RecipeBuilder& builder) {
  AddParameters(matmul, c, matrices, MapOfB(matmul, c, matrices.b), builder);
  builder.AddLaunch(LaunchOver(matmul, c, CountClusterTiles(matmul, c, matrices)));
}

}  // namespace kiln::kernels::gemm::sm90
