// The schedulers, which hand a persistent block its tiles. A whole warp calls Next together.
#pragma once

#include "kernels/device/pipeline/tile.cuh"
#include "kernels/families/gemm/arguments.cuh"

namespace kiln::gemm {

// Clusters take cluster tiles in turn. The raster order walks down `raster_height` of them before
// it moves right, so that those in flight form a compact rectangle whose operands stay in L2:
//
//     0  2  4  6
//     1  3  5  7      with a raster height of 2
//     8 10 12 14
//     9 11 13 15
template <class C>
class Raster {
 public:
  KILN_DEVICE Raster(const typename C::Arguments& args, int cluster, int clusters, BlockPart part)
      : args_(args), index_(cluster - clusters), clusters_(clusters), part_(part) {}

 protected:
  static constexpr int kKBlocks = CeilDiv(C::kK, C::kTileK);
  static constexpr int kClusterRows = C::kTileM * C::kClusterM;
  static constexpr int kClusterColumns = C::kTileN * C::kClusterN;
  static constexpr int kAcross = CeilDiv(C::kN, kClusterColumns);

  KILN_DEVICE static int ClusterTilesIn(int rows) { return CeilDiv(rows, kClusterRows) * kAcross; }

  // Returns this block's tile of cluster tile `index`, in a matrix of `rows` from `first_row` on.
  KILN_DEVICE Tile Place(u32 index, int first_row, int rows) const {
    const u32 per_pass = args_.raster_height * kAcross;
    const int top = index / per_pass * args_.raster_height;
    const u32 within = index % per_pass;
    const u32 height = Min(args_.raster_height, CeilDiv(rows, kClusterRows) - top);
    const int row =
        (top + within % height) * kClusterRows + (C::kClusterM > 1 ? part_.tile * C::kTileM : 0);
    const int column =
        within / height * kClusterColumns + (C::kClusterN > 1 ? part_.tile * C::kTileN : 0);
    return {.row = first_row + row,
            .column = column,
            .rows = Clamp(rows - row, 0, C::kTileM),
            .k_blocks = kKBlocks};
  }

  KILN_DEVICE static void SliceK(u32 slice, u32 slices, Tile& tile) {
    const u32 first = slice * tile.k_blocks / slices;
    tile.first_k_block += first;
    tile.k_blocks = (slice + 1) * tile.k_blocks / slices - first;
  }

  const typename C::Arguments& args_;
  int index_;
  const int clusters_;
  const BlockPart part_;
};

template <class C>
struct DenseScheduler : Raster<C> {
  static constexpr bool kNeedsPredecessor = false;
  using Raster<C>::Raster, Raster<C>::args_, Raster<C>::index_, Raster<C>::clusters_;

  KILN_DEVICE bool Next(Tile& tile) {
    const u32 count = this->ClusterTilesIn(args_.m);
    if ((index_ += clusters_) >= count) return false;
    tile = this->Place(index_, 0, args_.m);
    if constexpr (C::kSplitsK) this->SliceK(this->part_.k_slice, this->part_.k_slices, tile);
    // Neighbours in a tall raster may fall into different waves.
    tile.streams_weights = args_.raster_height <= 2 || count <= clusters_;
    return true;
  }
};

// Each row names its group, and padding only ever ends a tile.
template <class C>
struct IndexScheduler : Raster<C> {
  static constexpr bool kNeedsPredecessor = true;
  static_assert(kGroupAlignment % Raster<C>::kClusterRows == 0, "a tile must not span two groups");
  using Raster<C>::Raster, Raster<C>::args_, Raster<C>::index_, Raster<C>::clusters_;

