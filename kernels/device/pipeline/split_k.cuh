// The epilogue of a cluster whose teams each summed a slice of K for the same tiles.
#pragma once

#include "kernels/device/pipeline/ring.cuh"

namespace kiln::hopper {

// A tile's 16x8 *pieces* are dealt to its blocks in turn, one in each team. Every block sends its
// partial sum of a piece straight from registers to the owner, who adds them in a fixed order, so
// the result is the same on every run. The stages serve as the inbox, so a block does one tile.
template <class C>
KILN_DEVICE void ReduceAcrossCluster(const typename Geometry<C>::Sums& sums,
                                     const OutputTile<C>& output, Shared<C>& shared, int warp) {
  using G = Geometry<C>;
  constexpr int kQuads = G::Sums::kQuads;
  constexpr int kPerWarp = kQuads + (C::kInput == Input::kTf32 ? 1 : 0);  // And the square sums.
  constexpr int kPieces = G::kConsumerWarps * kPerWarp;
  using Piece = float4[32];
  constexpr int kLargestCluster = 8;
  static_assert((kPieces + kLargestCluster - 1) * sizeof(Piece) <= sizeof(shared.stages));

  Piece* inbox = reinterpret_cast<Piece*>(shared.stages);  // [owned piece][sender]
  const u32 team = Roles<C>::Team(), teams = Roles<C>::Teams();
  const int owned = (kPieces + teams - 1 - team) / teams;
  u32 owner = warp * kPerWarp % teams;
  u32 slot = warp * kPerWarp - owner + team;
  if (threadIdx.x == 0) shared.partials_landed.ArriveExpecting(owned * teams * sizeof(Piece));
  // Every consumer waits here for all others, so no block still reads the stages that are its
  // inbox.
  cluster::HandOverSharedMemory();

#pragma unroll
  for (int piece = 0; piece < kPerWarp; ++piece) {
    const float4 v = piece < kQuads ? sums.Quad(0, piece) : sums.SquareSums(0);
    const u32 rank = Roles<C>::RankOf(owner, Roles<C>::Member());
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
        "[%0], {%1, %2, %3, %4}, [%5];" ::"r"(cluster::Map(&inbox[slot][Lane()], rank)),
        "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w), "r"(cluster::Map(&shared.partials_landed, rank))
        : "memory");
    if (++owner == teams) {
      owner = 0;
      slot += teams;
    }
  }

  // The senders release at cluster scope, which only an acquire of that scope pairs with.
  shared.partials_landed.WaitForCluster(0);
  constexpr int kAtOnce = Clamp(kPerWarp / 4, 1, 4);  // Enough loads to hide their latency.
#pragma unroll 1
  for (int first = warp * kAtOnce; first < owned; first += G::kConsumerWarps * kAtOnce) {
    float4 totals[kAtOnce] = {};
#pragma unroll 1
    for (u32 sender = 0; sender < teams; ++sender) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const float4 v = inbox[Min(first + i, owned - 1) * teams + sender][Lane()];
        totals[i] = {totals[i].x + v.x, totals[i].y + v.y, totals[i].z + v.z, totals[i].w + v.w};
      }
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const u32 piece = (first + i) * teams + team;
      const int row = G::WarpRow(piece / kPerWarp);
      const int quad = piece % kPerWarp;
      if (piece >= kPieces) break;
      if (kPerWarp == kQuads || quad < kQuads) {
        output.StoreQuad(row, 8 * quad, totals[i]);
      } else {
        output.StoreSquareSums(row, totals[i]);
      }
    }
  }
}

}  // namespace kiln::hopper
