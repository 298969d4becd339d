// The epilogue of large bf16 tiles: a warp leaves its sums in shared memory, and TMA writes them
// out while the warp starts on the next tile. No warp waits for another.
#pragma once

#include "kernels/device/ptx/tma.cuh"
#include "kernels/families/gemm/epilogue.cuh"

namespace kiln::gemm::sm90 {

// D leaves in boxes of a warp's 16 rows, each as wide as its swizzle. With two passes the buffer is
// about half a tile, which can buy the ring another stage. StagingBytes in tilings.cc mirrors this.
template <class C>
class StagedEpilogue : public Epilogue<C> {
  static_assert(!C::kSwap && !C::kFp32Output && !C::kSplitsK);
  static constexpr int kBoxColumns = PowerOfTwoFactor(C::kTileN, 64);
  static constexpr int kBoxBytes = 16 * kBoxColumns * 2;
  static constexpr int kBoxes = C::kTileN / kBoxColumns;
  static constexpr int kBoxesPerPass = CeilDiv(kBoxes, C::kStorePasses);

 public:
  static constexpr int kStagingBytesPerWarp = kBoxesPerPass * kBoxBytes;

  KILN_DEVICE static void AfterLastTile() { tma::WaitUntilStoresRead(); }

  KILN_DEVICE StagedEpilogue(const auto& parameters, const auto& tile, char* staging)
      : Epilogue<C>(parameters, tile, staging), map_(parameters.maps[2]), buffer_(staging) {}

  KILN_DEVICE void Store(const auto& sums, int top, int /*left*/) const {
#pragma unroll
    for (int first = 0; first < kBoxes; first += kBoxesPerPass) {
      const int boxes = Min(kBoxesPerPass, kBoxes - first);
      tma::WaitUntilStoresRead();
      __syncwarp();
#pragma unroll
      for (int slot = 0; slot < boxes; ++slot) Fill(slot, first + slot, sums);
      tma::PublishSharedWrites();
      __syncwarp();
#pragma unroll 1
      for (int slot = 0; slot < boxes; ++slot) Send(slot, first + slot, top);
      tma::CommitStores();
    }
  }

 private:
  // Returns where an element lies in a box, whose 16-byte chunks are swizzled as an operand's are.
  KILN_DEVICE static u32 Offset(u32 row, u32 column) {
    const u32 linear = (row * kBoxColumns + column) * 2;
    return linear ^ linear / 128 % (kBoxColumns / 8) * 16;
  }

  KILN_DEVICE void Fill(int slot, int box, const auto& sums) const {
#pragma unroll
    for (int column = 0; column < kBoxColumns; column += 16) {
      const float* v = &sums.values[0][(box * kBoxColumns + column) / 2];
      const u32 to = (SharedAddress(buffer_) + Offset(Lane() % 16, Lane() / 16 * 8)) ^ column * 2;
      asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(
                       to + slot * kBoxBytes),
                   "r"(PackBf16(v[0], v[1])), "r"(PackBf16(v[2], v[3])), "r"(PackBf16(v[4], v[5])),
                   "r"(PackBf16(v[6], v[7]))
                   : "memory");
    }
  }

  KILN_DEVICE void Send(int slot, int box, int top) const {
    const int column = box * kBoxColumns;
    const char* from = buffer_ + slot * kBoxBytes;
    if (top >= this->rows) return;
    // TMA clips a box to D, but only by whole 16 bytes, and knows nothing of where a group ends.
    if ((C::kGroups == Groups::kNone || top + 16 <= this->rows) &&
        (C::kN % 8 == 0 || this->column + column + kBoxColumns <= C::kN)) {
      if (ElectOne()) {
        tma::Store(map_, {this->column + column, this->row + top, this->batch},
                   SharedAddress(from));
      }
    } else {
      CopyOut(from, top, column);
    }
  }

  // This delays the warpgroup's next product, so it moves 16 bytes at a time if N allows.
  KILN_DEVICE void CopyOut(const char* box, int top, int column) const {
    constexpr int kRun = C::kN % 8 == 0 ? 8 : 2;
#pragma unroll 1
    for (int i = kRun * Lane(); i < Min(this->rows - top, 16) * kBoxColumns; i += 32 * kRun) {
      const int down = i / kBoxColumns, across = i % kBoxColumns;
      const char* from = box + Offset(down, across);
      if constexpr (kRun == 8) {
        this->StoreEight({top, column, down, across}, *reinterpret_cast<const uint4*>(from));
      } else {
        const u32 pair = *reinterpret_cast<const u32*>(from);
        this->StorePair({top, column, down, across}, UnpackBf16(pair), UnpackBf16(pair >> 16));
      }
    }
  }

  const TensorMap& map_;
  char* const buffer_;
};

}  // namespace kiln::gemm::sm90
