// The epilogue of large bf16 tiles: a warp leaves its sums in shared memory, and TMA writes them
// out while the warp starts on the next tile. No warp waits for another.
#pragma once

#include "kernels/device/pipeline/ring.cuh"

namespace kiln::hopper {

template <class C>
class StagedStore : Staging<C> {
 public:
  using Sums = typename Geometry<C>::Sums;

  KILN_DEVICE StagedStore(const TensorMap& map, Shared<C>& shared, int warp)
      : map_(map),
        buffer_(shared.staging + warp * Staging<C>::kWarpBytes),
        row_(Geometry<C>::WarpRow(warp)) {}

  // With two passes the buffer is about half a tile, which can buy the ring another stage.
  KILN_DEVICE void Run(const Sums& sums, const OutputTile<C>& output) const {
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
      for (int slot = 0; slot < boxes; ++slot) Send(slot, first + slot, output);
      tma::CommitStores();
    }
  }

 private:
  using Staging<C>::kBoxColumns, Staging<C>::kBoxBytes;
  using Staging<C>::kBoxes, Staging<C>::kBoxesPerPass;
  static_assert(!C::kSwap && !C::kFp32Output);

  KILN_DEVICE static u32 Offset(u32 row, u32 column) {
    const u32 linear = (row * kBoxColumns + column) * 2;
    return linear ^ linear / 128 % (kBoxColumns / 8) * 16;
  }

  KILN_DEVICE void Fill(int slot, int box, const Sums& sums) const {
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

  KILN_DEVICE void Send(int slot, int box, const OutputTile<C>& output) const {
    const int column = box * kBoxColumns;
    const char* from = buffer_ + slot * kBoxBytes;
    if (row_ >= output.rows) return;
    // TMA clips a box to D, but only by whole 16 bytes, and knows nothing of where a group ends.
    if ((C::kGroups == Groups::kNone || row_ + 16 <= output.rows) &&
        (C::kN % 8 == 0 || output.column + column + kBoxColumns <= C::kN)) {
      if (ElectOne()) {
        tma::Store(map_, {output.column + column, output.row + row_, output.batch},
                   SharedAddress(from));
      }
    } else {
#pragma unroll 1
      for (int i = 2 * Lane(); i < Min(output.rows - row_, 16) * kBoxColumns; i += 64) {
        const int down = i / kBoxColumns, across = i % kBoxColumns;
        const u32 pair = *reinterpret_cast<const u32*>(from + Offset(down, across));
        output.StorePair({row_, column, down, across}, UnpackBf16(pair), UnpackBf16(pair >> 16));
      }
    }
  }

  const TensorMap& map_;
  char* const buffer_;
  const int row_;
};

}  // namespace kiln::hopper
