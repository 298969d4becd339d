// The tensor memory accelerator. One thread issues each copy; coordinates run innermost first.
#pragma once

#include "kernels/device/barrier.cuh"

namespace kiln {

// A CUtensorMap.
struct alignas(64) TensorMap {
  char opaque[128];
};

namespace tma {

// The corner of a box. A map that is not batched has rank 2.
template <bool kBatched>
struct Box {
  int x, y, batch;
};

// Issues `instruction`(rank, coordinates), with the map as operand 0 and the box as 1 to 3.
#define KILN_TMA(instruction, ...)                                                                 \
  do {                                                                                             \
    if constexpr (kBatched) {                                                                      \
      asm volatile(instruction("3d", "[%0, {%1, %2, %3}]")::"l"(&map), "r"(box.x), "r"(box.y),     \
                   "r"(box.batch), __VA_ARGS__                                                     \
                   : "memory");                                                                    \
    } else {                                                                                       \
      asm volatile(instruction("2d", "[%0, {%1, %2}]")::"l"(&map), "r"(box.x), "r"(box.y), "n"(0), \
                   __VA_ARGS__                                                                     \
                   : "memory");                                                                    \
    }                                                                                              \
  } while (false)

KILN_DEVICE void PrefetchMap(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map));
}

// With `kBlocks` above one, the box lands in that many blocks, and counts on each one's barrier.
// Data that is `read_once` is the first that L2 evicts. Other data must carry no policy at all:
// even evict_normal makes rows that many blocks read, or that lie out of bounds, far slower.
template <int kBlocks, bool kBatched>
KILN_DEVICE void Load(u32 to, const TensorMap& map, Box<kBatched> box, Barrier& landed,
                      bool read_once) {
#define KILN_LOAD(rank) \
  "cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes"
#define KILN_PLAIN(rank, from) KILN_LOAD(rank) " [%4], " from ", [%5];"
#define KILN_HINTED(rank, from) KILN_LOAD(rank) ".L2::cache_hint [%4], " from ", [%5], %6;"
#define KILN_TO_ALL(rank, from) KILN_LOAD(rank) ".multicast::cluster [%4], " from ", [%5], %6;"
  if constexpr (kBlocks > 1) {
    KILN_TMA(KILN_TO_ALL, "r"(to), "r"(landed.address()), "h"(u16{(1 << kBlocks) - 1}));
  } else if (read_once) {
    u64 policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    KILN_TMA(KILN_HINTED, "r"(to), "r"(landed.address()), "l"(policy));
  } else {
    KILN_TMA(KILN_PLAIN, "r"(to), "r"(landed.address()));
  }
}

// Every thread that wrote shared memory calls this before Store reads it.
KILN_DEVICE void PublishSharedWrites() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

template <bool kBatched>
KILN_DEVICE void Store(const TensorMap& map, Box<kBatched> box, u32 from) {
#define KILN_STORE(rank, to) \
  "cp.async.bulk.tensor." rank ".global.shared::cta.bulk_group " to ", [%4];"
  KILN_TMA(KILN_STORE, "r"(from));
}

KILN_DEVICE void CommitStores() { asm volatile("cp.async.bulk.commit_group;"); }

// Until this thread's committed stores have read their shared memory.
KILN_DEVICE void WaitUntilStoresRead() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

}  // namespace tma
}  // namespace kiln
