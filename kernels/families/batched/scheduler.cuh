// The batched product is the dense GEMM with a scheduler that walks one group after another.
#pragma once

#include "kernels/families/gemm/scheduler.cuh"

namespace kiln::batched {

template <class C>
struct Scheduler : gemm::Raster<C> {
  static constexpr bool kNeedsPredecessor = false;
  using gemm::Raster<C>::Raster, gemm::Raster<C>::args_;

  KILN_DEVICE bool Next(Tile& tile) {
    const u32 index = this->index_ += this->clusters_;
    const u32 per_group = this->ClusterTilesIn(args_.m);
    const int group = index / per_group;
    if (group >= args_.group_count) return false;
    tile = this->Place(index % per_group, 0, args_.m);
    tile.a_batch = tile.b_batch = tile.d_batch = group;
    if constexpr (C::kSplitsK) this->SliceK(this->part_.k_slice, this->part_.k_slices, tile);
    tile.streams_weights = args_.raster_height <= 2;
    return true;
  }
};

}  // namespace kiln::batched
