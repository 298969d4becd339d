// Hopper's barriers in shared memory, which count both arrivals and bytes.
#pragma once

#include "kernels/device/ptx/cluster.cuh"

namespace kiln {

// Returns true in one lane, always the same.
KILN_DEVICE bool ElectOne() {
  u32 elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }"
               : "=r"(elected));
  return elected != 0;
}

// An mbarrier: a phase ends once all arrivals and all expected bytes are in.
class Barrier {
 public:
  KILN_DEVICE void Init(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::KILN_SHARED(this), "r"(arrivals));
  }

  // Call this after Init, and before the block or the cluster synchronises.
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

  // Writes `value` to `variable` in block `rank`, and counts its bytes on that block's barrier.
  KILN_DEVICE void SendTo(int rank, float4& variable, float4 value) {
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
        "[%0], {%1, %2, %3, %4}, [%5];" ::"r"(cluster::Map(&variable, rank)),
        "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w), "r"(cluster::Map(this, rank))
        : "memory");
  }

  // Returns whether Wait would return at once.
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
