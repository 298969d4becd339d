// The shared memory of a Hopper block, and the ring of stages that joins its producer warps to its
// consumer warpgroups.
#pragma once

#include "kernels/device/pipeline/cluster_roles.cuh"
#include "kernels/device/pipeline/operand_tile.cuh"
#include "kernels/device/ptx/tma.cuh"
#include "kernels/families/gemm/epilogue.cuh"
#include "kernels/families/gemm/scales.cuh"

namespace kiln::hopper {

// Mirrors Recipe in kernels/families/gemm/sm90/recipe.cc. Only a staged epilogue has a map of D.
template <class C>
struct Parameters {
  TensorMap maps[C::kStorePasses > 0 ? 3 : 2];
  Arguments args;

  KILN_DEVICE const TensorMap& a() const { return maps[0]; }
  KILN_DEVICE const TensorMap& b() const { return maps[1]; }
  KILN_DEVICE const TensorMap& d() const { return maps[2]; }
};

// wgmma multiplies 64 *left* rows by 8 to 256 *right* rows. A is the left operand, unless M is so
// small that swapping the two wastes less. Each warpgroup has 64 left rows.
template <class C>
struct Geometry {
  static_assert(CeilDiv(C::kSwap ? C::kTileN : C::kTileM, 64) == C::kWarpgroups);
  static constexpr int kRightRows = C::kSwap ? C::kTileM : C::kTileN;
  static constexpr int kConsumerWarps = 4 * C::kWarpgroups;
  using Sums = Accumulators<1, 0, kRightRows>;

  KILN_DEVICE static int WarpgroupRow(int warp) { return warp / 4 * 64; }
  KILN_DEVICE static int WarpRow(int warp) { return warp * 16; }

  KILN_DEVICE static const auto& Left(const Stage<C>& stage) {
    if constexpr (C::kSwap) {
      return stage.b;
    } else {
      return stage.a;
    }
  }
  KILN_DEVICE static const auto& Right(const Stage<C>& stage) {
    if constexpr (C::kSwap) {
      return stage.a;
    } else {
      return stage.b;
    }
  }
};

// Travels with a tile's first stage, so that only the producer runs the scheduler.
struct alignas(16) Ticket {
  int row, column;
  short rows, d_batch;
  int k_blocks;  // 0: no tile is left.
};

// D leaves through shared memory in boxes of a warp's 16 rows, as wide as their swizzle.
template <class C>
struct Staging {
  static constexpr int kBoxColumns = PowerOfTwoFactor(C::kTileN, 64);
  static constexpr int kBoxBytes = 16 * kBoxColumns * 2;
  static constexpr int kBoxes = C::kTileN / kBoxColumns;
  static constexpr int kBoxesPerPass = CeilDiv(kBoxes, Max(C::kStorePasses, 1));
  static constexpr int kWarpBytes = kBoxesPerPass * kBoxBytes;
};

// Mirrors SharedBytes in kernels/families/gemm/sm90/tilings.cc.
template <class C>
struct Shared {
  static constexpr int kStagingBytes =
      C::kStorePasses > 0 ? Geometry<C>::kConsumerWarps* Staging<C>::kWarpBytes : 16;

  Stage<C> stages[C::kStages];
  char staging[kStagingBytes];
  Ticket tickets[C::kStages];
  Barrier full[C::kStages];
  Barrier empty[C::kStages];
  Barrier partials_landed;
  Scales<C> scales[C::kInput == Input::kFp8 ? C::kStages : 1];

  // By one thread. A stage is full after the operands' issuer and each lane that copies scales.
  KILN_DEVICE void InitBarriers() {
#pragma unroll
    for (int stage = 0; stage < C::kStages; ++stage) {
      full[stage].Init(C::kInput == Input::kFp8 ? 1 + 32 : 1);
      empty[stage].Init(Geometry<C>::kConsumerWarps * Roles<C>::kTeamSize);
    }
    if constexpr (C::kSplitsK) partials_landed.Init(1);
    Barrier::PublishInit();
  }
};

// A position in the ring.
template <class C>
struct Cursor {
  KILN_DEVICE void Advance(int stages = 1) {
    stage += stages;
    if (stage >= C::kStages) {
      stage -= C::kStages;
      parity ^= 1;
    }
  }

  int stage = 0;
  u32 parity = 0;
};

}  // namespace kiln::hopper
