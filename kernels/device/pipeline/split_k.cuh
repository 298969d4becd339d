// Adds up the sums of a cluster whose blocks each multiplied a slice of K for the same tile.
#pragma once

#include "kernels/device/pipeline/ring.cuh"

namespace kiln::sm90 {

// The tile's fragments are dealt to the slices' blocks in turn. Every block sends its partial sum
// of a fragment straight from registers to the owner, who adds them in a fixed order, so the result
// is the same on every run. The stages serve as the inbox, so a block does only one tile.
template <class C, class Sums>
KILN_DEVICE void ReduceAcrossCluster(const Sums& sums, const typename C::Epilogue& epilogue,
                                     Shared<C>& shared, int warp) {
  using R = ClusterRoles<C>;
  constexpr int kWarps = Shared<C>::kConsumerWarps;
  constexpr int kPerWarp = Sums::kFragments;
  constexpr int kFragments = kWarps * kPerWarp;
  using Fragment = float4[32];
  constexpr int kLargestCluster = 8;
  static_assert((kFragments + kLargestCluster - 1) * sizeof(Fragment) <= sizeof(shared.stages));

  // The inbox holds each owned fragment once for each sender, in the senders' order.
  Fragment* inbox = reinterpret_cast<Fragment*>(shared.stages);
  const u32 slice = R::KSlice(), slices = R::KSlices();
  const int owned = (kFragments + slices - 1 - slice) / slices;
  u32 owner = warp * kPerWarp % slices;
  u32 slot = warp * kPerWarp - owner + slice;
  if (threadIdx.x == 0) shared.partials_landed.ArriveExpecting(owned * slices * sizeof(Fragment));
  // Every consumer waits here for all others, so that no block still reads its stages.
  cluster::HandOverSharedMemory();

#pragma unroll
  for (int i = 0; i < kPerWarp; ++i) {
    const float4 partial = sums.Fragment(0, i);
    shared.partials_landed.SendTo(R::RankOf(owner, R::Peer()), inbox[slot][Lane()], partial);
    if (++owner == slices) {
      owner = 0;
      slot += slices;
    }
  }

  // The senders release at cluster scope, which only an acquire of that scope pairs with.
  shared.partials_landed.WaitForCluster(0);
  constexpr int kAtOnce = Clamp(kPerWarp / 4, 1, 4);  // So many loads hide their latency.
#pragma unroll 1
  for (int first = warp * kAtOnce; first < owned; first += kWarps * kAtOnce) {
    float4 totals[kAtOnce] = {};
#pragma unroll 1
    for (u32 sender = 0; sender < slices; ++sender) {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const float4 v = inbox[Min(first + i, owned - 1) * slices + sender][Lane()];
        totals[i] = {totals[i].x + v.x, totals[i].y + v.y, totals[i].z + v.z, totals[i].w + v.w};
      }
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const u32 fragment = (first + i) * slices + slice;
      if (fragment >= kFragments) break;
      epilogue.StoreFragment(fragment / kPerWarp * Sums::kStripRows, fragment % kPerWarp * 8,
                             totals[i]);
    }
  }
}

}  // namespace kiln::sm90
