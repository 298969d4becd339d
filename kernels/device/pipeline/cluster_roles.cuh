// What a block does within its cluster.
#pragma once

#include "kernels/device/ptx/barrier.cuh"

namespace kiln::hopper {

// Blocks of adjacent ranks form a *team*, whose tiles share an operand by multicast. The launch may
// put several teams in a cluster, and each then sums one slice of K for the same tiles.
template <class C>
struct Roles {
  static constexpr int kTeamSize = C::kClusterM * C::kClusterN;

  KILN_DEVICE static u32 Teams() { return C::kSplitsK ? u32(cluster::Size()) / kTeamSize : 1; }
  KILN_DEVICE static u32 Team() { return C::kSplitsK ? u32(cluster::Rank()) / kTeamSize : 0; }
  KILN_DEVICE static u32 Member() {
    return C::kSplitsK || kTeamSize == 1 ? u32(cluster::Rank()) % kTeamSize : cluster::Rank();
  }

  KILN_DEVICE static u32 RankOf(u32 team, u32 member) { return team * kTeamSize + member; }
  KILN_DEVICE static u16 TeamMask() { return ((1 << kTeamSize) - 1) << RankOf(Team(), 0); }
};

}  // namespace kiln::hopper