  KILN_DEVICE bool Next(Tile& tile) {
    while ((index_ += clusters_) < this->ClusterTilesIn(args_.m)) {
      tile = this->Place(index_, 0, args_.m);
      const int* group_of_row = static_cast<const int*>(args_.groups) + tile.row;
      tile.b_batch = group_of_row[0];
      int rows = 0;
#pragma unroll
      for (int first = 0; first < C::kTileM; first += 32) {
        const int row = first + Lane();
        const u32 valid = __ballot_sync(kAllLanes, row < tile.rows && group_of_row[row] >= 0);
        if (valid != 0) rows = first + 32 - __clz(valid);
      }
      tile.rows = rows;
      tile.streams_weights = args_.raster_height == 1;  // Groups may straddle a taller raster.
      if (tile.b_batch >= 0 && tile.b_batch < args_.group_count) return true;
    }
    return false;
  }
};

// Each group has one entry in a list. The lanes hold a window of 32 groups, which only moves on.
template <class C>
class ListScheduler : Raster<C> {
  using Raster<C>::args_, Raster<C>::index_, Raster<C>::clusters_, Raster<C>::ClusterTilesIn;

 public:
  static constexpr bool kNeedsPredecessor = true;
  using Raster<C>::Raster;

  KILN_DEVICE bool Next(Tile& tile) {
    index_ += clusters_;
    u32 later;
    while ((later = __ballot_sync(kAllLanes, index_ < end_index_)) == 0) {
      if (window_ + 32 >= args_.group_count) return false;
      AdvanceWindow();
    }
    const int owner = __ffs(later) - 1;
    const int rows = __shfl_sync(kAllLanes, rows_, owner);
    const int first_index = __shfl_sync(kAllLanes, end_index_, owner) - ClusterTilesIn(rows);
    tile = this->Place(index_ - first_index, __shfl_sync(kAllLanes, first_row_, owner), rows);
    tile.b_batch = window_ + owner;
    tile.streams_weights = rows <= this->kClusterRows && few_rows_;
    if constexpr (C::kGroups == Groups::kCounts) tile.a_batch = tile.d_batch = tile.b_batch;
    return true;
  }

 private:
  // Entries are clamped to the rows that exist, so that bad ones cannot reach other memory.
  KILN_DEVICE void AdvanceWindow() {
    window_ += 32;
    const int group = window_ + Lane();
    const bool exists = group < args_.group_count;
    if constexpr (C::kGroups == Groups::kSizes) {
      const i64 size = exists ? static_cast<const i64*>(args_.groups)[group] : 0;
      const int rows = size < 0 ? 0 : size > args_.m ? args_.m : static_cast<int>(size);
      const int before = __shfl_sync(kAllLanes, first_row_ + rows_, 31);
      first_row_ = Clamp(before + InclusiveSum(rows) - rows, 0, args_.m);
      rows_ = Min(rows, args_.m - first_row_);
    } else {
      // These loads bypass L1, which may hold old entries if the kernel has started early.
      const int* entries = static_cast<const int*>(args_.groups) + group;
      if constexpr (C::kGroups != Groups::kCounts) {
        constexpr int kAlignment = C::kGroups == Groups::kPrefixSum ? kGroupAlignment : 1;
        const int before = exists && group > 0 ? Clamp(__ldcg(entries - 1), 0, args_.m) : 0;
        first_row_ = CeilDiv(before, kAlignment) * kAlignment;
      }
      rows_ = exists ? Max(Clamp(__ldcg(entries), 0, args_.m) - first_row_, 0) : 0;
    }
    end_index_ = __shfl_sync(kAllLanes, end_index_, 31) + InclusiveSum(ClusterTilesIn(rows_));
    few_rows_ = HasFewRows();
  }

  // Returns whether A and D take little of L2, if all groups are like the window's. Beside more of
  // them, streaming the weights measures slower than keeping them, by 13% at 50 MB.
  KILN_DEVICE bool HasFewRows() const {
    constexpr int kFewBytes = 16 << 20;
    constexpr i64 kBytesPerRow = i64{128} * Max(Raster<C>::kKBlocks, 1) + i64{2} * C::kN;
    constexpr int kFewRows = kFewBytes / kBytesPerRow;
    const i64 rows = __shfl_sync(kAllLanes, InclusiveSum(Min(rows_, kFewRows + 1)), 31);
    return rows * args_.group_count <= kFewRows * Min(args_.group_count - window_, 32);
  }

  int window_ = -32;
  int first_row_ = 0, rows_ = 0, end_index_ = 0;  // These describe this lane's group.
  bool few_rows_ = false;
};

}  // namespace kiln::gemm
