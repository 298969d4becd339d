// Copies from global to shared memory that each thread issues for itself and that land later.
#pragma once

#include "kernels/device/prelude.cuh"

namespace kiln::cp_async {

// Fills 16 bytes at `to`: the first `bytes` from `from`, and the rest with zeros.
KILN_DEVICE void Copy16(u32 to, const char* from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes)
               : "memory");
}

KILN_DEVICE void CopyIf(bool wanted, float* to, const char* from) {
  asm volatile(KILN_IF(2) "cp.async.ca.shared.global [%0], [%1], 4; }" ::KILN_SHARED(to), "l"(from),
               "r"(u32{wanted})
               : "memory");
}

KILN_DEVICE void Commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int kGroupsLeft>
KILN_DEVICE void Wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kGroupsLeft) : "memory");
}

}  // namespace kiln::cp_async
