// The warps that walk the tiles and keep the ring of stages full.
#pragma once

#include "kernels/device/pipeline/ring.cuh"
#include "kernels/families/gemm/sm90/boxes.cuh"

namespace kiln::hopper {

// One warp takes longer to issue a stage's copies than a small tile takes to multiply it, so two
// take the stages in turn. FP8 has two more for the scales: where one warp issues both cp.async and
// TMA, large tiles run up to 10% slower.
template <class C>
class Producer {
  static constexpr int kTurns = 2;
  static_assert(kTurns <= C::kStages, "a warp must not miss a whole phase of a barrier");
  static constexpr bool kHasScales = C::kInput == Input::kFp8;

 public:
  static constexpr int kWarps = kHasScales ? 2 * kTurns : kTurns;

  KILN_DEVICE Producer(const Parameters<C>& parameters, Shared<C>& shared, int warp)
      : parameters_(parameters),
        shared_(shared),
        fetches_scales_(kHasScales && warp >= kTurns),
        cursor_{.stage = warp % kTurns},
        next_(warp % kTurns) {}

  KILN_DEVICE void Run() {
    // The first tile of a dense problem is known before the predecessor ends.
    if constexpr (!kDense) WaitForPredecessor();
    Scheduler<C> scheduler(parameters_.args, cluster::Index(), cluster::Count(),
                           {Roles<C>::Member(), Roles<C>::Team(), Roles<C>::Teams()});
    Tile tile;
    for (bool first = true; scheduler.Next(tile); first = false) {
      if (C::kInput == Input::kTf32 && tile.k_blocks == 0) {
        // More slices than k-blocks. TMA reads zeros past the end, and zero is the right sum.
        tile.first_k_block = CeilDiv(C::kK, C::kTileK);
        tile.k_blocks = 1;
      }
      const bool top = tile.row < C::kTileM * C::kClusterM;
      ShiftInside<C>(tile, parameters_.args.m);
      if (fetches_scales_) {
        FetchScales(tile);
      } else {
        FetchOperands(tile, first, top);
      }
      next_ -= tile.k_blocks;
    }
    // No sooner, or a successor on an idle SM would prefetch while this kernel still needs memory.
    LetSuccessorStart();
    if (next_ == 0) PostLastTicket();
    if (Roles<C>::kTeamSize > 1 && !fetches_scales_) Drain();
  }

 private:
  using BLoader = OperandLoader<C, typename Stage<C>::B, C::kTileN, C::kClusterM>;
  static constexpr bool kDense = C::kGroups == Groups::kNone;

  KILN_DEVICE int AwaitEmptyStage() {
    const int stage = cursor_.stage;
    shared_.empty[stage].Wait(cursor_.parity ^ 1);
    cursor_.Advance(kTurns);
    return stage;
  }

  KILN_DEVICE void FetchOperands(const Tile& tile, bool first, bool top) {
    // An edge tile has no cache policy: it slows rows past the edge.
    const bool streamed = tile.streams_weights && tile.column + C::kTileN <= C::kN;
    const auto a = LoaderOfA<C>(parameters_.a(), tile);
    const BLoader b{parameters_.b(), tile.column, tile.b_batch, streamed};
    bool has_weights = kDense && first && RunAhead(tile, b, top);
#pragma unroll 1
    for (; next_ < tile.k_blocks; next_ += kTurns, has_weights = false) {
      const int stage = AwaitEmptyStage();
      Barrier& full = shared_.full[stage];
      if (ElectOne()) {
        if (!has_weights) b.Load(shared_.stages[stage].b, tile.first_k_block + next_, full);
        a.Load(shared_.stages[stage].a, tile.first_k_block + next_, full);
        if (next_ == 0) {
          shared_.tickets[stage] = {tile.row, tile.column, static_cast<short>(tile.rows),
                                    static_cast<short>(tile.d_batch), tile.k_blocks};
        }
        full.ArriveExpecting(a.Bytes() + b.Bytes());
      }
    }
  }

  KILN_DEVICE void FetchScales(const Tile& tile) {
    ScaleLoader<C, 32> scales(parameters_.args, tile, Lane(), next_);
    if constexpr (kDense) WaitForPredecessor();
#pragma unroll 1
    for (; next_ < tile.k_blocks; next_ += kTurns) {
      const int stage = AwaitEmptyStage();
      scales.LoadNext(shared_.scales[stage], kTurns);
      shared_.full[stage].ArriveAfterCopies();
    }
  }

  // Memory idles for a microsecond or so between two kernels. This fills the gap with the first
  // weights, which is safe even if the predecessor still writes them; more would only delay A.
  // Returns whether this warp's first stage has its weights too, as it may if they are constant.
  KILN_DEVICE bool RunAhead(const Tile& tile, const BLoader& b, bool top) {
    constexpr int kGapBytes = 40 * 1024;
    constexpr int kGapBlocks = CeilDiv(kGapBytes, BLoader::Bytes());
    // The units below the top ones have the same weights, and asking again only clogs L2.
    const int prefetched = top ? Min(kGapBlocks, tile.k_blocks) : 0;
    const bool loads = parameters_.args.constant_weights && next_ < tile.k_blocks;
    if (ElectOne()) {
#pragma unroll 1
      for (int i = next_; i < prefetched; i += kTurns) b.Prefetch(tile.first_k_block + i);
      if (loads) b.Load(shared_.stages[next_].b, tile.first_k_block + next_, shared_.full[next_]);
    }
    __syncwarp();
    WaitForPredecessor();
    return loads;
  }

  KILN_DEVICE void PostLastTicket() {
    const int stage = AwaitEmptyStage();
    if (fetches_scales_) {
      shared_.full[stage].Arrive();
    } else if (ElectOne()) {
      shared_.tickets[stage].k_blocks = 0;
      shared_.full[stage].Arrive();
    }
    next_ += kTurns;
  }

  // Other blocks arrive at this one's barriers, so it must outlive their last release of a stage.
  KILN_DEVICE void Drain() {
#pragma unroll 1
    for (; next_ < C::kStages; next_ += kTurns) AwaitEmptyStage();
  }

  const Parameters<C>& parameters_;
  Shared<C>& shared_;
  const bool fetches_scales_;
  Cursor<C> cursor_;
  int next_;  // This warp's next k-block, counted from the start of the current tile.
};

}  // namespace kiln::hopper
