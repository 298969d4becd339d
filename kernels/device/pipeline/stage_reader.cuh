// A consumer warp's end of the ring of stages.
#pragma once

#include "kernels/device/pipeline/ring.cuh"
#include "kernels/device/ptx/wgmma.cuh"

namespace kiln::sm90 {

// wgmma multiplies 64 *left* rows by 8 to 256 *right* rows, and each warpgroup has its own left
// rows. A is the left operand, unless M is so small that swapping the two wastes less.
template <class C>
constexpr int kRightRows = C::kSwap ? C::kTileM : C::kTileN;

template <class C>
class StageReader {
  static_assert(CeilDiv(C::kSwap ? C::kTileN : C::kTileM, 64) == C::kWarpgroups);

  template <bool kOfB>
  KILN_DEVICE static auto Describe(const Stage<C>& stage, int row) {
    if constexpr (kOfB) {
      return Descriptor(stage.b, row);
    } else {
      return Descriptor(stage.a, row);
    }
  }

 public:
  KILN_DEVICE StageReader(Shared<C>& shared, int warp)
      : shared(shared),
        row(warp * 16),
        left_(Describe<C::kSwap>(shared.stages[0], warp / 4 * 64)),
        right_(Describe<!C::kSwap>(shared.stages[0], 0)) {}

  KILN_DEVICE WorkTile NextTile() {
    shared.full[position_.stage].Wait(position_.parity);
    next_is_full_ = true;
    return shared.tiles[position_.stage];
  }

  KILN_DEVICE int next() const { return position_.stage; }

  // Returns the next stage once it is full.
  KILN_DEVICE int Await() {
    const int stage = position_.stage;
    if (!next_is_full_) shared.full[stage].Wait(position_.parity);
    next_is_full_ = false;
    position_.Advance();
    return stage;
  }

  // Asks while there is other work to do, which usually spares Await its round trip.
  KILN_DEVICE void LookAhead() {
    next_is_full_ = shared.full[position_.stage].Test(position_.parity);
  }

  // Hands a stage back to every block that fills it.
  KILN_DEVICE void Release(int stage) {
    using R = ClusterRoles<C>;
    if constexpr (R::kPeers > 1) {
      if (Lane() < R::kPeers) shared.empty[stage].ArriveAt(R::RankOf(R::KSlice(), Lane()));
    } else {
      if (Lane() == 0) shared.empty[stage].Arrive();
    }
  }

  // These describe this warpgroup's left rows, and the right rows from `first` on.
  KILN_DEVICE auto Left(int stage) const { return left_.In(stage, sizeof(Stage<C>), 0); }
  KILN_DEVICE auto Right(int stage, int first = 0) const {
    return right_.In(stage, sizeof(Stage<C>), first);
  }

  Shared<C>& shared;
  const int row;  // This warp's left rows start here.

 private:
  const decltype(Describe<C::kSwap>(shared.stages[0], 0)) left_;
  const decltype(Describe<!C::kSwap>(shared.stages[0], 0)) right_;
  RingPosition<C::kStages> position_;
  bool next_is_full_ = false;
};

}  // namespace kiln::sm90
