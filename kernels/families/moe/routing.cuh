// Which expert each token goes to. A *pair* is one of a token's kTopK choices.
#pragma once

#include "kernels/families/gemm/scheduler.cuh"
#include "kernels/families/linear/gated.cuh"

namespace kiln::moe {

struct Routing {
  // Returns the pair's expert among this GPU's, or -1 if it has none here.
  template <class C>
  KILN_DEVICE int ExpertOf(int pair) const {
    u32 expert = __ldcg(ids + pair);
    if (expert_map != nullptr) expert = expert < C::kAllExperts ? __ldcg(expert_map + expert) : ~0u;
    return expert < C::kExperts ? expert : -1;
  }

  const int* ids;
  const int* expert_map;
};

struct PairArguments : linear::Arguments {
  Routing routing;
};

// The second product starts only once the first has waited for whatever made the routing. So with
// either scheduler, it finds its first tile and fetches weights while its predecessor still runs.
template <class C>
struct SortedScheduler : gemm::ListScheduler<C> {
  static constexpr bool kNeedsPredecessor = C::kIsFirstProduct;
  using gemm::ListScheduler<C>::ListScheduler;
};

// Gives each pair tiles of its own, with one row.
template <class C>
struct PairScheduler : gemm::Raster<C> {
  static constexpr bool kNeedsPredecessor = C::kIsFirstProduct;
  using gemm::Raster<C>::Raster, gemm::Raster<C>::args_, gemm::Raster<C>::index_;
  using gemm::Raster<C>::clusters_, gemm::Raster<C>::kAcross;

  // The lanes look at this block's next 32 tiles at once, since most pairs may be other GPUs'.
  KILN_DEVICE bool Next(Tile& tile) {
    const int count = args_.m * kAcross;
    for (; index_ + clusters_ < count; index_ += 32 * clusters_) {
      const int index = index_ + (Lane() + 1) * clusters_;
      const int expert = index < count ? args_.routing.template ExpertOf<C>(index / kAcross) : -1;
      const int lane = __ffs(__ballot_sync(kAllLanes, expert >= 0)) - 1;
      if (lane < 0) continue;
      index_ = __shfl_sync(kAllLanes, index, lane);
      tile = {.row = index_ / kAcross,
              .column = index_ % kAcross * C::kTileN,
              .rows = 1,
              .b_batch = __shfl_sync(kAllLanes, expert, lane),
              .k_blocks = this->kKBlocks,
              .streams_weights = true};
      return true;
    }
    return false;
  }
};

}  // namespace kiln::moe
