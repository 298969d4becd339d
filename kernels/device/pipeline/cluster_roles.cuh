// What a block does within its cluster.
#pragma once

#include "kernels/device/pipeline/tile.cuh"
#include "kernels/device/ptx/cluster.cuh"

namespace kiln::sm90 {

// Blocks of adjacent ranks form a multicast group, whose tiles share an operand. Under split-K the
// launch puts several such groups in a cluster, and each sums one slice of K for the same tiles:
//
//     rank      0  1  2  3  4  5
//     Peer()    0  1  0  1  0  1      with kPeers = 2
//     KSlice()  0  0  1  1  2  2
template <class C>
struct ClusterRoles {
  static constexpr int kPeers = C::kClusterM * C::kClusterN;

  KILN_DEVICE static u32 KSlices() { return C::kSplitsK ? u32(cluster::Size()) / kPeers : 1; }
  KILN_DEVICE static u32 KSlice() { return C::kSplitsK ? u32(cluster::Rank()) / kPeers : 0; }
  KILN_DEVICE static u32 Peer() {
    return C::kSplitsK || kPeers == 1 ? u32(cluster::Rank()) % kPeers : cluster::Rank();
  }
  KILN_DEVICE static BlockPart Part() { return {Peer(), KSlice(), KSlices()}; }

  KILN_DEVICE static u32 RankOf(u32 k_slice, u32 peer) { return k_slice * kPeers + peer; }
  KILN_DEVICE static u16 MulticastMask() { return ((1 << kPeers) - 1) << RankOf(KSlice(), 0); }
};

}  // namespace kiln::sm90
