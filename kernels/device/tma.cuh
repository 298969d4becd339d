// The tensor memory accelerator. One thread issues each copy; coordinates run innermost first.
#pragma once

#include "kernels/device/barrier.cuh"

namespace kiln {

// A CUtensorMap of rank 3.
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

// An L2 policy: data that is read once should be the first to go.
KILN_DEVICE u64 CachePolicy(bool read_once) {
  u64 evict_first, normal;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(evict_first));
  asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(normal));
  return read_once ? evict_first : normal;
}

// With `kBlocks` above one, the box lands in that many blocks, and counts on each one's barrier.
template <int kBlocks, int kX>
KILN_DEVICE void Load(u32 to, const TensorMap& map, Box box, Barrier& landed, u64 policy) {
#define XX(dim, mc, coords, tail) asm volatile("cp.async.bulk.tensor." dim ".shared::cluster.global.mbarrier::complete_tx::bytes" mc " [%0], [%1, {" coords "}], [%5]" tail ";" ::"r"(to), "l"(&map), "r"(box.x), "r"(box.y), "r"(box.batch), "r"(landed.address()), "h"(u16{3}) : "memory")
  if constexpr (kX == 1 && kBlocks == 1) { XX("3d", "", "%2, %3, %4", "");
  } else if constexpr (kX == 1) { XX("3d", ".multicast::cluster", "%2, %3, %4", ", %6");
  } else if constexpr (kX == 2 && kBlocks == 1) { XX("2d", "", "%2, %3", "");
  } else if constexpr (kX == 2) { XX("2d", ".multicast::cluster", "%2, %3", ", %6");
  } else if constexpr (kBlocks == 1) {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(to),
        "l"(&map), "r"(box.x), "r"(box.y), "r"(box.batch), "r"(landed.address()), "l"(policy)
        : "memory");
  } else {
    asm volatile(
        "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;" ::"r"(to),
        "l"(&map), "r"(box.x), "r"(box.y), "r"(box.batch), "r"(landed.address()),
        "h"(u16{(1 << kBlocks) - 1}), "l"(policy)
        : "memory");
  }
}

// Brings a box into L2. That reads no value, so it is safe while an earlier kernel writes it.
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

// Until this thread's committed stores have read their shared memory.
KILN_DEVICE void WaitUntilStoresRead() {
  asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");
}

}  // namespace tma
}  // namespace kiln
