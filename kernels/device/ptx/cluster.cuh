// Hopper's clusters: blocks that run together and can reach each other's shared memory.
#pragma once

#include "kernels/device/prelude.cuh"

namespace kiln::cluster {

#define KILN_SPECIAL_REGISTER(function, name)     \
  KILN_DEVICE int function() {                    \
    int value;                                    \
    asm("mov.u32 %0, %%" name ";" : "=r"(value)); \
    return value;                                 \
  }
KILN_SPECIAL_REGISTER(Index, "clusterid.x")
KILN_SPECIAL_REGISTER(Count, "nclusterid.x")
KILN_SPECIAL_REGISTER(Rank, "cluster_ctarank")
KILN_SPECIAL_REGISTER(Size, "cluster_nctarank")
#undef KILN_SPECIAL_REGISTER

// Returns the address of the same variable in block `rank`.
KILN_DEVICE u32 Map(const void* variable, int rank) {
  u32 address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;"
      : "=r"(address)
      : "r"(SharedAddress(variable)), "r"(rank));
  return address;
}

// Waits for every thread of the cluster. It publishes barrier initialisation but no other write,
// which spares a device-wide fence.
KILN_DEVICE void Rendezvous() {
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
}

// A Rendezvous after which other blocks may overwrite the shared memory that this thread has used.
// Before CUDA 12.8, PTX has no fence for shared memory alone.
KILN_DEVICE void HandOverSharedMemory() {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
#else
  asm volatile("fence.acq_rel.cluster;" ::: "memory");
#endif
  Rendezvous();
}

}  // namespace kiln::cluster
