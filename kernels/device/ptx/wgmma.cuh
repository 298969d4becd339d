// What surrounds a warpgroup's matrix instruction. The instruction itself has an operand for each
// accumulator, which no template can spell, so kernels/core/wgmma_source.h writes it as a member of
// the kernel's Config.
#pragma once

#include "kernels/device/prelude.cuh"

namespace kiln::wgmma {

// Opens a batch of instructions, after any other use of their registers.
KILN_DEVICE void Begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

KILN_DEVICE void Commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kBatchesLeft>
KILN_DEVICE void Wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kBatchesLeft) : "memory");
}

// The compiler does not know that a batch is asynchronous: this stops it from moving a use of
// `registers` across Begin or Wait.
template <int kCount>
KILN_DEVICE void Pin(float (&registers)[kCount]) {
#pragma unroll
  for (float& value : registers) asm volatile("" : "+f"(value));
}

template <int kRegisters>
KILN_DEVICE void GrowRegisters() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

template <int kRegisters>
KILN_DEVICE void ShrinkRegisters() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

}  // namespace kiln::wgmma
