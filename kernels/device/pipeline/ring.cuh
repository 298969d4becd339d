// The ring of stages that joins a Hopper block's producer warps to its consumer warpgroups, and the
// producers' end of it. sm90.cuh gives the protocol.
#pragma once

#include "kernels/device/pipeline/cluster_roles.cuh"
#include "kernels/device/pipeline/operand_tile.cuh"
#include "kernels/device/ptx/tma.cuh"

namespace kiln::sm90 {

template <class C>
struct Parameters {
  TensorMap maps[C::kTensorMaps];
  typename C::Arguments args;
};

// This travels with a tile's first stage, so that only the producers run the scheduler.
struct alignas(16) WorkTile {
  int row, column;
  short rows, d_batch;
  int k_blocks;  // Is 0 when no tile is left.
};

// SharedBytes in kernels/families/gemm/sm90/tilings.cc mirrors this.
template <class C>
struct Shared {
  static constexpr int kConsumerWarps = 4 * C::kWarpgroups;

  Stage<C> stages[C::kStages];
  char staging[Max(kConsumerWarps * C::Epilogue::kStagingBytesPerWarp, 16)];
  WorkTile tiles[C::kStages];
  Barrier full[C::kStages];
  Barrier empty[C::kStages];
  Barrier partials_landed;
  typename C::Loader::Extras extras;

  KILN_DEVICE void InitBarriers() {
#pragma unroll
    for (int stage = 0; stage < C::kStages; ++stage) {
      full[stage].Init(C::Loader::kHasHelpers ? 1 + 32 : 1);
      empty[stage].Init(kConsumerWarps * ClusterRoles<C>::kPeers);
    }
    if constexpr (C::kSplitsK) partials_landed.Init(1);
    Barrier::PublishInit();
  }
};

// A barrier's parity tells one trip round the ring from the next.
template <int kStages>
struct RingPosition {
  KILN_DEVICE void Advance(int stages = 1) {
    stage += stages;
    if (stage >= kStages) {
      stage -= kStages;
      parity ^= 1;
    }
  }

  int stage = 0;
  u32 parity = 0;
};

// One warp takes longer to issue a stage's copies than a small tile takes to multiply it, so two
// issuers take the stages in turn. A loader may give each a helper warp.
template <class C>
class StageWriter {
 public:
  static constexpr int kTurns = 2;
  static_assert(kTurns <= C::kStages, "a warp must not miss a whole phase of a barrier");

  KILN_DEVICE StageWriter(Shared<C>& shared, int warp)
      : shared(shared),
        is_helper(C::Loader::kHasHelpers && warp >= kTurns),
        position_{.stage = warp % kTurns},
        next_(warp % kTurns) {}

  // Returns this warp's next k-block, counted from the start of the current tile.
  KILN_DEVICE int next() const { return next_; }

  // Calls `fill(stage)` for each of this warp's k-blocks of a tile, once that stage is empty.
  KILN_DEVICE void FillStages(const Tile& tile, auto fill) {
#pragma unroll 1
    for (; next_ < tile.k_blocks; next_ += kTurns) fill(AwaitEmptyStage());
    next_ -= tile.k_blocks;
  }

  // One lane of the issuer calls this, once it has issued `bytes` of copies into the stage.
  KILN_DEVICE void Post(int stage, const Tile& tile, int bytes) {
    if (next_ == 0) {
      shared.tiles[stage] = {tile.row, tile.column, static_cast<short>(tile.rows),
                             static_cast<short>(tile.d_batch), tile.k_blocks};
    }
    shared.full[stage].ArriveExpecting(bytes);
  }

  KILN_DEVICE void Close() {
    if (next_ == 0) PostLastTile();
    // Peers arrive at this block's barriers, so it must outlive their last release of a stage.
    if (ClusterRoles<C>::kPeers > 1 && !is_helper) {
#pragma unroll 1
      for (; next_ < C::kStages; next_ += kTurns) AwaitEmptyStage();
    }
  }

  Shared<C>& shared;
  const bool is_helper;

 private:
  KILN_DEVICE int AwaitEmptyStage() {
    const int stage = position_.stage;
    shared.empty[stage].Wait(position_.parity ^ 1);
    position_.Advance(kTurns);
    return stage;
  }

  KILN_DEVICE void PostLastTile() {
    const int stage = AwaitEmptyStage();
    if (is_helper) {
      shared.full[stage].Arrive();
    } else if (ElectOne()) {
      shared.tiles[stage].k_blocks = 0;
      shared.full[stage].Arrive();
    }
    next_ += kTurns;
  }

  RingPosition<C::kStages> position_;
  int next_;
};

}  // namespace kiln::sm90
