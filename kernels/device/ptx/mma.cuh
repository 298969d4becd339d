// A warp's matrix instruction, which every GPU from sm_80 on has.
#pragma once

#include "kernels/device/prelude.cuh"

namespace kiln::mma {

// Each of these adds the product of 16 left rows and 8 right rows, over 32 bytes of K, to a lane's
// four `sums`.
#define KILN_MMA(function, shape, type)                                                          \
  KILN_DEVICE void function(float* sums, const u32(&left)[4], const u32* right) {                \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type                                  \
        ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                   \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                             \
        : "r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]), "r"(right[0]), "r"(right[1])); \
  }
KILN_MMA(AddFp8, "m16n8k32", "e4m3")
KILN_MMA(AddBf16, "m16n8k16", "bf16")
KILN_MMA(AddTf32, "m16n8k8", "tf32")
#undef KILN_MMA

}  // namespace kiln::mma
