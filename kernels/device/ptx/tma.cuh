// The tensor memory accelerator. One thread issues each copy; coordinates run innermost first.
#pragma once

#include "kernels/device/ptx/barrier.cuh"

namespace kiln {

// This is a CUtensorMap. The copies below take those of rank 3.
struct alignas(64) TensorMap {
  char opaque[128];
};

namespace tma {

struct Box {
  int x, y, batch;
};

KILN_DEVICE void PrefetchMap(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

KILN_DEVICE u64 EvictFirst() {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  return policy;
}

// With `kMulticast`, the box lands in each block of the mask `ranks`, and counts on its barrier.
// Data that is `streamed` is the first that L2 evicts. Other data must carry no policy at all:
// even evict_normal makes rows that many blocks read, or that lie out of bounds, far slower.
template <bool kMulticast = false>
KILN_DEVICE void Load(u32 to, const TensorMap& map, Box box, Barrier& landed, bool streamed = false,
                      u16 ranks = 0) {
#define KILN_LOAD(modifier, more_operands, ...)                                                   \
  asm volatile(                                                                                   \
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes" modifier      \
      " [%0], [%1, {%2, %3, %4}], [%5]" more_operands ";" ::"r"(to),                              \
      "l"(&map), "r"(box.x), "r"(box.y), "r"(box.batch), "r"(SharedAddress(&landed)), __VA_ARGS__ \
      : "memory")
  if (kMulticast && streamed) {
    KILN_LOAD(".multicast::cluster.L2::cache_hint", ", %6, %7", "h"(ranks), "l"(EvictFirst()));
  } else if (kMulticast) {
    KILN_LOAD(".multicast::cluster", ", %6", "h"(ranks));
  } else if (streamed) {
    KILN_LOAD(".L2::cache_hint", ", %6", "l"(EvictFirst()));
  } else {
    KILN_LOAD("", "", "n"(0));
  }
#undef KILN_LOAD
}

// Brings a box into L2, where every later write to it still lands.
KILN_DEVICE void Prefetch(const TensorMap& map, Box box) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map),
               "r"(box.x), "r"(box.y), "r"(box.batch));
}

// Every thread that wrote shared memory calls this before Store reads it.
KILN_DEVICE void PublishSharedWrites() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

KILN_DEVICE void Store(const TensorMap& map, Box box, u32 from) {
  asm volatile(
      "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];" ::"l"(&map),
      "r"(box.x), "r"(box.y), "r"(box.batch), "r"(from)
      : "memory");
}

KILN_DEVICE void CommitStores() { asm volatile("cp.async.bulk.commit_group;"); }

// Returns once this thread's committed stores have read their shared memory.
KILN_DEVICE void WaitUntilStoresRead() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

}  // namespace tma
}  // namespace kiln
