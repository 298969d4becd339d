// Zeroes the rows of D that pad contiguous groups. No tile stores to them, so the warps that do
// this wait for nobody, and use the time in which the first stage loads.
#pragma once

#include "kernels/families/gemm/arguments.cuh"

namespace kiln::gemm {

template <class C>
class Padding {
 public:
  KILN_DEVICE explicit Padding(const Arguments& args) : args_(args) {}

  // Each of the first `warps` warps of every block calls this, after WaitForPredecessor. Padding
  // comes in runs, so adjacent candidates go to different blocks.
  KILN_DEVICE void Zero(int warp, int warps) const {
    const int stride = warps * gridDim.x;
#pragma unroll 1
    for (int first = warp * gridDim.x + blockIdx.x; first < Candidates(); first += 32 * stride) {
      const int candidate = first + Lane() * stride;
      const int row = candidate < Candidates() ? RowOf(candidate) : kNoRow;
      for (u32 lanes = __ballot_sync(kAllLanes, row != kNoRow); lanes != 0; lanes &= lanes - 1) {
        ZeroRow(args_.d.Row(0, __shfl_sync(kAllLanes, row, __ffs(lanes) - 1)));
      }
    }
  }

 private:
  static constexpr int kNoRow = -1;

  // Under an index any row may be padding. Under prefix sums, those just past a group's end may.
  KILN_DEVICE int Candidates() const {
    return C::kGroups == Groups::kIndex ? args_.m : args_.group_count * kGroupAlignment;
  }

  KILN_DEVICE int RowOf(int candidate) const {
    const int* entries = static_cast<const int*>(args_.groups);
    if constexpr (C::kGroups == Groups::kIndex) {
      return entries[candidate] < 0 ? candidate : kNoRow;
    } else {
      const int end = Clamp(entries[candidate / kGroupAlignment], 0, args_.m);
      const int next_group = Min(CeilDiv(end, kGroupAlignment) * kGroupAlignment, args_.m);
      const int row = end + candidate % kGroupAlignment;
      return row < next_group ? row : kNoRow;
    }
  }

  // A row of bf16 starts at a multiple of 16 bytes, but may end anywhere.
  KILN_DEVICE static void ZeroRow(char* row) {
    constexpr int kPerVector = sizeof(uint4) / sizeof(u16);
    constexpr int kVectors = C::kN / kPerVector;
#pragma unroll 1
    for (int i = Lane(); i < kVectors; i += 32) reinterpret_cast<uint4*>(row)[i] = {};
    if (const int column = kVectors * kPerVector + Lane(); column < C::kN) {
      reinterpret_cast<u16*>(row)[column] = 0;
    }
  }

  const Arguments& args_;
};

// This does nothing unless the launch asks for it.
template <class C>
KILN_DEVICE void ZeroPadding(const Arguments& args, int warp, int warps) {
  if constexpr (C::kGroups == Groups::kIndex || C::kGroups == Groups::kPrefixSum) {
    if (args.zero_padding) Padding<C>(args).Zero(warp, warps);
  }
}

}  // namespace kiln::gemm
