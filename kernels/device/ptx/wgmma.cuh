// What surrounds a warpgroup's matrix instruction. The instruction itself has one operand for
// each accumulator, which no template can spell, so kernels/families/gemm/sm90/config.cc writes it
// as a member of Config.
#pragma once

#include "kernels/device/pipeline/operand_tile.cuh"

namespace kiln::wgmma {

// Instructions in one line of K, each over 32 bytes.
constexpr int kStepsPerLine = 4;

// Describes rows of an OperandTile, from `row` on, to the tensor cores.
template <class Operand>
class Descriptor {
 public:
  KILN_DEVICE Descriptor(const Operand& tile, int row) {
    // The leading offset, from one panel to the next, is read only if K is not contiguous.
    constexpr u32 kLeading = Operand::kKMajor ? 1 : Operand::kPanelBytes / 16;
    low_ = ((SharedAddress(&tile) & 0x3ffff) + OffsetOf(row)) / 16 + (kLeading << 16);
  }

  // From `row` rows further on, in tile `index` of an array whose tiles lie `pitch` bytes apart.
  KILN_DEVICE Descriptor In(int index, u32 pitch, int row) const {
    Descriptor moved = *this;
    moved.low_ += index * (pitch / 16) + OffsetOf(row) / 16;
    return moved;
  }

  KILN_DEVICE u64 Step(int step) const {
    const u32 offset = Operand::kKMajor
                           ? step / kStepsPerLine * Operand::kPanelBytes + step % kStepsPerLine * 32
                           : step * 16 * kLineBytes;
    constexpr u64 kEightLines = u64{8 * kLineBytes / 16} << 32;
    constexpr u64 kSwizzle128 = u64{1} << 62;
    return kSwizzle128 | kEightLines | (low_ + offset / 16);
  }

 private:
  KILN_DEVICE static u32 OffsetOf(int row) {
    return Operand::kKMajor ? row * kLineBytes : row / 64 * Operand::kPanelBytes;
  }

  u32 low_;
};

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
