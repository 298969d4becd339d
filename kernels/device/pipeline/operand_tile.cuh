// One pipeline stage in shared memory, and loads from it into tensor-core registers.
#pragma once

#include "kernels/families/gemm/arguments.cuh"

namespace kiln {

// Operands lie in *lines* of 128 bytes under TMA's 128-byte swizzle.
constexpr int kLineBytes = 128;

// Where 16-byte chunk `chunk` of line `line` lies.
KILN_DEVICE u32 SwizzledOffset(int line, int chunk) {
  return line * kLineBytes + (chunk ^ line % 8) * 16;
}

// `kRows` rows of A or B over one k-block. Lines run along the operand's contiguous axis, and a
// tile wider than a line is a row of *panels*.
template <int kRows_, int kTileK, int kElementBytes_, bool kKMajor_>
struct OperandTile {
  static constexpr int kRows = kRows_;
  static constexpr int kElementBytes = kElementBytes_;
  static constexpr bool kKMajor = kKMajor_;
  static constexpr int kLineElements = kLineBytes / kElementBytes;
  static constexpr int kLines = kKMajor ? kRows : kTileK;
  static constexpr int kPanels = (kKMajor ? kTileK : kRows) / kLineElements;
  static constexpr int kPanelBytes = kLines * kLineBytes;
  static_assert(kLines % 8 == 0 && kPanels * kPanelBytes == kRows * kTileK * kElementBytes);

  // Four 8x16-byte matrices for ldmatrix: `row` and `chunk` (along K) are those of the matrix that
  // this lane addresses, which is number Lane() / 8.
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

  // The left operand of one instruction: 16 rows by the 32 bytes of K step `step`.
  KILN_DEVICE void LoadLeft(int row, int step, u32 (&to)[4]) const {
    LoadMatrices(row + Lane() / 8 % 2 * 8, 2 * step + Lane() / 16, to);
  }

  // The right operands of two instructions, 8 rows each.
  KILN_DEVICE void LoadRight(int row, int step, u32 (&to)[4]) const {
    LoadMatrices(row + Lane() / 16 * 8, 2 * step + Lane() / 8 % 2, to);
  }

  // The left operand of a TF32 instruction, widened from 16 rows by 8 bf16. Adds this lane's
  // squares to `squares`, for its upper and its lower row.
  KILN_DEVICE void LoadLeftAsTf32(int row, int step, u32 (&to)[4], float (&squares)[2]) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const char* chunk = panels[0] + SwizzledOffset(row + Lane() / 4 + i % 2 * 8, step);
      const float value = UnpackBf16(reinterpret_cast<const u16*>(chunk)[Lane() % 4 + i / 2 * 4]);
      squares[i % 2] = __fmaf_rn(value, value, squares[i % 2]);
      to[i] = __float_as_uint(value);
    }
  }

  char panels[kPanels][kPanelBytes];
};

template <class C>
struct Stage {
  static constexpr int kABytes = C::kInput == Input::kFp8 ? 1 : 2;
  static constexpr int kBBytes = C::kInput == Input::kTf32 ? 4 : kABytes;
  using A = OperandTile<C::kTileM, C::kTileK, kABytes, C::kAKMajor>;
  // As wgmma's left operand, B has rows in 64s, of which only the first kTileN are loaded.
  using B = OperandTile<C::kSwap ? CeilDiv(C::kTileN, 64) * 64 : C::kTileN, C::kTileK, kBBytes,
                        C::kBKMajor>;

  A a;
  B b;
};

}  // namespace kiln
