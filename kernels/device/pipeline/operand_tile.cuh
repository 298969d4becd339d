// One stage of operands in shared memory, and loads from it into tensor-core registers.
#pragma once

#include "kernels/device/prelude.cuh"

namespace kiln {

// Operands lie in shared memory under TMA's 128-byte swizzle. Each *smem row* has eight 16-byte
// chunks, and chunk c of row r lies at place c ^ (r % 8), so a column of chunks meets every bank.
constexpr int kSmemRowBytes = 128;
constexpr int kSwizzleRows = 8;

KILN_DEVICE u32 SwizzledOffset(int smem_row, int chunk) {
  return smem_row * kSmemRowBytes + (chunk ^ smem_row % kSwizzleRows) * 16;
}

// Holds `kRows` rows of A or B over one k-block. Smem rows run along the operand's contiguous axis,
// and a tile that is wider than 128 bytes along that axis is cut into *panels*.
template <int kRows_, int kTileK, int kElementBytes_, bool kKMajor_>
struct OperandTile {
  static constexpr int kRows = kRows_;
  static constexpr int kElementBytes = kElementBytes_;
  static constexpr bool kKMajor = kKMajor_;
  static constexpr int kPanelWidth = kSmemRowBytes / kElementBytes;
  static constexpr int kSmemRows = kKMajor ? kRows : kTileK;
  static constexpr int kPanels = (kKMajor ? kTileK : kRows) / kPanelWidth;
  static constexpr int kPanelBytes = kSmemRows * kSmemRowBytes;
  static_assert(kSmemRows % kSwizzleRows == 0);
  static_assert(kPanels * kPanelBytes == kRows * kTileK * kElementBytes);

  // Loads four matrices of 8 rows by 16 bytes. This lane addresses matrix Lane() / 8, which starts
  // at `row` and at `chunk` along K.
  KILN_DEVICE void LoadMatrices(int row, int chunk, u32 (&to)[4]) const {
    if constexpr (kKMajor) {
      asm volatile(
          "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
          : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
          : "r"(SharedAddress(panels[chunk / 8]) + SwizzledOffset(row + Lane() % 8, chunk % 8))
          : "memory");
    } else {
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                   : "r"(SharedAddress(panels[row / 64]) +
                         SwizzledOffset(chunk * 8 + Lane() % 8, row % 64 / 8))
                   : "memory");
    }
  }

  // Loads the left operand of one instruction: 16 rows by the 32 bytes of K step `step`.
  KILN_DEVICE void LoadLeft(int row, int step, u32 (&to)[4]) const {
    LoadMatrices(row + Lane() / 8 % 2 * 8, 2 * step + Lane() / 16, to);
  }

  // Loads the right operands of two instructions, 8 rows each.
  KILN_DEVICE void LoadRight(int row, int step, u32 (&to)[4]) const {
    LoadMatrices(row + Lane() / 16 * 8, 2 * step + Lane() / 8 % 2, to);
  }

  char panels[kPanels][kPanelBytes];
};

template <class C>
struct Stage {
  using A = OperandTile<C::kTileM, C::kTileK, C::kABytes, C::kAKMajor>;
  // As wgmma's left operand, B has rows in 64s, of which only the first kTileN are loaded.
  using B = OperandTile<C::kSwap ? CeilDiv(C::kTileN, 64) * 64 : C::kTileN, C::kTileK, C::kBBytes,
                        C::kBKMajor>;

  A a;
  B b;
};

// A tensor-core instruction covers 32 bytes of K, so an smem row takes this many.
constexpr int kStepsPerSmemRow = kSmemRowBytes / 32;

// Describes the rows of an OperandTile from `row` on to wgmma. Its fields count units of 16 bytes:
//
//     bits 0-13   the address                        bits 32-45   from 8 smem rows to the next 8
//     bits 16-29  from one panel to the next         bits 62-63   the swizzle
template <class Operand>
class Descriptor {
 public:
  KILN_DEVICE Descriptor(const Operand& tile, int row) {
    // wgmma reads the panels' pitch only if K is not contiguous.
    constexpr u32 kPanelPitch = Operand::kKMajor ? 1 : Operand::kPanelBytes / 16;
    constexpr u32 kAddressBits = (1 << 18) - 1;
    low_ = ((SharedAddress(&tile) & kAddressBits) + OffsetOf(row)) / 16 + (kPanelPitch << 16);
  }

  // Moves on by `row` rows, and to tile `index` of an array whose tiles lie `pitch` bytes apart.
  KILN_DEVICE Descriptor In(int index, u32 pitch, int row) const {
    Descriptor moved = *this;
    moved.low_ += index * (pitch / 16) + OffsetOf(row) / 16;
    return moved;
  }

  KILN_DEVICE u64 Step(int step) const {
    const u32 offset = Operand::kKMajor ? step / kStepsPerSmemRow * Operand::kPanelBytes +
                                              step % kStepsPerSmemRow * 32
                                        : step * 16 * kSmemRowBytes;
    constexpr u64 kRowsPitch = u64{kSwizzleRows * kSmemRowBytes / 16} << 32;
    constexpr u64 kSwizzle128 = u64{1} << 62;
    return kSwizzle128 | kRowsPitch | (low_ + offset / 16);
  }

 private:
  KILN_DEVICE static u32 OffsetOf(int row) {
    return Operand::kKMajor ? row * kSmemRowBytes : row / 64 * Operand::kPanelBytes;
  }

  u32 low_;
};

}  // namespace kiln
