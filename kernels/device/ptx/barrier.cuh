// Hopper's clusters and transaction barriers.
#pragma once

#include "kernels/device/prelude.cuh"

namespace kiln {

// True in one lane, always the same.
KILN_DEVICE bool ElectOne() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

namespace cluster {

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

// The address of the same variable in block `rank`.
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

}  // namespace cluster

// An mbarrier: a phase ends once all arrivals and all expected bytes are in.
class Barrier {
 public:
  KILN_DEVICE void Init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::KILN_SHARED(this), "r"(arrivals));
  }

  // Follows Init, and precedes the block's or the cluster's barrier.
  KILN_DEVICE static void PublishInit() {
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }

  KILN_DEVICE void Arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::KILN_SHARED(this) : "memory");
  }

  KILN_DEVICE void ArriveAt(int rank) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(cluster::Map(this, rank))
                 : "memory");
  }

  // The bytes may have landed already: the phase cannot end without this arrival.
  KILN_DEVICE void ArriveExpecting(int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::KILN_SHARED(this),
                 "r"(bytes)
                 : "memory");
  }

  // Arrives once this thread's cp.async copies have landed.
  KILN_DEVICE void ArriveAfterCopies() {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::KILN_SHARED(this)
                 : "memory");
  }

  // Whether Wait would return at once.
  KILN_DEVICE bool Test(u32 parity) {
    u32 done;
    asm volatile(
        "{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2;"
        " selp.u32 %0, 1, 0, p; }"
        : "=r"(done)
        : KILN_SHARED(this), "r"(parity)
        : "memory");
    return done != 0;
  }

#define KILN_WAIT(scope)                               \
  asm volatile(                                        \
      "{ .reg .pred done;\n"                           \
      "retry: mbarrier.try_wait.parity.acquire." scope \
      ".shared::cta.b64 done, [%0], %1;\n"             \
      "@!done bra retry; }" ::KILN_SHARED(this),       \
      "r"(parity)                                      \
      : "memory")

  KILN_DEVICE void Wait(u32 parity) { KILN_WAIT("cta"); }

  // Also makes visible what threads of other blocks stored before they counted on the barrier.
  KILN_DEVICE void WaitForCluster(u32 parity) { KILN_WAIT("cluster"); }
#undef KILN_WAIT

 private:
  u64 state_;
};

}  // namespace kiln
