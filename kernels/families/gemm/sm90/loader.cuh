// Fills the stages of one tile: the issuers copy A and B by TMA, and their helpers the FP8 scales.
// Where one warp issues both cp.async and TMA, large tiles run up to 10% slower.
#pragma once

#include "kernels/families/gemm/scales.cuh"
#include "kernels/families/gemm/sm90/boxes.cuh"

namespace kiln::gemm::sm90 {

template <class C, template <class> class Weights>
class Loader {
 public:
  static constexpr bool kHasHelpers = C::kHasScales;
  using Extras = StageScales<C>;

  KILN_DEVICE static void Load(const Parameters<C>& parameters, StageWriter<C>& stages, Tile tile,
                               bool first) {
    // The tiles below the top ones have the same weights, and asking again only clogs L2. But any
    // tile may be the top one of a group.
    const bool prefetches = C::kGroups != Groups::kNone || tile.row < C::kTileM * C::kClusterM;
    ShiftInside<C>(tile, parameters.args.m);
    if (stages.is_helper) {
      LoadScales(parameters.args, stages, tile);
    } else {
      LoadOperands(parameters, stages, tile, first, prefetches);
    }
  }

 private:
  using BoxesOfB = Weights<C>;
  // The pipeline has then not waited for the predecessor.
  static constexpr bool kStartsEarly = !C::Scheduler::kNeedsPredecessor;

  // The producers then need not wait at all, and fill the whole ring while the predecessor runs.
  KILN_DEVICE static bool LoadsOnlyConstants(const Arguments& args) {
    return !C::kLoadsA && args.constant_weights;
  }

  KILN_DEVICE static void LoadOperands(const Parameters<C>& parameters, StageWriter<C>& stages,
                                       const Tile& tile, bool first, bool prefetches) {
    // An edge tile has no cache policy, which would slow the rows past the edge.
    const bool streamed = tile.streams_weights && tile.column + C::kTileN <= C::kN;
    const auto a = BoxesOfA<C>(parameters.maps[0], tile);
    const BoxesOfB b{parameters.maps[C::kLoadsA ? 1 : 0], tile.column, tile.b_batch, streamed};
    bool has_weights =
        kStartsEarly && first && RunAhead(parameters.args, stages, tile, b, prefetches);
    stages.FillStages(tile, [&](int stage) {
      if (ElectOne()) {
        Shared<C>& shared = stages.shared;
        const int k_block = tile.first_k_block + stages.next();
        if (!has_weights) b.Load(shared.stages[stage].b, k_block, shared.full[stage]);
        a.Load(shared.stages[stage].a, k_block, shared.full[stage]);
        stages.Post(stage, tile, a.Bytes() + b.Bytes());
      }
      has_weights = false;
    });
  }

  KILN_DEVICE static void LoadScales(const Arguments& args, StageWriter<C>& stages, Tile tile) {
    if constexpr (!C::kLoadsA) tile.rows = 0;
    const u32 row_of_b = BoxesOfB::RowOf(tile.column, Lane() * Scales<C>::kSpan);
    ScaleLoader<C, 32> scales(args, tile, Lane(), row_of_b, stages.next());
    if (kStartsEarly && !LoadsOnlyConstants(args)) WaitForPredecessor();
    stages.FillStages(tile, [&](int stage) {
      scales.LoadNext(stages.shared.extras[stage], stages.kTurns);
      stages.shared.full[stage].ArriveAfterCopies();
    });
  }

  // Memory idles for a microsecond or so between two kernels. This fills the gap with the first
  // weights, which is safe even if the predecessor still writes them; more would only delay A.
  // Returns whether this warp's first stage has its weights too, as it may if they are constant.
  KILN_DEVICE static bool RunAhead(const Arguments& args, StageWriter<C>& stages, const Tile& tile,
                                   const BoxesOfB& b, bool prefetches) {
    if (LoadsOnlyConstants(args)) return false;
    constexpr int kGapBytes = 40 * 1024;
    constexpr int kGapBlocks = CeilDiv(kGapBytes, BoxesOfB::Bytes());
    const int prefetched = prefetches ? Min(kGapBlocks, tile.k_blocks) : 0;
    const int next = stages.next();
    const bool loads = args.constant_weights && next < tile.k_blocks;
    if (ElectOne()) {
#pragma unroll 1
      for (int i = next; i < prefetched; i += stages.kTurns) b.Prefetch(tile.first_k_block + i);
      if (loads) {
        b.Load(stages.shared.stages[next].b, tile.first_k_block + next, stages.shared.full[next]);
      }
    }
    __syncwarp();
    WaitForPredecessor();
    return loads;
  }
};

}  // namespace kiln::gemm::sm90
